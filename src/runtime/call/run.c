/* One run: checking the caller's inputs, and delivering the outputs. */
#include "runtime/call/append.h"
#include "runtime/call/defaults.h"
#include "runtime/call/device.h"
#include "runtime/call/nesting.h"
#include "runtime/call/site_tensor.h"
#include "runtime/call/state.h"
#include "runtime/call/value.h"
#include "runtime/call/variants.h"
#include "runtime/diagnosis.h"
#include "runtime/session.h"

typedef struct run {
    tz_sink sink;
    const tazza_session *session;
    tazza_value *const *inputs;
    size_t input_count;
    tazza_value **outputs;
    size_t output_count;
    tazza_error *err;
    const tazza_event *stop;
    const tz_observers *observers; /* of the session that the caller holds */
    tz_context *context;
    bool *created;  /* for each output: the run made the value */
    bool *shared;   /* for each output: its memory may be an input's */
    bool *extended; /* for each input: an output grows it in place */
} run;

/* ---- Inputs ---- */

/* Inference relied on what the model declares, so this is what keeps kernels within bounds. */
static tazza_status mismatch(const tz_fact *declared, const tz_data *data) {
    switch (declared->kind) {
    case TZ_FACT_OPTIONAL:
        return data->kind == TAZZA_NONE ? TAZZA_OK : mismatch(declared->items[0], data);
    case TZ_FACT_SCALAR:
        return data->kind == TAZZA_TENSOR && data->dtype == declared->dtype ? TAZZA_OK
                                                                            : TAZZA_BAD_TYPE;
    case TZ_FACT_TENSOR:
        if (data->kind != TAZZA_TENSOR || (declared->dtype && data->dtype != declared->dtype))
            return TAZZA_BAD_TYPE;
        if (declared->rank != TZ_UNKNOWN && declared->rank != data->rank) return TAZZA_BAD_SHAPE;
        for (int axis = 0; axis < declared->rank; axis++)
            if (tz_dim_is_const(declared->dims[axis]) &&
                declared->dims[axis].value != data->dims[axis])
                return TAZZA_BAD_SHAPE;
        return TAZZA_OK;
    case TZ_FACT_LIST:
        if (data->kind != TAZZA_LIST) return TAZZA_BAD_TYPE;
        for (int64_t i = 0; i < data->count; i++)
            TZ_TRY(mismatch(declared->items[0], &tz_items(data)[i]));
        return TAZZA_OK;
    case TZ_FACT_MAP:
        if (data->kind != TAZZA_MAP || tz_items(data)[0].dtype != declared->items[0]->dtype)
            return TAZZA_BAD_TYPE;
        return tz_items(data)[1].dtype == declared->items[1]->dtype ? TAZZA_OK : TAZZA_BAD_TYPE;
    default: return TAZZA_OK;
    }
}

static tazza_status refuse_input(const tz_port *port, const tz_data *data, tazza_status status,
                                 tz_context *context) {
    const tz_fact *found = tz_fact_of(tz_frame_memory(context->frame), data, false);
    return tz_fail(&context->err, status, "input \"%s\" has the wrong %s: found %s, expected %s",
                   port->name, status == TAZZA_BAD_TYPE ? "type" : "shape", tz_show(found).text,
                   tz_show(port->declared).text);
}

static bool is_missing(const run *r, size_t index) {
    const tazza_port *port = &r->session->inputs[index];
    return (index >= r->input_count || !r->inputs[index]) && !port->has_default && !port->optional;
}

static tazza_status refuse_missing(const run *r, size_t first) {
    const tz_graph *graph = r->session->program->graph;
    tz_fail(&r->context->err, TAZZA_BAD_ARGUMENT, "missing input");
    for (size_t i = first; i < graph->inputs.count; i++) {
        const tz_port *port = &graph->inputs.items[i];
        if (!is_missing(r, i)) continue;
        tz_explain(&r->context->err, "%s \"%s\"", i > first ? "," : "", port->name);
        if (port->declared) tz_explain(&r->context->err, " (%s)", tz_show(port->declared).text);
    }
    const char *advice = tz_variants_advice(r->session);
    return advice ? tz_blame(&r->context->err, TAZZA_BAD_ARGUMENT, "%s", advice)
                  : TAZZA_BAD_ARGUMENT;
}

static int64_t extended_by(const run *r, size_t output) {
    if (!TZ_WITH(concat)) return -1;
    return tz_extended_input(r->session->program, output, r->outputs[output], r->inputs,
                             r->input_count);
}

static tazza_status take_input(const run *r, size_t index) {
    const tz_port *port = &r->session->program->graph->inputs.items[index];
    tz_frame *frame = r->context->frame;
    tz_data *input = tz_frame_input(frame, index);
    if (is_missing(r, index)) return refuse_missing(r, index);
    if (index >= r->input_count || !r->inputs[index]) {
        *input = port->fallback
                     ? *port->fallback
                     : tz_container(tz_frame_memory(frame), TAZZA_NONE, TAZZA_UNDEFINED, 0);
        return TAZZA_OK;
    }
    tazza_status status = port->declared ? mismatch(port->declared, r->inputs[index]) : TAZZA_OK;
    if (status) return refuse_input(port, r->inputs[index], status, r->context);
    if (TZ_WITH(plugins) && r->inputs[index]->device)
        return tz_set_device_input(r->session, frame, index, r->inputs[index], &r->context->err);
    *input = r->extended[index] ? tz_value_in_place(r->inputs[index])
                                : tz_value_dense(tz_frame_memory(frame), r->inputs[index]);
    if (input->kind == TAZZA_LIST && !input->count) input->dtype = r->session->inputs[index].dtype;
    return TAZZA_OK;
}

/* ---- Outputs ---- */

static bool holds_exactly(const tazza_value *value, const tz_data *shape) {
    return shape->kind == TAZZA_TENSOR && value->dtype == shape->dtype &&
           tz_same_shape(value, shape);
}

static void *reserve(tz_sink *sink, int output, const tz_data *shape) {
    const run *r = (const run *)sink;
    if ((size_t)output >= r->output_count || r->shared[output] || shape->dtype == TAZZA_STRING)
        return NULL;
    tazza_value *value = r->outputs[output];
    if (TZ_WITH(plugins) && value->device) {
        const bool is_target = tz_frame_target(r->context->frame, (size_t)output)->data;
        return is_target && !tz_site_reshape(value, shape, &r->context->err) ? value->data : NULL;
    }
    if (!value->owner->wrapped) return tz_value_reshape(value, shape);
    return !value->owner->strided && holds_exactly(value, shape) ? value->data : NULL;
}

static tazza_status open_output(const run *r, size_t index) {
    const tazza_value *value = r->outputs[index];
    const char *name = r->session->outputs[index].name;
    if (!value) {
        r->outputs[index] = tz_value_new(&r->session->arena.allocator);
        r->created[index] = true;
        return TAZZA_OK;
    }
    if (!value->owner || (value->owner->wrapped && value->dtype == TAZZA_STRING))
        return tz_fail(
            &r->context->err, TAZZA_BAD_ARGUMENT,
            "output \"%s\" cannot go to an item of a container, or to the caller's strings", name);
    for (size_t i = 0; i < index; i++)
        if (r->outputs[i] == value)
            return tz_fail(&r->context->err, TAZZA_BAD_ARGUMENT,
                           "outputs \"%s\" and \"%s\" are the same value",
                           r->session->outputs[i].name, name);
    if (TZ_WITH(plugins) && value->device)
        return tz_set_device_output(r->session, r->context->frame, index, value, r->inputs,
                                    r->input_count, &r->context->err);
    const int64_t start = extended_by(r, index);
    for (size_t i = 0; i < r->input_count; i++)
        r->shared[index] |=
            (int64_t)i != start && r->inputs[i] && tz_values_overlap(value, r->inputs[i]);
    if (start >= 0 && !r->shared[index])
        *tz_frame_target(r->context->frame, index) = tz_value_in_place(value);
    return TAZZA_OK;
}

static tazza_status deliver(const run *r) {
    tz_frame *frame = r->context->frame;
    tz_arena *memory = tz_frame_memory(frame);
    bool inputs_get_overwritten = false;
    for (size_t i = 0; i < r->output_count; i++) inputs_get_overwritten |= r->shared[i];
    const tz_data **pending = TZ_NEW(memory, const tz_data *, r->output_count);
    for (size_t i = 0; i < r->output_count; i++) {
        const tz_data *result = tz_frame_output(frame, i);
        const tazza_value *value = r->outputs[i];
        if (value->owner->wrapped && !holds_exactly(value, result))
            return tz_fail(
                &r->context->err, value->dtype == result->dtype ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                "output \"%s\" is %s, but the buffer given for it is %s",
                r->session->outputs[i].name, tz_show_data(result).text, tz_show_data(value).text);
        if (!r->shared[i] && result->data == value->data && holds_exactly(value, result)) continue;
        pending[i] = result;
        if (!inputs_get_overwritten) continue;
        tz_data copy =
            tz_data_copy(memory, result); /* the result may be an input, passed through */
        pending[i] = tz_arena_copy(memory, &copy, 1, sizeof copy);
    }
    for (size_t i = 0; i < r->output_count; i++) {
        if (!pending[i]) continue;
        if (!tz_site_of(r->outputs[i]))
            tz_value_assign(r->outputs[i], pending[i]);
        else
            TZ_TRY(tz_blame(&r->context->err,
                            tz_site_assign(r->outputs[i], pending[i], &r->context->err),
                            "output \"%s\"", r->session->outputs[i].name));
    }
    return TAZZA_OK;
}

static tazza_status perform(void *argument) {
    run *r = argument;
    const tazza_session *session = r->session;
    tz_context_borrow(session, &r->context);
    tz_frame *frame = r->context->frame;
    r->created = TZ_NEW(tz_frame_memory(frame), bool, 2 * r->output_count + r->input_count);
    r->shared = r->created + r->output_count;
    r->extended = r->shared + r->output_count;
    for (size_t i = 0; i < r->output_count; i++) {
        const int64_t input = extended_by(r, i);
        if (input >= 0) r->extended[input] = true;
    }
    for (size_t i = 0; i < session->program->graph->inputs.count; i++) TZ_TRY(take_input(r, i));
    for (size_t i = 0; i < r->output_count; i++) TZ_TRY(open_output(r, i));
    if (!tz_assumptions_hold(&session->assumptions, frame) &&
        tz_diagnose(session->outline, frame, &r->context->err))
        return TAZZA_BAD_SHAPE;
    const tz_run_options options = {r->stop, .observers = r->observers->count ? r->observers : NULL,
                                    .work = TZ_WITH(training) ? session->work : NULL,
                                    .work_allocator =
                                        TZ_WITH(training) ? &session->arena.allocator : NULL};
    tazza_status status = tz_frame_run(frame, &r->sink, &options);
    if (status == TAZZA_BAD_SHAPE) tz_diagnose(session->outline, frame, &r->context->err);
    return status ? status : deliver(r);
}

static tazza_status perform_and_report(void *argument) {
    run *r = argument;
    tazza_status status = perform(r);
    if (status && r->err) *r->err = r->context->err;
    return status;
}

static tazza_status run_graph(tz_run_request q) {
    const tazza_session *session = tz_session_for(q.session, q.inputs, q.input_count);
    if (TZ_WITH(format_caffe2) && session->variants)
        TZ_TRY(tz_variant_for(q.session, q.inputs, q.input_count, &session, q.err));
    run r = {{reserve},     session,        q.inputs,
             q.input_count, q.outputs,      q.output_count,
             q.err,         .stop = q.stop, .observers = &q.session->observers};
    tazza_status status =
        r.observers->count
            ? tz_observe(r.observers, tz_span_of_run(q.session, session->program->graph->name),
                         perform_and_report, &r, q.err)
            : tz_guard(perform_and_report, &r, q.err);
    for (size_t i = 0; status && r.created && i < q.output_count; i++) {
        if (!r.created[i]) continue;
        tazza_value_free(q.outputs[i]);
        q.outputs[i] = NULL;
    }
    if (status == TAZZA_NO_MEMORY && r.context && r.context->frame)
        tz_frame_explain_shortage(r.context->frame, q.err);
    tz_context_return(session, r.context);
    if (status == TAZZA_NO_MEMORY) tz_context_drop_idle(session); /* so that the next has room */
    return status;
}

static tazza_status run_with_state(tz_run_request q) {
    return q.session->state ? tz_state_run(q, run_graph) : run_graph(q);
}

tazza_status tazza_session_run(const tazza_session *session, tazza_value *const *inputs,
                               size_t input_count, tazza_value **outputs, size_t output_count,
                               tazza_error *err) {
    return tazza_session_run_until(session, NULL, inputs, input_count, outputs, output_count, err);
}

tazza_status tazza_session_run_until(const tazza_session *session, const tazza_event *stop,
                                     tazza_value *const *inputs, size_t input_count,
                                     tazza_value **outputs, size_t output_count, tazza_error *err) {
    if (!session || (input_count && !inputs) || (output_count && !outputs))
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the session, its inputs or its outputs are NULL");
    if (input_count > tz_port_count(session, TZ_INPUTS) ||
        output_count > tz_port_count(session, TZ_OUTPUTS))
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "found %zu inputs and %zu outputs; the model has %zu and %zu", input_count,
                       output_count, tz_port_count(session, TZ_INPUTS),
                       tz_port_count(session, TZ_OUTPUTS));
    const tz_run_request request = {session, stop, inputs, input_count, outputs, output_count, err};
    return tz_nest_of(session) ? tz_nest_run(request, run_with_state) : run_with_state(request);
}
