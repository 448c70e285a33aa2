/* The loops around the micro-kernel, shared by products and convolutions. */
#ifndef TZ_BACKENDS_CPU_GEMM_H
#define TZ_BACKENDS_CPU_GEMM_H

#include "backends/cpu/bfloat16.h"
#include "backends/cpu/crossed.h"
#include "backends/cpu/epilogue.h"

/* Its panels follow each other, each with this many rows of codes, and of scales and zeros. */
typedef struct tz_coded_matrix {
    tz_coded first;
    int64_t words, blocks;
} tz_coded_matrix;

/* A batch of products C = A B, where A has `rows` rows of `tap_count * depth`. Strides are in
 * floats. */
typedef struct tz_gemm {
    const tz_kernels *kernels;
    int64_t rows, columns, tap_count, depth;
    const int64_t *taps;
    /* The rows of A are the positions of this grid: for a convolution, of its output. */
    int grid_rank;
    int64_t grid[TZ_MAX_RANK], grid_strides[TZ_MAX_RANK];
    /* B is packed whole, or else has these strides and is packed piece by piece. */
    bool packed;
    tz_pairing pairing;           /* of a packed B */
    const tz_crossing *crossing;  /* of a single packed B, or NULL */
    bool by_dots;                 /* it is not packed at all, since its columns are contiguous */
    const tz_coded_matrix *coded; /* or it is this */
    int64_t b_row_step, b_column_step;
    int batch_rank;
    int64_t batch[TZ_MAX_RANK], batch_strides[2][TZ_MAX_RANK]; /* of A and B */
    bool side_by_side; /* the batch's results share rows, as a convolution's groups do */
    bool by_rows;      /* it may be given to tz_gemm_run_rows */
    /* Unless 0, this many rows of A at a time are multiplied by a row of the step's input 2. */
    int64_t gated_rows;
    tz_epilogue_plan epilogue;

    /* Set by tz_gemm_copy_rows: where A lies, if the fields above describe dense copies of it. */
    const struct tz_gemm *source;

    /* Set by tz_gemm_plan. */
    void (*tile)(const tz_tile *tile);
    void (*run)(const tz_tile *first, int64_t count, int64_t a_step); /* or NULL */
    int64_t row_blocks, column_blocks, panels;
    int64_t block_taps, block_depth; /* of a piece of B */
    int64_t scratch, thread_scratch;
    int64_t shared; /* where all of A's copied or crossed rows are, if tasks share them */
    tz_crossing
        uncrossed; /* for a single tile, which only waits for B and reads it best in order */
    bool threaded, prefetches, by_amx;
    bool ends_blocks; /* the epilogue runs on whole blocks of rows, and not on tiles */
} tz_gemm;

/* Whether dot products are quicker than tiles, on many rows of this many runs and columns. */
bool tz_prefers_dots(tz_isa isa, int64_t runs, int64_t depth, int64_t columns);
/* To be called next, for a product that may be in pairs or gated. */
void tz_gemm_copy_rows(tz_gemm *gemm, tz_arena *arena);
/* Chooses block sizes from the shape and the cache, and reserves scratch. */
void tz_gemm_plan(tz_gemm *gemm, tz_step *step);
tazza_status tz_gemm_run(const tz_gemm *gemm, const tz_step *step, const float *a, const float *b);

/* Some rows of a single product whose B is small and needs no packing, on this thread alone. */
void tz_gemm_run_rows(const tz_gemm *gemm, const tz_step *step, const float *a, const float *b,
                      int64_t row, int64_t rows, int thread);

#endif
