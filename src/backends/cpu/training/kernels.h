/* The inner loops that only training needs, in a table of their own. Their sources are
 * kernels/training_*.c. */
#ifndef TZ_BACKENDS_CPU_TRAINING_KERNELS_H
#define TZ_BACKENDS_CPU_TRAINING_KERNELS_H

#include "backends/cpu/kernels.h"
#include "ops/nn/window.h"

/* What some neighbouring outputs read of one line of an image: for each, `length` floats, which
 * start at first + pixel * step. Those outside the line's `size` floats are padding. */
typedef struct tz_runs {
    int64_t pixels, length, first, step, size;
    int64_t pitch; /* from pixel to pixel, on the side of the outputs */
} tz_runs;

/* The gradient of a pool, for one row of its result. All pointers are to whole images, and `x` and
 * `y` are only for TZ_POOL_MAX. */
typedef struct tz_unpooling {
    const tz_sweep *sweep;
    tz_pooling pooling;
    bool all_ties;
    const float *dy, *x, *y;
    float *dx;
    tz_interval lines; /* of dx, that may be written; they start as zeros */
} tz_unpooling;

/* (x - centre) * scale + shift, plus other * other_scale unless `other` is NULL. The parameters
 * have a value for each column. */
typedef struct tz_scaling {
    int64_t columns;
    const float *centre, *scale, *shift, *other_scale;
} tz_scaling;

typedef struct tz_training_kernels {
    /* A tile of one tap, where the columns of A are contiguous and `a_pitch` apart. */
    void (*tile_across)(const tz_tile *tile, int64_t a_pitch);
    /* From a line, with zeros for padding, and up to a vector of zeros after each run; and back,
     * adding, times `weights` unless NULL. */
    void (*gather_runs)(const tz_runs *runs, const float *line, float *to);
    void (*scatter_runs)(const tz_runs *runs, const float *from, const float *weights, float *line);
    /* Adds to `sums` the products of all runs with `slopes`. No run is partly padding. */
    void (*correlate_runs)(const tz_runs *runs, const float *line, const float *slopes,
                           float *sums);
    void (*accumulate)(int64_t count, const float *from, float *to);
    void (*finish_rows)(const tz_finish *finish, int64_t rows, int64_t columns, float *sums,
                        int64_t step);
    /* See tz_gate_block. */
    void (*gate)(int64_t rows, int64_t columns, float low, float high, const float *y,
                 int64_t y_step, float *slopes, int64_t step);
    void (*unpool)(const tz_unpooling *unpooling, int64_t row);
    /* The transposes of winograd_output and winograd_filter. Taps are `pitch` apart. */
    void (*winograd_slopes)(const float *slopes, int64_t channels, const int64_t pixels[2],
                            int64_t width, int64_t pitch, float *points, int64_t step);
    void (*winograd_taps)(const float *points, int64_t step, int64_t channels, float *taps,
                          int64_t pitch);
    /* With d = x - centre, and u = `other` or else d: adds each column's sum of u to `sums`, and
     * then its sum of u * d. */
    void (*sum_columns)(int64_t rows, int64_t columns, const float *x, const float *centre,
                        const float *other, float *sums);
    void (*scale_columns)(const tz_scaling *scaling, int64_t rows, const float *x,
                          const float *other, float *out, const tz_finish *finish);
    /* The gradient of one row of `normalize`. Adds that of the scale, and then that of the shift,
     * to `sums`. */
    void (*normalize_back)(int64_t count, const float *dy, const float *x, bool centres,
                           float epsilon, const float *scale, float *dx, float *sums);
    /* Turns the slopes of y = softmax(x * scale) into those of x. */
    void (*softmax_back)(int64_t count, const float *y, float scale, float *slopes);
    /* Whether each draw from a fresh tz_generator, times 2 to the 53, is at least `least`. */
    void (*draw_mask)(const uint32_t *state, uint64_t least, int64_t count, uint8_t *mask);
} tz_training_kernels;

static inline const tz_training_kernels *tz_training_kernels_for(tz_isa isa) {
#define TZ_IF_CHOSEN(NAME, name, floats)                           \
    extern const tz_training_kernels tz_training_kernels_##floats; \
    if (TZ_WITH(isa_##name) && isa == TZ_ISA_##NAME) return &tz_training_kernels_##floats;
    TZ_ISAS(TZ_IF_CHOSEN)
#undef TZ_IF_CHOSEN
    __builtin_unreachable();
}

#endif
