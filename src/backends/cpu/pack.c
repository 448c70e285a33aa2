#include "backends/cpu/pack.h"

#include <string.h>

static void pack_strided(const tz_kernels *kernels, const tz_matrix *from, float *to,
                         int64_t to_step) {
    const int64_t size = sizeof(float);
    if (from->row_step == 1) {
        kernels->transpose(from->columns, from->rows, from->data, from->column_step, to, to_step);
        return;
    }
    for (int64_t row = 0; row < from->rows; row++)
        tz_copy_row(from->columns, sizeof(float), to + row * to_step, size,
                    from->data + row * from->row_step, from->column_step * size);
}

void tz_pack_panel(const tz_kernels *kernels, const tz_matrix *from, float *to) {
    const int64_t width = tz_packed_width(kernels, from->columns);
    if (from->column_step == 1) {
        kernels->pack_rows(from->rows, from->columns, from->data, from->row_step, to, width);
        return;
    }
    if (width > from->columns) memset(to, 0, (size_t)(from->rows * width) * sizeof(float));
    pack_strided(kernels, from, to, width);
}

typedef struct packing {
    const tz_kernels *kernels;
    const tz_matrix *first;
    int64_t taps, step, panels;
    float *to;
    bool is_new; /* its memory */
} packing;

static void pack_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const packing *p = argument;
    const tz_kernels *kernels = p->kernels;
    const int64_t depth = p->first->rows * p->taps;
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / p->panels, column = item % p->panels * kernels->panel;
        tz_matrix panel = *p->first;
        panel.columns = tz_min(kernels->panel, panel.columns - column);
        panel.data += matrix * p->step + column * panel.column_step;
        float *to = p->to + (matrix * tz_packed_width(kernels, p->first->columns) + column) * depth;
        const int64_t width = tz_packed_width(kernels, panel.columns);
        if (p->is_new) tz_fetch_pages(to, (size_t)(depth * width) * sizeof(float));
        if (p->taps == 1) {
            tz_pack_panel(kernels, &panel, to);
            continue;
        }
        /* One input channel's taps are adjacent in the source, so transpose them together. */
        if (width > panel.columns) memset(to, 0, (size_t)(depth * width) * sizeof(float));
        for (int64_t row = 0; row < panel.rows; row++)
            kernels->transpose(panel.columns, p->taps, panel.data + row * panel.row_step,
                               panel.column_step, to + row * width, panel.rows * width);
    }
}

void tz_pack(const tz_host *host, const tz_kernels *kernels, const tz_matrix *first, int64_t taps,
             int64_t count, int64_t step, float *to) {
    packing p = {kernels,
                 first,
                 taps,
                 step,
                 tz_ceil_div(first->columns, kernels->panel),
                 to,
                 host->packings != NULL};
    tz_split(host, count * p.panels, first->rows * taps * kernels->panel, pack_panels, &p);
}

bool tz_is_whole(const tz_data *weights) {
    for (int64_t i = 0; i < weights->count; i++)
        if (tz_get_f64(weights, i) != (double)tz_get_i64(weights, i)) return false;
    return true;
}

float *tz_weights_create(tz_arena *arena, int64_t count) {
    return tz_arena_take(arena, (size_t)tz_max(count, 64), sizeof(float));
}
