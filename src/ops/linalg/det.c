#include <math.h>

#include "ops/support.h"

static tazza_status det_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    TZ_TRY(tz_infer_rank(cx, 0, 2, TZ_MAX_RANK));
    tz_dim side = tz_dim_at(x, -1);
    if (!tz_unify(cx, &side, tz_dim_at(x, -2)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the matrices of %s are not square",
                             tz_show(x).text);
    return tz_infer_tensor(cx, 0, x->dtype, x->rank - 2, x->dims);
}

/* Gaussian elimination with partial pivoting, in place. */
static double determinant(double *a, int64_t n) {
    double product = 1;
    for (int64_t k = 0; k < n; k++) {
        double *row = a + k * n, *pivot = row;
        for (int64_t i = k + 1; i < n; i++)
            if (fabs(a[i * n + k]) > fabs(pivot[k]) || isnan(a[i * n + k])) pivot = a + i * n;
        if (pivot[k] == 0) return 0;
        for (int64_t j = k; j < n; j++) {
            double held = row[j];
            row[j] = pivot[j];
            pivot[j] = held;
        }
        product *= pivot == row ? row[k] : -row[k];
        for (int64_t i = k + 1; i < n; i++) {
            double factor = a[i * n + k] / row[k];
            for (int64_t j = k + 1; j < n; j++) a[i * n + j] -= factor * row[j];
        }
    }
    return product;
}

static tazza_status det_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    int64_t n = x->dims[x->rank - 1];
    double *matrices = tz_widen_f64(call->scratch, x);
    for (int64_t i = 0; i < y->count; i++) tz_set_f64(y, i, determinant(matrices + i * n * n, n));
    return TAZZA_OK;
}

const tz_op tz_op_det = {
    .name = "Det",
    .schema = "(X: T) -> (Y: T); T: float",
    .doc = "The determinant of each square matrix in the last two axes.",
    .infer = det_infer,
    .reference = det_reference,
};
