#include "runtime/observer.h"

#include "base/clock.h"
#include "passes/fuse.h"

typedef struct attachment {
    tz_arena *arena;
    tz_observers *list;
    const tazza_observer *observer;
} attachment;

static tazza_status append(void *argument) {
    const attachment *a = argument;
    TZ_PUSH(a->arena, *a->list, a->observer);
    return TAZZA_OK;
}

tazza_status tz_observers_attach(tz_arena *arena, tz_observers *list,
                                 const tazza_observer *observer, tazza_error *err) {
    if (!observer) return tz_fail(err, TAZZA_BAD_ARGUMENT, "the observer is NULL");
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == observer)
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "the observer is attached already");
    return tz_guard(append, &(attachment){arena, list, observer}, err);
}

bool tz_observers_detach(tz_observers *list, const tazza_observer *observer) {
    size_t before = list->count;
    list->count = 0;
    for (size_t i = 0; i < before; i++)
        if (list->items[i] != observer) list->items[list->count++] = list->items[i];
    return list->count < before;
}

void tz_observers_start(const tz_observers *list, const tazza_span *span) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->start) list->items[i]->start(list->items[i]->context, span);
}

void tz_observers_stop(const tz_observers *list, const tazza_span *span) {
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i]->stop) list->items[i]->stop(list->items[i]->context, span);
}

tazza_span tz_span_of_run(const void *id, const char *name) {
    return (tazza_span){TAZZA_SPAN_RUN, id, name ? name : "", "", -1, "", .kernel = ""};
}

tazza_status tz_observe(const tz_observers *list, tazza_span span,
                        tazza_status (*body)(void *argument), void *argument, tazza_error *err) {
    span.start = tz_seconds();
    tz_observers_start(list, &span);
    span.status = tz_guard(body, argument, err);
    span.seconds = tz_seconds() - span.start;
    tz_observers_stop(list, &span);
    return span.status;
}

static tz_value **values_like(tz_arena *arena, const tz_data *const *data, int count) {
    tz_value **values = TZ_NEW(arena, tz_value *, count);
    for (int i = 0; i < count; i++) {
        if (!data[i]) continue;
        values[i] = TZ_NEW(arena, tz_value, 1);
        values[i]->fact = tz_fact_of(arena, data[i], false);
    }
    return values;
}

int64_t tz_call_multiply_adds(const tz_call *call) {
    bool fused = call->node->op == &tz_op_fused;
    tz_node node = *(fused ? tz_attr_graph(call->node, "body")->nodes.items[0] : call->node);
    if (!node.op->multiply_adds) return 0;
    node.inputs = values_like(call->scratch, call->in, node.input_count);
    node.outputs = values_like(call->scratch, (const tz_data *const *)call->out, node.output_count);
    tz_dim count = node.op->multiply_adds(call->scratch, &node);
    return tz_dim_is_const(count) ? count.value : 0;
}
