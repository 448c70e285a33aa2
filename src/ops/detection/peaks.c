/* HeatmapPeaks: keypoints, to a fraction of a cell. */
#include <math.h>

#include "ops/nn/expect.h"

enum { HEATMAPS, BOXES };
enum { X, Y, HEIGHT, PROBABILITY, RESULTS };

static tazza_status peaks_infer(tz_infer *cx) {
    const tz_fact *maps = cx->in[HEATMAPS];
    TZ_TRY(tz_infer_rank(cx, HEATMAPS, 4, 4));
    tz_dim side = maps->dims[2], boxes[] = {maps->dims[0], tz_dim_unknown()};
    if (!tz_unify(cx, &side, maps->dims[3]) || tz_dim_at_most(cx->arena, side, tz_dim_of(1)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE,
                             "heatmaps is %s, expected squares of 2 by 2 or more",
                             tz_show(maps).text);
    TZ_TRY(tz_expect_shape(cx, cx->in[BOXES], "boxes", 2, boxes));
    if (tz_dim_at_most(cx->arena, boxes[1], tz_dim_of(3)))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "boxes is %s, expected 4 columns or more",
                             tz_show(cx->in[BOXES]).text);
    const tz_dim dims[] = {boxes[0], tz_dim_of(RESULTS), maps->dims[1]};
    return tz_infer_tensor(cx, 0, TAZZA_FLOAT32, 3, dims);
}

/* Past an edge, the map is mirrored. */
static int64_t neighbour(int64_t at, int step, int64_t side) {
    return at + step < 0 || at + step >= side ? at - step : at + step;
}

/* Moves from the highest cell to the top of the quadratic through it and its neighbours. */
static void refine(const float *map, int64_t side, int64_t row, int64_t column, double *peak) {
    const double flat = 1e-4, farthest = 1.5;
    double f[3][3];
    for (int i = 0; i < 3; i++)
        for (int j = 0; j < 3; j++)
            f[i][j] = map[neighbour(row, i - 1, side) * side + neighbour(column, j - 1, side)];
    const double fx = (f[1][2] - f[1][0]) / 2, fy = (f[2][1] - f[0][1]) / 2;
    const double fxx = f[1][0] - 2 * f[1][1] + f[1][2], fyy = f[0][1] - 2 * f[1][1] + f[2][1];
    const double fxy = (f[2][2] - f[2][0] - f[0][2] + f[0][0]) / 4, det = fxx * fyy - fxy * fxy;
    if (fabs(det) < flat) return;
    double dx = (fxy * fy - fyy * fx) / det, dy = (fxy * fx - fxx * fy) / det;
    const double excess = fmax(fmax(fabs(dx), fabs(dy)) / farthest, 1);
    peak[X] += dx /= excess;
    peak[Y] += dy /= excess;
    peak[HEIGHT] += fx * dx + fy * dy + (fxx * dx * dx + fyy * dy * dy) / 2 + fxy * dx * dy;
}

static void find_peak(const float *map, int64_t side, bool softmax, double *peak) {
    int64_t best = 0;
    for (int64_t i = 1; i < side * side; i++)
        if (map[i] > map[best]) best = i;
    double sum = 0;
    for (int64_t i = 0; softmax && i < side * side; i++) sum += expf(map[i] - map[best]);
    const int64_t row = best / side, column = best % side;
    peak[X] = (double)column + 0.5;
    peak[Y] = (double)row + 0.5;
    peak[HEIGHT] = map[best];
    peak[PROBABILITY] = softmax ? 1 / sum : 0;
    refine(map, side, row, column, peak);
}

static tazza_status peaks_reference(const tz_call *call) {
    const tz_data *maps = call->in[HEATMAPS], *boxes = call->in[BOXES];
    const int64_t points = maps->dims[1], side = maps->dims[2];
    const bool softmax = tz_attr_int(call->node, "softmax");
    for (int64_t i = 0; i < maps->dims[0] * points; i++) {
        const float *box = (const float *)boxes->data + i / points * boxes->dims[1];
        double peak[RESULTS];
        find_peak((const float *)maps->data + i * side * side, side, softmax, peak);
        for (int k = X; k <= Y; k++)
            peak[k] = box[k] + peak[k] * fmaxf(box[k + 2] - box[k], 1) / (double)side;
        for (int k = 0; k < RESULTS; k++)
            tz_set_f64(call->out[0], (i / points * RESULTS + k) * points + i % points, peak[k]);
    }
    return TAZZA_OK;
}

const tz_op tz_op_heatmap_peaks = {
    .name = "tazza.HeatmapPeaks",
    .schema = "(heatmaps: float32, boxes: float32) -> (peaks: float32)",
    .attributes = "softmax: int = 0 (0|1)",
    .doc = "Finds the peak of each of the heatmaps [N,K,S,S], which cover the boxes [x1,y1,x2,y2], "
           "by fitting a quadratic round the highest cell. The result [N,4,K] has its x, y and "
           "height, and the softmax at that cell or 0.",
    .infer = peaks_infer,
    .reference = peaks_reference,
};
