/* DFT and STFT. The last axis of a signal holds a real number, or a real and an imaginary part. */
#include "ops/shape/common.h"
#include "ops/signal/fft.h"
#include "ops/signal/gradient.h"

static tazza_status check_parts(tz_infer *cx) {
    const tz_dim parts = tz_dim_at(cx->in[0], -1);
    if (!tz_dim_is_const(parts) || parts.value == 1 || parts.value == 2) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                         "the signal is %s, expected a last axis of 1 (real) or 2 (complex)",
                         tz_show(cx->in[0]).text);
}

static tazza_status check_positive(tz_infer *cx, const char *name, tz_dim value) {
    if (!tz_dim_is_const(value) || value.value > 0) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is %" PRId64 ", expected at least 1", name,
                         value.value);
}

static tz_dim distinct_bins(tz_arena *arena, tz_dim length) {
    return tz_dim_add(arena, tz_dim_floor_div(arena, length, tz_dim_of(2)), tz_dim_of(1));
}

/* Reads `count` numbers, `stride` apart from number `first` on, and pads them with zeros. */
static void load(const tz_data *x, int64_t first, int64_t stride, int64_t count, tz_complex *values,
                 int64_t length) {
    const int64_t parts = x->dims[x->rank - 1];
    for (int64_t i = 0; i < length; i++) {
        const int64_t at = (first + i * stride) * parts;
        values[i].re = i < count ? tz_get_f64(x, at) : 0;
        values[i].im = i < count && parts == 2 ? tz_get_f64(x, at + 1) : 0;
    }
}

static void store(const tz_data *y, int64_t first, int64_t stride, int64_t count,
                  const tz_complex *values) {
    const int64_t parts = y->dims[y->rank - 1];
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = (first + i * stride) * parts;
        tz_set_f64(y, at, values[i].re);
        if (parts == 2) tz_set_f64(y, at + 1, values[i].im);
    }
}

static void settle_phase(tz_complex *bin) { bin->im = tz_real_bin_imaginary(bin->re); }

static void transform(const tz_fft *fft, tz_complex *values, int64_t length, bool is_real) {
    tz_fft_run(fft, values);
    if (is_real) settle_phase(values);
    if (is_real && length % 2 == 0) settle_phase(values + length / 2);
}

/* ---- DFT ---- */

static tazza_status dft_infer(tz_infer *cx) {
    tz_arena *arena = cx->arena;
    const tz_fact *x = cx->in[0];
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    TZ_TRY(check_parts(cx));
    TZ_TRY(tz_infer_single(cx, 1));
    TZ_TRY(tz_infer_single(cx, 2));
    const bool onesided = tz_attr_int(cx->node, "onesided");
    const bool to_real = onesided && tz_attr_int(cx->node, "inverse");
    const tz_dim asked = cx->in[2] ? tz_fact_element(cx->in[2], 0) : tz_dim_of(-2);
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, x);
    dims[x->rank - 1] = tz_dim_of(to_real ? 1 : 2);
    if (!tz_dim_is_const(asked)) {
        for (int i = 0; (onesided || cx->in[1]) && i < x->rank - 1; i++) dims[i] = tz_dim_unknown();
        return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
    }

    int axis;
    TZ_TRY(tz_infer_axis(cx, asked.value, x->rank, &axis));
    if (axis == x->rank - 1)
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "axis %d of %s holds the parts of each number, not a signal", axis,
                             tz_show(x).text);
    tz_dim length = dims[axis];
    if (to_real) length = tz_dim_mul(arena, tz_dim_sub(arena, length, tz_dim_of(1)), tz_dim_of(2));
    if (cx->in[1]) length = tz_fact_element(cx->in[1], 0);
    TZ_TRY(check_positive(cx, "the transform's length", length));
    dims[axis] = onesided && !to_real ? distinct_bins(arena, length) : length;
    return tz_infer_tensor(cx, 0, x->dtype, x->rank, dims);
}

static tazza_status dft_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const bool inverse = tz_attr_int(call->node, "inverse");
    const bool to_real = inverse && tz_attr_int(call->node, "onesided");
    const int axis = tz_axis(call->in[2] ? tz_get_i64(call->in[2], 0) : -2, x->rank);
    const int64_t given = x->dims[axis], wanted = y->dims[axis];
    const int64_t length = call->in[1] ? tz_get_i64(call->in[1], 0) : tz_max(given, wanted);
    const int64_t inner = tz_dims_product(x->dims, axis + 1, x->rank - 1);
    const int64_t signals = tz_dims_product(x->dims, 0, axis) * inner;
    const tz_fft *fft = tz_fft_create(call->scratch, length);
    tz_complex *values = TZ_NEW(call->scratch, tz_complex, length);

    for (int64_t s = 0; s < signals; s++) {
        load(x, s / inner * given * inner + s % inner, inner, given, values, length);
        for (int64_t i = 1; to_real && 2 * i < length; i++)
            values[length - i] = (tz_complex){values[i].re, -values[i].im};
        /* With its parts swapped before and after, the forward transform is the inverse. */
        for (int64_t i = 0; inverse && i < length; i++)
            values[i] = (tz_complex){values[i].im, values[i].re};
        transform(fft, values, length, !inverse && x->dims[x->rank - 1] == 1);
        for (int64_t i = 0; inverse && i < length; i++)
            values[i] = (tz_complex){values[i].im / (double)length, values[i].re / (double)length};
        store(y, s / inner * wanted * inner + s % inner, inner, wanted, values);
    }
    return TAZZA_OK;
}

const tz_op tz_op_dft = {
    .name = "DFT",
    .schema = "(input: T, dft_length?: index, axis?: int64) -> (output: T); T: float",
    .attributes = "inverse: int = 0, onesided: int = 0",
    .doc = "The discrete Fourier transform along axis (-2 unless given), of a signal cut or padded "
           "to dft_length. The last axis holds a real number, or two parts. With onesided, the "
           "spectrum is the first length/2+1 bins of a real signal's.",
    .shape_inputs = TZ_INPUT(1) | TZ_INPUT(2),
    .infer = dft_infer,
    .reference = dft_reference,
    .gradient = TZ_GRADIENT(tz_dft_gradient),
};

/* ---- STFT ---- */

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };

static tazza_status stft_infer(tz_infer *cx) {
    tz_arena *arena = cx->arena;
    const tz_fact *x = cx->in[SIGNAL], *window = cx->in[WINDOW];
    /* PyTorch's exporter leaves out the last axis of a real signal. */
    TZ_TRY(tz_infer_rank(cx, SIGNAL, 2, 3));
    if (x->rank == 3) TZ_TRY(check_parts(cx));
    TZ_TRY(tz_infer_single(cx, FRAME_STEP));
    TZ_TRY(tz_infer_rank(cx, WINDOW, 1, 1));
    TZ_TRY(tz_infer_single(cx, FRAME_LENGTH));
    const tz_dim step = tz_fact_element(cx->in[FRAME_STEP], 0);
    tz_dim length = window ? window->dims[0] : x->dims[1];
    if (cx->in[FRAME_LENGTH]) length = tz_fact_element(cx->in[FRAME_LENGTH], 0);
    if (window && !tz_unify(cx, &length, window->dims[0]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the window is %s, but frame_length is %s",
                             tz_show(window).text, tz_show_dim(length).text);
    TZ_TRY(check_positive(cx, "frame_step", step));
    TZ_TRY(check_positive(cx, "frame_length", length));
    const tz_dim slack = tz_dim_sub(arena, x->dims[1], length);
    if (tz_dim_at_most(arena, slack, tz_dim_of(-1)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the signal, %s, is shorter than a frame of %s",
                             tz_show(x).text, tz_show_dim(length).text);
    const tz_dim dims[] = {
        x->dims[0], tz_dim_add(arena, tz_dim_floor_div(arena, slack, step), tz_dim_of(1)),
        tz_attr_int(cx->node, "onesided") ? distinct_bins(arena, length) : length, tz_dim_of(2)};
    return tz_infer_tensor(cx, 0, x->dtype, 4, dims);
}

static tazza_status stft_reference(const tz_call *call) {
    tz_data x = *call->in[SIGNAL];
    if (x.rank == 2) x.dims[x.rank++] = 1;
    const tz_data *y = call->out[0];
    const double *window = call->in[WINDOW] ? tz_widen_f64(call->scratch, call->in[WINDOW]) : NULL;
    int64_t length = window ? call->in[WINDOW]->count : x.dims[1];
    if (call->in[FRAME_LENGTH]) length = tz_get_i64(call->in[FRAME_LENGTH], 0);
    const int64_t step = tz_get_i64(call->in[FRAME_STEP], 0), frames = y->dims[1];
    const tz_fft *fft = tz_fft_create(call->scratch, length);
    tz_complex *values = TZ_NEW(call->scratch, tz_complex, length);

    for (int64_t f = 0; f < y->dims[0] * frames; f++) {
        load(&x, f / frames * x.dims[1] + f % frames * step, 1, length, values, length);
        for (int64_t i = 0; window && i < length; i++)
            values[i] = (tz_complex){values[i].re * window[i], values[i].im * window[i]};
        transform(fft, values, length, x.dims[2] == 1);
        store(y, f * y->dims[2], 1, y->dims[2], values);
    }
    return TAZZA_OK;
}

const tz_op tz_op_stft = {
    .name = "STFT",
    .schema = "(signal: T, frame_step: index, window?: T, frame_length?: index) -> (output: T); "
              "T: float",
    .attributes = "onesided: int = 1",
    .doc = "The Fourier transforms of windowed frames of [N,samples,1 or 2], frame_step apart, as "
           "[N,frames,bins,2]. A frame is as long as frame_length, the window, or the signal.",
    .shape_inputs = TZ_INPUT(FRAME_STEP) | TZ_INPUT(FRAME_LENGTH),
    .infer = stft_infer,
    .reference = stft_reference,
    .gradient = TZ_GRADIENT(tz_stft_gradient),
};
