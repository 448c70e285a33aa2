/* Products of pairs (see bfloat16.h) on Intel's Advanced Matrix Extensions. */
#ifndef TZ_BACKENDS_CPU_AMX_H
#define TZ_BACKENDS_CPU_AMX_H

#include <stdalign.h>

#include "backends/cpu/kernels.h"

enum { TZ_AMX_ROWS = 32, TZ_AMX_DEPTH = 16 };

/* What LDTILECFG reads. Palette 0 means that no tile is in use. */
typedef struct tz_amx_configuration {
    alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tz_amx_configuration;

/* Whether the CPU has AMX, TAZZA_ISA sets no cap, and Linux lets this process use it. Asking for
 * that raises the least size of the process's signal stacks, so only products in bfloat16 do. */
bool tz_amx_acquire(void);

/* A thread multiplies only between these two. The second puts back the configuration that it had,
 * which some libraries load only once; no caller may expect its tiles' contents to last. */
void tz_amx_enter(tz_amx_configuration *before);
void tz_amx_leave(const tz_amx_configuration *before);

/* A tile of one tap and up to TZ_AMX_ROWS rows, `a_step` apart from a[0] on. That many are read in
 * any case. Its depth is a multiple of TZ_AMX_DEPTH. */
void tz_amx_tile(const tz_kernels *kernels, const tz_tile *tile, int64_t a_step);

#endif
