/* A segment specialised to one set of shapes: a flat list of steps, and where each tensor lives. */
#ifndef TZ_RUNTIME_PLAN_H
#define TZ_RUNTIME_PLAN_H

#include "runtime/device.h"
#include "runtime/program.h"
#include "tazza/observer.h"

typedef struct tz_plan_step {
    tz_step step;
    const tz_job *job;
    const tz_kernel *kernel; /* the job's, or a copy made for it */
    int64_t live_bytes;      /* of the temporaries in use while it runs, in any memory */
} tz_plan_step;

/* Before a run, `*pointer` is set to `*base` plus `offset`. */
typedef struct tz_binding {
    void **pointer;
    void *const *base;
    int64_t offset;
} tz_binding;

/* A tensor that outlives its segment, and so gets memory of its own in each run. */
typedef struct tz_lasting {
    tz_data tensor; /* its type and shape */
    int output;     /* of the graph, or -1 */
    void *memory;   /* set before each run */
} tz_lasting;

/* Before a run, the buffer is given at least this size. */
typedef struct tz_reservation {
    tz_device_buffer *buffer;
    int64_t size;
} tz_reservation;

typedef struct tz_plan {
    tz_arena *arena;
    bool ready;
    tz_data *imports;        /* the segment's; their data is set before each run */
    const tz_data **values;  /* of the imports that it depends on by value */
    const tz_data **exports; /* the segment's */
    const tz_data **targets; /* that it was made for, by export; NULL where there was none */
    TZ_LIST(tz_lasting *) lasting;
    TZ_LIST(tz_reservation) reservations;
    TZ_LIST(tz_binding) bindings;
    TZ_LIST(tz_plan_step *) steps;
    void *work; /* set before each run, to `work_size` bytes */
    size_t work_size;
} tz_plan;

/* The span of a session's step is the start of one of these. */
typedef struct tz_observed_step {
    tazza_span span;
    const tz_plan *plan;
    const tz_plan_step *planned;
} tz_observed_step;

typedef struct tz_plan_request {
    const tz_program *program;
    const tz_segment *segment;
    const tz_data *const *current; /* the graph's values so far, by id */
    const tz_data *targets;        /* by output of the graph; one without data is not set */
    const tz_step *blank;          /* what all steps have in common */
    struct tz_slot **slots;        /* room for an entry for each value */
    tz_queues *queues;
} tz_plan_request;

bool tz_plan_fits(const tz_plan *plan, const tz_plan_request *request);
/* Overwrites the plan. It is `ready` only after a success. */
tazza_status tz_plan_make(tz_plan *plan, const tz_plan_request *request, tazza_error *err);

#endif
