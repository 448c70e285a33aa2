#include "runtime/call/device.h"

#include <strings.h>

#include "runtime/call/site_tensor.h"

tazza_status tazza_session_wrap(const tazza_session *session, const char *backend,
                                tazza_dtype dtype, int rank, const int64_t *dims, void *buffer,
                                size_t offset, tazza_value **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!session || !backend || !buffer || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session, back end, buffer or out is NULL");
    const tz_device *device = NULL;
    for (int i = 0; i < session->backends.count; i++)
        if (!strcasecmp(session->backends.items[i]->name, backend))
            device = session->backends.items[i]->device;
    if (!device)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "the session has no back end \"%s\" with memory of its own", backend);
    if (dtype == TAZZA_STRING) return tz_fail(err, TAZZA_BAD_TYPE, "strings stay on the host");
    if (offset > (size_t)TZ_MAX_BYTES || offset % (size_t)device->alignment)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the offset is %zu; expected a multiple of %zu",
                       offset, (size_t)device->alignment);
    TZ_TRY(tazza_tensor_wrap(dtype, rank, dims, NULL, buffer, out, err));
    (*out)->data = buffer;
    (*out)->device = device;
    (*out)->offset = (int64_t)offset;
    (*out)->owner->strided = false;
    return TAZZA_OK;
}

static tazza_status check_port(const tazza_session *session, const char *side, const tz_port *port,
                               const tazza_value *value, tazza_error *err) {
    bool is_ours = false;
    for (int i = 0; i < session->backends.count; i++)
        is_ours |= session->backends.items[i]->device == value->device;
    if (!is_ours)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s \"%s\" was wrapped for another session", side,
                       port->name);
    if (session->program->host_only[port->value->id])
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "%s \"%s\" must be in host memory, where shapes and control flow are "
                       "worked out and unchanged values are passed on",
                       side, port->name);
    return TAZZA_OK;
}

/* The session's device on which a port can have the value in place; or NULL. */
static const tz_device *home_of(const tazza_session *session, const tz_port *port,
                                const tazza_value *value) {
    const tz_site *site = tz_site_of(value);
    if (!site) return value->device;
    for (int i = 0; i < session->backends.count && !session->program->host_only[port->value->id];
         i++)
        if (tz_site_is(site, session->backends.items[i]->device))
            return session->backends.items[i]->device;
    return NULL;
}

tazza_status tz_set_device_input(const tazza_session *session, tz_frame *frame, size_t index,
                                 const tazza_value *value, tazza_error *err) {
    const tz_port *port = &session->program->graph->inputs.items[index];
    if (!tz_site_of(value)) TZ_TRY(check_port(session, "input", port, value, err));
    tz_data *input = tz_frame_input(frame, index);
    *input = *value;
    input->owner = NULL;
    input->device = home_of(session, port, value);
    return input->device ? TAZZA_OK : tz_site_fetch(tz_frame_memory(frame), value, input, err);
}

static bool overlap(const tazza_value *a, const tazza_value *b) {
    const tz_site *site = tz_site_of(a);
    if (a->device != b->device) return false;
    if (a == b) return true;
    if (a->data != b->data && !(site && site->dlpack_type == TZ_DLPACK_CUDA)) return false;
    const uintptr_t x = (uintptr_t)a->data + (uintptr_t)a->offset;
    const uintptr_t y = (uintptr_t)b->data + (uintptr_t)b->offset;
    const size_t room = a->owner->wrapped ? tz_bytes(a) : a->owner->on_site->own.size;
    return x < y + tz_bytes(b) && y < x + room;
}

tazza_status tz_set_device_output(const tazza_session *session, tz_frame *frame, size_t index,
                                  const tazza_value *value, tazza_value *const *inputs,
                                  size_t input_count, tazza_error *err) {
    const tz_port *port = &session->program->graph->outputs.items[index];
    if (!tz_site_of(value))
        TZ_TRY(check_port(session, "output", port, value, err));
    else if (value->owner->on_site->is_read_only)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the tensor for output \"%s\" is read-only",
                       port->name);
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i] && overlap(value, inputs[i]))
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "output \"%s\" overlaps input \"%s\"",
                           port->name, session->inputs[i].name);
    const tz_device *home = home_of(session, port, value);
    if (!home) return TAZZA_OK;
    tz_data *target = tz_frame_target(frame, index);
    *target = value->owner->wrapped ? *value : (tz_data){.kind = TAZZA_NONE, .data = value->data};
    target->device = home;
    return TAZZA_OK;
}
