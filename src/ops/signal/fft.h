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

/* The bins of a real signal that are their own mirror images are real, so a negative one lies on
 * the cut of atan2. NumPy and PyTorch give it the phase pi, and models are trained on that; but an
 * exported atan2 tests `im > 0`, and gives -pi for a 0. This is too little to change anything else.
 */
static inline double tz_real_bin_imaginary(double real) { return real < 0 ? real * -0x1p-54 : 0; }

#endif
