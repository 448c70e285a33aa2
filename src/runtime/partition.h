/* Deciding who runs each node. */
#ifndef TZ_RUNTIME_PARTITION_H
#define TZ_RUNTIME_PARTITION_H

#include "infer/infer.h"
#include "passes/passes.h"
#include "runtime/backend.h"

enum { TZ_MAX_BACKENDS = 8 };

typedef struct tz_placements {
    tz_arena *arena;
    TZ_LIST(tazza_placement) list;
} tz_placements;

typedef struct tz_backends {
    const tz_backend *items[TZ_MAX_BACKENDS]; /* in order of preference */
    int count;
    tz_halves halves;          /* as suits the first */
    tz_placements *placements; /* where to record the choices, or NULL */
} tz_backends;

/* The mark of nodes that follow from shapes alone, and so are evaluated when a plan is made. */
extern const tz_backend tz_planner;

/* Gives every node of an inferred graph, and of its subgraphs, to a back end or to the planner, and
 * lets each back end lower its share. */
tazza_status tz_partition(tz_interpreter *interpreter, tz_graph *graph, const tz_backends *backends,
                          const tz_host *host);

#endif
