/* The compiled expressions of the process, and the threads that they share. */
#ifndef TZ_EXPR_CACHE_H
#define TZ_EXPR_CACHE_H

#include "expr/trace.h"
#include "runtime/partition.h"

/* A choice of back ends; zero is `cpu,ref`. Each compiled expression opens them for itself. */
typedef struct tz_expr_backends {
    tazza_status (*open)(tazza_session *session, const char *list, tazza_error *err);
    char list[1024];
    char names[TZ_MAX_BACKENDS][64]; /* of those that `open` gives */
} tz_expr_backends;

void tz_expr_set_backends(const tz_expr_backends *backends);
/* Whether the choice is not zero. */
bool tz_expr_has_backends(void);

/* Computes a traced expression into `target`, which has its type and shape, and aligned elements.
 * What it borrows is given back when `arena` is released. */
tazza_status tz_trace_run(tz_arena *arena, const tz_trace *trace, const tz_data *target,
                          tazza_error *err);

/* Whether a kernel can read a tensor's elements where they are. */
bool tz_lazy_is_aligned(const tazza_expr *tensor);

#endif
