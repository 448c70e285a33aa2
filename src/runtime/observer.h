/* The observers of a session, a net or an operator. */
#ifndef TZ_RUNTIME_OBSERVER_H
#define TZ_RUNTIME_OBSERVER_H

#include "graph/op.h"
#include "tazza/observer.h"

typedef TZ_LIST(const tazza_observer *) tz_observers;

tazza_status tz_observers_attach(tz_arena *arena, tz_observers *list,
                                 const tazza_observer *observer, tazza_error *err);
bool tz_observers_detach(tz_observers *list, const tazza_observer *observer);
void tz_observers_start(const tz_observers *list, const tazza_span *span);
void tz_observers_stop(const tz_observers *list, const tazza_span *span);

tazza_span tz_span_of_run(const void *id, const char *name);
/* Does `body(argument)` under a guard, and shows it to the observers. */
tazza_status tz_observe(const tz_observers *list, tazza_span span,
                        tazza_status (*body)(void *argument), void *argument, tazza_error *err);

/* Those of a call whose outputs are shaped. */
int64_t tz_call_multiply_adds(const tz_call *call);

#endif
