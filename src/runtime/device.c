#include "runtime/device.h"

#include <inttypes.h>

tazza_status tz_relay(const char *backend, tazza_status status, const tazza_error *reason,
                      tazza_error *err) {
    if (!status) return TAZZA_OK;
    return tz_fail(err, status, "back end %s: %.*s", backend, (int)sizeof reason->message,
                   *reason->message ? reason->message : "it failed, and gave no reason");
}

/* ---- Queues ---- */

tazza_status tz_queue_finish(tz_queue *queue, tazza_error *err) {
    const tz_device *device = queue->device;
    if (!queue->busy || !device->memory->finish) return TAZZA_OK;
    queue->busy = false;
    tazza_error reason;
    const tazza_status status =
        device->memory->finish(device->context, queue->stream, tz_blank(&reason));
    return tz_relay(device->name, status, &reason, err);
}

tazza_status tz_queues_finish(const tz_queues *queues, tazza_error *err) {
    tazza_status first = TAZZA_OK;
    for (size_t i = 0; i < queues->list.count; i++) {
        const tazza_status status = tz_queue_finish(queues->list.items[i], first ? NULL : err);
        if (!first) first = status;
    }
    return first;
}

static void empty(tz_device_buffer *buffer) {
    const tz_device *device = buffer->queue->device;
    if (buffer->handle) device->memory->release(device->context, buffer->handle);
    buffer->handle = NULL;
    buffer->size = 0;
}

static void close_queue(void *argument) {
    tz_queue *queue = argument;
    const tz_device *device = queue->device;
    tz_queue_finish(queue, NULL);
    for (size_t i = 0; i < queue->buffers.count; i++) empty(queue->buffers.items[i]);
    if (queue->open && device->memory->close_stream)
        device->memory->close_stream(device->context, queue->stream);
}

tz_queue *tz_queue_of(tz_queues *queues, const tz_device *device) {
    for (size_t i = 0; i < queues->list.count; i++)
        if (queues->list.items[i]->device == device) return queues->list.items[i];
    tz_queue *queue = TZ_NEW(queues->arena, tz_queue, 1);
    *queue = (tz_queue){.device = device, .arena = queues->arena, .by_key.arena = queues->arena};
    tz_arena_defer(queues->arena, close_queue, queue);
    TZ_PUSH(queues->arena, queues->list, queue);
    return queue;
}

tazza_status tz_queue_open(tz_queue *queue, tazza_error *err) {
    const tz_device *device = queue->device;
    if (queue->open || !device->memory->open_stream) return TAZZA_OK;
    tazza_error reason;
    const tazza_status status =
        device->memory->open_stream(device->context, &queue->stream, tz_blank(&reason));
    queue->open = !status;
    return tz_relay(device->name, status, &reason, err);
}

/* ---- Buffers ---- */

tz_device_buffer *tz_queue_buffer(tz_queue *queue, int64_t key) {
    tz_device_buffer *buffer = tz_table_get(&queue->by_key, &key, sizeof key);
    if (buffer) return buffer;
    buffer = TZ_NEW(queue->arena, tz_device_buffer, 1);
    buffer->queue = queue;
    TZ_PUSH(queue->arena, queue->buffers, buffer);
    tz_table_put(&queue->by_key, &key, sizeof key, buffer);
    return buffer;
}

tazza_status tz_device_reserve(tz_device_buffer *buffer, int64_t size, tazza_error *err) {
    const tz_device *device = buffer->queue->device;
    size = tz_max(size, 1);
    if (size <= buffer->size) return TAZZA_OK;
    if (size > device->max_buffer_size)
        return tz_fail(err, TAZZA_NO_MEMORY,
                       "back end %s: a tensor takes %" PRId64
                       " bytes, and its buffers hold at most %" PRId64,
                       device->name, size, device->max_buffer_size);
    TZ_TRY(tz_queue_finish(buffer->queue, err));
    empty(buffer);
    void *handle = NULL;
    tazza_error reason;
    const tazza_status status =
        device->memory->allocate(device->context, (size_t)size, &handle, tz_blank(&reason));
    if (status) {
        tz_relay(device->name, status, &reason, err);
        tz_explain(err, " (allocating %" PRId64 " bytes)", size);
        return status;
    }
    buffer->handle = handle;
    buffer->size = size;
    return TAZZA_OK;
}

/* ---- Transfers ---- */

tazza_status tz_queue_transfer(tz_queue *queue, const tz_data *to, const tz_data *from,
                               tazza_error *err) {
    const tz_device *device = queue->device;
    const tazza_backend_memory *memory = device->memory;
    const size_t size = tz_bytes(from);
    if (!size) return TAZZA_OK;
    TZ_TRY(tz_queue_open(queue, err));
    queue->busy = true;
    tazza_error reason;
    tz_blank(&reason);
    const tazza_status status =
        to->device ? memory->upload(device->context, queue->stream, to->data, (size_t)to->offset,
                                    from->data, size, &reason)
                   : memory->download(device->context, queue->stream, from->data,
                                      (size_t)from->offset, to->data, size, &reason);
    return tz_relay(device->name, status, &reason, err);
}

static tazza_status run_transfer(const tz_step *step) {
    return tz_queue_transfer(step->queue, step->call.out[0], step->call.in[0], step->call.err);
}

const tz_kernel tz_upload = {.name = "upload", .run = run_transfer};
const tz_kernel tz_download = {.name = "download", .run = run_transfer};
