/* Changes to the numbers that TFLite's schema gives a meaning, which leave the offsets alone. */
#include <string.h>

#include "formats/tflite/flatbuffer.h"
#include "formats/tflite/schema.h"
#include "fuzz.h"

enum { TYPE_COUNT = 23, OPERATOR_COUNT = 162 };

static tz_flat_table some_item(fuzz_mutation *m, tz_flat_table table, int slot) {
    const tz_flat_list list = tz_flat_children(table, slot);
    return tz_flat_item(list, (int64_t)fuzz_below(&m->random, (size_t)tz_max(list.count, 1)));
}

static void put(fuzz_mutation *m, int64_t at, int64_t value, size_t width) {
    if ((size_t)at + width <= m->size) memcpy(m->data + at, &value, width);
}

/* Where a field lies; 0 if it is absent. */
static int64_t field_at(const fuzz_mutation *m, tz_flat_table table, int slot) {
    if (slot >= table.slot_count) return 0;
    const int64_t offset = tz_load_i64(TAZZA_UINT16, m->data + table.slots, slot);
    return offset && (size_t)(table.at + offset) < m->size ? table.at + offset : 0;
}

static void set_field(fuzz_mutation *m, tz_flat_table table, int slot, size_t value, size_t width) {
    const int64_t at = field_at(m, table, slot);
    if (at) put(m, at, (int64_t)value, width);
}

static void change_element(fuzz_mutation *m, tz_data array) {
    if (!array.count) return;
    const int64_t i = (int64_t)fuzz_below(&m->random, (size_t)array.count);
    if (tz_is_float(array.dtype))
        tz_set_f64(&array, i, fuzz_odd_float(&m->random));
    else
        tz_set_i64(&array, i, fuzz_odd_int(&m->random, tz_get_i64(&array, i)));
}

/* A longer vector takes in what follows it. */
static void change_length(fuzz_mutation *m, tz_data array) {
    const int64_t at = (char *)array.data - m->data - 4;
    if (at > 0) put(m, at, (int64_t)fuzz_below(&m->random, (size_t)array.count + 2), 4);
}

/* Tensors that agreed in a size or a type mostly still do. */
static void change_alike(fuzz_mutation *m, tz_flat_table graph, tz_flat_table chosen, bool type) {
    const tz_flat_list tensors = tz_flat_children(graph, SUBGRAPH_TENSORS);
    const tz_data shape = tz_flat_array(chosen, TENSOR_SHAPE, TAZZA_INT32);
    if (!type && !shape.count) return;
    const int64_t old =
        type ? tz_flat_int(chosen, TENSOR_TYPE, TAZZA_INT8, 0)
             : tz_get_i64(&shape, (int64_t)fuzz_below(&m->random, (size_t)shape.count));
    const size_t fresh = fuzz_below(&m->random, type ? TYPE_COUNT : 5);
    for (int64_t i = 0; i < tensors.count; i++) {
        const tz_flat_table tensor = tz_flat_item(tensors, i);
        const tz_data sizes = tz_flat_array(tensor, TENSOR_SHAPE, TAZZA_INT32);
        if (!fuzz_below(&m->random, 8)) continue;
        if (type && tz_flat_int(tensor, TENSOR_TYPE, TAZZA_INT8, 0) == old)
            set_field(m, tensor, TENSOR_TYPE, fresh, 1);
        for (int64_t axis = 0; !type && axis < sizes.count; axis++)
            if (tz_get_i64(&sizes, axis) == old) tz_set_i64(&sizes, axis, (int64_t)fresh);
    }
}

static void change_tensor(fuzz_mutation *m, tz_flat_table model, tz_flat_table graph) {
    static const tazza_dtype types[] = {TAZZA_FLOAT32, TAZZA_INT32, TAZZA_INT32, TAZZA_INT64};
    const tz_flat_table tensor = some_item(m, graph, SUBGRAPH_TENSORS);
    const tz_flat_table quantization = tz_flat_child(tensor, TENSOR_QUANTIZATION);
    const size_t choice = fuzz_below(&m->random, quantization.at ? 12 : 8);
    if (choice == 0) change_element(m, tz_flat_array(tensor, TENSOR_SHAPE, TAZZA_INT32));
    if (choice == 1) change_length(m, tz_flat_array(tensor, TENSOR_SHAPE, TAZZA_INT32));
    if (choice >= 2 && choice <= 4) change_alike(m, graph, tensor, choice == 4);
    if (choice >= 5 && choice <= 7) {
        const tazza_string bytes = tz_flat_string(some_item(m, model, MODEL_BUFFERS), BUFFER_DATA);
        const tazza_dtype dtype = FUZZ_PICK(&m->random, types);
        const int64_t count = (int64_t)(bytes.size / tazza_dtype_size(dtype));
        change_element(m, tz_tensor_view(dtype, 1, &count, (void *)bytes.data));
    }
    if (choice == 8)
        change_element(m, tz_flat_array(quantization, QUANTIZATION_ZEROS, TAZZA_INT64));
    if (choice == 9)
        change_length(m, tz_flat_array(quantization, QUANTIZATION_SCALES, TAZZA_FLOAT32));
    if (choice > 9)
        change_element(m, tz_flat_array(quantization, QUANTIZATION_SCALES, TAZZA_FLOAT32));
}

static void change_operator(fuzz_mutation *m, tz_flat_table model, tz_flat_table graph) {
    const tz_flat_table op = some_item(m, graph, SUBGRAPH_OPERATORS);
    const tz_flat_table options = tz_flat_child(op, OPERATOR_OPTIONS);
    const int side = fuzz_below(&m->random, 3) ? OPERATOR_INPUTS : OPERATOR_OUTPUTS;
    const size_t choice = fuzz_below(&m->random, options.slot_count ? 8 : 4);
    if (choice == 0) change_length(m, tz_flat_array(op, side, TAZZA_INT32));
    if (choice == 1 || choice == 2) change_element(m, tz_flat_array(op, side, TAZZA_INT32));
    if (choice == 3) {
        const tz_flat_table code = some_item(m, model, MODEL_CODES);
        set_field(m, code, CODE_OLD_BUILTIN, 0, 1);
        set_field(m, code, CODE_BUILTIN, fuzz_below(&m->random, OPERATOR_COUNT), 4);
    }
    if (choice < 4) return;
    const int slot = (int)fuzz_below(&m->random, (size_t)options.slot_count);
    const int64_t at = field_at(m, options, slot), one = 1;
    if (!at) return;
    if (at % 4 || choice == 4 || (size_t)at + 4 > m->size)
        put(m, at, (int64_t)fuzz_below(&m->random, 5), 1);
    else
        change_element(
            m, tz_tensor_view(choice == 5 ? TAZZA_FLOAT32 : TAZZA_INT32, 1, &one, m->data + at));
}

void fuzz_mutate_tflite(fuzz_mutation *m) {
    tz_flat file = {m->data, (int64_t)m->size, false};
    const tz_flat_table model = tz_flat_root(&file), graph = some_item(m, model, MODEL_SUBGRAPHS);
    const size_t choice = fuzz_below(&m->random, 8);
    if (file.damaged || choice == 0)
        fuzz_mutate_bytes(m);
    else if (choice < 5)
        change_tensor(m, model, graph);
    else
        change_operator(m, model, graph);
}
