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
    EACH_SUM(sums[i][j] = tz_vsplat(0))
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
    store_sums(t, 0, sums, rows, vectors);
}

#define DEFINE(rows, vectors) \
    static void multiply_##rows##x##vectors(const tz_tile *t) { multiply(t, rows, vectors, false); }
#define ENTRY(rows, vectors) multiply_##rows##x##vectors,

EACH_TILE(DEFINE)

void TZ_ISA(tz_tile)(const tz_tile *tile) {
    static void (*const shapes[])(const tz_tile *) = {EACH_TILE(ENTRY)};
    shapes[(tile->columns - 1) / TZ_LANES * TZ_TILE_ROWS + tile->rows - 1](tile);
}

/* Two tiles of one vector each: the sums of one are too few to hide a multiplication's latency.
 * Four pointers and a step reach all twelve rows. */
TZ_INLINE void multiply_narrow(const tz_tile *t, const float *first, int64_t a_step, int64_t row,
                               const bool pairs) {
    enum { rows = 2 * TZ_TILE_ROWS, vectors = 1 };
    tz_vf sums[rows][TZ_TILE_VECTORS];
    EACH_SUM(sums[i][j] = tz_vsplat(0))
    fetch_results(t, row, rows, vectors);
    const float *b = t->b;
    const int64_t step = a_step * (int64_t)sizeof(float);
    for (int64_t tap = 0; tap < t->tap_count; tap++) {
        const char *a[4];
        TZ_UNROLL for (int i = 0; i < 4; i++) a[i] =
            (const char *)(first + t->taps[tap]) + 3L * i * step;
        for (int64_t left = t->depth; left > 0; left--, b += t->b_step) {
            __asm__("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]));
            const tz_vf w = tz_vload(b);
            EACH_SUM(sums[i][j] = multiply_add((const float *)(a[i / 3] + i % 3 * step), w,
                                               sums[i][j], pairs))
            TZ_UNROLL for (int i = 0; i < 4; i++) a[i] += sizeof(float);
        }
    }
    store_sums(t, row, sums, rows, vectors);
}

TZ_INLINE void multiply_run(const tz_tile *tile, int64_t count, int64_t a_step, const int vectors,
                            const bool is_usual, const bool pairs) {
    enum { rows = TZ_TILE_ROWS };
    tz_tile own = *tile, *t = &own;
    if (is_usual) { /* so that the compiler knows */
        own.accumulates = false;
        own.finish.addend_count = 1;
        own.finish.addend_steps[0] = 0;
    }
    int64_t row = 0;
    for (; vectors == 1 && row + rows < count * rows; row += 2L * rows)
        multiply_narrow(t, tile->a[0] + row * a_step, a_step, row, pairs);
    for (; row < count * rows; row += rows) {
        tz_vf sums[TZ_TILE_ROWS][TZ_TILE_VECTORS];
        EACH_SUM(sums[i][j] = tz_vsplat(0))
        fetch_results(t, row, rows, vectors);
        const float *b = t->b;
        for (int64_t tap = 0; tap < t->tap_count; tap++) {
            const float *a = tile->a[0] + row * a_step + t->taps[tap];
            for (const float *end = a + t->depth; a < end; a++, b += t->b_step)
                EACH_SUM(sums[i][j] =
                             multiply_add(a + i * a_step, tz_vload(b + column), sums[i][j], pairs))
        }
        store_sums(t, row, sums, rows, vectors);
    }
}

TZ_INLINE void choose_run(const tz_tile *t, int64_t count, int64_t a_step, const bool pairs) {
    const bool is_usual =
        !t->accumulates && t->finish.addend_count == 1 && !*t->finish.addend_steps;
    TZ_UNROLL for (int vectors = 1; vectors <= TZ_TILE_VECTORS; vectors++) {
        if ((t->columns - 1) / TZ_LANES + 1 != vectors) continue;
        if (is_usual)
            multiply_run(t, count, a_step, vectors, true, pairs);
        else
            multiply_run(t, count, a_step, vectors, false, pairs);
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
