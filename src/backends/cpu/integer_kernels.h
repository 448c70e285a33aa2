/* The inner loops of 8-bit products and convolutions. Every instruction set gives the same
 * integers, since no sum saturates. */
#ifndef TZ_BACKENDS_CPU_INTEGER_KERNELS_H
#define TZ_BACKENDS_CPU_INTEGER_KERNELS_H

#include "base/machine.h"

enum { TZ_OVERREAD = 256 }; /* bytes past its image or its terms that a kernel may read */

/* What becomes of the int32 sums. The last four give bytes. */
typedef enum tz_outcome {
    TZ_AS_INT32,
    TZ_AS_FLOAT32,
    TZ_SCALED,        /* times a float32 factor, and rounded to even */
    TZ_SUMMED,        /* the same, and then see tz_summing */
    TZ_RESCALED,      /* as by tz_rescale_twice */
    TZ_RESCALED_UPPER /* the same in fewer steps, where negative results are clamped anyway */
} tz_outcome;

/* The numbers that each column has. A sum starts at its offset, and loses its row's sum times its
 * weights' zero. It is rescaled as (((sum << left) * factor >> 31, rounded) + half) >> right, less
 * one before that last shift if it is negative and `ties` is all ones. */
typedef struct tz_terms {
    int32_t *offset, *weight_zero, *factor, *left, *half, *ties, *right;
} tz_terms;

/* Two tensors of bytes, dequantised, added and quantised again. The first is the product's. */
typedef struct tz_summing {
    float scales[2], result_scale;
    float low, high; /* of the result, before it gets its zero */
    int32_t flip,
        other_zero; /* with those bits inverted the second is unsigned, and has this zero */
    int32_t zero;
} tz_summing;

/* Lines of pixels times one panel of columns. Steps are in bytes. */
typedef struct tz_integer_block {
    const char *image; /* in the form that `convert` gives */
    int64_t lines, width, line_step, pixel_step;
    const int64_t *taps; /* where each of a pixel's runs starts */
    int64_t tap_count;
    int64_t depth; /* words in a run; unused if depthwise */
    /* A row of whole vectors for each word of each run. If depthwise there is one for each tap, a
     * word is one weight in its low 16 bits, and column j reads byte j of the run. */
    const int32_t *weights;
    bool depthwise;
    int columns;
    tz_terms terms;
    int64_t first_term;
    const int32_t *row_sums; /* NULL if no weight has a zero */
    tz_outcome outcome;
    int32_t low, high, zero; /* of bytes: they are clamped, and then get the zero */
    tz_summing summing;
    const char *addend; /* laid out as `out` is, in whole vectors */
    int64_t ahead;      /* the bytes after the panel, which are prefetched meanwhile */
    char *out;
    int64_t out_step; /* from pixel to pixel */
} tz_integer_block;

typedef struct tz_integer_kernels {
    int lanes, panel; /* 32-bit words in a vector, and in a row of a panel */
    int word;         /* elements in a word: 4 of 8 bits, or 2 of 16 */
    bool signed_image;
    /* Copies bytes with the bits of `flip` inverted; if `widens`, as unsigned 16-bit numbers. */
    void (*convert)(int64_t count, const uint8_t *from, uint8_t flip, bool widens, char *to);
    void (*multiply)(const tz_integer_block *block);
} tz_integer_kernels;

static inline const tz_integer_kernels *tz_integer_kernels_for(tz_isa isa) {
#define TZ_IF_CHOSEN(NAME, name, floats)                       \
    extern const tz_integer_kernels tz_integer_kernels_##name; \
    if (TZ_WITH(isa_##name) && isa == TZ_ISA_##NAME) return &tz_integer_kernels_##name;
    TZ_ISAS(TZ_IF_CHOSEN)
#undef TZ_IF_CHOSEN
    __builtin_unreachable();
}

#endif
