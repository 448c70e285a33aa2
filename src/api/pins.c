#include "api/pins.h"

#include <string.h>

#include "api/abstract.h"
#include "infer/infer.h"

typedef struct pinner {
    tz_arena *arena;
    const tazza_input_shape *shapes;
    size_t shape_count;
    tazza_error *err;
} pinner;

static tazza_status find_input(const pinner *p, tz_graph *graph, const char *name, tz_port **out) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        *out = &graph->inputs.items[i];
        if (!strcmp((*out)->name, name)) return TAZZA_OK;
    }
    tz_fail(p->err, TAZZA_BAD_ARGUMENT, "there is no input \"%s\"; the model has %s", name,
            graph->inputs.count ? "" : "none");
    for (size_t i = 0; i < graph->inputs.count; i++)
        tz_explain(p->err, "%s\"%s\"", i ? ", " : "", graph->inputs.items[i].name);
    return TAZZA_BAD_ARGUMENT;
}

static tazza_status read_shape(pinner *p, const tazza_input_shape *shape, const tz_fact *declared,
                               tz_dim *dims) {
    if (declared->kind != TZ_FACT_TENSOR)
        return tz_fail(p->err, TAZZA_BAD_TYPE, "it is %s, and only a tensor has a shape",
                       tz_show(declared).text);
    if (shape->rank < 0 || shape->rank > TZ_MAX_RANK || (shape->rank && !shape->dims))
        return tz_fail(p->err, TAZZA_BAD_ARGUMENT, "the rank is %d; expected 0 to %d sizes",
                       shape->rank, TZ_MAX_RANK);
    if (declared->rank != TZ_UNKNOWN && declared->rank != shape->rank)
        return tz_fail(p->err, TAZZA_BAD_SHAPE, "the given shape has rank %d; expected %s",
                       shape->rank, tz_show(declared).text);
    for (int axis = 0; axis < shape->rank; axis++) {
        TZ_TRY(tz_dim_read(p->arena, shape->dims[axis], &dims[axis], p->err));
        if (!dims[axis].expr && dims[axis].value < 0)
            return tz_fail(p->err, TAZZA_BAD_SHAPE, "axis %d has a negative size", axis);
        /* As a file would spell it. */
        if (dims[axis].expr) dims[axis] = tz_dim_symbol(p->arena, shape->dims[axis].expression);
    }
    return TAZZA_OK;
}

static tazza_status pin(pinner *p, const tazza_input_shape *shape, tz_port *port, tz_table *pins) {
    const tz_fact *declared = port->declared ? port->declared : port->value->fact;
    bool optional = declared && declared->kind == TZ_FACT_OPTIONAL;
    declared = optional ? declared->items[0] : declared ? declared : &tz_fact_any;
    tz_dim *dims = TZ_NEW(p->arena, tz_dim, TZ_MAX_RANK);
    TZ_TRY(tz_blame(p->err, read_shape(p, shape, declared, dims), "input \"%s\"", port->name));
    for (int axis = 0; axis < declared->rank; axis++) {
        const char *name = tz_declared_name(declared->dims[axis]);
        if (name) tz_table_put(pins, name, strlen(name), &dims[axis]);
    }
    port->declared = tz_fact_tensor(p->arena, declared->dtype, shape->rank, dims);
    if (optional) port->declared = tz_fact_optional(p->arena, port->declared);
    return TAZZA_OK;
}

static tz_dim follow_pins(void *context, tz_dim d) {
    const tz_table *pins = context;
    const char *name = tz_declared_name(d);
    if (!name) return d;
    const tz_dim *pinned = tz_table_get(pins, name, strlen(name));
    if (pinned) return *pinned;
    tz_dim computed = tz_dim_parse(pins->arena, name, pins);
    return tz_dim_is_const(computed) ? computed : d;
}

static tazza_status pin_shapes(pinner *p, tz_graph *graph) {
    tz_table pins = {.arena = p->arena};
    bool *pinned = TZ_NEW(p->arena, bool, graph->inputs.count);
    for (size_t i = 0; i < p->shape_count; i++) {
        if (!p->shapes || !p->shapes[i].name)
            return tz_fail(p->err, TAZZA_BAD_ARGUMENT, "shape %zu has no name", i);
        tz_port *port = NULL;
        TZ_TRY(find_input(p, graph, p->shapes[i].name, &port));
        TZ_TRY(pin(p, &p->shapes[i], port, &pins));
        pinned[port - graph->inputs.items] = true;
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tz_port *port = &graph->inputs.items[i];
        if (!pinned[i] && port->declared)
            port->declared = tz_fact_change_dims(p->arena, port->declared, follow_pins, &pins);
    }
    return TAZZA_OK;
}

/* A template makes its graph for the given ranks, and for whatever types suit them. */
static tazza_status remake(pinner *p, const tz_document *document, tz_graph **out) {
    const tz_graph *graph = document->graph;
    const tz_fact *open = tz_fact_tensor(p->arena, TAZZA_UNDEFINED, TZ_UNKNOWN, NULL);
    const tz_fact **facts = TZ_NEW(p->arena, const tz_fact *, graph->inputs.count);
    for (size_t i = 0; p->shapes && i < p->shape_count && p->shapes[i].name; i++) {
        const tazza_input_shape *shape = &p->shapes[i];
        tz_port *port = NULL;
        tz_dim dims[TZ_MAX_RANK];
        TZ_TRY(find_input(p, document->graph, shape->name, &port));
        TZ_TRY(tz_blame(p->err, read_shape(p, shape, open, dims), "input \"%s\"", port->name));
        facts[port - graph->inputs.items] =
            tz_fact_tensor(p->arena, TAZZA_UNDEFINED, shape->rank, dims);
    }
    return document->origin->make(document->origin, p->arena, facts, out, p->err);
}

tazza_status tz_model_pin(tz_arena *arena, const tazza_model *model,
                          const tazza_input_shape *shapes, size_t count, tz_graph **out,
                          tazza_error *err) {
    pinner p = {arena, shapes, count, err};
    *out = model->document.graph;
    if (!count) return tz_model_require_graph(model, err);
    if (model->document.origin)
        TZ_TRY(remake(&p, &model->document, out));
    else
        *out = tz_graph_clone(arena, *out);
    return pin_shapes(&p, *out);
}
