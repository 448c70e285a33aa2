#include "ops/nn/expect.h"
#include "ops/nn/recurrent.h"

#include <math.h>

enum { IN_W = 1, IN_R, IN_W_SCALE = 8, IN_R_SCALE = 10 };

/* Checks one weight's scale and zero point, and gives its fact in the layout of LSTM. */
static tazza_status infer_weights(tz_infer *cx, int input, int scale, const tz_fact **weights) {
    tz_dim dims[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown()};
    TZ_TRY(tz_expect_shape(cx, cx->in[input], input == IN_W ? "W" : "R", 3, dims));
    tz_dim transposed[] = {dims[0], dims[2], dims[1]};
    for (int i = scale; i <= scale + 1; i++)
        TZ_TRY(tz_expect_shape(cx, cx->in[i], i == scale ? "a scale" : "a zero point",
                               cx->in[i]->rank == 2 ? 2 : 1, transposed));
    *weights = tz_fact_tensor(cx->arena, cx->in[input]->dtype, 3, transposed);
    return TAZZA_OK;
}

static tazza_status lstm_infer(tz_infer *cx) {
    const tz_fact *w = NULL, *r = NULL;
    TZ_TRY(infer_weights(cx, IN_W, IN_W_SCALE, &w));
    TZ_TRY(infer_weights(cx, IN_R, IN_R_SCALE, &r));
    return tz_recurrent_infer(cx, TZ_CELL_LSTM, w, r);
}

static const double *dequantize_transposed(const tz_call *call, int input, int scale) {
    const tz_data *w = call->in[input], *scales = call->in[scale], *zeros = call->in[scale + 1];
    int64_t depth = w->dims[1], columns = w->dims[2];
    double *values = TZ_NEW(call->scratch, double, w->count);
    for (int64_t row = 0; w->count && row < w->dims[0] * columns; row++) {
        int64_t direction = row / columns, first = direction * depth * columns + row % columns;
        double factor = tz_get_f64(scales, scales->rank == 2 ? row : direction);
        double zero = tz_get_f64(zeros, zeros->rank == 2 ? row : direction);
        for (int64_t i = 0; i < depth; i++)
            values[row * depth + i] = (tz_get_f64(w, first + i * columns) - zero) * factor;
    }
    return values;
}

/* Moves each value to the nearest of 256 levels that span them all, as DynamicQuantizeLinear does.
 */
static void round_to_bytes(double *values, int64_t count) {
    float low = 0, high = 0;
    for (int64_t i = 0; i < count; i++) {
        low = fminf(low, (float)values[i]);
        high = fmaxf(high, (float)values[i]);
    }
    if (low == high) return;
    float scale = (high - low) / UINT8_MAX, zero = nearbyintf(-low / scale);
    for (int64_t i = 0; i < count; i++) {
        float level = nearbyintf((float)values[i] / scale) + zero;
        values[i] = (double)(fminf(fmaxf(level, 0), UINT8_MAX) - zero) * scale;
    }
}

static tazza_status lstm_reference(const tz_call *call) {
    tz_recurrent_weights weights = {
        .hidden = call->in[IN_R]->dims[1],
        .input = dequantize_transposed(call, IN_W, IN_W_SCALE),
        .recurrence = dequantize_transposed(call, IN_R, IN_R_SCALE),
        .round = round_to_bytes,
    };
    return tz_recurrent_run(call, TZ_CELL_LSTM, &weights);
}

const tz_op tz_op_dynamic_quantize_lstm = {
    .name = "com.microsoft.DynamicQuantizeLSTM",
    .schema = "(X: T, W: TW, R: TR, B?: T, sequence_lens?: int32, initial_h?: T, initial_c?: T, "
              "P?: T, W_scale: T, W_zero_point: TW, R_scale: T, R_zero_point: TR) -> "
              "(Y?: T, Y_h?: T, Y_c?: T); T: float32; TW: int8|uint8; TR: int8|uint8",
    .attributes = TZ_RECURRENT_ATTRIBUTES ", input_forget: int = 0",
    .doc = "LSTM with 8-bit weights, stored as [directions, size, 4 * hidden] with a scale and a "
           "zero point for each direction or each column. The input, and the hidden state at each "
           "step, are rounded to 8 bits before they are multiplied.",
    .flags = TZ_OP_ANY_RANK,
    .infer = lstm_infer,
    .reference = lstm_reference,
    .multiply_adds = tz_recurrent_multiply_adds,
};
