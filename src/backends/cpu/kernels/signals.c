/* Resampling, and Fourier transforms of as many signals as a vector has lanes. */
#include "backends/cpu/kernels/integer_vector.h"
#include "backends/cpu/kernels/table.h"
#include "ops/quant/bilinear.h"

void TZ_ISA(tz_filter)(const tz_taps *taps, int64_t rows, int64_t width, const float *from,
                       float *to) {
    for (int64_t row = 0; row < rows; row++, to += width) {
        const int64_t count = taps->first[row + 1] - taps->first[row],
                      *sources = taps->sources + taps->first[row];
        const float *weights = taps->weights + taps->first[row];
        if (width == 1) {
            float sum = 0;
            for (int64_t t = 0; t < count; t++) sum += weights[t] * from[sources[t]];
            *to = sum;
        } else if (count == 2) {
            const tz_vf first = tz_vsplat(weights[0]), second = tz_vsplat(weights[1]);
            const float *a = from + sources[0] * width, *b = from + sources[1] * width;
            for (int64_t i = 0, left = width; left > 0; i += TZ_LANES, left -= TZ_LANES)
                tz_vstore_upto(to + i, left,
                               tz_vfma(tz_vload_upto(b + i, left), second,
                                       tz_vload_upto(a + i, left) * first));
        } else {
            for (int64_t i = 0, left = width; left > 0; i += TZ_LANES, left -= TZ_LANES) {
                tz_vf sum = tz_vsplat(0);
                for (int64_t t = 0; t < count; t++)
                    sum = tz_vfma(tz_vload_upto(from + sources[t] * width + i, left),
                                  tz_vsplat(weights[t]), sum);
                tz_vstore_upto(to + i, left, sum);
            }
        }
    }
}

/* Each product and sum is rounded as in the reference. */
void TZ_ISA(tz_blend_codes)(const tz_code_row *given) {
    const tz_code_row b = *given;
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; i < b.length; i++)
            b.room[side][i] = (float)b.lines[side][i] * (side ? b.share : 1 - b.share);
        tz_vstore(b.room[side] + b.length, tz_vsplat(0));
    }
    for (int64_t x = 0; x < b.width; x++) {
        const int64_t low = b.columns[x].low * b.channels, high = b.columns[x].high * b.channels;
        const float right = b.columns[x].share, left = 1 - right;
        /* Bytes past a pixel's last channel are overwritten by the next pixel. */
        for (int64_t c = 0; c < b.channels; c += TZ_LANES) {
            const tz_vf sum = tz_vload(b.room[0] + low + c) * left +
                              tz_vload(b.room[1] + low + c) * left +
                              tz_vload(b.room[0] + high + c) * right +
                              tz_vload(b.room[1] + high + c) * right + 0.5F;
            tz_vstore_bytes(b.out + x * b.channels + c, (b.width - x) * b.channels - c,
                            tz_vlow_bytes(__builtin_convertvector(sum, tz_vi)));
        }
    }
}

/* One pass of Stockham's method, which needs no reordering. `from` holds `count` interleaved
 * transforms of `done` points each, for each of `radix` residues. */
TZ_INLINE void combine(const tz_vf *from, tz_vf *to, const float *roots, int64_t done,
                       int64_t count, const int64_t radix) {
    const int64_t length = done * count * radix;
    for (int64_t k = 0; k < done; k++) {
        for (int64_t i = 0; i < count; i++) {
            const tz_vf *x = from + 2 * (k * radix * count + i);
            if (radix == 2) {
                const float re = roots[2 * k * count], im = roots[2 * k * count + 1];
                const tz_vf real = x[2 * count] * re - x[2 * count + 1] * im,
                            imaginary = x[2 * count] * im + x[2 * count + 1] * re;
                tz_vf *y = to + 2 * (k * count + i);
                y[0] = x[0] + real, y[1] = x[1] + imaginary;
                y[length] = x[0] - real, y[length + 1] = x[1] - imaginary;
                continue;
            }
            for (int64_t point = k; point < done * radix; point += done) {
                tz_vf real = x[0], imaginary = x[1];
                for (int64_t r = 1, at = 0; r < radix; r++) {
                    at += point * count - (at + point * count >= length ? length : 0);
                    real +=
                        x[2 * r * count] * roots[2 * at] - x[2 * r * count + 1] * roots[2 * at + 1];
                    imaginary +=
                        x[2 * r * count] * roots[2 * at + 1] + x[2 * r * count + 1] * roots[2 * at];
                }
                to[2 * (point * count + i)] = real, to[2 * (point * count + i) + 1] = imaginary;
            }
        }
    }
}

float *TZ_ISA(tz_fourier)(int64_t length, const float *roots, float *values, float *spare) {
    for (int64_t done = 1, radix = 2; done < length; done *= radix) {
        while (length / done % radix) radix++;
        if (radix == 2)
            combine((tz_vf *)values, (tz_vf *)spare, roots, done, length / done / 2, 2);
        else
            combine((tz_vf *)values, (tz_vf *)spare, roots, done, length / done / radix, radix);
        float *result = spare;
        spare = values, values = result;
    }
    return values;
}
