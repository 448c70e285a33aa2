/* The program's way to stop what a thread is doing, as on Ctrl-C. */
#ifndef TZ_BASE_INTERRUPT_H
#define TZ_BASE_INTERRUPT_H

#include <stdbool.h>

/* Asks the function given to tazza_set_interrupt_hook. */
bool tz_is_interrupted(void);
/* For long work outside a run: if so, abandons the innermost guard with TAZZA_CANCELLED. */
void tz_heed_interrupt(void);

#endif
