/* An operator that is bound to its blobs and has chosen its kernel. */
#ifndef TZ_WORKSPACE_OPERATOR_H
#define TZ_WORKSPACE_OPERATOR_H

#include "workspace/workspace.h"

typedef enum tz_usage {
    TZ_USED_ONCE,
    TZ_USED_OFTEN,
    TZ_HELD, /* by the caller, who may ask for its event */
} tz_usage;

struct tazza_operator {
    /* The maker sets these, and info.position. */
    tz_arena *arena;            /* is not used during a run */
    tazza_workspace *workspace; /* NULL for a node of a model */
    const tz_c2_op *def;
    const tz_c2_device *device; /* of its net, or NULL */
    const tz_observers *net_observers;
    tz_usage usage;

    tazza_operator_info info;
    const tazza_operator_type *kernel;
    void *state;
    const tz_backend *backend; /* that its engine names or its device selects; or NULL */
    bool is_on_device;         /* the latter, so the workspace's back ends follow it */
    bool exclusive;            /* it touches blobs or files that it does not declare */
    bool writes_inputs;        /* as a reader does its cursor */
    tazza_event *event;
    tz_prerequisite *after;
    tz_observers observers;

    /* Of the present run. */
    const tazza_event *stop;
    bool started, lingering;
    tazza_span span;
};

/* Checks it, finds its blobs and creates its kernel. It ends with its arena. */
tazza_status tz_operator_open(tazza_operator *op, tazza_error *err);
/* The parts of that which a node of a model needs, once the caller has set the blobs in `info`. */
void tz_operator_prepare(tazza_operator *op);
tazza_status tz_operator_adopt(tazza_operator *op, const tazza_operator_type *kernel,
                               tazza_error *err);

/* A run is tz_operator_begin and then one of the three that follow it. `stop` may be NULL. */
tazza_status tz_operator_begin(tazza_operator *op, const tazza_event *stop, tazza_error *err);
tazza_status tz_operator_perform(tazza_operator *op, tazza_error *err);
/* For one that has an event: returns without waiting for an asynchronous part. */
void tz_operator_launch(tazza_operator *op, tz_waiter *outcome);
void tz_operator_skip(tazza_operator *op, const tazza_error *reason);

/* For kernels. Each error names the blob. */
tazza_status tz_input_tensor(const tazza_operator *op, size_t index, const tz_data **out,
                             tazza_error *err);
tazza_status tz_input_object(const tazza_operator *op, size_t index, const tazza_object_type *type,
                             void **out, tazza_error *err);
/* An absent argument leaves `*text` as it is. */
tazza_status tz_argument_text(const tazza_operator *op, const char *name, const char **text,
                              tazza_error *err);

#endif
