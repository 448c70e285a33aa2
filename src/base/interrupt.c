#include "base/interrupt.h"

#include "base/guard.h"
#include "tazza/stream.h"

static bool (*_Atomic hook)(void);

void tazza_set_interrupt_hook(bool (*interrupted)(void)) { hook = interrupted; }

bool tz_is_interrupted(void) {
    bool (*interrupted)(void) = hook;
    return interrupted && interrupted();
}

void tz_heed_interrupt(void) {
    if (tz_is_interrupted()) tz_abandon(TAZZA_CANCELLED, "the work was cancelled");
}
