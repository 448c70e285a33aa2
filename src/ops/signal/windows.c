/* Cosine windows, and the triangular ones of the mel scale. */
#include <math.h>

#include "ops/shape/common.h"

static tazza_status give_output(tz_infer *cx, int rank, const tz_dim *dims) {
    for (int i = 0; i < cx->in_count; i++) TZ_TRY(tz_infer_single(cx, i));
    const int64_t asked = tz_attr_int(cx->node, "output_datatype");
    const tazza_dtype dtype =
        asked > 0 && asked < TZ_DTYPE_COUNT ? (tazza_dtype)asked : TAZZA_UNDEFINED;
    if (tz_is_float(dtype) || tz_is_integer(dtype))
        return tz_infer_tensor(cx, 0, dtype, rank, dims);
    return tz_infer_fail(cx, TAZZA_BAD_TYPE,
                         "output_datatype is %" PRId64 ", expected a type of numbers", asked);
}

/* The number in a scalar input, which give_output goes on to check. */
static tz_dim scalar(const tz_infer *cx, int input) {
    return tz_fact_count(cx->in[input]) == 1 ? tz_fact_element(cx->in[input], 0) : tz_dim_unknown();
}

static tazza_status window_infer(tz_infer *cx) {
    const tz_dim size = scalar(cx, 0);
    return give_output(cx, 1, &size);
}

static tazza_status cosine_window(const tz_call *call, double a0, double a1, double a2) {
    const tz_data *y = call->out[0];
    const int64_t period = y->count - !tz_attr_int(call->node, "periodic");
    for (int64_t i = 0; i < y->count; i++) {
        /* A symmetric window of one element is its peak. */
        const double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
        tz_set_f64(y, i, a0 + a2 * cos(2 * angle) - a1 * cos(angle));
    }
    return TAZZA_OK;
}

static tazza_status hann_reference(const tz_call *call) { return cosine_window(call, 0.5, 0.5, 0); }

static tazza_status hamming_reference(const tz_call *call) {
    return cosine_window(call, tz_attr_float(call->node, "alpha"),
                         tz_attr_float(call->node, "beta"), 0);
}

static tazza_status blackman_reference(const tz_call *call) {
    return cosine_window(call, 0.42, 0.5, 0.08);
}

#define WINDOW(name_, more_attributes, formula, kernel)                                        \
    {                                                                                          \
        .name = (name_), .schema = "(size: index) -> (output: number)",                        \
        .attributes = more_attributes "output_datatype: int = 1, periodic: int = 1",           \
        .doc = "The window " formula ", where t goes once round the circle in size steps or, " \
               "unless periodic, in size - 1.",                                                \
        .flags = TZ_OP_ANY_RANK, .shape_inputs = TZ_INPUT(0), .infer = window_infer,           \
        .reference = (kernel),                                                                 \
    }

const tz_op tz_op_hann_window = WINDOW("HannWindow", "", "0.5 - 0.5 cos t", hann_reference);
const tz_op tz_op_hamming_window =
    WINDOW("HammingWindow", "alpha: float = 0.54, beta: float = 0.46, ", "alpha - beta cos t",
           hamming_reference);
const tz_op tz_op_blackman_window =
    WINDOW("BlackmanWindow", "", "0.42 - 0.5 cos t + 0.08 cos 2t", blackman_reference);

/* ---- MelWeightMatrix ---- */

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE };

static tazza_status mel_weight_matrix_infer(tz_infer *cx) {
    const tz_dim half = tz_dim_floor_div(cx->arena, scalar(cx, DFT_LENGTH), tz_dim_of(2));
    const tz_dim dims[] = {tz_dim_add(cx->arena, half, tz_dim_of(1)), scalar(cx, BANDS)};
    return give_output(cx, 2, dims);
}

/* The bin of one of the bands + 2 corners of the triangles, which are evenly spaced in mels. As in
 * ONNX's own cases, the last is a step short of the upper edge. */
static double corner_bin(const tz_call *call, int64_t corner) {
    const double lower = tz_get_f64(call->in[LOWER_EDGE], 0);
    const double ratio = (700 + tz_get_f64(call->in[UPPER_EDGE], 0)) / (700 + lower);
    const double share = (double)corner / (double)(call->out[0]->dims[1] + 2);
    const double hertz = lower + (700 + lower) * expm1(share * log(ratio));
    return floor((tz_get_f64(call->in[DFT_LENGTH], 0) + 1) * hertz /
                 tz_get_f64(call->in[SAMPLE_RATE], 0));
}

static tazza_status mel_weight_matrix_reference(const tz_call *call) {
    const tz_data *y = call->out[0];
    const int64_t bins = y->dims[0], bands = y->dims[1];
    memset(y->data, 0, tz_bytes(y));
    for (int64_t band = 0; band < bands; band++) {
        const double low = corner_bin(call, band), peak = corner_bin(call, band + 1);
        const double high = corner_bin(call, band + 2);
        if (!(low >= 0 && low <= peak && peak <= high && peak < (double)bins &&
              high <= (double)bins))
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "the edges must be in order, between 0 and half the sample rate");
        for (int64_t bin = (int64_t)low; bin < (int64_t)high; bin++) {
            const double x = (double)bin;
            tz_set_f64(y, bin * bands + band,
                       x < peak ? (x - low) / (peak - low) : (high - x) / (high - peak));
        }
        tz_set_f64(y, (int64_t)peak * bands + band, 1);
    }
    return TAZZA_OK;
}

const tz_op tz_op_mel_weight_matrix = {
    .name = "MelWeightMatrix",
    .schema = "(num_mel_bins: T1, dft_length: T1, sample_rate: T1, lower_edge_hertz: T2, "
              "upper_edge_hertz: T2) -> (output: number); T1: index; T2: float",
    .attributes = "output_datatype: int = 1",
    .doc = "The matrix that takes a one-sided spectrum to mel bands: a column for each band, which "
           "is a triangle of height 1.",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(BANDS) | TZ_INPUT(DFT_LENGTH),
    .infer = mel_weight_matrix_infer,
    .reference = mel_weight_matrix_reference,
};
