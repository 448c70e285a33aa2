/* Weights of 4 or 8 bits: turned into floats for a tile, or multiplied as they are read. */
#include "backends/cpu/kernels/integer_vector.h"
#include "backends/cpu/kernels/table.h"

TZ_INLINE tz_vf code_of(tz_vi word, int index, const int bits) {
    return __builtin_convertvector(word >> index * bits & ((1 << bits) - 1), tz_vf);
}

void TZ_ISA(tz_decode)(const tz_coded *w, int64_t first, int64_t rows, float *to) {
    const int per_word = 32 / w->bits;
    for (int64_t k = first; k < first + rows; k += per_word, to += per_word * w->width) {
        const int64_t block = k / w->block_size * w->width;
        for (int64_t j = 0; j < w->width; j += TZ_LANES) {
            const tz_vi word = tz_vload_int(w->codes + k / per_word * w->width + j);
            const tz_vf scale = tz_vload(w->scales + block + j),
                        zero = tz_vload(w->zeros + block + j);
            for (int i = 0; i < per_word; i++)
                tz_vstore(to + i * w->width + j, (code_of(word, i, w->bits) - zero) * scale);
        }
    }
}

#define EACH_VECTOR(statement)                      \
    TZ_UNROLL for (int j = 0; j < vectors; j++) {   \
        const int64_t lane = (int64_t)j * TZ_LANES; \
        statement;                                  \
    }

/* A code is masked where it lies in its word, and A's element is scaled down to match. */
TZ_INLINE void add_word(const float *a, const float *codes, tz_vf (*sums)[TZ_TILE_VECTORS],
                        const int bits, const int vectors) {
    const int count = 32 / bits;
    TZ_UNROLL for (int i = 0; i < count; i++) {
        const bool is_top = (i + 1) * bits == 32; /* which would be negative */
        const int32_t mask = (int32_t)((((uint64_t)1 << bits) - 1) << i * bits);
        const tz_vf x = tz_vsplat(is_top ? a[i] : a[i] * (1 / (float)((int64_t)1 << i * bits)));
        EACH_VECTOR({
            const tz_vi word = tz_vload_int(codes + lane);
            const tz_vi code = is_top ? (tz_vi)((tz_vu)word >> (32 - bits)) : word & mask;
            sums[i % 2][j] = tz_vfma(x, __builtin_convertvector(code, tz_vf), sums[i % 2][j]);
        })
    }
}

/* Zeros leave a block's sums at its end, as one product with the sum of A's elements. */
TZ_INLINE void multiply_row(const tz_tile *t, const tz_coded *w, int64_t row, const int bits,
                            const int vectors) {
    const int per_word = 32 / bits;
    const float *a = t->a[row], *codes = w->codes;
    tz_vf results[TZ_TILE_VECTORS], sums[2][TZ_TILE_VECTORS];
    EACH_VECTOR((void)lane; results[j] = tz_vsplat(0))
    for (int64_t k = 0, block = 0; k < t->depth; block += w->width) {
        const int64_t end = tz_min(k + w->block_size, t->depth);
        tz_vf total = tz_vsplat(0);
        for (int64_t i = k; i < end; i += TZ_LANES) total += tz_vload_upto(a + i, end - i);
        total = -tz_vfold(total, tz_vadd);
        EACH_VECTOR((void)lane; sums[0][j] = sums[1][j] = tz_vsplat(0))
        for (; k + per_word <= end; k += per_word, codes += w->width) {
            EACH_VECTOR(if (lane % 16 == 0) __builtin_prefetch(codes + 1024 + lane))
            add_word(a + k, codes, sums, bits, vectors);
        }
        for (int i = 0; k < end; i++, k++)
            EACH_VECTOR(sums[0][j] =
                            tz_vfma(tz_vsplat(a[k]), code_of(tz_vload_int(codes + lane), i, bits),
                                    sums[0][j]))
        EACH_VECTOR(results[j] = tz_vfma(
                        tz_vfma(total, tz_vload(w->zeros + block + lane), sums[0][j]) + sums[1][j],
                        tz_vload(w->scales + block + lane), results[j]))
    }
    EACH_VECTOR(if (lane < t->columns) tz_vstore_upto(
        t->c + row * t->c_step + lane, t->columns - lane,
        tz_vfinish(&t->finish, results[j], row, lane, t->columns - lane)))
}

void TZ_ISA(tz_coded_tile)(const tz_tile *tile) {
    tz_tile part = *tile;
    tz_coded w = *tile->coded;
    for (int64_t row = 0; row < tile->rows && tile->columns > (TZ_TILE_VECTORS - 1) * TZ_LANES;
         row++)
        if (w.bits == 4)
            multiply_row(tile, &w, row, 4, TZ_TILE_VECTORS);
        else
            multiply_row(tile, &w, row, 8, TZ_TILE_VECTORS);
    /* The last panel may be narrower, and goes vector by vector. */
    for (; part.columns > 0 && tile->columns <= (TZ_TILE_VECTORS - 1) * TZ_LANES;
         part.columns -= TZ_LANES) {
        for (int64_t row = 0; row < tile->rows; row++)
            if (w.bits == 4)
                multiply_row(&part, &w, row, 4, 1);
            else
                multiply_row(&part, &w, row, 8, 1);
        if (part.columns <= TZ_LANES) break;
        w.codes += TZ_LANES, w.scales += TZ_LANES, w.zeros += TZ_LANES, part.c += TZ_LANES;
        for (int i = 0; i < part.finish.addend_count; i++) part.finish.addends[i] += TZ_LANES;
    }
}
