/* Rounding floats to pairs of bfloat16, with the first of each in the low half. */
#include "backends/cpu/kernels/sweep.h"

#ifdef TZ_TARGET_avx512

/* The numbers of `low` and then of `high`. */
TZ_INLINE tz_vf round_both(tz_vf low, tz_vf high) {
    tz_vf both;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(both) : "v"(low), "v"(high));
    return both;
}

TZ_INLINE tz_vf load(const float *from, const float *gates, int64_t at, int64_t left) {
    const tz_vf v = tz_vload_upto(from + at, left);
    return gates ? v * tz_vload_upto(gates + at, left) : v;
}

/* `count` is below 32. */
TZ_INLINE void store_halves(uint16_t *to, int64_t count, tz_vf halves) {
    _mm512_mask_storeu_epi16(to, (1U << count) - 1, (__m512i)halves);
}

TZ_INLINE void round_run(const float *from, const float *gates, int64_t count, uint16_t *to) {
    enum { BOTH = 2 * TZ_LANES };
    const int64_t whole = count & -BOTH, left = count - whole;
    for (int64_t i = 0; i < whole; i += BOTH)
        tz_vstore((float *)(to + i), round_both(load(from, gates, i, TZ_LANES),
                                                load(from, gates, i + TZ_LANES, TZ_LANES)));
    if (!left) return;
    const tz_vf high =
        left > TZ_LANES ? load(from, gates, whole + TZ_LANES, left - TZ_LANES) : tz_vsplat(0);
    store_halves(to + whole, left, round_both(load(from, gates, whole, left), high));
}

/* As in a first layer, where each run is half a vector or one. With `spills`, a store need not be
 * masked, since the next row will overwrite what it leaves beyond this one. */
TZ_INLINE void pair_short_runs(const tz_row_copy c, tz_interval rows, int64_t zeros,
                               const bool is_half, const bool spills) {
    const __mmask32 mask = (1U << c.depth) - 1;
    for (int64_t row = rows.begin; row < rows.end; row++) {
        const float *from = c.from + row * c.from_step;
        uint16_t *to = (uint16_t *)(c.to + row * c.to_step);
        for (int64_t tap = 0; tap < c.tap_count; tap++, to += c.depth) {
            const float *run = from + c.taps[tap];
            const tz_vf low = _mm512_maskz_loadu_ps((__mmask16)mask, run);
            const tz_vf both = round_both(
                low,
                is_half ? low : (tz_vf)_mm512_maskz_loadu_ps(mask >> TZ_LANES, run + TZ_LANES));
            if (spills)
                memcpy(to, &both, sizeof both >> is_half);
            else
                store_halves(to, c.depth, both);
        }
        /* A store that spills ends in a zero. */
        if (zeros > spills) store_halves(to, zeros, tz_vsplat(0));
    }
}

void TZ_ISA(tz_pair_rows)(const tz_row_copy *copy) {
    const tz_row_copy c = *copy;
    const int64_t inner = c.tap_count * c.depth, zeros = 2 * c.pairs - inner;
    if (!c.gates && c.tap_count == 1 && c.from_step == inner && 2 * c.to_step == inner) {
        round_run(c.from + c.taps[0], NULL, c.count * inner, (uint16_t *)c.to);
        return;
    }
    if (!c.gates && c.depth < 2L * TZ_LANES) {
        const int64_t last =
            c.to_step * 2 >= 2L * TZ_LANES >> (c.depth < TZ_LANES) ? c.count - 1 : 0;
        if (c.depth < TZ_LANES)
            pair_short_runs(c, (tz_interval){0, last}, zeros, true, true);
        else
            pair_short_runs(c, (tz_interval){0, last}, zeros, false, true);
        pair_short_runs(c, (tz_interval){last, c.count}, zeros, false, false);
        return;
    }
    for (int64_t row = 0; row < c.count; row++) {
        const float *from = c.from + row * c.from_step;
        uint16_t *to = (uint16_t *)(c.to + row * c.to_step);
        if (c.gates) round_run(from + c.taps[0], c.gates, c.depth, to);
        for (int64_t tap = 0; !c.gates && tap < c.tap_count; tap++)
            round_run(from + c.taps[tap], NULL, c.depth, to + tap * c.depth);
        if (zeros) store_halves(to + inner, zeros, tz_vsplat(0));
    }
}

void TZ_ISA(tz_finish_tile)(const tz_tile *tile, const float *sums) {
    const tz_tile t = *tile;
    for (int64_t row = 0; row < t.rows; row++, sums += (int64_t)TZ_LANES * TZ_TILE_VECTORS) {
        float *c = t.c + row * t.c_step;
        for (int64_t j = 0, left = t.columns; left > 0; j += TZ_LANES, left -= TZ_LANES) {
            tz_vf v = tz_vload(sums + j);
            if (t.accumulates) v += tz_vload_upto(c + j, left);
            tz_vstore_upto(c + j, left, tz_vfinish(&t.finish, v, row, j, left));
        }
    }
}

void TZ_ISA(tz_pair_across)(int64_t count, const float *first, const float *second, float *to) {
    for (int64_t i = 0, left = count; left > 0; i += TZ_LANES, left -= TZ_LANES) {
        tz_vf low, high;
        tz_vzip(tz_vload_upto(first + i, left),
                second ? tz_vload_upto(second + i, left) : tz_vsplat(0), &low, &high);
        tz_vstore_upto(to + i, left, round_both(low, high));
    }
}

#endif
