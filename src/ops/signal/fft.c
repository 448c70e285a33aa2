/* Stockham's mixed-radix transform. A length with a large prime factor becomes a convolution whose
 * length is a power of two, by Bluestein's method. */
#include "ops/signal/fft.h"

#include <math.h>
#include <string.h>

enum { MAX_RADIX = 37 };

struct tz_fft {
    int64_t length;
    int64_t size; /* of the mixed-radix transform */
    tz_complex *roots, *spare;
    tz_complex *chirp, *response, *padded; /* for the convolution, or NULL */
};

static tz_complex plus(tz_complex a, tz_complex b) {
    return (tz_complex){a.re + b.re, a.im + b.im};
}

static tz_complex minus(tz_complex a, tz_complex b) {
    return (tz_complex){a.re - b.re, a.im - b.im};
}

static tz_complex times(tz_complex a, tz_complex b) {
    return (tz_complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

static tz_complex conjugate(tz_complex a) { return (tz_complex){a.re, -a.im}; }

/* exp(-2 pi i k / n) for k in [0, n), which is exact on the axes. */
static tz_complex root_of_unity(int64_t k, int64_t n) {
    const double angle = M_PI_2 * (double)(4 * k % n) / (double)n;
    tz_complex root = {cos(angle), -sin(angle)};
    for (int64_t quarter = 0; quarter < 4 * k / n; quarter++)
        root = (tz_complex){root.im, -root.re};
    return root;
}

/* The least factor above 1, or MAX_RADIX + 1 if that is larger. */
static int radix_of(int64_t n) {
    int radix = 2;
    while (radix <= MAX_RADIX && n % radix) radix++;
    return radix;
}

/* Splits each of `stride` interleaved transforms into `radix` shorter ones. */
static void run_stage(const tz_fft *fft, int radix, int64_t stride, const tz_complex *from,
                      tz_complex *to) {
    const int64_t part = fft->size / radix;
    for (int64_t j = 0; j < part; j += stride, from += stride, to += radix * stride) {
        if (radix == 2) {
            for (int64_t q = 0; q < stride; q++) {
                to[q] = plus(from[q], from[q + part]);
                to[q + stride] = times(minus(from[q], from[q + part]), fft->roots[j]);
            }
            continue;
        }
        for (int k = 0; k < radix; k++) {
            for (int64_t q = 0; q < stride; q++) {
                tz_complex sum = from[q];
                for (int r = 1, power = 0; r < radix; r++) {
                    power += power + k < radix ? k : k - radix;
                    sum = plus(sum, times(from[q + r * part], fft->roots[power * part]));
                }
                to[q + k * stride] = times(sum, fft->roots[j * k]);
            }
        }
    }
}

static void run_stages(const tz_fft *fft, tz_complex *values) {
    tz_complex *from = values, *to = fft->spare;
    for (int64_t stride = 1; stride < fft->size;) {
        const int radix = radix_of(fft->size / stride);
        run_stage(fft, radix, stride, from, to);
        stride *= radix;
        tz_complex *done = to;
        to = from;
        from = done;
    }
    if (from != values) memcpy(values, from, (size_t)fft->size * sizeof *values);
}

static void prepare_convolution(tz_arena *arena, tz_fft *fft) {
    const int64_t n = fft->length;
    fft->chirp = TZ_NEW(arena, tz_complex, n);
    fft->response = TZ_NEW(arena, tz_complex, fft->size);
    fft->padded = TZ_NEW(arena, tz_complex, fft->size);
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), k++) {
        fft->chirp[k] = root_of_unity(square, 2 * n);
        fft->response[k] = times(conjugate(fft->chirp[k]), (tz_complex){1 / (double)fft->size, 0});
        if (k) fft->response[fft->size - k] = fft->response[k];
    }
    run_stages(fft, fft->response);
}

tz_fft *tz_fft_create(tz_arena *arena, int64_t length) {
    int64_t rest = length;
    while (radix_of(rest) <= MAX_RADIX) rest /= radix_of(rest);
    tz_fft *fft = TZ_NEW(arena, tz_fft, 1);
    fft->length = length;
    fft->size = rest == 1 ? length : 1;
    while (rest != 1 && fft->size < 2 * length - 1) fft->size *= 2;
    fft->roots = TZ_NEW(arena, tz_complex, fft->size);
    fft->spare = TZ_NEW(arena, tz_complex, fft->size);
    for (int64_t k = 0; k < fft->size; k++) fft->roots[k] = root_of_unity(k, fft->size);
    if (rest != 1) prepare_convolution(arena, fft);
    return fft;
}

void tz_fft_run(const tz_fft *fft, tz_complex *values) {
    if (!fft->chirp) {
        run_stages(fft, values);
        return;
    }
    tz_complex *padded = fft->padded;
    for (int64_t k = 0; k < fft->size; k++)
        padded[k] = k < fft->length ? times(values[k], fft->chirp[k]) : (tz_complex){0, 0};
    run_stages(fft, padded);
    /* Between two conjugations, the forward transform is the inverse. */
    for (int64_t k = 0; k < fft->size; k++)
        padded[k] = conjugate(times(padded[k], fft->response[k]));
    run_stages(fft, padded);
    for (int64_t k = 0; k < fft->length; k++)
        values[k] = times(conjugate(padded[k]), fft->chirp[k]);
}
