#include "ops/math/elementwise.h"

#include "tensor/halves.h"

/* ---- Walking ---- */

static void locate_chunk(tz_walk *w) {
    int last = w->rank - 1;
    w->count = tz_min(TZ_CHUNK, w->dims[last] - w->index[last]);
    for (int k = 0; k < w->operand_count; k++)
        w->at[k] = tz_offset(w->rank, w->index, w->strides[k]);
}

tz_walk tz_walk_start(const tz_data *result, const tz_data *const *operands, int count) {
    tz_walk w = {.operand_count = count};
    if (!result->count) return w;
    for (int axis = 0; axis < result->rank; axis++) w.dims[axis] = result->dims[axis];
    for (int k = 0; k < count; k++)
        if (operands[k] && operands[k]->count != 1)
            tz_broadcast_strides(operands[k], result->rank, 1, w.strides[k]);
    w.rank = tz_merge_axes(result->rank, w.dims, count, w.strides);
    for (int k = 0; k < count; k++) w.step[k] = w.strides[k][w.rank - 1];
    locate_chunk(&w);
    return w;
}

void tz_walk_next(tz_walk *walk) {
    walk->position += walk->count;
    walk->index[walk->rank - 1] += walk->count - 1;
    if (tz_next_index(walk->rank, walk->dims, walk->index))
        locate_chunk(walk);
    else
        walk->count = 0;
}

#define LOAD(type)                      \
    for (int64_t i = 0; i < count; i++) \
    to[i] = (__typeof__(*to))((const type *)t->data)[at + i * step]

void tz_load_reals(const tz_data *t, int64_t at, int64_t step, int64_t count, double *to) {
    switch (t->dtype) {
    case TAZZA_FLOAT32: LOAD(float); break;
    case TAZZA_FLOAT64: LOAD(double); break;
    case TAZZA_FLOAT16:
        for (int64_t i = 0; i < count; i++)
            to[i] = tz_from_float16(((const uint16_t *)t->data)[at + i * step]);
        break;
    case TAZZA_INT64: LOAD(int64_t); break;
    case TAZZA_INT32: LOAD(int32_t); break;
    case TAZZA_UINT8: LOAD(uint8_t); break;
    case TAZZA_INT8: LOAD(int8_t); break;
    default:
        for (int64_t i = 0; i < count; i++) to[i] = tz_get_f64(t, at + i * step);
    }
}

void tz_load_integers(const tz_data *t, int64_t at, int64_t step, int64_t count, int64_t *to) {
    switch (t->dtype) {
    case TAZZA_UINT64:
    case TAZZA_INT64: LOAD(int64_t); break;
    case TAZZA_UINT32: LOAD(uint32_t); break;
    case TAZZA_INT32: LOAD(int32_t); break;
    case TAZZA_UINT16: LOAD(uint16_t); break;
    case TAZZA_INT16: LOAD(int16_t); break;
    case TAZZA_UINT8: LOAD(uint8_t); break;
    case TAZZA_INT8: LOAD(int8_t); break;
    default:
        for (int64_t i = 0; i < count; i++) to[i] = tz_get_i64(t, at + i * step);
    }
}

static tz_data part_of(const tz_data *t, int64_t at, int64_t count) {
    return (tz_data){
        .dtype = t->dtype, .rank = 1, .dims = {count}, .count = count, .data = tz_element(t, at)};
}

void tz_store_reals(const tz_data *t, int64_t at, int64_t count, const double *from) {
    tz_data part = part_of(t, at, count);
    tz_narrow_f64(&part, from);
}

void tz_store_integers(const tz_data *t, int64_t at, int64_t count, const int64_t *from) {
    tz_data part = part_of(t, at, count);
    tz_narrow_i64(&part, from);
}

/* ---- Formulas ---- */

static void apply_real(const tz_formula *f, const tz_walk *w, const tz_data *a, const tz_data *b,
                       const tz_data *result) {
    double x[TZ_CHUNK], y[TZ_CHUNK];
    int64_t count = w->count;
    tz_load_reals(a, w->at[0], w->step[0], count, x);
    if (b) {
        tz_load_reals(b, w->at[1], w->step[1], count, y);
        for (int64_t i = 0; i < count; i++) x[i] = f->binary(x[i], y[i]);
    } else if (f->unary) {
        for (int64_t i = 0; i < count; i++) x[i] = f->unary(x[i]);
    } else {
        for (int64_t i = 0; i < count; i++) x[i] = f->tuned(x[i], f->parameters);
    }
    tz_store_reals(result, w->position, count, x);
}

static void apply_integer(const tz_formula *f, const tz_walk *w, const tz_data *a, const tz_data *b,
                          const tz_data *result) {
    int64_t x[TZ_CHUNK], y[TZ_CHUNK], count = w->count;
    tz_load_integers(a, w->at[0], w->step[0], count, x);
    if (b) tz_load_integers(b, w->at[1], w->step[1], count, y);
    if (!b) {
        for (int64_t i = 0; i < count; i++) x[i] = f->integer_unary(x[i]);
    } else if (f->natural && (!f->integer || a->dtype == TAZZA_UINT64)) {
        for (int64_t i = 0; i < count; i++)
            x[i] = (int64_t)f->natural((uint64_t)x[i], (uint64_t)y[i]);
    } else {
        for (int64_t i = 0; i < count; i++) x[i] = f->integer(x[i], y[i]);
    }
    tz_store_integers(result, w->position, count, x);
}

void tz_apply(const tz_formula *formula, const tz_data *a, const tz_data *b,
              const tz_data *result) {
    bool exact = b ? (formula->integer || formula->natural) && !tz_is_float(b->dtype)
                   : formula->integer_unary != NULL;
    exact = exact && !tz_is_float(a->dtype);
    const tz_data *operands[] = {a, b};
    for (tz_walk w = tz_walk_start(result, operands, 2); w.count; tz_walk_next(&w))
        (exact ? apply_integer : apply_real)(formula, &w, a, b, result);
}

tazza_status tz_map(const tz_call *call, tz_formula formula) {
    tz_apply(&formula, call->in[0], call->in[1], call->out[0]);
    return TAZZA_OK;
}

/* ---- Inference ---- */

tazza_status tz_infer_arithmetic(tz_infer *cx) { return tz_infer_broadcast(cx, cx->in[0]->dtype); }

tazza_status tz_infer_predicate(tz_infer *cx) { return tz_infer_broadcast(cx, TAZZA_BOOL); }

tazza_status tz_infer_dtype_attr(tz_infer *cx, const char *name, tazza_dtype fallback,
                                 tazza_dtype *out) {
    int64_t number = tz_attr_int(cx->node, name);
    *out = fallback;
    if (number < 0 || number >= TZ_DTYPE_COUNT)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "%s is %lld, which is not an element type", name,
                             (long long)number);
    if (number) *out = (tazza_dtype)number;
    return TAZZA_OK;
}

tazza_status tz_infer_listed(tz_infer *cx, tazza_dtype dtype) {
    int64_t rank, count;
    const int64_t *shape = tz_attr_ints(cx->node, "shape", &rank);
    if (rank > TZ_MAX_RANK)
        return tz_infer_fail(cx, TAZZA_UNSUPPORTED, "shape has %lld axes, and the limit is %d",
                             (long long)rank, TZ_MAX_RANK);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) dims[axis] = tz_dim_of(shape[axis]);
    if (tz_count_elements((int)rank, shape, &count))
        return tz_infer_tensor(cx, 0, dtype, (int)rank, dims);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s has a negative size or is too large",
                         tz_show(tz_fact_tensor(cx->arena, dtype, (int)rank, dims)).text);
}

tz_dim tz_dim_within(tz_arena *arena, tz_dim d, tazza_dtype dtype) {
    if (dtype == TAZZA_INT64 || dtype == TAZZA_BOOL) return d;
    bool fits;
    if (tz_dim_is_const(d))
        fits =
            (double)d.value >= tz_dtype_lowest(dtype) && (double)d.value <= tz_dtype_highest(dtype);
    else
        fits = dtype == TAZZA_INT32 ||
               (tz_dtype(dtype)->bits >= 32 && tz_dim_at_most(arena, tz_dim_of(0), d));
    return fits ? d : tz_dim_unknown();
}

tz_dim *tz_output_elements(tz_infer *cx) {
    const tz_fact *out = cx->out[0];
    if (!out || !(tz_is_integer(out->dtype) || out->dtype == TAZZA_BOOL)) return NULL;
    int64_t count = tz_fact_count(out);
    if (count <= 0 || count > TZ_MAX_ELEMENTS) return NULL;
    tz_fact *fact = tz_fact_tensor(cx->arena, out->dtype, out->rank, out->dims);
    tz_dim *elements = TZ_NEW(cx->arena, tz_dim, count);
    fact->elements = elements;
    cx->out[0] = fact;
    return elements;
}

/* The element of `from` that broadcasting brings to a flat position of `to`. */
static tz_dim broadcast_element(const tz_fact *from, const tz_fact *to, int64_t position) {
    if (!from || tz_fact_count(from) <= 0) return tz_dim_unknown();
    int64_t index = 0, stride = 1;
    for (int back = 1; back <= from->rank && back <= to->rank; back++) {
        int64_t size = tz_dim_at(from, -back).value, full = tz_dim_at(to, -back).value;
        if (size != 1) index += position % full * stride;
        position /= full;
        stride *= size;
    }
    tz_dim element = tz_fact_element(from, index);
    bool past_int64 = from->dtype == TAZZA_UINT64 && tz_dim_is_const(element) && element.value < 0;
    return past_int64 ? tz_dim_unknown() : element;
}

void tz_infer_elements(tz_infer *cx, tz_element_rule *rule) {
    bool symbolic = false;
    for (int k = 0; k < cx->in_count; k++) symbolic |= cx->in[k] && cx->in[k]->elements;
    tz_dim *elements = symbolic ? tz_output_elements(cx) : NULL;
    if (!elements) return;
    const tz_fact *out = cx->out[0];
    int operand_count = (int)tz_max(cx->in_count, TZ_MAX_OPERANDS);
    tz_dim *x = TZ_NEW(cx->arena, tz_dim, operand_count);
    for (int64_t i = 0, count = tz_fact_count(out); i < count; i++) {
        for (int k = 0; k < operand_count; k++) x[k] = broadcast_element(cx->in[k], out, i);
        elements[i] = tz_dim_within(cx->arena, rule(cx, x), out->dtype);
    }
}

/* ---- Compositions ---- */

tz_value *tz_emit_as(tz_builder *b, tz_value *x, tazza_dtype dtype) {
    return !x || x->fact->dtype == dtype ? x : tz_emit(b, TZ_IN(x), "Cast to=%d", (int)dtype);
}

tz_value *tz_emit_widened(tz_builder *b, tz_value *x) {
    return tz_is_half(x->fact->dtype) ? tz_emit_as(b, x, TAZZA_FLOAT32) : x;
}

tz_value *tz_emit_scaled(tz_builder *b, tz_value *x, double factor) {
    if (factor == 1) return x;
    return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, x->fact->dtype, factor)), "Mul");
}
