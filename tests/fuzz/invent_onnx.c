/* Small ONNX models of any operators, made up from their descriptors. Most are nearly valid. */
#include <stdlib.h>

#include "formats/onnx/encode.h"
#include "fuzz.h"
#include "graph/scan.h"
#include "ops/ops.h"

typedef struct inventor {
    tz_arena *arena;
    uint64_t *random;
    tz_encoder graph, node;
    int rank; /* with `dims`, the shape that most inputs have */
    int64_t dims[TZ_MAX_RANK];
    uint64_t types; /* settles each type variable */
    int inputs, results;
} inventor;

static bool one_in(inventor *v, size_t count) { return !fuzz_below(v->random, count); }

static int64_t some_int(inventor *v) {
    return one_in(v, 10) ? fuzz_odd_int(v->random, 0) : (int64_t)fuzz_below(v->random, 5) - 1;
}

/* Of a list that has to do with axes. */
static int64_t some_length(inventor *v) {
    const int64_t spatial = tz_max(v->rank - 2, 0);
    const int64_t lengths[] = {v->rank,     v->rank, 2 * v->rank, spatial, spatial,
                               2 * spatial, 1,       1,           2,       0};
    return FUZZ_PICK(v->random, lengths);
}

/* One of the words that | joins at `at`. */
static tz_span some_word(uint64_t *random, const char *at) {
    tz_span word = tz_scan_word(&at);
    for (size_t seen = 2; tz_scan_mark(&at, '|'); seen++) {
        const tz_span next = tz_scan_word(&at);
        if (!fuzz_below(random, seen)) word = next;
    }
    return word;
}

/* ---- Inputs ---- */

static tazza_dtype some_type(inventor *v, const tz_op *op, const char *at) {
    static const tazza_dtype reals[] = {TAZZA_FLOAT32, TAZZA_FLOAT32, TAZZA_FLOAT32, TAZZA_FLOAT32,
                                        TAZZA_FLOAT16, TAZZA_FLOAT64, TAZZA_BFLOAT16};
    static const tazza_dtype wholes[] = {TAZZA_INT64, TAZZA_INT64, TAZZA_INT32,  TAZZA_INT8,
                                         TAZZA_UINT8, TAZZA_INT16, TAZZA_UINT64, TAZZA_UINT32};
    const tz_span name = tz_scan_word(&(const char *){at});
    const char *set = strstr(op->schema, tz_format(v->arena, "; %.*s:", TZ_SPAN(name)));
    uint64_t random = v->types + (uint64_t)(set ? set - op->schema : 0);
    const tz_span word = some_word(&random, set ? strchr(set, ':') + 1 : at);
    const tazza_dtype named = tz_dtype_named(word.text, (size_t)word.size);
    if (named) return named;
    if (tz_span_is(word, "index")) return fuzz_below(&random, 2) ? TAZZA_INT64 : TAZZA_INT32;
    if (tz_span_is(word, "int") || tz_span_is(word, "signed")) return FUZZ_PICK(&random, wholes);
    if (tz_span_is(word, "float") || fuzz_below(&random, 2)) return FUZZ_PICK(&random, reals);
    if (tz_span_is(word, "number") || fuzz_below(&random, 2)) return FUZZ_PICK(&random, wholes);
    return (tazza_dtype)(1 + fuzz_below(&random, TZ_DTYPE_COUNT - 1));
}

static const tz_data *some_tensor(inventor *v, tazza_dtype dtype, bool usual_shape) {
    int64_t dims[TZ_MAX_RANK];
    int rank = usual_shape ? v->rank : (int)fuzz_below(v->random, one_in(v, 3) ? 5 : 2);
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = usual_shape                 ? v->dims[axis]
                     : rank == 1 && one_in(v, 2) ? some_length(v)
                                                 : v->dims[fuzz_below(v->random, 4)];
    const tz_data *tensor = tz_tensor_create(v->arena, dtype, rank, dims);
    for (int64_t i = 0; i < tensor->count; i++) {
        if (tz_is_float(dtype))
            tz_set_f64(tensor, i, one_in(v, 10) ? fuzz_odd_float(v->random) : (double)i / 2 + 0.5);
        else if (tz_is_integer(dtype) || dtype == TAZZA_BOOL)
            tz_set_i64(tensor, i, one_in(v, 3) ? i : some_int(v));
    }
    return tensor;
}

static void put_port(inventor *v, int field, const char *name, const tz_data *like) {
    const tz_mark mark = tz_put_begin(&v->graph, field);
    tz_put_text(&v->graph, PORT_NAME, name);
    if (like && !one_in(v, 30)) {
        tz_dim dims[TZ_MAX_RANK];
        const bool open = one_in(v, 3);
        for (int axis = 0; axis < like->rank; axis++)
            dims[axis] = open && one_in(v, 2) ? tz_dim_symbol(v->arena, one_in(v, 2) ? "m" : "n")
                                              : tz_dim_of(like->dims[axis]);
        const int rank = one_in(v, 12) ? TZ_UNKNOWN : like->rank;
        tz_onnx_put_type(&v->graph, PORT_TYPE, tz_fact_tensor(v->arena, like->dtype, rank, dims));
    }
    tz_put_end(&v->graph, mark);
}

static const char *result_name(inventor *v, int index) { return tz_format(v->arena, "y%d", index); }

/* An earlier result, a constant or an input of the graph. */
static const char *some_input(inventor *v, tazza_dtype dtype, bool first, bool shapes) {
    if (v->results && (first ? !one_in(v, 8) : one_in(v, 4)))
        return result_name(v, v->results - 1 -
                                  (first ? 0 : (int)fuzz_below(v->random, (size_t)v->results)));
    const char *name = tz_format(v->arena, "x%d", v->inputs++);
    const tz_data *tensor = some_tensor(v, dtype, shapes ? one_in(v, 20) : first || one_in(v, 2));
    if (first && !shapes ? !one_in(v, 6) : one_in(v, 3)) {
        put_port(v, GRAPH_INPUT, name, tensor);
        return name;
    }
    const tz_mark mark = tz_put_begin(&v->graph, GRAPH_INITIALIZER);
    tz_onnx_put_tensor(&v->graph, tensor, name, NULL);
    tz_put_end(&v->graph, mark);
    return name;
}

/* Reads "name?...: type", and says how many values the node gets; -1 for an empty name. */
static int scan_port(inventor *v, const char **at, const char **type) {
    const size_t size = strcspn(*at, ":");
    const bool optional = memchr(*at, '?', size), variadic = memchr(*at, '.', size);
    *type = *at + size + 1;
    *at = *type + strcspn(*type, ",)");
    return variadic ? 1 + (int)fuzz_below(v->random, 3) : optional && one_in(v, 2) ? -1 : 1;
}

static void put_ports(inventor *v, const tz_op *op) {
    const char *at = op->schema + 1, *type;
    for (int input = 0; *at != ')'; input++) {
        const int count = scan_port(v, &at, &type);
        if (count < 0) tz_put_text(&v->node, NODE_INPUT, "");
        for (int i = 0; i < count; i++)
            tz_put_text(&v->node, NODE_INPUT,
                        some_input(v, some_type(v, op, type), !input && !i,
                                   tz_mask_has(op->shape_inputs, input)));
    }
    for (at = strchr(at, '(') + 1; *at != ')';) {
        const int count = scan_port(v, &at, &type);
        if (count < 0) tz_put_text(&v->node, NODE_OUTPUT, "");
        for (int i = 0; i < count; i++)
            tz_put_text(&v->node, NODE_OUTPUT, result_name(v, v->results++));
    }
}

/* ---- Attributes ---- */

/* False for a type that only seeds bring. `choices` may be NULL. */
static bool fill_attribute(inventor *v, tz_attr *attr, tz_span type, const char *choices) {
    const tz_span choice = choices ? some_word(v->random, choices + 1) : (tz_span){"ab", 2};
    const int64_t count = some_length(v);
    int64_t *ints = TZ_NEW(v->arena, int64_t, count);
    float *floats = TZ_NEW(v->arena, float, count);
    tazza_string *strings = TZ_NEW(v->arena, tazza_string, count);
    for (int64_t i = 0; i < count; i++) {
        ints[i] = one_in(v, 4) ? some_int(v) : 1 + one_in(v, 2);
        floats[i] = fuzz_odd_float(v->random);
        strings[i] = (tazza_string){"abc", fuzz_below(v->random, 4)};
    }
    const tz_attr made[] = {
        {"int", TZ_ATTR_INT, .i = choices ? strtoll(choice.text, NULL, 10) : some_int(v)},
        {"float", TZ_ATTR_FLOAT, .f = fuzz_odd_float(v->random)},
        {"string", TZ_ATTR_STRING, .s = {choice.text, (size_t)choice.size}},
        {"ints", TZ_ATTR_INTS, count, .ints = ints},
        {"floats", TZ_ATTR_FLOATS, count, .floats = floats},
        {"strings", TZ_ATTR_STRINGS, count, .strings = strings},
        {"tensor", TZ_ATTR_TENSOR,
         .tensor = some_tensor(v, some_type(v, &tz_op_identity, "any"), false)},
    };
    for (size_t i = 0; i < TZ_COUNT(made); i++) {
        if (!tz_span_is(type, made[i].name)) continue;
        *attr = made[i];
        return true;
    }
    return false;
}

static void put_attributes(inventor *v, const char *at) {
    while (at && *at && *at != '.') {
        const char *end = strstr(at, ", ");
        const char *text = end ? tz_strndup(v->arena, at, (size_t)(end - at)) : at;
        at = end ? end + 2 : NULL;
        const char *type = strchr(text, ':');
        tz_attr attr;
        if (!type++ || (strpbrk(text, "?=") && !one_in(v, 3)) ||
            !fill_attribute(v, &attr, tz_scan_word(&type), strchr(text, '(')))
            continue;
        attr.name = tz_strndup(v->arena, text, strcspn(text, "?:"));
        const tz_mark mark = tz_put_begin(&v->node, NODE_ATTRIBUTE);
        tz_onnx_put_attr(&v->node, &attr);
        tz_put_end(&v->node, mark);
    }
}

/* ---- Models ---- */

static void put_encoded(tz_encoder *e, int field, const tz_encoder *part) {
    char *bytes = tz_arena_take(e->bytes.arena, tz_encoded_size(part), 1);
    tz_encoder_copy(part, bytes);
    tz_put_bytes(e, field, bytes, tz_encoded_size(part));
}

static void put_opset(tz_encoder *model, const char *domain, int64_t version) {
    const tz_mark mark = tz_put_begin(model, MODEL_OPSET);
    tz_put_text(model, OPSET_DOMAIN, domain);
    tz_put_int(model, OPSET_VERSION, version);
    tz_put_end(model, mark);
}

static void put_node(inventor *v, tz_encoder *model) {
    size_t count = 1;
    while (tz_op_at(count)) count++;
    const tz_op *op = tz_op_at(fuzz_below(v->random, count));
    const char *dot = strrchr(op->name, '.');
    v->node = (tz_encoder){.bytes.arena = v->arena};
    put_ports(v, op);
    tz_put_text(&v->node, NODE_OP_TYPE, dot ? dot + 1 : op->name);
    put_attributes(v, op->attributes);
    if (dot) {
        const char *domain = tz_strndup(v->arena, op->name, (size_t)(dot - op->name));
        tz_put_text(&v->node, NODE_DOMAIN, domain);
        put_opset(model, domain, strcmp(domain, "ai.onnx.ml") ? 1 : TZ_ONNX_ML_OPSET);
    }
    put_encoded(&v->graph, GRAPH_NODE, &v->node);
}

static void invent(fuzz_mutation *m) {
    static const int64_t sizes[] = {0, 1, 1, 2, 2, 2, 3, 3, 4, 4, 5};
    tz_arena arena = tz_arena_make(NULL);
    inventor v = {&arena, &m->random, .graph.bytes.arena = &arena};
    v.rank = (int)fuzz_below(v.random, 5) + one_in(&v, 4);
    v.types = fuzz_below(v.random, SIZE_MAX);
    for (int axis = 0; axis < TZ_MAX_RANK; axis++) v.dims[axis] = FUZZ_PICK(v.random, sizes);
    tz_encoder model = {.bytes.arena = &arena};
    tz_put_int(&model, MODEL_IR_VERSION, 10);
    put_opset(&model, "",
              TZ_ONNX_OPSET - (one_in(&v, 4) ? (int64_t)fuzz_below(v.random, TZ_ONNX_OPSET) : 0));
    do put_node(&v, &model);
    while (one_in(&v, 3));
    for (int i = 0; i < v.results; i++)
        if (i == v.results - 1 || one_in(&v, 2))
            put_port(&v, GRAPH_OUTPUT, result_name(&v, i), NULL);
    put_encoded(&model, MODEL_GRAPH, &v.graph);
    m->size = tz_encoded_size(&model) <= m->capacity ? tz_encoded_size(&model) : 0;
    if (m->size) tz_encoder_copy(&model, m->data);
    tz_arena_release(&arena);
}

void fuzz_mutate_onnx(fuzz_mutation *m) {
    if (fuzz_below(&m->random, 6))
        fuzz_mutate_protobuf(m);
    else
        invent(m);
}
