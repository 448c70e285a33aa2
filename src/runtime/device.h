/* Memory that only a back end can read, and the queues through which runs reach it. */
#ifndef TZ_RUNTIME_DEVICE_H
#define TZ_RUNTIME_DEVICE_H

#include "runtime/backend.h"
#include "tazza/backend.h"

struct tz_device {
    const char *name;
    const tazza_backend_memory *memory;
    const tazza_backend_context *context;
    int64_t alignment, max_buffer_size;
};

/* Its contents are lost when it grows. */
typedef struct tz_device_buffer {
    struct tz_queue *queue;
    void *handle;
    int64_t size;
} tz_device_buffer;

/* One thread's stream on one device, and the buffers that it works in. */
typedef struct tz_queue {
    const tz_device *device;
    tz_arena *arena;
    void *stream;
    bool open, busy;
    tz_table by_key;
    TZ_LIST(tz_device_buffer *) buffers;
} tz_queue;

/* `tz_queues queues = {.arena = arena};` They and their buffers end with the arena. */
typedef struct tz_queues {
    tz_arena *arena;
    TZ_LIST(tz_queue *) list;
} tz_queues;

/* Each of these two is made when it is first asked for. */
tz_queue *tz_queue_of(tz_queues *queues, const tz_device *device);
tz_device_buffer *tz_queue_buffer(tz_queue *queue, int64_t key);
tazza_status tz_device_reserve(tz_device_buffer *buffer, int64_t size, tazza_error *err);
tazza_status tz_queue_open(tz_queue *queue, tazza_error *err);

/* Copies a dense tensor to or from the queue's device. */
tazza_status tz_queue_transfer(tz_queue *queue, const tz_data *to, const tz_data *from,
                               tazza_error *err);
/* The same as steps of a plan, from input 0 to output 0. */
extern const tz_kernel tz_upload, tz_download;

/* These wait for all work. `err` may be NULL. */
tazza_status tz_queue_finish(tz_queue *queue, tazza_error *err);
tazza_status tz_queues_finish(const tz_queues *queues, tazza_error *err);

/* Readies `reason` for a call into a back end, which may fail without a word. */
static inline tazza_error *tz_blank(tazza_error *reason) {
    reason->message[0] = 0;
    return reason;
}
/* Passes on what such a call returned, under the back end's name. */
tazza_status tz_relay(const char *backend, tazza_status status, const tazza_error *reason,
                      tazza_error *err);

#endif
