/* 8-bit products and convolutions. A tile's sums pass through memory on their way to the result, so
 * that one copy of each ending serves every shape of tile. */
#include "backends/cpu/integer_kernels.h"
#include "backends/cpu/kernels/integer_vector.h"

enum { WORD = sizeof(int32_t), VECTOR = sizeof(tz_vi) };

typedef uint8_t bytes __attribute__((vector_size(VECTOR)));
typedef uint8_t half_of_bytes __attribute__((vector_size(VECTOR / 2)));
typedef uint16_t shorts __attribute__((vector_size(VECTOR)));

/* In both loops the last vector steps back, to end with the run. */
static void convert(int64_t count, const uint8_t *from, uint8_t flip, bool widens, char *to) {
    if (TZ_WORD == 2 && widens) {
        for (int64_t next = 0; count >= VECTOR / 2 && next < count; next += VECTOR / 2) {
            const int64_t i = tz_min(next, count - VECTOR / 2);
            half_of_bytes v;
            memcpy(&v, from + i, sizeof v);
            const shorts wide = __builtin_convertvector(v ^ flip, shorts);
            memcpy(to + 2 * i, &wide, sizeof wide);
        }
        for (int64_t i = 0; count < VECTOR / 2 && i < count; i++)
            memcpy(to + 2 * i, &(uint16_t){from[i] ^ flip}, 2);
        return;
    }
    for (int64_t next = 0; count >= VECTOR && next < count; next += VECTOR) {
        const int64_t i = tz_min(next, count - VECTOR);
        bytes v;
        memcpy(&v, from + i, sizeof v);
        v ^= flip;
        memcpy(to + i, &v, sizeof v);
    }
    for (int64_t i = 0; count < VECTOR && i < count; i++) to[i] = (char)(from[i] ^ flip);
}

typedef struct tile {
    tz_vi sums[TZ_TILE_VECTORS][TZ_TILE_ROWS];
    const char *pixels[TZ_TILE_ROWS];
    const char *ahead; /* prefetched, `ahead_step` bytes further for each row of weights */
    int64_t ahead_step;
} tile;

#define EACH_SUM(statement)                                                                \
    TZ_UNROLL for (int i = 0; i < rows; i++) TZ_UNROLL for (int j = 0; j < vectors; j++) { \
        const int64_t lane = (int64_t)j * TZ_LANES;                                        \
        (void)lane;                                                                        \
        statement;                                                                         \
    }

TZ_INLINE void sum(const tz_integer_block *b, tile *t, int64_t row, const bool depthwise,
                   const int rows, const int vectors) {
    tz_vi sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
    const char *const *a = t->pixels + row;
    const int32_t *w = b->weights;
    const char *ahead = t->ahead;
    const int64_t ahead_step = t->ahead_step;
    EACH_SUM(sums[i][j] = tz_vload_int(b->terms.offset + b->first_term + lane))
    for (const int64_t *tap = b->taps, *last = tap + b->tap_count - 1;; tap++) {
        int64_t k = *tap;
        const int64_t end = k + (depthwise ? 1 : b->depth) * WORD;
        do {
            if (!depthwise && vectors > 1) __builtin_prefetch(ahead, 0, 2);
            ahead += ahead_step;
            EACH_SUM(sums[i][j] =
                         depthwise
                             ? tz_vdot_bytes(sums[i][j], a[i] + k + lane, tz_vload_int(w + lane))
                             : tz_vdot(sums[i][j], tz_vload_word(a[i] + k), tz_vload_int(w + lane)))
            w += (int64_t)vectors * TZ_LANES;
        } while ((k += WORD) != end);
        if (tap == last) break;
    }
    t->ahead = ahead;
    EACH_SUM(t->sums[j][row + i] = sums[i][j])
}

#if TZ_TILE_VECTORS == 4
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#else
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2)
#endif
#define EACH_SHAPE(X) \
    EACH_WIDTH(X, 0, 1) EACH_WIDTH(X, 0, 6) EACH_WIDTH(X, 1, 1) EACH_WIDTH(X, 1, 6)
#define DEFINE(depthwise, rows, vectors)                                                 \
    static void sum_##depthwise##_##rows##x##vectors(const tz_integer_block *b, tile *t, \
                                                     int64_t row) {                      \
        sum(b, t, row, depthwise, rows, vectors);                                        \
    }
#define ENTRY(depthwise, rows, vectors) sum_##depthwise##_##rows##x##vectors,

_Static_assert(TZ_TILE_ROWS == 6, "the shapes above name the height");
EACH_SHAPE(DEFINE)

static void remove_weight_zeros(const tz_integer_block *b, tile *t, int64_t pixel, int rows) {
    for (int j = 0; j * TZ_LANES < b->columns; j++) {
        const tz_vi zero =
            tz_vload_int(b->terms.weight_zero + b->first_term + (int64_t)j * TZ_LANES);
        for (int i = 0; i < rows; i++)
            t->sums[j][i] =
                (tz_vi)((tz_vu)t->sums[j][i] - (tz_vu)zero * (uint32_t)b->row_sums[pixel + i]);
    }
}

TZ_INLINE void store_words(const tz_integer_block *b, const tile *t, char *out, int rows) {
    for (int64_t j = 0, left = b->columns; left > 0; j++, left -= TZ_LANES)
        for (int i = 0; i < rows; i++)
            tz_vstore_upto((float *)(out + i * b->out_step) + j * TZ_LANES, left,
                           b->outcome == TZ_AS_INT32
                               ? (tz_vf)t->sums[j][i]
                               : __builtin_convertvector(t->sums[j][i], tz_vf));
}

TZ_INLINE void store_bytes(const tz_integer_block *b, const tile *t, char *out, int rows,
                           const tz_outcome outcome) {
    const tz_vi low = tz_vsplat_int(b->low), high = tz_vsplat_int(b->high);
    const tz_vf real_low = tz_vsplat((float)b->low), real_high = tz_vsplat((float)b->high);
    const tz_vlane_bytes zero = (uint8_t)b->zero - (tz_vlane_bytes){0};
    const int64_t step = b->out_step;
    for (int64_t j = 0, count = b->columns; count > 0; j++, count -= TZ_LANES, out += TZ_LANES) {
        const int64_t at = b->first_term + j * TZ_LANES;
        const tz_vi factor = tz_vload_int(b->terms.factor + at),
                    left = tz_vload_int(b->terms.left + at);
        const tz_vi half = tz_vload_int(b->terms.half + at),
                    ties = tz_vload_int(b->terms.ties + at);
        const tz_vi right = tz_vload_int(b->terms.right + at);
        for (int i = 0; i < rows; i++) {
            tz_vi v = t->sums[j][i];
            if (outcome == TZ_SCALED) {
                const tz_vf real = __builtin_convertvector(v, tz_vf) * (tz_vf)factor;
                tz_vstore_bytes(out + i * step, count,
                                tz_vround_to_bytes(tz_vclamp(real, real_low, real_high)) + zero);
            } else {
                v = outcome == TZ_RESCALED_UPPER
                        ? tz_vmul_high(v, factor, 1L << 30, 32)
                        : tz_vadd_int(
                              tz_vmul_high((tz_vi)((tz_vu)v << (tz_vu)left), factor, 1L << 30, 31),
                              v >> 31 & ties);
                v = tz_vclamp_int(tz_vadd_int(v, half) >> right, low, high);
                tz_vstore_bytes(out + i * step, count, tz_vlow_bytes(v) + zero);
            }
        }
    }
}

static void store_summed(const tz_integer_block *b, const tile *t, int64_t pixel, int rows) {
    const tz_summing s = b->summing;
    const tz_vf low = tz_vsplat((float)b->low), high = tz_vsplat((float)b->high);
    const tz_vlane_bytes zero = (uint8_t)s.zero - (tz_vlane_bytes){0};
    const int64_t step = b->out_step, columns = b->columns;
    const char *addend = b->addend + pixel * step;
    char *out = b->out + pixel * step;
    for (int64_t j = 0, at = 0; at < columns; j++, at += TZ_LANES) {
        const tz_vf factor = (tz_vf)tz_vload_int(b->terms.factor + b->first_term + at);
        for (int i = 0; i < rows; i++) {
            tz_vf own =
                tz_vclamp(__builtin_convertvector(t->sums[j][i], tz_vf) * factor, low, high);
            own = (own + 0x1.8p23F - 0x1.8p23F) * s.scales[0];
            const tz_vi codes = (tz_vload_bytes(addend + i * step + at) ^ s.flip) - s.other_zero;
            const tz_vf steps =
                (own + __builtin_convertvector(codes, tz_vf) * s.scales[1]) / s.result_scale;
            tz_vstore_bytes(
                out + i * step + at, TZ_LANES,
                tz_vround_to_bytes(tz_vclamp(steps, tz_vsplat(s.low), tz_vsplat(s.high))) + zero);
        }
    }
}

static void multiply(const tz_integer_block *b) {
    static void (*const shapes[])(const tz_integer_block *, tile *, int64_t) = {EACH_SHAPE(ENTRY)};
    const int shape = b->depthwise * 2 * TZ_TILE_VECTORS + (b->columns - 1) / TZ_LANES;
    const int64_t pixels = b->lines * b->width, width = b->width, pixel_step = b->pixel_step;
    const int64_t line_gap = b->line_step - width * pixel_step;
    const int64_t depth = b->tap_count * b->depth;
    tile t;
    t.ahead = (const char *)(b->weights + (b->ahead ? depth * TZ_LANES * TZ_TILE_VECTORS : 0));
    t.ahead_step =
        b->ahead ? tz_min(tz_ceil_div(b->ahead / depth, tz_ceil_div(pixels, TZ_TILE_ROWS)), 64) : 0;
    for (int64_t pixel = 0, x = 0, at = 0; pixel < pixels; pixel += TZ_TILE_ROWS) {
        const int rows = (int)tz_min(pixels - pixel, TZ_TILE_ROWS);
        TZ_UNROLL for (int i = 0; i < TZ_TILE_ROWS; i++) {
            t.pixels[i] = b->image + (i < rows ? at : 0);
            if (b->addend) __builtin_prefetch(b->addend + (pixel + i) * b->out_step);
            __builtin_prefetch(b->out + (pixel + i) * b->out_step, 1);
            at += pixel_step;
            if (++x == width) x = 0, at += line_gap;
        }
        if (rows > TZ_TILE_ROWS / 2)
            shapes[shape + TZ_TILE_VECTORS](b, &t, 0);
        else
            for (int i = 0; i < rows; i++) shapes[shape](b, &t, i);
        if (b->row_sums) remove_weight_zeros(b, &t, pixel, rows);
        char *out = b->out + pixel * b->out_step;
        switch (b->outcome) {
        case TZ_SCALED: store_bytes(b, &t, out, rows, TZ_SCALED); break;
        case TZ_SUMMED:
            if (TZ_WITH(dequantize_linear)) store_summed(b, &t, pixel, rows);
            break;
        case TZ_RESCALED: store_bytes(b, &t, out, rows, TZ_RESCALED); break;
        case TZ_RESCALED_UPPER: store_bytes(b, &t, out, rows, TZ_RESCALED_UPPER); break;
        default: store_words(b, &t, out, rows);
        }
    }
}

const tz_integer_kernels TZ_ISA(tz_integer_kernels) = {
    .lanes = TZ_LANES,
    .panel = TZ_LANES * TZ_TILE_VECTORS,
    .word = TZ_WORD,
#ifdef TZ_TARGET_neondot
    .signed_image = true,
#endif
    .convert = convert,
    .multiply = multiply,
};
