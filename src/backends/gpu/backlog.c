#include "backends/gpu/backlog.h"

#include <stdlib.h>

/* A run has one list for each stretch between its copies. */
enum { MOST_LISTS = 64 };

typedef struct known_list {
    char *bytes;
    size_t size;
    void *recording;
    bool refused; /* by the driver, so it is issued plainly */
} known_list;

typedef struct tz_gpu_backlog {
    const tz_gpu_device *device;
    tz_text held; /* each command, with NULL for its two arrays, and then those */
    size_t whole_size, count;
    known_list lists[MOST_LISTS]; /* the most recently used first */
} backlog;

tazza_status tz_gpu_issue(const tz_gpu_stream *stream, const tz_gpu_command *command,
                          tazza_error *err) {
    const tz_gpu_device *device = stream->device;
    if (command->routine)
        return device->driver->call(device->handle, stream->handle, command->routine,
                                    &command->operands, err);
    return device->driver->launch(device->handle, stream->handle, &command->launch, err);
}

static void forget(const tz_gpu_device *device, known_list *list) {
    if (list->recording) device->driver->forget(device->handle, list->recording);
    free(list->bytes);
    *list = (known_list){0};
}

static void forget_all(void *argument) {
    backlog *b = argument;
    for (int i = 0; i < MOST_LISTS; i++) forget(b->device, &b->lists[i]);
}

void tz_gpu_hold(tz_gpu_stream *stream, const tz_gpu_command *command) {
    if (!stream->backlog) {
        backlog *made = TZ_NEW(&stream->arena, backlog, 1);
        made->device = stream->device;
        made->held.arena = &stream->arena;
        tz_arena_defer(&stream->arena, forget_all, made);
        stream->backlog = made;
    }
    backlog *b = stream->backlog;
    const tz_gpu_launch *launch = &command->launch;
    tz_gpu_command bare = *command;
    bare.launch.buffers = NULL;
    bare.launch.sizes = NULL;
    b->held.size = b->whole_size;
    tz_text_add_bytes(&b->held, &bare, sizeof bare);
    if (!command->routine) {
        tz_text_add_bytes(&b->held, (const void *)launch->buffers,
                          launch->buffer_count * sizeof(void *));
        tz_text_add_bytes(&b->held, launch->sizes, launch->sizes_size);
    }
    b->whole_size = b->held.size;
    b->count++;
}

static tazza_status issue_all(const tz_gpu_stream *stream, const char *at, size_t size,
                              tazza_error *err) {
    for (const char *end = at + size; at < end;) {
        tz_gpu_command command;
        void *buffers[TZ_GPU_MAX_BUFFERS];
        memcpy(&command, at, sizeof command);
        at += sizeof command;
        memcpy((void *)buffers, at, command.launch.buffer_count * sizeof(void *));
        at += command.launch.buffer_count * sizeof(void *);
        command.launch.buffers = buffers;
        command.launch.sizes = at;
        at += command.launch.sizes_size;
        TZ_TRY(tz_gpu_issue(stream, &command, err));
    }
    return TAZZA_OK;
}

/* NULL if these commands are new; they are then remembered. */
static known_list *recognize(backlog *b, const char *bytes, size_t size) {
    int at = 0;
    while (at < MOST_LISTS &&
           (b->lists[at].size != size || memcmp(b->lists[at].bytes, bytes, size) != 0))
        at++;
    const bool known = at < MOST_LISTS;
    if (!known) {
        char *copy = malloc(size);
        if (!copy) return NULL;
        forget(b->device, &b->lists[--at]);
        b->lists[at] = (known_list){.bytes = memcpy(copy, bytes, size), .size = size};
    }
    const known_list list = b->lists[at];
    memmove(b->lists + 1, b->lists, (size_t)at * sizeof list);
    b->lists[0] = list;
    return known ? b->lists : NULL;
}

static bool record(const tz_gpu_stream *stream, known_list *list, tazza_error *err) {
    const tz_gpu_device *device = stream->device;
    if (device->driver->record(device->handle, stream->handle, err)) return false;
    const tazza_status issued = issue_all(stream, list->bytes, list->size, err);
    void *recording = NULL;
    if (device->driver->seal(device->handle, stream->handle, &recording, err)) return false;
    list->recording = recording;
    return !issued;
}

tazza_status tz_gpu_flush(tz_gpu_stream *stream, tazza_error *err) {
    backlog *b = stream->backlog;
    if (!b || !b->count) return TAZZA_OK;
    const tz_gpu_device *device = stream->device;
    const size_t size = b->whole_size;
    known_list *list = b->count > 1 ? recognize(b, b->held.data, size) : NULL;
    b->whole_size = b->count = 0;
    if (list && !list->refused) {
        list->refused =
            (!list->recording && !record(stream, list, err)) ||
            device->driver->replay(device->handle, stream->handle, list->recording, err);
        if (!list->refused) return TAZZA_OK;
    }
    return issue_all(stream, b->held.data, size, err);
}
