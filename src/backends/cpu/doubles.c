#include "backends/cpu/doubles.h"

#include "ops/linalg/product.h"

/* Of the block of a result that one task takes. */
enum { ROWS = 32 * TZ_TILE_ROWS, COLUMNS = 32 };

static tz_double_kernel *kernel_for(tz_isa isa) {
#define IF_CHOSEN(NAME, name, floats) \
    if (TZ_WITH(isa_##name) && isa == TZ_ISA_##NAME) return tz_multiply_doubles_##floats;
    TZ_ISAS(IF_CHOSEN)
    __builtin_unreachable();
}

static void plan(tz_step *step, tz_arena *arena) {
    const tz_call *call = &step->call;
    tz_product *product = TZ_NEW(arena, tz_product, 1);
    if (call->out[0]->count)
        *product = tz_product_of(arena, call->in[0], call->in[1], call->out[0]);
    step->sizes = product;
}

static void run_blocks(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const tz_step *step = argument;
    const tz_product *p = step->sizes;
    const double *a = step->call.in[0]->data, *b = step->call.in[1]->data;
    double *c = step->call.out[0]->data;
    const int64_t counts[] = {p->count, tz_ceil_div(p->m, ROWS), tz_ceil_div(p->n, COLUMNS)};
    int64_t index[TZ_COUNT(counts)];
    tz_unravel(TZ_COUNT(counts), counts, begin, index);
    for (int64_t i = begin; i < end; i++, tz_next_index(TZ_COUNT(counts), counts, index)) {
        const int64_t batch = index[0], row = index[1] * ROWS, column = index[2] * COLUMNS;
        const tz_double_block block = {.a = a + (p->left[batch] * p->m + row) * p->k,
                                       .b = b + p->right[batch] * p->k * p->n + column,
                                       .c = c + (batch * p->m + row) * p->n + column,
                                       .rows = tz_min(ROWS, p->m - row),
                                       .depth = p->k,
                                       .columns = tz_min(COLUMNS, p->n - column),
                                       .step = p->n};
        kernel_for(step->host->isa)(&block);
    }
}

static tazza_status run(const tz_step *step) {
    const tz_product *p = step->sizes;
    const int64_t blocks = p->count * tz_ceil_div(p->m, ROWS) * tz_ceil_div(p->n, COLUMNS);
    if (blocks) tz_split(step->host, blocks, tz_min(p->m, ROWS) * p->k * 2 + 50, run_blocks, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_doubles(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)arena, (void)host, (void)node;
    static const tz_kernel kernel = {"doubles", plan, run};
    return (tz_workload){.kernel = &kernel};
}
