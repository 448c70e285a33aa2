#include "backends/cpu/training/squares.h"

enum {
    SIDE = 4,
    /* As so many products of each pair of channels. */
    SQUARE_COST = 48,
    FILTER_COST = 300,
};

bool tz_winograd_pays(const tz_host *host, const tz_sliding *s) {
    const tz_window *w = &s->window;
    if (!host->optimize || s->groups != 1 || s->is_depthwise || !tz_has_unit_strides(s) ||
        tz_min(s->channels, s->filters) < TZ_WINOGRAD_CHANNELS || w->kernel[0] != 3 ||
        w->kernel[1] != 3 || w->dilation[0] != 1 || w->dilation[1] != 1)
        return false;
    const int64_t squares = tz_ceil_div(w->output[0], SIDE) * tz_ceil_div(w->output[1], SIDE);
    return s->batch * squares * SQUARE_COST + FILTER_COST < s->batch * s->outputs * 9;
}

tz_points tz_points_for(int64_t channels) {
    const int64_t step = tz_round_up(channels, TZ_SKEW) | (channels > 64 ? TZ_SKEW : 0);
    return (tz_points){step, TZ_WINOGRAD_POINTS * step + TZ_SKEW};
}

tz_squares tz_squares_of(const tz_sweep *s, int64_t batch) {
    tz_squares q = {*s,
                    {batch, tz_ceil_div(s->output[0], SIDE), tz_ceil_div(s->output[1], SIDE)},
                    .inputs = tz_points_for(s->channels)};
    q.count = tz_dims_product(q.grid, 0, 3);
    return q;
}

void tz_transform_squares(const tz_kernels *kernels, const tz_squares *q, tz_interval which,
                          const float *images, float *to) {
    const tz_sweep *s = &q->sweep;
    int64_t at[3];
    tz_unravel(3, q->grid, which.begin, at);
    for (int64_t i = which.begin; i < which.end; i++, to += q->inputs.pitch) {
        kernels->winograd_input(s, images + at[0] * s->input[0] * s->input[1] * s->channels,
                                at[1] * SIDE - s->pad_begin[0], at[2] * SIDE - s->pad_begin[1], to,
                                q->inputs.step);
        tz_next_index(3, q->grid, at);
    }
}

int64_t tz_square_pixels(const tz_squares *q, const int64_t *at, int64_t *pixels) {
    const int64_t *size = q->sweep.output;
    for (int axis = 0; axis < 2; axis++)
        pixels[axis] = tz_min(SIDE, size[axis] - at[axis + 1] * SIDE);
    return (at[0] * size[0] + at[1] * SIDE) * size[1] + at[2] * SIDE;
}

/* The pixels of the lines that the rows of squares before this one reach. */
static int64_t pixels_before(const tz_squares *q, int64_t square, const int64_t *size,
                             int64_t reach) {
    const int64_t rows = tz_ceil_div(tz_min(square, q->count), q->grid[2]), own = rows % q->grid[1];
    const int64_t lines = own ? tz_min(tz_max(own * SIDE + reach, 0), size[0]) : 0;
    return (rows / q->grid[1] * size[0] + lines) * size[1];
}

void tz_fetch_inputs(tz_fetches *fetches, const tz_squares *q, tz_interval which,
                     const float *images) {
    const tz_sweep *s = &q->sweep;
    const int64_t begin = pixels_before(q, which.begin, s->input, 2 - s->pad_begin[0]),
                  end = pixels_before(q, which.end, s->input, 2 - s->pad_begin[0]);
    tz_plan_fetch(fetches, images + begin * s->channels, 1, (end - begin) * s->channels, 0);
}

void tz_fetch_results(tz_fetches *fetches, const tz_squares *q, tz_interval which,
                      const float *first, int64_t columns, int64_t pitch) {
    const int64_t begin = pixels_before(q, which.begin, q->sweep.output, 0),
                  end = pixels_before(q, which.end, q->sweep.output, 0);
    tz_plan_fetch(fetches, first + begin * pitch, pitch ? end - begin : 0, columns, pitch);
}
