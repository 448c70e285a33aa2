#ifndef TZ_OPS_SIGNAL_GRADIENT_H
#define TZ_OPS_SIGNAL_GRADIENT_H

#include "graph/op.h"

tz_gradient tz_dft_gradient, tz_stft_gradient;

#endif
