/* Pools. The spelling is the number of spatial axes. */
#include <string.h>

#include "formats/mindir/primitives/window.h"

static int axes_of(const tz_mir_call *c) { return *c->rule->spelling - '0'; }

static bool is_set(tz_mir_call *c, const char *name) {
    return tz_mir_find(c, name) && tz_mir_int(c, name) > 0;
}

/* ---- Windows of one size ---- */

/* A tuple has the places too, each within its own image. */
static tz_value *max_pool(tz_mir_call *c) {
    const tz_mir_window w = tz_mir_window_open(c, axes_of(c), NULL);
    const char *spelling = tz_format(c->r->scratch, "MaxPool ceil_mode=%d %s",
                                     is_set(c, "ceil_mode"), tz_mir_window_spell(c, &w));
    tz_value *x = tz_is_float(tz_mir_type(w.x)) ? w.x : tz_mir_cast(c, w.x, TAZZA_FLOAT64);
    tz_value *y = tz_mir_window_close(c, &w, OP(c, spelling, x));
    if (c->declared->kind != TZ_FACT_TUPLE) return y;
    tz_value *places = tz_emit_many(c->b, 2, TZ_IN(x), "%s", spelling)[1];
    places = OP(c, "Mod", places, OP(c, "ReduceProd", tz_mir_shape(c, x, 2, TZ_MAX_RANK)));
    return TUPLE(c, y,
                 strstr(c->primitive->name, "Mask") ? NULL : tz_mir_window_close(c, &w, places));
}

static tz_value *average_pool(tz_mir_call *c) {
    const tz_mir_window w = tz_mir_window_open(c, axes_of(c), NULL);
    const bool divides = is_set(c, "divisor_override"), rounds_up = is_set(c, "ceil_mode");
    const bool counts = divides || is_set(c, "count_include_pad");
    if (divides && rounds_up)
        return REFUSE(c, TAZZA_UNSUPPORTED, "divisor_override with ceil_mode is not supported");
    tz_value *y = tz_emit(c->b, TZ_IN(w.x), "AveragePool ceil_mode=%d count_include_pad=%d %s",
                          rounds_up, counts, tz_mir_window_spell(c, &w));
    double area = 1;
    for (int i = 0; i < w.axes; i++) area *= (double)w.kernel.at[i];
    if (divides) y = tz_emit_scaled(c->b, y, area / tz_mir_int(c, "divisor_override"));
    return tz_mir_window_close(c, &w, y);
}

static tz_value *unpool(tz_mir_call *c) {
    const tz_mir_window w = tz_mir_window_open(c, 2, NULL);
    tz_value *sizes[2], *rows = INTS(c, 0, 0, -1);
    const bool is_sized = tz_mir_list(c, "output_shape").count;
    for (int i = 0; i < 2; i++)
        sizes[i] = is_sized ? tz_mir_int64(c, tz_mir_spatial(c, "output_shape", 2).at[i])
                            : FORMULA(c, "Add(Mul(Sub($0, 1), $1), $2)", tz_mir_size(c, w.x, 2 + i),
                                      tz_mir_int64(c, w.strides.at[i]),
                                      tz_mir_int64(c, w.kernel.at[i] - 2 * w.pads.at[i]));
    tz_value *shape = JOIN(c, tz_mir_shape(c, w.x, 0, 2), sizes[0], sizes[1]);
    return FORMULA(c,
                   "Reshape(ScatterElements[axis=2](Reshape(Expand(0, $1), $2), Reshape($3, $2), "
                   "Reshape($0, $2)), $1)",
                   w.x, shape, rows, tz_mir_tensor(c, "places"));
}

/* ---- Adaptive ones ---- */

/* Window i covers floor(i * in / out) up to ceil((i + 1) * in / out). A short one repeats its last
 * element, which a mean then leaves out. */
static tz_value *adapt_axis(tz_mir_call *c, tz_value *x, int axis, int64_t size, bool is_max) {
    tz_value *in = tz_mir_size(c, x, axis), *out = tz_mir_int64(c, size);
    tz_value *windows = tz_mir_along(c, tz_mir_count_to(c, out), 0, 2);
    tz_value *first = FORMULA(c, "Div(Mul($0, $1), $2)", windows, in, out);
    tz_value *last = FORMULA(c, "Div(Sub(Mul(Add($0, 1), $1), 1), $2)", windows, in, out);
    tz_value *places = FORMULA(c, "Add($0, Range(0, Add(Div($1, $2), 2), 1))", first, in, out);
    const int rank = x->fact->rank;
    x = OP(c, "Gather axis=-1", tz_mir_move_axis(c, x, axis, rank - 1), OP(c, "Min", places, last));
    x = is_max ? OP(c, "ReduceMax keepdims=0", x, INTS(c, -1))
               : FORMULA(c,
                         "Div(ReduceSum[keepdims=0](Where($1, $0, 0), $2), "
                         "ReduceSum[keepdims=0](number($1), $2))",
                         x, OP(c, "LessOrEqual", places, last), INTS(c, -1));
    return tz_mir_move_axis(c, x, rank - 1, axis);
}

/* A size of -1 or None stays as it is. */
static tz_mir_ints adapted_sizes(tz_mir_call *c, int axes) {
    const tz_mir_term *t = tz_mir_require(c, "size");
    if (!tz_mir_has_items(t) || t->count != axes) return tz_mir_spatial(c, "size", axes);
    tz_mir_ints sizes = {.count = axes};
    for (int i = 0; i < axes; i++) {
        const tz_data *size = t->items[i]->data;
        if (t->items[i]->kind != TZ_MIR_NONE && (!size || size->count != 1))
            return tz_mir_spatial(c, "size", axes);
        sizes.at[i] = size ? tz_min(tz_get_i64(size, 0), INT32_MAX) : -1;
    }
    return sizes;
}

static tz_value *adapt(tz_mir_call *c, bool is_max) {
    tz_value *x = tz_mir_tensor(c, "x");
    const int axes = axes_of(c), rank = tz_mir_rank(c, x, axes + 1);
    const tz_mir_ints sizes = adapted_sizes(c, axes);
    tz_mir_ints kernel = {.count = axes};
    bool is_global = rank == axes + 2, divides = is_global;
    for (int i = 0; i < axes; i++) {
        const tz_dim size = tz_known_size(x, rank - axes + i);
        is_global &= sizes.at[i] == 1;
        divides =
            divides && sizes.at[i] > 0 && tz_dim_is_const(size) && size.value % sizes.at[i] == 0;
        if (divides) kernel.at[i] = size.value / sizes.at[i];
    }
    if (is_global) return OP(c, is_max ? "GlobalMaxPool" : "GlobalAveragePool", x);
    if (divides)
        return tz_emit(c->b, TZ_IN(x), "%s kernel_shape=%s strides=%s",
                       is_max ? "MaxPool" : "AveragePool", tz_mir_spell(kernel).text,
                       tz_mir_spell(kernel).text);
    for (int i = 0; i < axes && !c->b->status; i++)
        if (sizes.at[i] >= 0) x = adapt_axis(c, x, rank - axes + i, sizes.at[i], is_max);
    return x;
}

static tz_value *adaptive_average(tz_mir_call *c) { return adapt(c, false); }

static tz_value *adaptive_max(tz_mir_call *c) {
    tz_value *y = adapt(c, true);
    return c->declared->kind == TZ_FACT_TUPLE ? TUPLE(c, y, NULL) : y;
}

#define PLAIN \
    "x kernel|kernel_size|ksize stride|strides pad_mode|padding format|data_format; dilation=1"
#define CUBE "x; kernel|kernel_size stride|strides pad_mode pad|pad_list ceil_mode dilation=1"
#define PADDED \
    "x kernel|kernel_size|ksize stride|strides padding|pads dilation=1 ceil_mode; pad_mode=pad"
#define COUNTED                                                                         \
    "x kernel stride padding ceil_mode count_include_pad divisor_override; dilation=1 " \
    "pad_mode=pad"

const tz_mir_rule tz_mir_pools[] = {
    {"MaxPool", PLAIN, max_pool, "2"},
    {"MaxPool3D", CUBE, max_pool, "3"},
    {"MaxPoolWithArgmaxV2 MaxPoolWithIndices MaxPoolWithMask FuncMaxPool2D", PADDED, max_pool, "2"},
    {"MaxPool3DWithArgmax", PADDED, max_pool, "3"},
    {"AvgPool", PLAIN, average_pool, "2"},
    {"AvgPool3D", CUBE " count_include_pad divisor_override", average_pool, "3"},
    {"AvgPool1D", COUNTED, average_pool, "1"},
    {"AvgPool2D", COUNTED, average_pool, "2"},
    {"AvgPool3DExt", COUNTED, average_pool, "3"},
    {"MaxUnpool2D",
     "x places; kernel|ksize stride|strides padding|pads output_shape dilation=1 pad_mode=pad",
     unpool, NULL},
    {"AdaptiveAvgPool1D", "x size", adaptive_average, "1"},
    {"AdaptiveAvgPool2D AdaptiveAvgPool2DExt", "x size|output_size", adaptive_average, "2"},
    {"AdaptiveAvgPool3D AdaptiveAvgPool3DExt", "x size|output_size", adaptive_average, "3"},
    {"AdaptiveMaxPool1D", "x size", adaptive_max, "1"},
    {"AdaptiveMaxPool2D", "x size|output_size", adaptive_max, "2"},
    {"AdaptiveMaxPool3D", "x size", adaptive_max, "3"},
    {0},
};
