/* Reading an operator's arguments by Caffe2's rules. */
#include <strings.h>

#include "formats/caffe2/context.h"

static const tz_c2_arg *find(const tz_c2_context *c, const char *name) {
    return tz_c2_find_arg(&c->op->args, name);
}

static const char *kind_of(const tz_c2_arg *arg) {
    if (arg->has_f) return "a float";
    if (arg->has_i) return "an int";
    if (arg->s.data) return "a string";
    if (arg->n) return "a net";
    return arg->t.data ? "a tensor" : "a list";
}

static bool is_of_kind(tz_c2_context *c, const tz_c2_arg *arg, bool fits, const char *expected) {
    if (!fits)
        tz_builder_fail(c->b, TAZZA_BAD_MODEL, "argument \"%s\" is %s; expected %s", arg->name,
                        kind_of(arg), expected);
    return fits;
}

bool tz_c2_has(const tz_c2_context *c, const char *name) { return find(c, name) != NULL; }

bool tz_c2_needs(tz_c2_context *c, const char *name) {
    return tz_c2_expect(c, tz_c2_has(c, name), "argument \"%s\" is missing", name);
}

int64_t tz_c2_long(tz_c2_context *c, const char *name, int64_t fallback) {
    const tz_c2_arg *arg = find(c, name);
    return arg && is_of_kind(c, arg, arg->has_i, "an int") ? arg->i : fallback;
}

int64_t tz_c2_int(tz_c2_context *c, const char *name, int64_t fallback) {
    const long long value = tz_c2_long(c, name, fallback);
    if (value == (int32_t)value) return value;
    tz_builder_fail(c->b, TAZZA_BAD_MODEL, "argument \"%s\" is %lld; expected %d to %d", name,
                    value, INT32_MIN, INT32_MAX);
    return fallback;
}

bool tz_c2_bool(tz_c2_context *c, const char *name, bool fallback) {
    return tz_c2_long(c, name, fallback) != 0;
}

float tz_c2_float(tz_c2_context *c, const char *name, float fallback) {
    const tz_c2_arg *arg = find(c, name);
    return arg && is_of_kind(c, arg, arg->has_f, "a float") ? arg->f : fallback;
}

const char *tz_c2_string(tz_c2_context *c, const char *name, const char *fallback) {
    const tz_c2_arg *arg = find(c, name);
    return arg && is_of_kind(c, arg, arg->s.data != NULL, "a string") ? arg->s.data : fallback;
}

const int64_t *tz_c2_ints(const tz_c2_context *c, const char *name, int64_t *count) {
    static const int64_t none[1];
    const tz_c2_arg *arg = find(c, name);
    *count = arg && arg->ints ? arg->ints->count : 0;
    return *count ? arg->ints->data : none;
}

const float *tz_c2_floats(const tz_c2_context *c, const char *name, int64_t *count) {
    static const float none[1];
    const tz_c2_arg *arg = find(c, name);
    *count = arg && arg->floats ? arg->floats->count : 0;
    return *count ? arg->floats->data : none;
}

bool tz_c2_is_nhwc(tz_c2_context *c) {
    const char *order = tz_c2_string(c, "order", "NCHW");
    bool nhwc = !strcasecmp(order, "NHWC");
    tz_c2_expect(c, nhwc || !strcasecmp(order, "NCHW"), "order is \"%s\"; expected NCHW or NHWC",
                 order);
    return nhwc;
}

const int64_t *tz_c2_nonnegative_ints(tz_c2_context *c, const char *name, int64_t *count) {
    const int64_t *list = tz_c2_ints(c, name, count);
    for (int64_t i = 0; i < *count; i++)
        tz_c2_expect(c, list[i] >= 0, "%s holds %lld; expected 0 or more", name,
                     (long long)list[i]);
    return list;
}

tazza_dtype tz_c2_named_type(tz_c2_context *c, const char *name) {
    const tz_c2_arg *arg = find(c, name);
    if (!arg) return TAZZA_FLOAT32;
    tazza_dtype dtype =
        tz_c2_dtype(arg->s.data ? tz_c2_dtype_named(arg->s.data) : tz_c2_int(c, name, 0));
    tz_c2_expect(c, dtype, "argument \"%s\" names no element type", name);
    return dtype ? dtype : TAZZA_FLOAT32;
}

const char *tz_c2_seed(tz_c2_context *c) {
    if (!c->device || !c->device->has_random_seed) return "";
    return tz_format(c->b->arena, " seed=%u", c->device->random_seed);
}
