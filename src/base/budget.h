/* An allocator that refuses to hand out more than a limit. */
#ifndef TZ_BASE_BUDGET_H
#define TZ_BASE_BUDGET_H

#include "base/status.h"

/* Puts `*allocator` under a budget of `limit` bytes, unless that is 0. It joins the budget of
 * `kin`, which may be NULL, if that has the same limit and source. The budget lasts until it is
 * closed and its last block is released. */
tazza_status tz_budget_open(tazza_allocator *allocator, size_t limit, const tazza_allocator *kin,
                            tazza_error *err);
/* Does nothing to another kind of allocator. */
void tz_budget_close(const tazza_allocator *allocator);

typedef struct tz_overdraft {
    size_t used, limit;
} tz_overdraft;

/* The state of the budget that last refused this thread, which is then forgotten; or zeros. */
tz_overdraft tz_budget_take_overdraft(void);

#endif
