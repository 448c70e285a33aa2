#include "api/device.h"

#include <strings.h>

#include "api/value.h"
#include "runtime/device.h"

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

tazza_status tz_check_device_input(const tazza_session *session, size_t index,
                                   const tazza_value *value, tazza_error *err) {
    return check_port(session, "input", &session->program->graph->inputs.items[index], value, err);
}

tazza_status tz_check_device_output(const tazza_session *session, size_t index,
                                    const tazza_value *value, tazza_value *const *inputs,
                                    size_t input_count, tazza_error *err) {
    const tz_port *port = &session->program->graph->outputs.items[index];
    TZ_TRY(check_port(session, "output", port, value, err));
    for (size_t i = 0; i < input_count; i++) {
        const tazza_value *input = inputs[i];
        if (input && input->device == value->device && input->data == value->data &&
            input->offset < value->offset + (int64_t)tz_bytes(value) &&
            value->offset < input->offset + (int64_t)tz_bytes(input))
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "output \"%s\" overlaps input \"%s\"",
                           port->name, session->inputs[i].name);
    }
    return TAZZA_OK;
}
