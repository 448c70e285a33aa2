/* Products whose weights stay in 4 or 8 bits. */
#include "backends/cpu/gemm.h"

enum { IN_A, IN_CODES, IN_SCALES, IN_ZEROS };

typedef struct coded {
    tz_epilogue epilogue;
    tz_coded_matrix weights;
} coded;

static void plan(tz_step *step, tz_arena *arena) {
    static const int64_t one_tap[] = {0};
    const coded *c = step->state;
    const tz_data *a = step->call.in[IN_A];
    const int last = a->rank - 1;
    tz_gemm *g = TZ_NEW(arena, tz_gemm, 1);
    *g = (tz_gemm){.kernels = tz_kernels_of(step),
                   .rows = tz_dims_product(a->dims, 0, last),
                   .columns = step->call.in[IN_CODES]->dims[0],
                   .tap_count = 1,
                   .depth = a->dims[last],
                   .taps = one_tap,
                   .grid_rank = 1,
                   .grid_strides = {a->dims[last]},
                   .coded = &c->weights};
    g->grid[0] = g->rows;
    tz_data result = *a;
    result.dims[last] = g->columns;
    result = tz_tensor_view(TAZZA_FLOAT32, a->rank, result.dims, NULL);
    g->epilogue = tz_epilogue_make_plan(arena, &c->epilogue, step, &result, g->columns);
    tz_gemm_plan(g, step);
    step->sizes = g;
}

static tazza_status run(const tz_step *step) {
    const coded *c = step->state;
    return tz_gemm_run(step->sizes, step, step->call.in[IN_A]->data, c->weights.first.codes);
}

/* Packs 4-byte words, of which `source` has a row for each column. */
static const float *pack(tz_arena *arena, const tz_host *host, const tz_data *source) {
    const tz_kernels *kernels = tz_kernels_for(host->isa);
    const int64_t words = (int64_t)(tz_bytes(source) / sizeof(float)) / source->dims[0];
    float *packed = tz_weights_create(arena, words * tz_packed_width(kernels, source->dims[0]));
    tz_pack(host, kernels, &(tz_matrix){source->data, words, source->dims[0], 1, words}, 1, 1, 0,
            packed);
    return packed;
}

tz_workload tz_prepare_coded(tz_arena *arena, const tz_host *host, const tz_node *node) {
    static const tz_kernel kernel = {"coded", plan, run};
    const tz_data *codes = node->inputs[IN_CODES]->constant,
                  *scales = node->inputs[IN_SCALES]->constant;
    coded *c = TZ_NEW(arena, coded, 1);
    c->epilogue = tz_epilogue_prepare(arena, node);
    c->weights = (tz_coded_matrix){{pack(arena, host, codes), pack(arena, host, scales),
                                    pack(arena, host, node->inputs[IN_ZEROS]->constant),
                                    (int)tz_attr_int(tz_anchor(node), "bits"),
                                    .block_size = tz_attr_int(tz_anchor(node), "block_size")},
                                   codes->dims[1] / (int64_t)sizeof(float),
                                   scales->dims[1]};
    return (tz_workload){.kernel = &kernel,
                         .state = c,
                         .packed_inputs =
                             TZ_INPUT(IN_CODES) | TZ_INPUT(IN_SCALES) | TZ_INPUT(IN_ZEROS),
                         .row_inputs = ~TZ_INPUT(IN_A),
                         .strided_output = true};
}
