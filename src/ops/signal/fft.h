/* The fast Fourier transform, in O(n log n) for every length. */
#ifndef TZ_OPS_SIGNAL_FFT_H
#define TZ_OPS_SIGNAL_FFT_H

#include "base/arena.h"

typedef struct tz_complex {
    double re, im;
} tz_complex;

typedef struct tz_fft tz_fft;

/* The tables and working room for a positive length. */
tz_fft *tz_fft_create(tz_arena *arena, int64_t length);
/* The forward transform, in place and unscaled. */
void tz_fft_run(const tz_fft *fft, tz_complex *values);

#endif
