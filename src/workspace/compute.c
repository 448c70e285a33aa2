/* The kernel of every operator that has a translation: from blobs to a frame, and back. */
#include <string.h>

#include "workspace/registry.h"
#include "workspace/specialize.h"

/* A result goes straight to its blob, unless the run still needs what that holds. It is then staged
 * in spare memory, which the blob takes in exchange for its own; or an optimiser overwrites it. */
typedef struct delivery {
    bool is_input, is_repeated;
    bool is_staged, is_reserved, is_overwritten;
    tz_memory *stage;
} delivery;

typedef struct computation {
    tz_sink sink;
    tazza_operator *op;
    tz_specializer *specializer;
    delivery *deliveries;
    uint64_t run_count;
    /* Of the present run. */
    tz_lane *lane;
    tz_context *context;
    tazza_error *err;
} computation;

static void *reserve(tz_sink *sink, int output, const tz_data *shape) {
    const computation *c = (const computation *)sink;
    delivery *d = &c->deliveries[output];
    if (shape->dtype == TAZZA_STRING) return NULL;
    tazza_blob *blob = c->op->info.outputs[output];
    if (!d->is_staged) {
        d->is_reserved = true;
        return tz_blob_reshape(blob, shape);
    }
    if (d->is_overwritten && shape->dtype == blob->tensor.dtype &&
        shape->count == blob->tensor.count) {
        tz_blob_touch(blob);
        return blob->tensor.data;
    }
    d->stage = tz_lane_take(c->op->workspace->engine, c->lane, tz_bytes(shape));
    return tz_memory_data(d->stage);
}

static tazza_status create(tazza_operator *op, void **state, tazza_error *err) {
    (void)err;
    const tazza_operator_info *info = &op->info;
    computation *c = *state = TZ_NEW(op->arena, computation, 1);
    *c = (computation){.sink = {.reserve = reserve},
                       .op = op,
                       .specializer = tz_specializer_create(op),
                       .deliveries = TZ_NEW(op->arena, delivery, info->output_count)};
    for (size_t k = 0; k < info->output_count; k++) {
        for (size_t i = 0; i < info->input_count; i++)
            c->deliveries[k].is_input |= info->inputs[i] == info->outputs[k];
        for (size_t i = 0; i < info->output_count; i++)
            c->deliveries[k].is_repeated |= i != k && info->outputs[i] == info->outputs[k];
    }
    return TAZZA_OK;
}

static void return_context(computation *c) {
    if (c->context) tz_context_return(&c->specializer->compiled->session, c->context);
    c->context = NULL;
}

static tazza_status prepare_frame(computation *c, bool exactly) {
    const tazza_operator_info *info = &c->op->info;
    const tz_specializer *s = c->specializer;
    TZ_TRY(tz_specialize(c->specializer, exactly, c->err));
    const tazza_session *session = &s->compiled->session;
    tz_context_borrow(session, &c->context);
    for (size_t i = 0, next = 0; i < info->input_count; i++)
        if (!s->constant[i]) *tz_frame_input(c->context->frame, next++) = info->inputs[i]->tensor;
    if (exactly || tz_assumptions_hold(&session->assumptions, c->context->frame)) return TAZZA_OK;
    return_context(c);
    return prepare_frame(c, true); /* which says what is wrong with these sizes */
}

static void stage(computation *c, size_t output, const tz_data *result) {
    delivery *d = &c->deliveries[output];
    const tazza_blob *blob = c->op->info.outputs[output];
    if (result->dtype == TAZZA_STRING) {
        d->stage = tz_memory_of_strings(blob->allocator, result);
        return;
    }
    bool only_reshaped = d->is_input && !d->is_repeated && result->data == blob->tensor.data &&
                         result->dtype == blob->tensor.dtype && result->count == blob->tensor.count;
    if (d->stage || only_reshaped) return;
    memcpy(reserve(&c->sink, (int)output, result), result->data, tz_bytes(result));
}

/* A result may be a view of an input, so no input is overwritten before all results are safe. */
static void deliver(computation *c) {
    const tazza_operator_info *info = &c->op->info;
    for (size_t i = 0; i < info->output_count; i++) {
        const tz_data *result = tz_frame_output(c->context->frame, i);
        if (c->deliveries[i].is_staged)
            stage(c, i, result);
        else
            tz_blob_assign(info->outputs[i], result);
    }
    for (size_t i = 0; i < info->output_count; i++) {
        const tz_data *result = tz_frame_output(c->context->frame, i);
        delivery *d = &c->deliveries[i];
        if (d->stage)
            d->stage = tz_blob_exchange(info->outputs[i], result, d->stage);
        else if (d->is_staged)
            tz_blob_assign(info->outputs[i], result);
        tz_blob_quantize(info->outputs[i], c->specializer->compiled->int8[i]);
    }
}

static tazza_status compute(void *argument) {
    computation *c = argument;
    const tazza_operator *op = c->op;
    const tz_data *tensor;
    for (size_t i = 0; i < op->info.input_count; i++)
        TZ_TRY(tz_input_tensor(op, i, &tensor, c->err));
    TZ_TRY(prepare_frame(c, false));
    c->lane = tz_lane_borrow(op->workspace->engine);
    for (size_t i = 0; i < op->info.output_count; i++) {
        delivery *d = &c->deliveries[i];
        const tazza_blob *blob = op->info.outputs[i];
        const bool has_others = d->is_repeated || tz_blob_is_shared(blob);
        d->is_staged = d->is_input || has_others;
        d->is_overwritten = c->specializer->compiled->overwrites[i] && blob->memory && !has_others;
    }
    const tz_run_options options = {.stop = op->stop,
                                    .run_count = &c->run_count,
                                    .work = &c->lane->work,
                                    .work_allocator = tz_engine_allocator(op->workspace->engine)};
    if (tz_frame_run(c->context->frame, &c->sink, &options))
        return tz_pass_error(c->err, &c->context->err);
    c->run_count++;
    deliver(c);
    return TAZZA_OK;
}

/* The graph calls its one operator "node 0", and the report will name it better. */
static void drop_node_label(const tazza_operator *op, tazza_error *err) {
    const tz_node node = {.origin.op = op->info.type};
    const tz_label label = tz_show_node(&node);
    const size_t size = strlen(label.text);
    char *rest = err->message + size;
    if (!strncmp(err->message, label.text, size) && !strncmp(rest, ": ", 2))
        memmove(err->message, rest + 2, strlen(rest + 2) + 1);
}

static tazza_status run(tazza_operator *op, void *state, tazza_error *err) {
    computation *c = state;
    c->err = err;
    tazza_status status = tz_guard(compute, c, err);
    return_context(c);
    for (size_t i = 0; i < op->info.output_count; i++) {
        delivery *d = &c->deliveries[i];
        if (status && d->is_reserved) tz_blob_clear(op->info.outputs[i]); /* it is half written */
        tz_lane_give(c->lane, d->stage);
        d->stage = NULL;
        d->is_reserved = false;
    }
    tz_lane_return(op->workspace->engine, c->lane);
    c->lane = NULL;
    if (op->usage == TZ_USED_ONCE) {
        tz_specializer_forget(c->specializer);
        tz_engine_trim(op->workspace->engine);
    }
    if (status) drop_node_label(op, err);
    return status;
}

const tazza_operator_type tz_compiled_kernel = {.name = "", .create = create, .run = run};
