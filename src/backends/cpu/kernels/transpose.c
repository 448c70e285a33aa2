/* Moving floats between layouts. */
#include "backends/cpu/kernels/table.h"

/* Zipping the upper half of the rows with the lower, log2(TZ_LANES) times, transposes a square. */
TZ_INLINE void transpose_square(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                                float *to, int64_t to_step) {
    tz_vf v[TZ_LANES], zipped[TZ_LANES];
    TZ_UNROLL for (int i = 0; i < TZ_LANES; i++) v[i] =
        i < rows ? tz_vload_upto(from + i * from_step, columns) : tz_vsplat(0);
    TZ_UNROLL for (int width = TZ_LANES; width > 1; width /= 2) {
        TZ_UNROLL for (int i = 0; i < TZ_LANES; i += 2)
            tz_vzip(v[i / 2], v[(i + TZ_LANES) / 2], &zipped[i], &zipped[i + 1]);
        TZ_UNROLL for (int i = 0; i < TZ_LANES; i++) v[i] = zipped[i];
    }
    TZ_UNROLL for (int j = 0; j < TZ_LANES; j++) if (j < columns)
        tz_vstore_upto(to + j * to_step, rows, v[j]);
}

/* Makes pixels of up to four planes, and returns how many. Each is stored as four floats, the last
 * of which the next pixel may overwrite. */
static int64_t interleave(int64_t planes, int64_t pixels, const float *from, int64_t step,
                          float *to) {
    int64_t x = 0;
    for (; x + TZ_LANES < pixels; x += TZ_LANES) {
        tz_vf v[4], pairs[4];
        TZ_UNROLL for (int i = 0; i < 4; i++) v[i] =
            tz_vload(from + (i < planes ? i : 0) * step + x);
        tz_vzip(v[0], v[2], &pairs[0], &pairs[1]);
        tz_vzip(v[1], v[3], &pairs[2], &pairs[3]);
        tz_vzip(pairs[0], pairs[2], &v[0], &v[1]);
        tz_vzip(pairs[1], pairs[3], &v[2], &v[3]);
        TZ_UNROLL for (int64_t i = 0; i < TZ_LANES; i++)
            memcpy(to + (x + i) * planes, (const float *)v + 4 * i, 4 * sizeof(float));
    }
    return x;
}

void TZ_ISA(tz_transpose)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                          float *to, int64_t to_step) {
    if (rows >= 2 && rows <= 4 && to_step == rows) {
        const int64_t done = interleave(rows, columns, from, from_step, to);
        from += done, to += done * rows, columns -= done;
    }
    if (rows <= TZ_LANES / 4 || columns <= TZ_LANES / 4) { /* squares would be mostly empty */
        const bool wide = rows < columns;
        const int64_t lines = wide ? rows : columns, length = wide ? columns : rows;
        for (int64_t line = 0; line < lines; line++) {
            const float *source = from + (wide ? line * from_step : line);
            float *target = to + (wide ? line : line * to_step);
            for (int64_t i = 0; i < length;
                 i++, source += wide ? 1 : from_step, target += wide ? to_step : 1)
                memcpy((void *)target, (const void *)source, sizeof(float));
        }
        return;
    }
    for (int64_t i = 0; i < rows; i += TZ_LANES) {
        for (int64_t j = 0; j < columns; j += TZ_LANES) {
            const float *source = from + i * from_step + j;
            float *target = to + j * to_step + i;
            if (i + TZ_LANES <= rows && j + TZ_LANES <= columns)
                transpose_square(TZ_LANES, TZ_LANES, source, from_step, target, to_step);
            else
                transpose_square(rows - i, columns - j, source, from_step, target, to_step);
        }
    }
}

void TZ_ISA(tz_pack_rows)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                          float *to, int64_t to_step) {
    for (int64_t i = 0; i < rows; i++, from += from_step, to += to_step)
        for (int64_t j = 0; j < columns; j += TZ_LANES)
            tz_vstore(to + j, tz_vload_upto(from + j, columns - j));
}
