/* The executor. A frame is all that changes while one thread runs one program: plans and memory. */
#ifndef TZ_RUNTIME_FRAME_H
#define TZ_RUNTIME_FRAME_H

#include "runtime/event.h"
#include "runtime/observer.h"
#include "runtime/program.h"

typedef struct tz_frame tz_frame;

/* Lets results be computed straight into the caller's memory. */
typedef struct tz_sink tz_sink;
struct tz_sink {
    /* Memory for an output of this type and shape, or NULL to leave that to the frame. */
    void *(*reserve)(tz_sink *sink, int output, const tz_data *shape);
};

/* Each field may be zero. */
typedef struct tz_run_options {
    const tazza_event *stop;       /* once it is cancelled, the run fails at its next step */
    const tz_observers *observers; /* of each step, in subgraphs too */
    /* Makes random operators draw as in this run of theirs, instead of counting their own. */
    const uint64_t *run_count;
    /* Room for temporaries, lent so that frames that take turns share it. */
    tz_buffer *work;
    const tazza_allocator *work_allocator;
} tz_run_options;

/* The frame lives in `arena`, which it goes on using, and reports to `err`. */
tz_frame *tz_frame_create(tz_arena *arena, const tz_program *program, const tz_host *host,
                          int plan_cache_size, tazza_error *err);

/* To be set before a run. Elements are aligned. It may have strides, unless a dynamic operator
 * reads it. */
tz_data *tz_frame_input(tz_frame *frame, size_t index);
/* May be set before a run, to have that run write an output there, at any strides. It must have the
 * output's type and shape. One on a device may be none instead, and then the sink is asked for its
 * buffer, and fails the run by giving NULL. */
tz_data *tz_frame_target(tz_frame *frame, size_t output);
/* `sink` and `options` may be NULL. */
tazza_status tz_frame_run(tz_frame *frame, tz_sink *sink, const tz_run_options *options);
/* It may share memory with an input, a constant or another output. */
const tz_data *tz_frame_output(const tz_frame *frame, size_t index);

/* For kernels: what a node keeps from one run of its frame to the next, and what ends this run. */
typedef struct tz_node_state {
    tz_arena *arena;
    void *pointer; /* NULL at first */
} tz_node_state;

tz_node_state *tz_frame_node_state(const tz_call *call);
const tazza_event *tz_frame_stop(const tz_frame *frame);

/* Memory that lasts, as the outputs do, until tz_frame_clear. */
tz_arena *tz_frame_memory(tz_frame *frame);
/* The bytes that it keeps on devices. */
size_t tz_frame_device_size(const tz_frame *frame);
/* After a run that memory did not suffice for: adds which tensor was the largest, if it is large.
 */
void tz_frame_explain_shortage(const tz_frame *frame, tazza_error *err);
/* Ends a run, however it went. Cannot fail. */
void tz_frame_clear(tz_frame *frame);

#endif
