/* Reading an operator's arguments. */
#include "workspace/operator.h"

static tazza_argument_type type_of(const tz_c2_arg *arg) {
    if (!arg) return TAZZA_ARGUMENT_ABSENT;
    if (arg->has_i) return TAZZA_ARGUMENT_INT;
    if (arg->has_f) return TAZZA_ARGUMENT_FLOAT;
    if (arg->s.data) return TAZZA_ARGUMENT_STRING;
    if (arg->ints) return TAZZA_ARGUMENT_INTS;
    if (arg->floats) return TAZZA_ARGUMENT_FLOATS;
    if (arg->strings) return TAZZA_ARGUMENT_STRINGS;
    bool other = arg->n || arg->nets.count || arg->t.data || arg->has_others;
    return other ? TAZZA_ARGUMENT_OTHER : TAZZA_ARGUMENT_EMPTY;
}

const char *tazza_argument_name(const tazza_operator *op, size_t index) {
    return op && index < op->def->args.count ? op->def->args.items[index].name : NULL;
}

tazza_argument_type tazza_argument_type_of(const tazza_operator *op, const char *name) {
    return type_of(op && name ? tz_c2_find_arg(&op->def->args, name) : NULL);
}

/* `*out` is NULL for an absent one. */
static tazza_status find(const tazza_operator *op, const char *name, tazza_argument_type wanted,
                         bool has_results, const tz_c2_arg **out, tazza_error *err) {
    static const char *const words[] = {
        "absent",         "an int",           "a float",           "a string",
        "a list of ints", "a list of floats", "a list of strings", "an empty list",
        "a net or tensor"};
    *out = NULL;
    if (!op || !name || !has_results)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the operator, the name or a result is NULL");
    const tz_c2_arg *arg = tz_c2_find_arg(&op->def->args, name);
    const tazza_argument_type found = type_of(arg);
    if (arg && found != wanted && (found != TAZZA_ARGUMENT_EMPTY || wanted < TAZZA_ARGUMENT_INTS))
        return tz_fail(err, TAZZA_BAD_TYPE, "argument \"%s\" is %s; expected %s", name,
                       words[found], words[wanted]);
    *out = arg;
    return TAZZA_OK;
}

tazza_status tazza_argument_int(const tazza_operator *op, const char *name, int64_t *value,
                                tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_INT, value, &arg, err);
    if (arg) *value = arg->i;
    return status;
}

tazza_status tazza_argument_float(const tazza_operator *op, const char *name, float *value,
                                  tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_FLOAT, value, &arg, err);
    if (arg) *value = arg->f;
    return status;
}

tazza_status tazza_argument_string(const tazza_operator *op, const char *name, tazza_string *value,
                                   tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_STRING, value, &arg, err);
    if (arg) *value = arg->s;
    return status;
}

tazza_status tz_argument_text(const tazza_operator *op, const char *name, const char **text,
                              tazza_error *err) {
    tazza_string value = {.data = *text};
    tazza_status status = tazza_argument_string(op, name, &value, err);
    *text = value.data;
    return status;
}

static const void *items_of(const tz_data *list, size_t *count) {
    *count = list ? (size_t)list->count : 0;
    return list ? list->data : NULL;
}

tazza_status tazza_argument_ints(const tazza_operator *op, const char *name, const int64_t **values,
                                 size_t *count, tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_INTS, values && count, &arg, err);
    if (arg) *values = items_of(arg->ints, count);
    return status;
}

tazza_status tazza_argument_floats(const tazza_operator *op, const char *name, const float **values,
                                   size_t *count, tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_FLOATS, values && count, &arg, err);
    if (arg) *values = items_of(arg->floats, count);
    return status;
}

tazza_status tazza_argument_strings(const tazza_operator *op, const char *name,
                                    const tazza_string **values, size_t *count, tazza_error *err) {
    const tz_c2_arg *arg;
    tazza_status status = find(op, name, TAZZA_ARGUMENT_STRINGS, values && count, &arg, err);
    if (arg) *values = items_of(arg->strings, count);
    return status;
}
