/* tazza.Bilinear on uint8. */
#include "ops/quant/bilinear.h"

#include "backends/cpu/workloads.h"

typedef struct bilinear {
    const tz_neighbours *rows, *columns;
    int64_t thread_scratch;
} bilinear;

static void plan(tz_step *step, tz_arena *arena) {
    const tz_data *x = step->call.in[0];
    const bilinear b = {tz_bilinear_neighbours(arena, &step->call, 1),
                        tz_bilinear_neighbours(arena, &step->call, 2),
                        2 * tz_round_up(x->dims[2] * x->dims[3], TZ_ALIGNMENT) + 2L * TZ_ALIGNMENT};
    tz_reserve_floats(step, b.thread_scratch, tz_pool_size(step->host->pool));
    step->sizes = tz_arena_copy(arena, &b, 1, sizeof b);
}

static void blend_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const bilinear *b = step->sizes;
    const tz_data *x = step->call.in[0], *y = step->call.out[0];
    const int64_t channels = x->dims[3], line = x->dims[2] * channels;
    float *upper = (float *)step->scratch + thread * b->thread_scratch;
    for (int64_t i = begin; i < end; i++) {
        const tz_neighbours row = b->rows[i % y->dims[1]];
        const uint8_t *image = (const uint8_t *)x->data + i / y->dims[1] * x->dims[1] * line;
        tz_kernels_of(step)->blend_codes(
            &(tz_code_row){{image + row.low * line, image + row.high * line},
                           {upper, upper + b->thread_scratch / 2},
                           row.share,
                           b->columns,
                           line,
                           y->dims[2],
                           channels,
                           tz_element(y, i * y->dims[2] * channels)});
    }
}

static tazza_status run(const tz_step *step) {
    const tz_data *y = step->call.out[0];
    tz_split(step->host, y->dims[0] * y->dims[1], y->dims[2] * (y->dims[3] / 2 + 8), blend_rows,
             step);
    return TAZZA_OK;
}

tz_workload tz_prepare_bilinear(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"bilinear", plan, run};
    return (tz_workload){.kernel = &kernel};
}
