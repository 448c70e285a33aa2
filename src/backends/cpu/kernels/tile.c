/* The micro-kernel of every product and dense convolution. */
#include "backends/cpu/kernels/sums.h"

/* On floats, or on pairs of bfloat16. */
TZ_INLINE tz_vf multiply_add(const float *a, tz_vf b, tz_vf sum, const bool pairs) {
    if (!pairs) return tz_vfma(tz_vsplat(*a), b, sum);
#ifdef TZ_TARGET_avx512
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(_mm512_set1_ps(*a)), "v"(b));
#endif
    return sum;
}

TZ_INLINE void multiply(const tz_tile *t, const int rows, const int vectors, const bool pairs) {
    tz_vf sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
    const int started = start_sums(t, sums, rows, vectors);
    fetch_results(t, 0, rows, vectors);
    const float *b = t->b;
    const char *ahead = t->ahead;
    const int64_t b_step = t->b_step, ahead_step = t->ahead_step;
    const int64_t second_line = ahead_step > 64 ? 64 : 0;
    for (int64_t tap = 0; tap < t->tap_count; tap++) {
        for (int64_t k = t->taps[tap], end = k + t->depth; k < end;
             k++, b += b_step, ahead += ahead_step) {
            if (vectors > 1) __builtin_prefetch(ahead, 0, 2);
            if (vectors * TZ_LANES > 32) __builtin_prefetch(ahead + second_line, 0, 2);
            EACH_SUM(sums[i][j] =
                         multiply_add(t->a[i] + k, tz_vload(b + column), sums[i][j], pairs))
        }
    }
    end_sums(t, 0, started, sums, rows, vectors);
}

#define DEFINE(rows, vectors) \
    static void multiply_##rows##x##vectors(const tz_tile *t) { multiply(t, rows, vectors, false); }
#define ENTRY(rows, vectors) multiply_##rows##x##vectors,

EACH_TILE(DEFINE)

void TZ_ISA(tz_tile)(const tz_tile *tile) {
    static void (*const shapes[])(const tz_tile *) = {EACH_TILE(ENTRY)};
    shapes[(tile->columns - 1) / TZ_LANES * TZ_TILE_ROWS + tile->rows - 1](tile);
}

/* `rows` from `row` on. A pointer and a step reach three of them. */
TZ_INLINE void multiply_even(const tz_tile *t, int64_t a_step, int64_t row, const int rows,
                             const int vectors, const bool pairs) {
    tz_vf sums[2 * TZ_TILE_ROWS][TZ_TILE_VECTORS];
    const int started = start_sums(t, sums, rows, vectors);
    fetch_results(t, row, rows, vectors);
    const float *b = t->b;
    const int64_t step = a_step * (int64_t)sizeof(float), b_step = t->b_step;
    for (int64_t tap = 0; tap < t->tap_count; tap++) {
        const char *a[4];
        TZ_UNROLL for (int i = 0; i < rows / 3; i++) a[i] =
            (const char *)(t->a[0] + t->taps[tap]) + (row + 3L * i) * step;
        for (int64_t left = t->depth; left > 0; left--, b += b_step) {
            tz_vf w[TZ_TILE_VECTORS];
            TZ_UNROLL for (int i = 0; i < rows / 3; i++) __asm__("" : "+r"(a[i]));
            TZ_UNROLL for (int j = 0; j < vectors; j++) w[j] = tz_vload(b + (int64_t)j * TZ_LANES);
            EACH_SUM(sums[i][j] = multiply_add((const float *)(a[i / 3] + i % 3 * step), w[j],
                                               sums[i][j], pairs))
            TZ_UNROLL for (int i = 0; i < rows / 3; i++) a[i] += sizeof(float);
        }
    }
    end_sums(t, row, started, sums, rows, vectors);
}

/* Narrow tiles go two at a time: the sums of one are too few to hide a multiplication's latency. */
TZ_INLINE void choose_run(const tz_tile *t, int64_t count, int64_t a_step, const bool pairs) {
    enum { rows = TZ_TILE_ROWS };
    TZ_UNROLL for (int vectors = 1; vectors <= TZ_TILE_VECTORS; vectors++) {
        if ((t->columns - 1) / TZ_LANES + 1 != vectors) continue;
        int64_t row = 0;
        for (; 2 * vectors <= TZ_TILE_VECTORS && row + rows < count * rows; row += 2L * rows)
            multiply_even(t, a_step, row, 2 * rows, vectors, pairs);
        for (; row < count * rows; row += rows) multiply_even(t, a_step, row, rows, vectors, pairs);
    }
}

void TZ_ISA(tz_tile_run)(const tz_tile *first, int64_t count, int64_t a_step) {
    choose_run(first, count, a_step, false);
}

#ifdef TZ_TARGET_avx512
#define DEFINE_PAIRS(rows, vectors) \
    static void pairs_##rows##x##vectors(const tz_tile *t) { multiply(t, rows, vectors, true); }
#define PAIRS_ENTRY(rows, vectors) pairs_##rows##x##vectors,

EACH_TILE(DEFINE_PAIRS)

void TZ_ISA(tz_tile_of_pairs)(const tz_tile *tile) {
    static void (*const shapes[])(const tz_tile *) = {EACH_TILE(PAIRS_ENTRY)};
    shapes[(tile->columns - 1) / TZ_LANES * TZ_TILE_ROWS + tile->rows - 1](tile);
}

void TZ_ISA(tz_run_of_pairs)(const tz_tile *first, int64_t count, int64_t a_step) {
    choose_run(first, count, a_step, true);
}
#endif
