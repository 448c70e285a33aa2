#include "backends/cpu/training/sliding.h"

/* A line becomes an image of one line. */
static tz_window with_two_axes(tz_window w) {
    if (w.rank > 1) return w;
    return (tz_window){2,
                       {1, w.input[0]},
                       {1, w.output[0]},
                       {1, w.kernel[0]},
                       {1, w.stride[0]},
                       {1, w.dilation[0]},
                       {0, w.pad_begin[0]},
                       {0, w.pad_end[0]}};
}

static void find_runs(tz_arena *arena, tz_sliding *s) {
    const tz_window *w = &s->window;
    const int last = w->rank - 1;
    const bool joins = s->groups == 1 && !s->is_depthwise && w->dilation[last] == 1;
    const int64_t joined = joins ? w->kernel[last] : 1;
    int64_t *shifts = TZ_NEW(arena, int64_t, s->taps / joined * w->rank), tap[TZ_MAX_RANK] = {0};
    s->run = joined * s->depth;
    s->shifts = shifts;
    do {
        for (int axis = 0; axis <= last; axis++)
            *shifts++ = tap[axis] * w->dilation[axis] - w->pad_begin[axis];
    } while (tz_next_index(w->rank - joins, w->kernel, tap));
}

tz_sliding tz_sliding_make(tz_arena *arena, tz_window window, const tz_data *x, const tz_data *w,
                           int64_t groups) {
    tz_sliding s = {.window = with_two_axes(window),
                    .batch = x->dims[0],
                    .channels = x->dims[x->rank - 1],
                    .inputs = tz_dims_product(window.input, 0, window.rank),
                    .outputs = tz_dims_product(window.output, 0, window.rank)};
    s.filters = w ? w->dims[0] : s.channels;
    if (!w || !w->count) return s;
    s.is_depthwise = groups > 1 && groups == s.channels && groups == s.filters;
    s.groups = s.is_depthwise ? 1 : groups;
    s.depth = s.channels / s.groups;
    s.maps = s.filters / groups;
    s.taps = tz_dims_product(window.kernel, 0, window.rank);
    find_runs(arena, &s);
    return s;
}

/* The number of the input's line that a run of these outputs is on, or -1. */
static int64_t line_of(const tz_window *w, tz_interval lines, const int64_t *at,
                       const int64_t *shifts) {
    int64_t line = at[0];
    for (int axis = 0; axis + 1 < w->rank; axis++) {
        const int64_t place = at[axis + 1] * w->stride[axis] + shifts[axis];
        if (axis) lines = (tz_interval){0, w->input[axis]};
        if (place < lines.begin || place >= lines.end) return -1;
        line = line * w->input[axis] + place;
    }
    return line;
}

void tz_visit_runs(const tz_sliding *s, const tz_patches *p, tz_run_visitor *visit,
                   const void *argument) {
    const tz_window *w = &s->window;
    const int last = w->rank - 1;
    const int64_t size = w->input[last] * s->channels, first_run = p->columns.begin / s->run;
    int64_t dims[TZ_MAX_RANK] = {s->batch}, at[TZ_MAX_RANK] = {0};
    for (int axis = 0; axis <= last; axis++) dims[axis + 1] = w->output[axis];
    tz_unravel(w->rank + 1, dims, p->pixels.begin, at);
    tz_runs runs = {.step = w->stride[last] * s->channels, .pitch = p->pitch};
    for (int64_t pixel = p->pixels.begin; pixel < p->pixels.end; pixel += runs.pixels) {
        runs.pixels = tz_min(w->output[last] - at[w->rank], p->pixels.end - pixel);
        for (int64_t run = first_run, column = p->columns.begin; column < p->columns.end;
             run++, column += runs.length) {
            const int64_t *shifts = s->shifts + run * w->rank, skipped = column - run * s->run;
            const int64_t line = line_of(w, p->lines, at, shifts);
            runs.length = tz_min(s->run - skipped, p->columns.end - column);
            runs.first = at[w->rank] * runs.step + shifts[last] * s->channels +
                         p->group * s->depth + skipped;
            runs.size = line < 0 ? 0 : size;
            visit(argument, &runs, tz_max(line, 0) * size, pixel - p->pixels.begin,
                  column - p->columns.begin);
        }
        at[w->rank] = 0;
        tz_next_index(w->rank, dims, at);
    }
}

void tz_fetch_lines(tz_fetches *fetches, const tz_sliding *s, tz_interval pixels,
                    const float *images) {
    const tz_window *w = &s->window;
    if (s->groups > 1 || s->taps * s->outputs < s->inputs) return;
    const double each = (double)s->inputs / (double)s->outputs * (double)s->channels;
    const int64_t lead =
        w->input[0] > 1 ? (w->kernel[0] - 1) * w->dilation[0] - w->pad_begin[0] : 0;
    const int64_t first =
        (int64_t)((double)pixels.begin * each) +
        tz_min(tz_max(lead, 0), w->input[0]) * (s->inputs / w->input[0]) * s->channels;
    tz_plan_fetch(fetches, images + first, 1, (int64_t)((double)(pixels.end - pixels.begin) * each),
                  0);
}

tz_sweep tz_sweep_backwards(const tz_sliding *s) {
    const tz_window *w = &s->window;
    tz_sweep sweep = tz_sweep_of(w, s->filters);
    for (int axis = 0; axis < 2; axis++) {
        sweep.input[axis] = w->output[axis];
        sweep.output[axis] = w->input[axis];
        sweep.pad_begin[axis] = (w->kernel[axis] - 1) * w->dilation[axis] - w->pad_begin[axis];
    }
    return sweep;
}

bool tz_has_unit_strides(const tz_sliding *s) {
    return s->window.rank == 2 && s->window.stride[0] == 1 && s->window.stride[1] == 1;
}
