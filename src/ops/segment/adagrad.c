/* Adagrad on some rows of a table. A row that is named twice takes two steps, one after the other,
 * which no gather and scatter can spell. */
#include <math.h>

#include "ops/nn/expect.h"
#include "ops/segment/check.h"
#include "ops/shape/common.h"

enum { WEIGHTS, SQUARES, INDICES, GRADIENT, RATE };

static tazza_status sparse_adagrad_infer(tz_infer *cx) {
    const tz_fact *weights = cx->in[WEIGHTS], *indices = cx->in[INDICES];
    const tz_fact *gradient = cx->in[GRADIENT];
    TZ_TRY(tz_infer_rank(cx, WEIGHTS, 1, TZ_MAX_RANK));
    TZ_TRY(tz_infer_single(cx, RATE));
    tz_dim dims[TZ_MAX_RANK];
    tz_copy_dims(dims, weights);
    TZ_TRY(tz_expect_shape(cx, cx->in[SQUARES], "the sum of squares", weights->rank, dims));
    tz_dim count = tz_dim_mul(cx->arena, tz_dim_product(cx->arena, indices->dims, indices->rank),
                              tz_dim_product(cx->arena, dims + 1, weights->rank - 1));
    if (!tz_unify(cx, &count, tz_dim_product(cx->arena, gradient->dims, gradient->rank)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "the gradient is %s, expected a row of %s for each index in %s",
                             tz_show(gradient).text, tz_show(weights).text, tz_show(indices).text);
    TZ_TRY(tz_infer_like(cx, 0, weights));
    return tz_infer_like(cx, 1, weights);
}

static tazza_status sparse_adagrad_reference(const tz_call *call) {
    const tz_data *table = call->in[WEIGHTS];
    const int64_t width = tz_dims_product(table->dims, 1, table->rank);
    const float rate = (float)tz_get_f64(call->in[RATE], 0);
    const float epsilon = (float)tz_attr_float(call->node, "epsilon");
    const float decay = (float)tz_attr_float(call->node, "weight_decay");
    const float *gradient = call->in[GRADIENT]->data;
    float *state[2];
    for (int i = WEIGHTS; i <= SQUARES; i++) {
        void *to = call->out[i] ? call->out[i]->data : TZ_NEW(call->scratch, float, table->count);
        state[i] = memcpy(to, call->in[i]->data, tz_bytes(table));
    }
    for (int64_t i = 0; i < call->in[INDICES]->count; i++) {
        const int64_t row = tz_get_i64(call->in[INDICES], i);
        TZ_TRY(tz_check_row(call, table, row));
        for (int64_t at = row * width; at < (row + 1) * width; at++) {
            const float g = *gradient++ + decay * state[WEIGHTS][at];
            state[SQUARES][at] += g * g;
            state[WEIGHTS][at] += rate * g / (sqrtf(state[SQUARES][at]) + epsilon);
        }
    }
    return TAZZA_OK;
}

const tz_op tz_op_sparse_adagrad = {
    .name = "tazza.SparseAdagrad",
    .schema = "(W: float32, squares: float32, indices: index, gradient: float32, rate: float32) -> "
              "(new_W: float32, new_squares: float32)",
    .attributes = "epsilon: float = 1e-5, weight_decay: float = 0",
    .doc =
        "For each index in turn, on that row: g = gradient + weight_decay * W, squares += g * g, "
        "and W += rate * g / (sqrt(squares) + epsilon).",
    .infer = sparse_adagrad_infer,
    .reference = sparse_adagrad_reference,
};
