/* What recurrent cells do between their products. */
#include "backends/cpu/kernels/table.h"

void TZ_ISA(tz_cell)(const tz_cell_step *s) {
    const int64_t n = s->size;
    for (int64_t i = 0, left = n; left > 0; i += TZ_LANES, left -= TZ_LANES) {
#define INPUT(gate) tz_vload_upto(s->input + (gate)*n + i, left)
#define MEMORY(gate) tz_vload_upto(s->memory + (gate)*n + i, left)
#define GATE(gate) tz_vsigmoid(INPUT(gate) + MEMORY(gate))
        const tz_vf previous = tz_vload_upto(s->hidden + i, left);
        tz_vf hidden;
        if (s->stage == TZ_GRU_RESET) {
            tz_vstore_upto(s->other + i, left, GATE(1) * previous);
            continue;
        }
        if (s->stage == TZ_LSTM_STEP) {
            const tz_vf cell = tz_vfma(GATE(2), tz_vload_upto(s->other + i, left),
                                       GATE(0) * tz_vtanh(INPUT(3) + MEMORY(3)));
            tz_vstore_upto(s->other + i, left, cell);
            hidden = GATE(1) * tz_vtanh(cell);
        } else if (s->stage == TZ_RNN_STEP) {
            hidden = tz_vtanh(INPUT(0) + MEMORY(0));
        } else {
            const tz_vf memory = MEMORY(2) + tz_vload_upto(s->bias + i, left);
            const tz_vf candidate =
                tz_vtanh(INPUT(2) + (s->stage == TZ_GRU_LINEAR_STEP ? GATE(1) * memory : memory));
            hidden = tz_vfma(GATE(0), previous - candidate, candidate);
        }
        tz_vstore_upto(s->hidden + i, left, hidden);
        if (s->out) tz_vstore_upto(s->out + i, left, hidden);
    }
}
