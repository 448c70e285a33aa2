/* Moving and summing what windows cover, for the gradients of convolutions and pools. */
#include "backends/cpu/kernels/training_table.h"

TZ_INLINE void add_to(float *to, int64_t left, tz_vf v) {
    tz_vstore_upto(to, left, tz_vload_upto(to, left) + v);
}

/* The pixels whose runs lie wholly on the line. */
TZ_INLINE tz_interval whole_runs(const tz_runs *r) {
    tz_interval whole = {0, r->pixels};
    while (whole.begin < whole.end && r->first + whole.begin * r->step < 0) whole.begin++;
    while (whole.begin < whole.end && r->first + (whole.end - 1) * r->step + r->length > r->size)
        whole.end--;
    return whole;
}

/* Steps `pixel` over all others. */
#define EACH_EDGE(r, whole)                                                   \
    for (int64_t pixel = (whole).begin ? 0 : (whole).end; pixel < (r).pixels; \
         pixel = pixel + 1 == (whole).begin ? (whole).end : pixel + 1)

/* The part of a pixel's run that is on the line, which may end before it begins. */
TZ_INLINE tz_interval inside(const tz_runs *r, int64_t at) {
    return (tz_interval){tz_max(-at, 0), tz_min(r->length, r->size - at)};
}

void TZ_ISA(tz_gather_runs)(const tz_runs *runs, const float *line, float *patches) {
    const tz_runs r = *runs;
    const tz_interval whole = whole_runs(&r);
    TZ_EACH_VECTOR(r.length) {
        int64_t at = r.first + whole.begin * r.step + i;
        float *to = patches + whole.begin * r.pitch + i;
        if (left >= TZ_LANES)
            for (int64_t n = whole.end - whole.begin; n > 0; n--, at += r.step, to += r.pitch)
                tz_vstore(to, tz_vload(line + at));
        else
            for (int64_t n = whole.end - whole.begin; n > 0; n--, at += r.step, to += r.pitch)
                tz_vstore(to, tz_vload_first(line + at, left));
    }
    EACH_EDGE(r, whole) {
        const int64_t at = r.first + pixel * r.step;
        const tz_interval part = inside(&r, at);
        float *to = patches + pixel * r.pitch;
        TZ_EACH_VECTOR(r.length) { tz_vstore(to + i, tz_vsplat(0)); }
        TZ_EACH_VECTOR(part.end - part.begin) {
            tz_vstore(to + part.begin + i, tz_vload_upto(line + at + part.begin + i, left));
        }
    }
}

TZ_INLINE void scatter_run(int64_t count, const float *from, const float *weights, float *to) {
    int64_t i = 0;
    for (; i + TZ_LANES <= count; i += TZ_LANES)
        add_to(to + i, TZ_LANES,
               weights ? tz_vload(from + i) * tz_vload(weights + i) : tz_vload(from + i));
    if (i >= count) return;
    const tz_vf v = tz_vload_first(from + i, count - i);
    add_to(to + i, count - i, weights ? v * tz_vload_first(weights + i, count - i) : v);
}

/* A load waits long for a recent store that it partly overlaps, so such pixels are taken apart. */
TZ_INLINE void scatter(const tz_runs r, const float *from, const float *weights, float *line) {
    const tz_interval whole = whole_runs(&r);
    const int64_t reach = tz_round_up(r.length, TZ_LANES);
    int64_t gap = 1;
    while (gap * r.step < reach && gap < whole.end - whole.begin) gap++;
    for (int64_t start = whole.begin; start < whole.begin + gap; start++)
        for (int64_t pixel = start; pixel < whole.end; pixel += gap)
            scatter_run(r.length, from + pixel * r.pitch, weights,
                        line + (r.first + pixel * r.step));
    EACH_EDGE(r, whole) {
        const int64_t at = r.first + pixel * r.step;
        const tz_interval part = inside(&r, at);
        if (part.begin < part.end)
            scatter_run(part.end - part.begin, from + pixel * r.pitch + part.begin,
                        weights ? weights + part.begin : NULL, line + (at + part.begin));
    }
}

void TZ_ISA(tz_scatter_runs)(const tz_runs *runs, const float *from, const float *weights,
                             float *line) {
    if (weights)
        scatter(*runs, from, weights, line);
    else
        scatter(*runs, from, NULL, line);
}

void TZ_ISA(tz_correlate_runs)(const tz_runs *runs, const float *line, const float *slopes,
                               float *sums) {
    enum { CHAINS = 4 };
    const tz_runs r = *runs;
    const tz_interval whole = whole_runs(&r);
    TZ_EACH_VECTOR(r.length) {
#define TERM(pixel, sum)                                                \
    tz_vfma(tz_vload_upto(line + (r.first + (pixel)*r.step + i), left), \
            tz_vload_upto(slopes + (pixel)*r.pitch + i, left), sum)
        tz_vf parts[CHAINS] = {0};
        int64_t pixel = whole.begin;
        for (; pixel + CHAINS <= whole.end; pixel += CHAINS)
            TZ_UNROLL for (int k = 0; k < CHAINS; k++) parts[k] = TERM(pixel + k, parts[k]);
        for (; pixel < whole.end; pixel++) parts[0] = TERM(pixel, parts[0]);
        add_to(sums + i, left, parts[0] + parts[1] + (parts[2] + parts[3]));
    }
}

void TZ_ISA(tz_accumulate)(int64_t count, const float *from, float *to) {
    TZ_EACH_VECTOR(count) add_to(to + i, left, tz_vload_upto(from + i, left));
}

/* ---- Pools ---- */

/* Where an output's window meets the image along one axis. */
typedef struct span {
    int64_t first, count;
    int64_t shares; /* of its gradient, in a mean */
} span;

TZ_INLINE span span_of(const tz_unpooling *u, int axis, int64_t output) {
    const tz_sweep *s = u->sweep;
    const int64_t origin = output * s->stride[axis] - s->pad_begin[axis], step = s->dilation[axis];
    const int64_t kernel = s->kernel[axis], size = s->input[axis];
    if (origin >= 0 && origin + (kernel - 1) * step < size) return (span){origin, kernel, kernel};
    const tz_interval taps = tz_interval_inside(origin, step, kernel, size);
    return (span){origin + taps.begin * step, taps.end - taps.begin,
                  u->pooling == TZ_POOL_MEAN
                      ? taps.end - taps.begin
                      : tz_interval_inside(origin, step, kernel, size + s->pad_end[axis]).end};
}

TZ_INLINE void unpool(const tz_unpooling u, int64_t row, const bool is_max, const bool overlaps) {
    const tz_sweep s = *u.sweep;
    const span down = span_of(&u, 0, row);
    const tz_vi stops = (tz_vi){0} - !u.all_ties;
    for (int64_t column = 0; column < s.output[1]; column++) {
        const span across = span_of(&u, 1, column);
        const int64_t from = (row * s.output[1] + column) * s.channels;
        TZ_EACH_VECTOR(s.channels) {
            tz_vf slope = tz_vload_upto(u.dy + from + i, left);
            const tz_vf most = is_max ? tz_vload_upto(u.y + from + i, left) : slope;
            if (!is_max) slope /= (float)(down.shares * across.shares);
            for (int64_t y = 0, line = down.first; y < down.count; y++, line += s.dilation[0]) {
                const bool is_owned = line >= u.lines.begin && line < u.lines.end;
                int64_t at = (line * s.input[1] + across.first) * s.channels + i;
                for (int64_t x = 0; x < across.count; x++, at += s.dilation[1] * s.channels) {
                    tz_vf share = slope;
                    if (is_max) {
                        const tz_vi won = tz_vload_upto(u.x + at, left) == most;
                        share = (tz_vf)((tz_vi)slope & won);
                        slope = (tz_vf)((tz_vi)slope & ~(won & stops));
                    }
                    if (is_owned && overlaps) add_to(u.dx + at, left, share);
                    if (is_owned && !overlaps) tz_vstore_upto(u.dx + at, left, share);
                }
            }
        }
    }
}

void TZ_ISA(tz_unpool)(const tz_unpooling *u, int64_t row) {
    const tz_sweep *s = u->sweep;
    const bool overlaps = (s->kernel[0] - 1) * s->dilation[0] >= s->stride[0] ||
                          (s->kernel[1] - 1) * s->dilation[1] >= s->stride[1];
    if (u->pooling != TZ_POOL_MAX)
        unpool(*u, row, false, overlaps);
    else if (overlaps)
        unpool(*u, row, true, true);
    else
        unpool(*u, row, true, false);
}
