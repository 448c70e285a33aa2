/* Encoding categories. The keys are sorted once, and each run searches them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/ml/common.h"

/* ---- Searching ---- */

/* A string or a number. Floats are ordered by their bits, with one NaN and one zero. */
typedef struct key {
    tazza_string text;
    int64_t number;
    int64_t position;
} key;

static key key_at(const tz_data *t, int64_t i) {
    key k = {.position = i};
    if (t->dtype == TAZZA_STRING) {
        k.text = tz_strings(t)[i];
    } else if (tz_is_float(t->dtype)) {
        double x = tz_get_f64(t, i) + 0.0;
        if (isnan(x)) x = NAN;
        memcpy(&k.number, &x, sizeof x);
    } else {
        k.number = tz_get_i64(t, i);
    }
    return k;
}

static int compare_keys(const key *a, const key *b) {
    if (a->number != b->number) return a->number < b->number ? -1 : 1;
    if (a->text.size != b->text.size) return a->text.size < b->text.size ? -1 : 1;
    return a->text.size ? memcmp(a->text.data, b->text.data, a->text.size) : 0;
}

/* Of equal keys the latest comes first, where a search finds it. */
static int sorting_order(const void *left, const void *right) {
    const key *a = left, *b = right;
    int order = compare_keys(a, b);
    return order ? order : (a->position < b->position) - (a->position > b->position);
}

static int64_t search(const tz_data *keys, const key *wanted) {
    int64_t low = 0, high = keys->count, found = keys->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        key k = key_at(keys, middle);
        int order = compare_keys(&k, wanted);
        if (!order) found = middle;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return found;
}

static tazza_status lookup_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0], *keys = cx->in[1];
    if (x->dtype && keys->dtype && tz_dtype(x->dtype)->class_ != tz_dtype(keys->dtype)->class_)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "the input is %s, but the keys are %s",
                             tz_show(x).text, tz_show(keys).text);
    return tz_infer_tensor(cx, 0, TAZZA_INT64, x->rank, x->dims);
}

static tazza_status refuse_key(const tz_call *call, int64_t i) {
    const tz_data *x = call->in[0];
    tz_label shown = {0};
    if (x->dtype == TAZZA_STRING)
        tz_label_add(&shown, "\"%.*s\"", (int)tz_min((int64_t)tz_strings(x)[i].size, 80),
                     tz_strings(x)[i].size ? tz_strings(x)[i].data : "");
    else
        tz_label_add(&shown, "%.17g", tz_get_f64(x, i));
    return tz_call_fail(call, TAZZA_BAD_DATA, "element %lld, %s, is not a known category",
                        (long long)i, shown.text);
}

static tazza_status lookup_reference(const tz_call *call) {
    bool strict = tz_attr_int(call->node, "strict");
    int64_t *found = call->out[0]->data;
    for (int64_t i = 0; i < call->in[0]->count; i++) {
        key wanted = key_at(call->in[0], i);
        found[i] = search(call->in[1], &wanted);
        if (strict && found[i] == call->in[1]->count) return refuse_key(call, i);
    }
    return TAZZA_OK;
}

const tz_op tz_op_lookup = {
    .name = "tazza.Lookup",
    .schema = "(X: float|signed|string, keys: float|signed|string) -> (positions: int64)",
    .attributes = "strict: int = 0",
    .doc = "The position of each element among the keys, which the encoders of ai.onnx.ml have "
           "sorted. One that is not there gets the number of keys, or with strict is an error.",
    .flags = TZ_OP_ANY_RANK,
    .infer = lookup_infer,
    .reference = lookup_reference,
};

static void copy_element(const tz_data *to, int64_t at, const tz_data *from, int64_t i) {
    memcpy(tz_element(to, at), tz_element(from, i), tazza_dtype_size(to->dtype));
}

/* For each element of `x`, the value beside its last key, or `fallback`; if that is NULL, an
 * element that is no key is an error. */
static tz_value *emit_mapping(tz_builder *b, tz_value *x, tz_data keys, tz_data values,
                              const tz_data *fallback) {
    if (!keys.count) tz_builder_fail(b, TAZZA_BAD_MODEL, "it has no keys");
    if (tz_dtype(keys.dtype)->class_ == TZ_CLASS_COMPLEX)
        tz_builder_fail(b, TAZZA_BAD_TYPE, "its keys are %s", tazza_dtype_name(keys.dtype));
    tz_require_length(b, &values, "the list of values", keys.count);
    if (b->status) return x;
    key *order = TZ_NEW(b->arena, key, keys.count);
    for (int64_t i = 0; i < keys.count; i++) order[i] = key_at(&keys, i);
    qsort(order, (size_t)keys.count, sizeof *order, sorting_order);
    tz_data *sorted = tz_tensor_create(b->arena, keys.dtype, 1, &keys.count);
    tz_data *table = tz_tensor_create(b->arena, values.dtype, 1, (int64_t[]){keys.count + 1});
    for (int64_t i = 0; i < keys.count; i++) {
        copy_element(sorted, i, &keys, order[i].position);
        copy_element(table, i, &values, order[i].position);
    }
    if (fallback) copy_element(table, keys.count, fallback, 0);
    tz_value *positions =
        tz_emit(b, TZ_IN(x, tz_emit_constant(b, sorted)), "tazza.Lookup strict=%d", !fallback);
    return tz_emit(b, TZ_IN(tz_emit_constant(b, table), positions), "Gather");
}

/* ---- Operators ---- */

static const tz_data *default_of(tz_builder *b, const tz_node *node, tazza_dtype dtype) {
    const tz_data *given = tz_attr_tensor(node, "default_tensor");
    if (given && given->count == 1 && given->dtype == dtype) return given;
    if (given)
        tz_builder_fail(b, TAZZA_BAD_MODEL, "default_tensor is %s, but must be one %s",
                        tz_show_data(given).text, tazza_dtype_name(dtype));
    tz_data *value = tz_tensor_create(b->arena, dtype, 1, (int64_t[]){1});
    if (dtype == TAZZA_STRING)
        *tz_strings(value) = tz_attr_find(node, "default_string")->s;
    else if (tz_is_float(dtype))
        tz_set_f64(value, 0, tz_attr_float(node, "default_float"));
    else if (tz_is_integer(dtype))
        tz_set_i64(value, 0, tz_attr_int(node, "default_int64"));
    else
        tz_builder_fail(b, TAZZA_BAD_TYPE, "its values are %s", tazza_dtype_name(dtype));
    return value;
}

static tz_data any_spelling(tz_builder *b, const tz_node *node, const char *prefix) {
    static const char *const suffixes[] = {"tensor", "strings", "int64s", "floats"};
    tz_data vector = {0};
    for (size_t i = 0; i < TZ_COUNT(suffixes) && !vector.count; i++)
        vector = tz_attr_vector(node, tz_format(b->arena, "%s_%s", prefix, suffixes[i]));
    return vector;
}

static void label_encoder_expand(tz_builder *b, const tz_node *node) {
    tz_data keys = any_spelling(b, node, "keys"), values = any_spelling(b, node, "values");
    const tz_data *fallback = default_of(b, node, values.dtype);
    tz_replace(node->outputs[0], emit_mapping(b, node->inputs[0], keys, values, fallback));
}

#define DEFAULT_ATTRIBUTES "default_int64: int = -1, default_string: string = _Unused"

const tz_op tz_op_label_encoder = {
    .name = "ai.onnx.ml.LabelEncoder",
    .schema = "(X: float|signed|string) -> (Y: number|string)",
    .attributes = "keys_tensor?: tensor, keys_strings?: strings, keys_int64s?: ints, keys_floats?: "
                  "floats, values_tensor?: tensor, values_strings?: strings, values_int64s?: ints, "
                  "values_floats?: floats, default_tensor?: tensor, default_float: float = "
                  "-0.0, " DEFAULT_ATTRIBUTES,
    .doc = "Replaces each element by the value beside its key, or by the default. NaN matches NaN, "
           "and of equal keys the last counts.",
    .flags = TZ_OP_ANY_RANK,
    .expand = label_encoder_expand,
};

static void category_mapper_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    bool named = x->fact->dtype == TAZZA_STRING;
    tz_data keys = tz_attr_vector(node, named ? "cats_strings" : "cats_int64s");
    tz_data values = tz_attr_vector(node, named ? "cats_int64s" : "cats_strings");
    tz_replace(node->outputs[0],
               emit_mapping(b, x, keys, values, default_of(b, node, values.dtype)));
}

const tz_op tz_op_category_mapper = {
    .name = "ai.onnx.ml.CategoryMapper",
    .schema = "(X: int64|string) -> (Y: int64|string)",
    .attributes = "cats_int64s?: ints, cats_strings?: strings, " DEFAULT_ATTRIBUTES,
    .doc = "Replaces strings by the integers beside them, or integers by the strings, and anything "
           "else by the default.",
    .flags = TZ_OP_ANY_RANK,
    .expand = category_mapper_expand,
};

static void one_hot_encoder_expand(tz_builder *b, const tz_node *node) {
    tz_value *x = node->inputs[0];
    if (x->fact->dtype != TAZZA_STRING) x = tz_emit_as(b, x, TAZZA_INT64);
    tz_data keys = tz_attr_either(node, "cats_strings", "cats_int64s");
    tz_data *columns = tz_tensor_create(b->arena, TAZZA_INT64, 1, &keys.count);
    for (int64_t i = 0; i < keys.count; i++) tz_set_i64(columns, i, i);
    const tz_data *nowhere = tz_tensor_scalar(b->arena, TAZZA_INT64, -1);
    tz_value *column =
        emit_mapping(b, x, keys, *columns, tz_attr_int(node, "zeros") ? nowhere : NULL);
    column = tz_emit(b, TZ_IN(column, TZ_INTS(b, -1)), "Unsqueeze");
    tz_value *hot = tz_emit(b, TZ_IN(column, tz_emit_constant(b, columns)), "Equal");
    tz_replace(node->outputs[0], tz_emit_as(b, hot, TAZZA_FLOAT32));
}

const tz_op tz_op_one_hot_encoder = {
    .name = "ai.onnx.ml.OneHotEncoder",
    .schema = "(X: " TZ_ML_NUMBERS "|string) -> (Y: float32)",
    .attributes = "cats_int64s?: ints, cats_strings?: strings, zeros: int = 1",
    .doc = "Adds a last axis with a 1 at each element's category; floats are truncated first. An "
           "element in no category gets all zeros, or is an error if `zeros` is 0.",
    .flags = TZ_OP_ANY_RANK,
    .expand = one_hot_encoder_expand,
};
