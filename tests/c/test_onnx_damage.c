/* Damaged ONNX models and tensor files. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "damage.h"
#include "formats/onnx/encode.h"
#include "formats/tensors/tensors.h"

/* ---- A model with some of everything ---- */

/* Each name is one letter. */
static void put_names(tz_encoder *e, int field, const char *names) {
    for (; *names; names++) tz_put_bytes(e, field, names, *names != '_');
}

static tz_mark begin_node(tz_encoder *e, int field, const char *op, const char *inputs,
                          const char *outputs) {
    tz_mark mark = tz_put_begin(e, field);
    put_names(e, NODE_INPUT, inputs);
    put_names(e, NODE_OUTPUT, outputs);
    tz_put_text(e, NODE_OP_TYPE, op);
    return mark;
}

static void put_attr(tz_encoder *e, tz_attr attr) {
    tz_mark mark = tz_put_begin(e, NODE_ATTRIBUTE);
    tz_onnx_put_attr(e, &attr);
    tz_put_end(e, mark);
}

static void put_node(tz_encoder *e, const char *op, const char *inputs, const char *outputs,
                     tz_attr attr) {
    tz_mark mark = begin_node(e, GRAPH_NODE, op, inputs, outputs);
    if (attr.name) put_attr(e, attr);
    tz_put_end(e, mark);
}

static void put_port(tz_encoder *e, int field, const char *name, const tz_fact *type) {
    tz_mark mark = tz_put_begin(e, field);
    tz_put_text(e, PORT_NAME, name);
    tz_onnx_put_type(e, PORT_TYPE, type);
    tz_put_end(e, mark);
}

static void put_tensor(tz_encoder *e, int field, const char *name, tazza_dtype dtype,
                       int64_t size) {
    tz_mark mark = tz_put_begin(e, field);
    tz_onnx_put_tensor(e, tz_tensor_create(e->bytes.arena, dtype, 1, &size), name, NULL);
    tz_put_end(e, mark);
}

static void put_scan(tz_encoder *e) {
    tz_mark node = begin_node(e, GRAPH_NODE, "Scan", "_u", "v");
    put_attr(e, (tz_attr){"num_scan_inputs", TZ_ATTR_INT, .i = 1});
    tz_mark attr = tz_put_begin(e, NODE_ATTRIBUTE);
    tz_onnx_put_attr(e, &(tz_attr){"body", TZ_ATTR_GRAPH, .graph = NULL});
    tz_mark body = tz_put_begin(e, ATTR_GRAPH);
    put_node(e, "Add", "rw", "q", (tz_attr){0});
    put_port(e, GRAPH_INPUT, "r", &tz_fact_any);
    put_port(e, GRAPH_OUTPUT, "q", &tz_fact_any);
    tz_put_end(e, body);
    tz_put_end(e, attr);
    tz_put_end(e, node);
}

static void put_graph(tz_encoder *e) {
    tz_arena *arena = e->bytes.arena;
    const int64_t zeros[4] = {0};
    put_scan(e);
    put_node(e, "Unsqueeze", "d", "u", (tz_attr){"axes", TZ_ATTR_INTS, 1, .ints = zeros});
    put_node(e, "F", "x", "a", (tz_attr){"k", TZ_ATTR_FLOAT, .f = 2});
    put_node(e, "Pad", "a", "b", (tz_attr){"pads", TZ_ATTR_INTS, 4, .ints = zeros});
    put_node(e, "Upsample", "b", "c",
             (tz_attr){"scales", TZ_ATTR_FLOATS, 2, .floats = (float[]){2, 1}});
    put_node(e, "Softmax", "c", "d", (tz_attr){0});
    put_node(e, "BatchNormalization", "xwwww", "efghi", (tz_attr){"spatial", TZ_ATTR_INT, .i = 0});
    put_node(e, "Constant", "", "k", (tz_attr){"value_string", TZ_ATTR_STRING, .s = {"text", 4}});
    put_tensor(e, GRAPH_INITIALIZER, "n", TAZZA_INT4, 5);
    put_tensor(e, GRAPH_INITIALIZER, "t", TAZZA_STRING, 2);
    tz_mark sparse = tz_put_begin(e, GRAPH_SPARSE_INITIALIZER);
    put_tensor(e, SPARSE_VALUES, "w", TAZZA_FLOAT32, 1);
    put_tensor(e, SPARSE_INDICES, NULL, TAZZA_INT64, 1);
    tz_put_int(e, SPARSE_DIMS, 3);
    tz_put_end(e, sparse);
    const tz_fact *rows = tz_fact_tensor(arena, TAZZA_FLOAT32, 2,
                                         (tz_dim[]){tz_dim_symbol(arena, "N"), tz_dim_of(3)});
    const tz_fact *list = tz_fact_list(arena, TAZZA_FLOAT32, TZ_UNKNOWN, &rows);
    put_port(e, GRAPH_INPUT, "x", rows);
    put_port(e, GRAPH_INPUT, "s", tz_fact_optional(arena, list));
    for (const char *name = "v\0e\0k\0n\0s\0"; *name; name += 2)
        put_port(e, GRAPH_OUTPUT, name, *name == 's' ? list : rows);
}

static void put_function(tz_encoder *e) {
    tz_put_text(e, FUNCTION_NAME, "F");
    put_names(e, FUNCTION_INPUT, "p");
    put_names(e, FUNCTION_OUTPUT, "q");
    tz_mark node = begin_node(e, FUNCTION_NODE, "Clip", "p", "q");
    tz_mark attr = tz_put_begin(e, NODE_ATTRIBUTE);
    tz_put_text(e, ATTR_NAME, "max");
    tz_put_text(e, ATTR_REFERENCE, "k");
    tz_put_end(e, attr);
    tz_put_end(e, node);
}

/* What is read must also be writable. */
static tazza_status read_model(const void *bytes, size_t size, tazza_error *err) {
    tazza_model *model = NULL;
    TZ_TRY(tazza_model_read(bytes, size, NULL, &model, err));
    char path[] = "/tmp/tazza-test-XXXXXX";
    close(mkstemp(path));
    tazza_status status = tazza_model_save(model, path, err);
    unlink(path);
    tazza_model_free(model);
    return status;
}

static void test_model(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tz_encoder e = {.bytes.arena = &arena};
    tz_put_int(&e, MODEL_IR_VERSION, 8);
    tz_mark mark = tz_put_begin(&e, MODEL_GRAPH);
    put_graph(&e);
    tz_put_end(&e, mark);
    mark = tz_put_begin(&e, MODEL_OPSET);
    tz_put_int(&e, OPSET_VERSION, 8);
    tz_put_end(&e, mark);
    tz_onnx_put_entry(&e, MODEL_METADATA, "key", "value");
    mark = tz_put_begin(&e, MODEL_FUNCTION);
    put_function(&e);
    tz_put_end(&e, mark);
    damage(read_model, (tazza_string){e.bytes.data, e.bytes.size}, true);
    tz_arena_release(&arena);
}

/* ---- Values ---- */

static tazza_status read_npy(const void *bytes, size_t size, tazza_error *err) {
    tz_arena arena = tz_arena_make(NULL);
    tz_data value;
    tazza_status status = tz_read_npy(&arena, bytes, size, &value, err);
    tz_arena_release(&arena);
    return status;
}

static void test_npy(void **state) {
    (void)state;
    static const char file[] = "\x93NUMPY\1\0\x38\0"
                               "{'descr': '>U1', 'fortran_order': True, 'shape': (2, 2)}"
                               "\0\0\0a\0\0\0\xe9\0\0\x20\xac\0\0\0\0";
    damage(read_npy, (tazza_string){file, sizeof file - 1}, true);
}

static tazza_status read_list(const void *bytes, size_t size, tazza_error *err) {
    tz_arena arena = tz_arena_make(NULL);
    tz_data value;
    tazza_status status =
        tz_read_onnx_value(&arena, bytes, size, TAZZA_LIST, false, &value, NULL, err);
    tz_arena_release(&arena);
    return status;
}

static void test_list_of_maps(void **state) {
    (void)state;
    enum { LIST_TENSOR = 3, LIST_MAP = 6, MAP_KEY_TYPE = 2, MAP_KEY = 3, MAP_VALUES = 5 };
    tz_arena arena = tz_arena_make(NULL);
    tz_encoder e = {.bytes.arena = &arena};
    tz_mark map = tz_put_begin(&e, LIST_MAP);
    tz_put_int(&e, MAP_KEY_TYPE, TAZZA_INT64);
    tz_put_int(&e, MAP_KEY, -1);
    tz_mark values = tz_put_begin(&e, MAP_VALUES), tensor = tz_put_begin(&e, LIST_TENSOR);
    tz_put_int(&e, TENSOR_DTYPE, TAZZA_INT32);
    tz_put_bytes(&e, TENSOR_INT32S, "\x81\1", 2);
    tz_put_end(&e, tensor);
    tz_put_end(&e, values);
    tz_put_end(&e, map);
    damage(read_list, (tazza_string){e.bytes.data, e.bytes.size}, false);
    tz_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_model),
        cmocka_unit_test(test_npy),
        cmocka_unit_test(test_list_of_maps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
