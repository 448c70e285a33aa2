/* An epilogue's tail that is one activation, which needs no interpreter and no copy of its tile. */
#include "backends/cpu/kernels/table.h"

TZ_INLINE tz_vf activated(const tz_opcode opcode, tz_vf x, tz_vf alpha, tz_vf beta) {
    switch (opcode) {
    case TZ_SWISH: return tz_vsigmoid(x) * x;
    case TZ_HARD_SWISH: return tz_vclamp(tz_vfma(x, alpha, beta), tz_vsplat(0), tz_vsplat(1)) * x;
    case TZ_LEAKY_RELU: return tz_vselect(x < 0, x * alpha, x);
    case TZ_GELU: return tz_vgelu(x);
    default: return tz_vgelu_tanh(x);
    }
}

TZ_INLINE void activate(const tz_opcode opcode, const tz_instruction *activation, int64_t rows,
                        int64_t columns, float *x, int64_t pitch) {
    const tz_vf alpha = tz_vsplat(activation->alpha), beta = tz_vsplat(activation->beta);
    const int64_t whole = columns & -TZ_LANES, left = columns - whole;
    for (float *row = x; rows > 0; rows--, row += pitch) {
        for (int64_t i = 0; i < whole; i += TZ_LANES)
            tz_vstore(row + i, activated(opcode, tz_vload(row + i), alpha, beta));
        if (left)
            tz_vstore_first(row + whole, left,
                            activated(opcode, tz_vload_first(row + whole, left), alpha, beta));
    }
}

void TZ_ISA(tz_activate)(const tz_instruction *activation, int64_t rows, int64_t columns, float *x,
                         int64_t pitch) {
#define TRY(NAME)                                                      \
    if (tz_keeps_opcode(TZ_##NAME) && activation->opcode == TZ_##NAME) \
        activate(TZ_##NAME, activation, rows, columns, x, pitch);
    TZ_ACTIVATIONS(TRY)
}
