/* The codebooks that ONNX's specification of DequantizePacked fixes for the IQ formats, which the
 * ggml authors designed (MIT licence). An entry holds the levels of 8 elements in 2 bits each, or
 * for IQ3 those of 4 elements in 4 bits each, the first element lowest. */
#ifndef TZ_OPS_QUANT_GGUF_CODEBOOKS_H
#define TZ_OPS_QUANT_GGUF_CODEBOOKS_H

#include <stdint.h>

extern const uint16_t tz_iq1_codebook[2048];
extern const uint16_t tz_iq2_xxs_codebook[256];
extern const uint16_t tz_iq2_xs_codebook[512];
extern const uint16_t tz_iq2_s_codebook[1024];
extern const uint16_t tz_iq3_xxs_codebook[256];
extern const uint16_t tz_iq3_s_codebook[512];

#endif
