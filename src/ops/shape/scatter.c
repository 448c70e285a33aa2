/* ScatterElements, ScatterND and TensorScatter. */
#include <math.h>

#include "ops/derivatives.h"
#include "ops/shape/indices.h"

enum { DATA, INDICES, UPDATES };

typedef enum reduction { NONE, ADD, MUL, MAX, MIN, MEAN } reduction;

#define REDUCTION \
    "reduction: string = none (none|add|mul|max|min|mean)" TZ_IF_GRADIENTS(", " TZ_TIES)

static reduction reduction_of(const tz_node *node) {
    static const char *const names[] = {"none", "add", "mul", "max", "min", "mean"};
    reduction how = NONE;
    while (how < MEAN && !tz_attr_is(node, "reduction", names[how])) how++;
    return how;
}

static double combine_floats(reduction how, double a, double b) {
    if (how == ADD) return a + b;
    if (how == MUL) return a * b;
    return isnan(a) || (how == MAX ? a > b : a < b) ? a : b;
}

static int64_t combine_integers(reduction how, bool is_unsigned, int64_t a, int64_t b) {
    if (how == ADD) return (int64_t)((uint64_t)a + (uint64_t)b);
    if (how == MUL) return (int64_t)((uint64_t)a * (uint64_t)b);
    const bool less = is_unsigned ? (uint64_t)a < (uint64_t)b : a < b;
    return less == (how == MIN) ? a : b;
}

static void combine_complex(reduction how, const tz_data *y, int64_t to, const tz_data *updates,
                            int64_t from) {
    const tazza_dtype part = y->dtype == TAZZA_COMPLEX64 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
    const double a = tz_load_f64(part, y->data, 2 * to), b = tz_load_f64(part, y->data, 2 * to + 1);
    const double c = tz_load_f64(part, updates->data, 2 * from);
    const double d = tz_load_f64(part, updates->data, 2 * from + 1);
    tz_store_f64(part, y->data, 2 * to, how == ADD ? a + c : a * c - b * d);
    tz_store_f64(part, y->data, 2 * to + 1, how == ADD ? b + d : a * d + b * c);
}

static void add_floats(float *y, const float *updates, const tz_places *places) {
    for (int64_t i = 0; i < places->count; i++)
        for (int64_t k = 0; k < places->width; k++) y[places->at[i] + k] += *updates++;
}

static void reduce_into(const tz_data *y, const tz_data *updates, const tz_places *places,
                        reduction how) {
    const tz_dtype_class class_ = tz_dtype(y->dtype)->class_;
    for (int64_t i = 0, from = 0; i < places->count; i++) {
        for (int64_t to = places->at[i]; to < places->at[i] + places->width; to++, from++) {
            if (class_ == TZ_CLASS_FLOAT)
                tz_set_f64(y, to,
                           combine_floats(how, tz_get_f64(y, to), tz_get_f64(updates, from)));
            else if (class_ == TZ_CLASS_COMPLEX)
                combine_complex(how, y, to, updates, from);
            else
                tz_set_i64(y, to,
                           combine_integers(how, class_ == TZ_CLASS_UNSIGNED, tz_get_i64(y, to),
                                            tz_get_i64(updates, from)));
        }
    }
}

/* A mean of `terms` numbers, summed as their shares so that nothing overflows. */
typedef struct mean {
    int64_t terms;
    union {
        double sum;
        struct {
            uint64_t quotient, remainder;
        };
    };
} mean;

static void add_share(mean *m, const tz_data *tensor, int64_t i) {
    if (tz_is_float(tensor->dtype)) {
        m->sum += tz_get_f64(tensor, i) / (double)m->terms;
        return;
    }
    /* Moving signed numbers up by 2^63 makes an unsigned division round them down. */
    const uint64_t bias = tz_is_signed(tensor->dtype) ? UINT64_C(1) << 63 : 0;
    const uint64_t value = (uint64_t)tz_get_i64(tensor, i) + bias, terms = (uint64_t)m->terms;
    m->remainder += value % terms;
    m->quotient += value / terms + m->remainder / terms;
    m->remainder %= terms;
}

static void average_into(tz_arena *arena, const tz_data *y, const tz_data *updates,
                         const tz_places *places) {
    const uint64_t bias = tz_is_signed(y->dtype) ? UINT64_C(1) << 63 : 0;
    mean *means = TZ_NEW(arena, mean, y->count);
    for (int64_t i = 0; i < y->count; i++) means[i].terms = 1;
    for (int64_t i = 0; i < updates->count; i++)
        means[places->at[i / places->width] + i % places->width].terms++;
    for (int64_t i = 0; i < updates->count; i++)
        add_share(&means[places->at[i / places->width] + i % places->width], updates, i);
    for (int64_t i = 0; i < y->count; i++) {
        if (means[i].terms == 1) continue;
        add_share(&means[i], y, i);
        if (tz_is_float(y->dtype))
            tz_set_f64(y, i, means[i].sum);
        else
            tz_set_i64(y, i, (int64_t)(means[i].quotient - bias));
    }
}

static void scatter(const tz_call *call, const tz_places *places) {
    const tz_data *y = call->out[0], *updates = call->in[UPDATES];
    const reduction how = reduction_of(call->node);
    const size_t size = tazza_dtype_size(y->dtype), run = (size_t)places->width * size;
    memcpy(y->data, call->in[DATA]->data, tz_bytes(y));
    if (how == MEAN) {
        average_into(call->scratch, y, updates, places);
    } else if (how == ADD && y->dtype == TAZZA_FLOAT32) {
        add_floats(y->data, updates->data, places);
    } else if (how != NONE) {
        reduce_into(y, updates, places, how);
    } else {
        for (int64_t i = 0; i < places->count; i++)
            tz_move((char *)y->data + (size_t)places->at[i] * size,
                    (const char *)updates->data + (size_t)i * run, run);
    }
}

/* Given the shape that the indices address. */
static tazza_status scatter_infer(tz_infer *cx, int rank, tz_dim *dims) {
    const tz_fact *x = cx->in[DATA], *updates = cx->in[UPDATES];
    const reduction how = reduction_of(cx->node);
    const tz_dtype_class class_ = tz_dtype(x->dtype)->class_;
    if ((class_ == TZ_CLASS_STRING && how > NONE) || (class_ == TZ_CLASS_COMPLEX && how > MUL) ||
        (class_ == TZ_CLASS_BOOL && how == MEAN))
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "the reduction %s is not defined for %s",
                             tz_attr_string(cx->node, "reduction"), tazza_dtype_name(x->dtype));
    bool fits = rank == TZ_UNKNOWN || rank == updates->rank;
    for (int i = 0; fits && i < rank; i++) fits = tz_unify(cx, &dims[i], updates->dims[i]);
    if (fits) return tz_infer_like(cx, 0, x);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "the updates, %s, do not have the shape that %s addresses in %s",
                         tz_show(updates).text, tz_show(cx->in[INDICES]).text, tz_show(x).text);
}

/* ---- Gradients ---- */

static tz_value *emit_scatter(tz_grad *g, const char *how, tz_value *data, tz_value *updates) {
    tz_inputs inputs = TZ_IN(data, g->in[INDICES], updates);
    if (g->node->op == &tz_op_scatter_nd)
        return tz_emit(g->b, inputs, "ScatterND reduction=%s", how);
    return tz_emit(g->b, inputs, "ScatterElements reduction=%s axis=%d", how,
                   (int)tz_attr_int(g->node, "axis"));
}

/* For each update, the element of `x` at its place. */
static tz_value *at_updates(tz_grad *g, tz_value *x) {
    const tz_op *op = g->node->op == &tz_op_scatter_nd ? &tz_op_gather_nd : &tz_op_gather_elements;
    return tz_reshaped(g, tz_emit_with(g->b, op, TZ_IN(x, g->in[INDICES]), g->node, "axis"),
                       g->in[UPDATES]);
}

static tz_value *emit_number(tz_grad *g, tz_value *truth) {
    return tz_emit_as(g->b, truth, g->in[DATA]->fact->dtype);
}

static void extreme_gradient(tz_grad *g) {
    tz_value *d = g->dout[0], *old = tz_binary(g, "Equal", g->in[DATA], g->out[0]);
    tz_value *fresh = tz_binary(g, "Equal", g->in[UPDATES], at_updates(g, g->out[0]));
    if (!tz_attr_is(g->node, "ties", "all"))
        d = tz_div(g, d, emit_scatter(g, "add", emit_number(g, old), emit_number(g, fresh)));
    tz_grad_add(g, DATA, tz_where(g, old, d, NULL));
    tz_grad_add(g, UPDATES, tz_where(g, fresh, at_updates(g, d), NULL));
}

/* Without dividing by a factor that is zero. */
static void product_gradient(tz_grad *g) {
    tz_value *zeros[UPDATES + 1], *factors[UPDATES + 1];
    for (int i = DATA; i <= UPDATES; i += UPDATES) {
        zeros[i] = emit_number(g, tz_with(g, "Equal", g->in[i], 0));
        factors[i] = tz_add(g, g->in[i], zeros[i]);
    }
    tz_value *count = emit_scatter(g, "add", zeros[DATA], zeros[UPDATES]);
    tz_value *d = tz_mul(g, g->dout[0], emit_scatter(g, "mul", factors[DATA], factors[UPDATES]));
    for (int i = DATA; i <= UPDATES; i += UPDATES) {
        if (i == UPDATES) count = at_updates(g, count), d = at_updates(g, d);
        tz_grad_add(
            g, i,
            tz_where(g, tz_binary(g, "Equal", count, zeros[i]), tz_div(g, d, factors[i]), NULL));
    }
}

static void scatter_gradient(tz_grad *g) {
    const reduction how = reduction_of(g->node);
    if (how == MUL || how == MAX || how == MIN) {
        (how == MUL ? product_gradient : extreme_gradient)(g);
        return;
    }
    tz_value *d = g->dout[0], *one = tz_scalar_like(g, d, 1);
    if (how == MEAN)
        d = tz_div(g, d,
                   emit_scatter(g, "add", tz_spread(g, one, g->in[DATA]),
                                tz_spread(g, one, g->in[UPDATES])));
    tz_grad_add(g, UPDATES, at_updates(g, d));
    tz_grad_add(g, DATA,
                how == NONE ? emit_scatter(g, "none", d, tz_zeros_like(g, g->in[UPDATES])) : d);
}

/* ---- ScatterElements and ScatterND ---- */

static tazza_status scatter_elements_infer(tz_infer *cx) {
    TZ_TRY(tz_infer_element_indices(cx));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, cx->in[INDICES]);
    return scatter_infer(cx, cx->in[INDICES]->rank, dims);
}

static tazza_status scatter_elements_reference(const tz_call *call) {
    tz_places places;
    TZ_TRY(tz_element_places(call, &places));
    scatter(call, &places);
    return TAZZA_OK;
}

const tz_op tz_op_scatter_elements = {
    .name = "ScatterElements",
    .schema = "(data: T, indices: index, updates: T) -> (output: T); T: any",
    .attributes = "axis: int = 0, " REDUCTION,
    .doc = "A copy of data, with updates at the elements that GatherElements would read. A "
           "reduction combines them with the element that was there; a mean of integers rounds "
           "down.",
    .infer = scatter_elements_infer,
    .reference = scatter_elements_reference,
    .gradient = TZ_GRADIENT(scatter_gradient),
};

static tazza_status scatter_nd_infer(tz_infer *cx) {
    tz_dim dims[2 * TZ_MAX_RANK];
    int rank;
    TZ_TRY(tz_infer_tuple_indices(cx, 0, &rank, dims));
    return scatter_infer(cx, rank, dims);
}

static tazza_status scatter_nd_reference(const tz_call *call) {
    tz_places places;
    TZ_TRY(tz_tuple_places(call, 0, &places));
    scatter(call, &places);
    return TAZZA_OK;
}

const tz_op tz_op_scatter_nd = {
    .name = "ScatterND",
    .schema = "(data: T, indices: index, updates: T) -> (output: T); T: any",
    .attributes = REDUCTION,
    .doc = "A copy of data, with updates at the slices that GatherND would read. A reduction "
           "combines them with the elements that were there; a mean of integers rounds down.",
    .infer = scatter_nd_infer,
    .reference = scatter_nd_reference,
    .gradient = TZ_GRADIENT(scatter_gradient),
};

/* ---- TensorScatter ---- */

static tazza_status tensor_scatter_infer(tz_infer *cx) {
    const tz_fact *cache = cx->in[0], *update = cx->in[1], *starts = cx->in[2];
    int axis;
    TZ_TRY(tz_infer_axis(cx, tz_attr_int(cx->node, "axis"), cache->rank, &axis));
    if (axis == 0)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "axis 0 is the batch, and cannot be written along");
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, cache);
    const tz_dim too_long = tz_dim_add(cx->arena, dims[axis], tz_dim_of(1));
    bool fits =
        update->rank == cache->rank && !tz_dim_at_most(cx->arena, too_long, update->dims[axis]);
    for (int i = 0; fits && i < cache->rank; i++)
        fits = i == axis || tz_unify(cx, &dims[i], update->dims[i]);
    if (!fits)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot write %s into %s along axis %d",
                             tz_show(update).text, tz_show(cache).text, axis);
    if (starts && (starts->rank != 1 || !tz_unify(cx, &dims[0], starts->dims[0])))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "write_indices is %s, expected one for each sample of %s",
                             tz_show(starts).text, tz_show(cache).text);
    return tz_infer_tensor(cx, 0, cache->dtype, cache->rank, dims);
}

static tazza_status tensor_scatter_reference(const tz_call *call) {
    const tz_data *update = call->in[1], *y = call->out[0];
    const int axis = tz_axis(tz_attr_int(call->node, "axis"), y->rank);
    const int64_t room = y->dims[axis], length = update->dims[axis];
    const int64_t per_sample = tz_dims_product(y->dims, 1, axis);
    const bool circular = tz_attr_is(call->node, "mode", "circular");
    const size_t step = tz_bytes_from(y, axis + 1);
    memcpy(y->data, call->in[0]->data, tz_bytes(y));
    for (int64_t row = 0; row < y->dims[0] * per_sample; row++) {
        int64_t start = call->in[2] ? tz_get_i64(call->in[2], row / per_sample) : 0;
        if (circular)
            start = (start % room + room) % room;
        else if (start < 0 || start > room - length)
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "cannot write %" PRId64 " entries at %" PRId64
                                " in a cache of %" PRId64,
                                length, start, room);
        const size_t head = (size_t)tz_min(length, room - start) * step;
        const char *from = (const char *)update->data + (size_t)(row * length) * step;
        char *to = (char *)y->data + (size_t)(row * room) * step;
        memcpy(to + (size_t)start * step, from, head);
        memcpy(to, from + head, (size_t)length * step - head);
    }
    return TAZZA_OK;
}

static void tensor_scatter_gradient(tz_grad *g) {
    tz_gradient_of_move(g, TZ_INPUT(0) | TZ_INPUT(1));
}

const tz_op tz_op_tensor_scatter = {
    .name = "TensorScatter",
    .schema = "(past_cache: T, update: T, write_indices?: int64) -> (present_cache: T); T: any",
    .attributes = "axis: int = -2, mode: string = linear (linear|circular)",
    .doc = "A copy of a cache, with the update written along axis from each sample's own index, or "
           "from 0. In circular mode the writing wraps round.",
    .infer = tensor_scatter_infer,
    .reference = tensor_scatter_reference,
    .gradient = TZ_GRADIENT(tensor_scatter_gradient),
};
