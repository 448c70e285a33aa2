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

/* Makes pixels of a few planes, and returns how many. The compiler turns it into shuffles. */
TZ_INLINE int64_t interleave(const int planes, int64_t pixels, const float *from, int64_t step,
                             float *to) {
    int64_t x = 0;
    for (; x + TZ_LANES <= pixels; x += TZ_LANES) {
        float lines[4][TZ_LANES], mixed[4 * TZ_LANES];
        TZ_UNROLL for (int p = 0; p < planes; p++)
            tz_vstore(lines[p], tz_vload(from + p * step + x));
        for (int i = 0; i < TZ_LANES; i++)
            TZ_UNROLL for (int p = 0; p < planes; p++) mixed[i * planes + p] = lines[p][i];
        TZ_UNROLL for (int64_t p = 0; p < planes; p++)
            tz_vstore(to + x * planes + p * TZ_LANES, tz_vload(mixed + p * TZ_LANES));
    }
    return x;
}

/* The reverse, for the first `wanted` planes. */
TZ_INLINE int64_t separate(const int planes, int64_t wanted, int64_t pixels, const float *from,
                           float *to, int64_t step) {
    int64_t x = 0;
    pixels -= wanted < planes; /* the rest of the last one may not exist */
    for (; x + TZ_LANES <= pixels; x += TZ_LANES) {
        float lines[4][TZ_LANES], mixed[4 * TZ_LANES];
        TZ_UNROLL for (int64_t p = 0; p < planes; p++)
            tz_vstore(mixed + p * TZ_LANES, tz_vload(from + x * planes + p * TZ_LANES));
        for (int i = 0; i < TZ_LANES; i++)
            TZ_UNROLL for (int p = 0; p < planes; p++) lines[p][i] = mixed[i * planes + p];
        TZ_UNROLL for (int p = 0; p < planes; p++) if (p < wanted)
            tz_vstore(to + p * step + x, tz_vload(lines[p]));
    }
    return x;
}

void TZ_ISA(tz_transpose)(int64_t rows, int64_t columns, const float *from, int64_t from_step,
                          float *to, int64_t to_step) {
    TZ_UNROLL for (int planes = 2; planes <= 4; planes++) {
        if (rows != planes || to_step != planes) continue;
        const int64_t done = interleave(planes, columns, from, from_step, to);
        from += done, to += done * rows, columns -= done;
    }
    TZ_UNROLL for (int planes = 2; planes <= 4; planes++) {
        if (columns > planes || from_step != planes) continue;
        const int64_t done = separate(planes, columns, rows, from, to, to_step);
        from += done * planes, to += done, rows -= done;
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
