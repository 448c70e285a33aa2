/* Between tensors and maps. */
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "ops/ml/common.h"

/* ---- ZipMap ---- */

static tz_data labels_of(const tz_node *node) {
    return tz_attr_either(node, "classlabels_strings", "classlabels_int64s");
}

#define ZIP_MISFIT "X is %s, but must be one or more rows with a score for each of %lld labels"

static tazza_status zip_map_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_data labels = labels_of(cx->node);
    tz_dim width = tz_dim_of(labels.count);
    if (x->rank != TZ_UNKNOWN &&
        (!x->rank || x->rank > 2 || !tz_unify(cx, &width, tz_dim_at(x, -1))))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, ZIP_MISFIT, tz_show(x).text,
                             (long long)labels.count);
    const tz_fact *map = tz_fact_map(cx->arena, tz_fact_scalar(cx->arena, labels.dtype),
                                     tz_fact_scalar(cx->arena, TAZZA_FLOAT32));
    cx->out[0] = tz_fact_list(cx->arena, TAZZA_UNDEFINED, TZ_UNKNOWN, &map);
    return TAZZA_OK;
}

static tazza_status zip_map_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    tz_data labels = labels_of(call->node);
    if (!x->rank || x->rank > 2 || x->dims[x->rank - 1] != labels.count)
        return tz_call_fail(call, TAZZA_BAD_SHAPE, ZIP_MISFIT, tz_show_data(x).text,
                            (long long)labels.count);
    tz_data keys = tz_data_copy(call->results, &labels), scores = tz_data_copy(call->results, x);
    tz_data *list = call->out[0];
    *list = tz_container(call->results, TAZZA_LIST, TAZZA_UNDEFINED, x->rank == 1 ? 1 : x->dims[0]);
    for (int64_t row = 0; row < list->count; row++) {
        tz_data *map = &tz_items(list)[row];
        *map = tz_container(call->results, TAZZA_MAP, TAZZA_UNDEFINED, 2);
        tz_items(map)[0] = keys;
        tz_items(map)[1] =
            tz_tensor_view(TAZZA_FLOAT32, 1, &keys.count, tz_element(&scores, row * keys.count));
    }
    return TAZZA_OK;
}

const tz_op tz_op_zip_map = {
    .name = "ai.onnx.ml.ZipMap",
    .schema = "(X: float32) -> (Z: value)",
    .attributes = "classlabels_int64s?: ints, classlabels_strings?: strings",
    .doc = "A list with a map for each row of X, from the labels to the row's elements.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = zip_map_infer,
    .reference = zip_map_reference,
};

/* ---- From a map to a row ---- */

#define MAP_MISFIT "X is %s, but must be a map with %s keys and single values"

/* The output is one row of the map's values. */
static tazza_status infer_row(tz_infer *cx, tazza_dtype key_type, tz_dim width) {
    const tz_fact *x = cx->in[0];
    bool is_map = x->kind == TZ_FACT_MAP, typed = is_map && x->length == TZ_UNKNOWN;
    if ((!is_map && x->kind != TZ_FACT_ANY) ||
        (typed && x->items[0]->dtype && x->items[0]->dtype != key_type))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, MAP_MISFIT, tz_show(x).text,
                             tazza_dtype_name(key_type));
    tz_dim dims[] = {tz_dim_of(1), width};
    return tz_infer_tensor(cx, 0, typed ? x->items[1]->dtype : TAZZA_UNDEFINED, 2, dims);
}

static tazza_status check_map(const tz_call *call, tazza_dtype key_type) {
    const tz_data *x = call->in[0], *parts = tz_items(x);
    if (x->kind == TAZZA_MAP && parts[1].kind == TAZZA_TENSOR && parts[0].count == parts[1].count &&
        (parts[0].dtype == key_type || !parts[0].count))
        return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_TYPE, MAP_MISFIT, tz_show_data(x).text,
                        tazza_dtype_name(key_type));
}

static tz_data *make_row(const tz_call *call, int64_t width) {
    return tz_call_output(call, 0, tz_items(call->in[0])[1].dtype, 2, (int64_t[]){1, width});
}

static tz_data vocabulary_of(const tz_node *node) {
    return tz_attr_either(node, "string_vocabulary", "int64_vocabulary");
}

static tazza_string key_bytes(const tz_data *keys, int64_t i) {
    if (keys->dtype != TAZZA_STRING) return (tazza_string){tz_element(keys, i), sizeof(int64_t)};
    return tz_strings(keys)[i].size ? tz_strings(keys)[i] : (tazza_string){"", 0};
}

static tazza_status dict_vectorizer_infer(tz_infer *cx) {
    tz_data vocabulary = vocabulary_of(cx->node);
    return infer_row(cx, vocabulary.dtype, tz_dim_of(vocabulary.count));
}

static tazza_status dict_vectorizer_reference(const tz_call *call) {
    tz_data vocabulary = vocabulary_of(call->node);
    TZ_TRY(check_map(call, vocabulary.dtype));
    const tz_data *keys = tz_items(call->in[0]), *values = keys + 1;
    tz_table table = {.arena = call->scratch};
    for (int64_t i = 0; i < keys->count; i++) {
        tazza_string key = key_bytes(keys, i);
        tz_table_put(&table, key.data, key.size, tz_element(values, i));
    }
    const tz_data *row = make_row(call, vocabulary.count);
    for (int64_t i = 0; i < vocabulary.count; i++) {
        tazza_string key = key_bytes(&vocabulary, i);
        const void *value = tz_table_get(&table, key.data, key.size);
        if (value) memcpy(tz_element(row, i), value, tazza_dtype_size(row->dtype));
    }
    return TAZZA_OK;
}

const tz_op tz_op_dict_vectorizer = {
    .name = "ai.onnx.ml.DictVectorizer",
    .schema = "(X: value) -> (Y: any)",
    .attributes = "int64_vocabulary?: ints, string_vocabulary?: strings",
    .doc = "One row with the map's value for each word of the vocabulary; zero or the empty string "
           "where it has none.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = dict_vectorizer_infer,
    .reference = dict_vectorizer_reference,
};

static tazza_status map_values_infer(tz_infer *cx) {
    int64_t width = tz_attr_int(cx->node, "width");
    if (width > INT32_MAX)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "a row of %lld is too long", (long long)width);
    bool sparse = tz_attr_find(cx->node, "width");
    return infer_row(cx, TAZZA_INT64, sparse ? tz_dim_of(width) : tz_dim_unknown());
}

typedef struct entry {
    int64_t key, position;
} entry;

static int by_key(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return (a->key > b->key) - (a->key < b->key);
}

static tazza_status map_values_reference(const tz_call *call) {
    TZ_TRY(check_map(call, TAZZA_INT64));
    const tz_data *keys = tz_items(call->in[0]), *values = keys + 1;
    const tz_attr *width = tz_attr_find(call->node, "width");
    const tz_data *row = make_row(call, width ? width->i : keys->count);
    for (int64_t i = 0; row->dtype == TAZZA_STRING && i < row->count; i++)
        tz_strings(row)[i] = (tazza_string){"0", 1};
    entry *entries = TZ_NEW(call->scratch, entry, keys->count);
    for (int64_t i = 0; i < keys->count; i++) entries[i] = (entry){tz_get_i64(keys, i), i};
    qsort(entries, (size_t)keys->count, sizeof *entries, by_key);
    for (int64_t i = 0; i < keys->count; i++) {
        int64_t at = width ? entries[i].key : i;
        if (at < 0)
            return tz_call_fail(call, TAZZA_BAD_DATA, "key %lld is negative", (long long)at);
        if (at < row->count)
            memcpy(tz_element(row, at), tz_element(values, entries[i].position),
                   tazza_dtype_size(row->dtype));
    }
    return TAZZA_OK;
}

const tz_op tz_op_map_values = {
    .name = "tazza.MapValues",
    .schema = "(X: value) -> (Y: any)",
    .attributes = "width?: int",
    .doc =
        "The values of a map with int64 keys as one row, in the order of the keys. With a width, "
        "each goes to the column that its key names, if there is one, and the rest are 0.",
    .flags = TZ_OP_DYNAMIC | TZ_OP_ANY_RANK,
    .infer = map_values_infer,
    .reference = map_values_reference,
};

static void cast_map_expand(tz_builder *b, const tz_node *node) {
    tz_value *row = tz_attr_is(node, "map_form", "SPARSE")
                        ? tz_emit(b, TZ_IN(node->inputs[0]), "tazza.MapValues width=%lld",
                                  (long long)tz_attr_int(node, "max_map"))
                        : tz_emit(b, TZ_IN(node->inputs[0]), "tazza.MapValues");
    tazza_dtype dtype = tz_attr_is(node, "cast_to", "TO_INT64") ? TAZZA_INT64 : TAZZA_FLOAT32;
    if (tz_attr_is(node, "cast_to", "TO_STRING")) dtype = TAZZA_STRING;
    tz_replace(node->outputs[0], tz_emit_as(b, row, dtype));
}

const tz_op tz_op_cast_map = {
    .name = "ai.onnx.ml.CastMap",
    .schema = "(X: value) -> (Y: float32|int64|string)",
    .attributes = "cast_to: string = TO_FLOAT (TO_FLOAT|TO_STRING|TO_INT64), map_form: string = "
                  "DENSE (DENSE|SPARSE), max_map: int = 1",
    .doc = "The values of a map with int64 keys as one row, in the order of the keys. A SPARSE row "
           "has max_map columns, with each value at its key and 0 elsewhere.",
    .flags = TZ_OP_ANY_RANK,
    .expand = cast_map_expand,
};
