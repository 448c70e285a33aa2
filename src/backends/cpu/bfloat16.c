#include "backends/cpu/bfloat16.h"

#include <string.h>

#include "backends/cpu/amx.h"

tz_pairing tz_choose_pairing(const tz_host *host, int64_t terms) {
    const int64_t pairs = host->bfloat16 ? tz_ceil_div(terms, 2) : 0;
    const bool suits_amx = pairs > TZ_AMX_DEPTH / 2 && tz_amx_acquire();
    return (tz_pairing){suits_amx ? tz_round_up(pairs, TZ_AMX_DEPTH) : pairs, suits_amx};
}

typedef struct packing {
    tz_host alone; /* without the pool */
    const tz_matrix *first;
    int64_t taps, step, panels, depth;
    float *floats, *to; /* the first has a panel for each thread */
} packing;

static void pack_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    const packing *p = argument;
    const tz_kernels *kernels = tz_kernels_for(p->alone.isa);
    const int64_t terms = p->first->rows * p->taps, pairs = tz_ceil_div(terms, 2);
    float *floats =
        p->floats +
        thread * terms * tz_min(kernels->panel, tz_packed_width(kernels, p->first->columns));
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / p->panels, column = item % p->panels * kernels->panel;
        tz_matrix panel = *p->first;
        panel.columns = tz_min(kernels->panel, panel.columns - column);
        panel.data += matrix * p->step + column * panel.column_step;
        tz_pack(&p->alone, kernels, &panel, p->taps, 1, 0, floats);
        const int64_t width = tz_packed_width(kernels, panel.columns);
        float *to =
            p->to + (matrix * tz_packed_width(kernels, p->first->columns) + column) * p->depth;
        for (int64_t row = 0; row < terms; row += 2)
            kernels->pair_across(width, floats + row * width,
                                 row + 1 < terms ? floats + (row + 1) * width : NULL,
                                 to + row / 2 * width);
        memset(to + pairs * width, 0, (size_t)((p->depth - pairs) * width) * sizeof(float));
    }
}

const float *tz_pack_pairs(tz_arena *arena, const tz_host *host, tz_pairing pairing,
                           const tz_matrix *first, int64_t taps, int64_t count, int64_t step) {
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    const int64_t width = tz_packed_width(kernels, first->columns),
                  size = first->rows * taps * tz_min(kernels->panel, width);
    packing p = {*host,
                 first,
                 taps,
                 step,
                 tz_ceil_div(width, kernels->panel),
                 pairing.depth,
                 .to = tz_weights_create(arena, count * pairing.depth * width)};
    p.alone.pool = NULL;
    tz_arena *scratch = tz_arena_child(arena);
    p.floats = tz_weights_create(scratch, size * tz_pool_size(host->pool));
    tz_split(host, count * p.panels, size, pack_panels, &p);
    tz_arena_release(scratch);
    return p.to;
}
