/* The inner loops. One source, in kernels/, is compiled for each instruction set; everything else
 * in this back end is compiled once and reaches them through a table. */
#ifndef TZ_BACKENDS_CPU_KERNELS_H
#define TZ_BACKENDS_CPU_KERNELS_H

#include "base/machine.h"
#include "graph/op.h"
#include "ops/quant/rescale.h"

enum {
    TZ_TILE_ROWS = 6,
    TZ_CROSSED_ROWS = 5,
    TZ_MAX_ADDENDS = 3,
    TZ_ROW_POINTS = 8,
    TZ_BLOCK = 512,                  /* the most elements that an expression evaluates at once */
    TZ_REDUCED_BLOCK = 8 * TZ_BLOCK, /* the most that are reduced at once */
    TZ_REGISTERS = 65,               /* blocks that an expression may hold */
};

/* The head of an epilogue, which is applied while the sums are still in registers. The addends
 * start at the first element that the kernel writes, and are contiguous along a row. */
typedef struct tz_finish {
    int addend_count;
    bool clamps;
    bool has_extra; /* an operand of the epilogue's tail follows the addends, to be prefetched */
    float low, high;
    const float *addends[TZ_MAX_ADDENDS];
    int64_t addend_steps[TZ_MAX_ADDENDS]; /* from row to row */
} tz_finish;

/* A panel of the weights of tazza.MatMulCoded. The codes are packed as floats are, a word of them
 * for each; the scales and zeros have a row for each block. */
typedef struct tz_coded {
    const float *codes, *scales, *zeros;
    int bits;
    int64_t width, block_size;
} tz_coded;

/* C = A B, or C += A B, for at most TZ_TILE_ROWS rows and one panel of columns. A is read where it
 * lies: a row is `tap_count` runs of `depth` floats, which makes a convolution a product too. */
typedef struct tz_tile {
    const float *a[TZ_TILE_ROWS];
    const int64_t *taps; /* where each run starts in a row */
    int64_t tap_count, depth;
    const float *b; /* each of its rows is read in whole vectors */
    int64_t b_step;
    const tz_coded *coded;                        /* instead of that, for coded_tile */
    const float *column_products, *column_scales; /* for crossed_tile */
    float *c;
    int64_t c_step;
    int rows, columns;
    bool accumulates, fetches_results;
    const char *ahead; /* prefetched, `ahead_step` bytes further for each row of B */
    int64_t ahead_step;
    tz_finish finish;
} tz_tile;

/* Rows of a product's A, as a tile would read them, and where their dense copies go. */
typedef struct tz_row_copy {
    const float *from;
    int64_t count, from_step;
    const int64_t *taps;
    int64_t tap_count, depth;
    const float *gates; /* NULL, or a factor for each element of the only tap */
    float *to;
    int64_t to_step, pairs; /* to be filled in each, with fewer than 32 zeros at the end */
} tz_row_copy;

/* A window over one channels-last image; axis 0 is the height. */
typedef struct tz_sweep {
    int64_t channels;
    int64_t input[2], output[2], kernel[2], stride[2], dilation[2], pad_begin[2], pad_end[2];
} tz_sweep;

/* Whether it is a usual window three pixels wide, with no addend but a bias. */
static inline bool tz_can_slide(const tz_sweep *s, const tz_finish *finish) {
    return s->kernel[1] == 3 && s->stride[1] <= 2 && s->dilation[1] == 1 && s->pad_begin[1] <= 1 &&
           s->input[1] >= 2 && finish->addend_count <= !finish->addend_steps[0];
}

/* Winograd's 36 products for some tiles and one vector of filters, which are [channel, tap, lane].
 * A tile's inputs and its sums have a row for each point. */
typedef struct tz_point_products {
    const float *filters, *inputs;
    float *sums;
    int64_t channels, tiles;
    int64_t input_steps[2], sum_steps[2]; /* from tile to tile, and from point to point */
} tz_point_products;

/* A weighted sum of a rectangle of channels-last pixels; axis 0 is the height. A pixel's weight is
 * that of its row times that of its column. */
typedef struct tz_blend {
    const float *pixels;
    int64_t channels, pitch; /* floats in a pixel, and from row to row */
    int64_t size[2];
    const float *weights[2];
} tz_blend;

typedef enum tz_cell_stage {
    TZ_RNN_STEP,
    TZ_LSTM_STEP,
    TZ_GRU_LINEAR_STEP,
    TZ_GRU_RESET, /* gives what the candidate's product takes, and is followed by TZ_GRU_STEP */
    TZ_GRU_STEP,
} tz_cell_stage;

/* One step of one sequence. `input` and `memory` are the two products, with a run for each gate. */
typedef struct tz_cell_step {
    tz_cell_stage stage;
    int64_t size;
    const float *input, *memory;
    const float *bias;     /* of the memory of a GRU's candidate */
    float *hidden, *other; /* that is an LSTM's cell, or the result of TZ_GRU_RESET */
    float *out;            /* for a copy of the hidden state, or NULL */
} tz_cell_step;

/* Row i of a result sums the rows sources[j] times weights[j], from j = first[i] to first[i + 1].
 */
typedef struct tz_taps {
    const int64_t *first, *sources;
    const float *weights;
} tz_taps;

/* One row of tazza.Bilinear on uint8, from two of `length` bytes. */
typedef struct tz_code_row {
    const uint8_t *lines[2];
    float *room[2]; /* for each as floats, and a vector more */
    float share;    /* of the second */
    const struct tz_neighbours *columns;
    int64_t length, width, channels;
    char *out;
} tz_code_row;

typedef enum tz_pooling { TZ_POOL_MAX, TZ_POOL_MEAN, TZ_POOL_MEAN_WITH_PADDING } tz_pooling;
typedef enum tz_reduction {
    TZ_REDUCE_SUM,
    TZ_REDUCE_PRODUCT,
    TZ_REDUCE_MAX,
    TZ_REDUCE_MIN
} tz_reduction;

// clang-format off
typedef enum tz_opcode {
    TZ_LOAD,      /* its first source is an operand, not a register */
    TZ_REFERENCE, /* the node's reference kernel, for all that has no code of its own */
    TZ_WHERE, TZ_CAST,
    /* On integers, with constants in the instruction; for a Clip of int64, with more sources. */
    TZ_RESCALE, TZ_CLIP_INTEGER,
    /* Between float32 and bytes, by a scale and a zero: two more sources, or else alpha and beta. */
    TZ_QUANTIZE, TZ_DEQUANTIZE,
    /* On integers of 8 bits or more. */
    TZ_BIT_AND, TZ_BIT_OR, TZ_BIT_XOR, TZ_BIT_NOT,
    /* On bool. */
    TZ_AND, TZ_OR, TZ_XOR, TZ_NOT,
    /* On int32, int64, float64 and float32. */
    TZ_ADD, TZ_SUB, TZ_MUL, TZ_MIN, TZ_MAX, TZ_NEG, TZ_ABS, TZ_EQUAL, TZ_LESS, TZ_LESS_OR_EQUAL,
    TZ_GREATER, TZ_GREATER_OR_EQUAL,
    /* On float64 and float32. */
    TZ_DIV, TZ_SQRT,
    /* On float32. */
    TZ_POW, TZ_CLIP, TZ_RECIPROCAL, TZ_EXP, TZ_LOG, TZ_TANH, TZ_ERF, TZ_SIGMOID, TZ_LEAKY_RELU,
    TZ_PRELU, TZ_HARD_SIGMOID, TZ_HARD_SWISH, TZ_GELU, TZ_GELU_TANH, TZ_FLOOR, TZ_CEIL, TZ_ROUND,
    TZ_SIN, TZ_COS, TZ_IS_NAN, TZ_GELU_SLOPE, TZ_GELU_TANH_SLOPE, TZ_SWISH,
    TZ_ELU, TZ_SELU, TZ_CELU, TZ_SOFTPLUS, TZ_SOFTSIGN, TZ_SIGN, TZ_THRESHOLDED_RELU, TZ_IS_INF,
    TZ_EXPM1, TZ_LOG1P, TZ_TAN, TZ_ATAN,
} tz_opcode;

/* The casts that have code, beside those of bool and of 16-bit floats:
 * X(from, its C type, to, its C type). */
#define TZ_CASTS(X) \
    X(FLOAT64, double, FLOAT32, float) X(INT32, int32_t, FLOAT32, float) X(INT64, int64_t, FLOAT32, float) \
    X(UINT8, uint8_t, FLOAT32, float) X(INT8, int8_t, FLOAT32, float) X(INT16, int16_t, FLOAT32, float) \
    X(FLOAT32, float, FLOAT64, double) X(INT32, int32_t, FLOAT64, double) \
    X(INT64, int64_t, FLOAT64, double) X(INT32, int32_t, INT64, int64_t) X(UINT8, uint8_t, INT64, int64_t) \
    X(INT64, int64_t, INT32, int32_t) \
    X(UINT8, uint8_t, INT32, int32_t) X(INT8, int8_t, INT32, int32_t) X(INT16, int16_t, INT32, int32_t) \
    X(INT32, int32_t, UINT8, uint8_t) X(INT32, int32_t, INT8, int8_t) X(INT32, int32_t, INT16, int16_t)
/* And those from float32 to an integer: X(to, its C type). */
#define TZ_TRUNCATIONS(X) X(UINT8, uint8_t) X(INT8, int8_t) X(INT16, int16_t) X(INT32, int32_t) \
    X(INT64, int64_t)
/* The instructions that are often all of an epilogue's tail. */
#define TZ_ACTIVATIONS(X) X(SWISH) X(HARD_SWISH) X(LEAKY_RELU) X(GELU) X(GELU_TANH)
// clang-format on

enum { TZ_MAX_SOURCES = 4, TZ_NO_REGISTER = TZ_REGISTERS };

/* From bytes or int32: (x - less) * times, by the factor. A result in bytes then gets its zero, and
 * is clamped. */
typedef struct tz_rescaling {
    int32_t less, times;
    tz_fixed factor;
    int32_t zero, low, high;
} tz_rescaling;

/* What vector code can try before a TZ_REFERENCE. A remainder has the sign of the dividend, and a
 * modulo that of the divisor. */
typedef enum tz_division { TZ_NO_DIVISION, TZ_QUOTIENT, TZ_REMAINDER, TZ_MODULO } tz_division;

/* A register holds a block of elements, in their own type. */
typedef struct tz_instruction {
    uint8_t opcode, to, from[TZ_MAX_SOURCES];
    uint8_t source_type, type; /* of its last source, and of its result */
    union {
        struct {
            float alpha, beta;
        };
        struct {
            int32_t low, high;
        };
        tz_rescaling rescaling;
        tz_division division;
        uint64_t one; /* the bits that a cast makes of true */
    };
    const tz_node *node; /* for TZ_REFERENCE */
} tz_instruction;

/* An elementwise program. Its last instruction gives the result. */
typedef struct tz_expression {
    int count;
    const tz_instruction *instructions;
} tz_expression;

/* The first error of a step's tasks. */
typedef struct tz_fault {
    _Atomic tazza_status status;
    tazza_error *err;
} tz_fault;

/* A block of a tensor. Steps are in bytes. */
typedef struct tz_operand {
    tazza_dtype dtype;
    int size; /* of an element */
    char *data;
    int64_t row_step, column_step;
} tz_operand;

/* Where the tensors of a pass are likely to be. */
typedef enum tz_reach {
    TZ_IN_CACHE,
    TZ_IN_MEMORY,
    TZ_PAST_CACHE, /* and the result is too large to be worth caching */
} tz_reach;

typedef struct tz_kernels {
    int lanes, panel; /* floats in a vector, and in a row of a packed panel */
    void (*tile)(const tz_tile *tile);
    /* `count` tiles of full height, one below the other, whose rows of A are `a_step` apart. */
    void (*tile_run)(const tz_tile *first, int64_t count, int64_t a_step);
    /* A tile where B is not packed, and each of its columns is contiguous, `b_step` from the
     * next. */
    void (*dots)(const tz_tile *tile);
    /* The same over the whole depth of coded weights; and some rows of those as floats, from a
     * multiple of 8 up to the next. */
    void (*coded_tile)(const tz_tile *tile);
    void (*decode)(const tz_coded *weights, int64_t first, int64_t rows, float *to);
    /* to[j * to_step + i] = from[i * from_step + j], on 4-byte elements at any address. */
    void (*transpose)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                      float *to, int64_t to_step);
    /* Copies rows, and fills each with zeros up to `to_step`, which is whole vectors. */
    void (*pack_rows)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                      float *to, int64_t to_step);
    void (*gate_rows)(const tz_row_copy *copy);
    /* The sums down the columns of a dense block, over `divisor`. */
    void (*sum_rows)(int64_t rows, int64_t columns, const float *x, float divisor, float *sums);
    /* Runs one of TZ_ACTIVATIONS in place, on rows that are `pitch` apart. */
    void (*activate)(const tz_instruction *activation, int64_t rows, int64_t columns, float *x,
                     int64_t pitch);
    /* One output row, whose pixels are `pitch` apart. Weights are [height, width, channels]. */
    void (*depthwise)(const tz_sweep *sweep, const float *image, const float *weights, int64_t row,
                      float *out, int64_t pitch, const tz_finish *finish);
    /* Up to `most` such rows at once, and returns how many: none without tz_can_slide, a vector
     * of channels, and 2 or 3 rows of taps on the image. If it `rounds`, which needs
     * tz_has_bfloat16, they are in bfloat16. */
    int64_t (*depthwise_band)(const tz_sweep *sweep, const float *image, const float *weights,
                              int64_t row, int64_t most, void *out, int64_t pitch,
                              const tz_finish *finish, bool rounds);
    /* One row where each group has `members` channels and as many filters, which divides `lanes`.
     * Weights are [height, width, member, channels]. */
    void (*grouped)(const tz_sweep *sweep, int members, const float *image, const float *weights,
                    int64_t row, float *out, int64_t pitch, const tz_finish *finish);
    void (*pool)(const tz_sweep *sweep, tz_pooling pooling, const float *image, int64_t row,
                 float *out);
    void (*blend)(const tz_blend *blend, float *out);
    /* The result may be an operand, but may not overlap one otherwise. */
    void (*evaluate)(const tz_expression *expression, const tz_operand *operands,
                     const tz_operand *result, int64_t rows, int64_t columns, tz_fault *fault);
    /* The same for a block of any size; it is quicker from a few thousand elements on. */
    void (*stream)(const tz_expression *expression, const tz_operand *operands,
                   const tz_operand *result, int64_t rows, int64_t columns, tz_reach reach,
                   tz_fault *fault);
    /* y = softmax(x * scale + bias); `bias` may be NULL, and y may be x. */
    void (*softmax)(int64_t count, const float *x, float scale, const float *bias, float *y);
    /* Softmax without its last division, in place on rows that fill whole vectors, `pitch` apart.
     * Gives what each row is still to be multiplied by. A bias may be NULL. */
    void (*exponentiate)(int64_t rows, int64_t count, float *x, int64_t pitch, float scale,
                         const float *const *biases, float *factors);
    void (*scale_rows)(int64_t rows, int64_t count, float *x, int64_t pitch, const float *factors);
    void (*log_softmax)(int64_t count, const float *x, float *y);
    /* Without `centres`, the mean is taken to be 0. `shift` may be NULL. */
    void (*normalize)(int64_t count, const float *x, bool centres, float epsilon,
                      const float *scale, const float *shift, float *y);
    /* Combines a dense block into `totals`, which has the block's shape less the axes that fold. */
    void (*reduce)(tz_reduction reduction, int64_t rows, int64_t columns, const float *x,
                   bool folds_rows, bool folds_columns, double *totals);
    /* The same for the other types. The totals are double or int64_t. */
    void (*fold)(tz_reduction reduction, int64_t rows, int64_t columns, const tz_operand *block,
                 bool folds_rows, bool folds_columns, void *totals);
    /* MaxPool on bytes, which order as unsigned ones once the bits of `flip` are inverted. */
    void (*pool_bytes)(const tz_sweep *sweep, uint8_t flip, const uint8_t *image, int64_t row,
                       uint8_t *out);
    void (*blend_codes)(const tz_code_row *row);
    /* On float32, int8 or uint8, in rows of up to INT32_MAX. */
    void (*find_extremes)(tazza_dtype dtype, bool least, int64_t rows, int64_t length,
                          const void *x, int64_t *places);
    void (*cell)(const tz_cell_step *step);
    void (*filter)(const tz_taps *taps, int64_t rows, int64_t width, const float *from, float *to);
    /* Transforms `length` aligned vectors of real parts, each followed by its imaginary parts, and
     * returns which buffer has the result. `roots` are the powers of exp(-2 pi i / length). */
    float *(*fourier)(int64_t length, const float *roots, float *values, float *spare);
    /* Makes range[0] and range[1] cover all of x that is not NaN. */
    void (*widen_range)(int64_t count, const float *x, float *range);
    /* Winograd's transforms; each of the 36 points is a row of channels, `step` apart. A filter is
     * 9 rows of `width`. An input tile starts at a pixel, perhaps outside the image. */
    void (*winograd_filter)(const float *filter, int64_t width, float *points, int64_t step);
    void (*winograd_input)(const tz_sweep *sweep, const float *image, int64_t top, int64_t left,
                           float *points, int64_t step);
    /* It transforms the filters as it reads them. */
    void (*winograd_products)(const tz_point_products *products);
    /* Writes up to 4 x 4 pixels, whose rows are `width` pixels apart and each `pitch` floats long.
     */
    void (*winograd_output)(const float *points, int64_t step, int64_t channels,
                            const int64_t pixels[2], int64_t width, int64_t pitch, float *out,
                            const tz_finish *finish);
    /* The same along one axis, from TZ_ROW_POINTS pixels, each NULL if it is outside the image. Of
     * a tile's `outputs` the first `written` are stored, `dilation` pixels apart. */
    void (*row_input)(int64_t channels, const float *const *pixels, float *points, int64_t step);
    void (*row_output)(const float *points, int64_t step, int64_t channels, int outputs,
                       int written, int64_t dilation, int64_t pitch, float *out,
                       const tz_finish *finish);
    /* Only where tz_has_bfloat16. Tiles whose A and B are pairs; making pairs of neighbours in
     * rows; and of the elements of two rows, the second of which may be NULL for zeros. */
    void (*tile_of_pairs)(const tz_tile *tile);
    void (*run_of_pairs)(const tz_tile *first, int64_t count, int64_t a_step);
    void (*pair_rows)(const tz_row_copy *copy);
    void (*pair_across)(int64_t count, const float *first, const float *second, float *to);
    /* Ends a tile of any height whose sums are in memory, in rows of `panel`. */
    void (*finish_tile)(const tz_tile *tile, const float *sums);
    /* Only where tz_has_spare_adders; see crossed.h. A tile of one tap, on rows that `cross_rows`
     * made, each from `depth` floats and perhaps in place. */
    void (*crossed_tile)(const tz_tile *tile);
    void (*cross_rows)(int64_t rows, int64_t depth, const float *const *from, const float *factors,
                       float *to, int64_t to_step);
    /* Of a packed panel: sets each column's root mean square, adds the squares of the weights over
     * those to each row's entry, and returns the sum of their sizes. */
    float (*measure_panel)(int64_t depth, int64_t width, const float *panel, float *scales,
                           float *squares);
    /* Divides a piece by its rows' factors and its columns' scales, and sets its `products`. */
    void (*cross_piece)(int64_t depth, int64_t width, float *piece, const float *inverse_factors,
                        const float *scales, float *products);
} tz_kernels;

static inline const tz_kernels *tz_kernels_for(tz_isa isa) {
#define TZ_IF_CHOSEN(NAME, name, floats)         \
    extern const tz_kernels tz_kernels_##floats; \
    if (TZ_WITH(isa_##name) && isa == TZ_ISA_##NAME) return &tz_kernels_##floats;
    TZ_ISAS(TZ_IF_CHOSEN)
#undef TZ_IF_CHOSEN
    __builtin_unreachable();
}

/* For rows of this many floats. Vectors that are half empty cost more than shorter ones. */
static inline const tz_kernels *tz_kernels_fitting(tz_isa isa, int64_t columns) {
    const tz_kernels *widest = tz_kernels_for(isa);
    while (widest->lanes > 8 && columns < widest->lanes && tz_kernels_for(isa) == widest) isa--;
    return columns <= tz_kernels_for(isa)->lanes ? tz_kernels_for(isa) : widest;
}

#endif
