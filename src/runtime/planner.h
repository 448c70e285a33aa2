/* What the stages of making a plan share: shapes (plan.c), places (places.c), offsets (offsets.c).
 */
#ifndef TZ_RUNTIME_PLANNER_H
#define TZ_RUNTIME_PLANNER_H

#include "runtime/plan.h"

/* A stretch of memory that one or more tensors lie in. */
typedef struct tz_block {
    void *const *base;        /* where a run finds its address; NULL for a temporary */
    tz_lasting *lasting;      /* to add to the plan once the block is written */
    int64_t size, offset;     /* of a temporary, in the plan's work memory */
    const tz_device *device;  /* NULL in host memory */
    const tz_value *kept;     /* the export for which it is a device's buffer, once it is written */
    struct tz_layout *layout; /* that a temporary lies in */
    struct tz_block *reuses;  /* or NULL: whose place it takes, if that dies in its first step */
    bool written;
    size_t first_step, last_step;
} tz_block;

typedef struct tz_location {
    tz_block *block;
    int64_t offset;
    const int64_t *strides; /* NULL if dense */
} tz_location;

/* What the planner knows of one value, or of a copy of it. */
typedef struct tz_slot tz_slot;
struct tz_slot {
    tz_data *data;
    const tz_fact *fact; /* NULL if only the run will tell */
    const tz_job *maker; /* NULL for what comes from outside, or is planned */
    tz_location wish;    /* where its reader would like it; none without a block */
    tz_location at;      /* no block for a container, or for the output of a dynamic operator */
    tz_slot *dense;      /* a copy, once a kernel has needed one */
    /* The fields above are of one memory. `wish` is always in the host's. */
    tz_slot *moved;          /* the next of its copies in other memories */
    tz_location device_wish; /* its block has no device if any will do */
};

/* `*pointer` is to be `offset` into the block. */
typedef struct tz_tie {
    void **pointer;
    const tz_block *block;
    int64_t offset;
    int64_t *device_offset; /* gets the offset instead, if the block is on a device */
} tz_tie;

typedef struct tz_planner_state {
    tz_plan *plan;
    const tz_plan_request *request;
    tz_arena *scratch;
    tazza_error *err;
    tazza_status status;             /* the first failure of a kernel's `plan` */
    TZ_LIST(tz_block *) temporaries; /* in the order of their first step */
    TZ_LIST(tz_tie) ties;
} tz_planner_state;

/* NULL for an absent value. */
static inline tz_slot *tz_slot_of(const tz_planner_state *p, const tz_value *value) {
    return value ? p->request->slots[value->id] : NULL;
}

static inline size_t tz_padded_slots(int count) { return (size_t)tz_max(count, TZ_MIN_SLOTS); }

/* Given every value's shape, decides where each lies, and makes the steps. */
tazza_status tz_place_values(tz_planner_state *p);
/* Lays out the temporaries, reusing memory once its last reader has run, and makes the bindings. */
void tz_choose_offsets(tz_planner_state *p);

#endif
