/* A public graph with its gradients. */
#include <limits.h>
#include <string.h>

#include "api/graph.h"
#include "graph/gradient.h"
#include "infer/infer.h"
#include "ops/differentiate.h"

typedef struct request {
    tz_value *const *wrt;
    size_t count;
    tazza_graph **out;
} request;

static tazza_status name_gradients(const tz_edit *e, const char **names) {
    const request *r = e->argument;
    tz_table taken = {.arena = e->scratch};
    const tz_graph *graph = e->graph->document.graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        tz_table_put(&taken, graph->outputs.items[i].name, strlen(graph->outputs.items[i].name),
                     &taken);
    for (size_t i = 0; i < r->count; i++) {
        if (!r->wrt[i] || !tz_edge_of(e->graph, r->wrt[i]))
            return tz_fail(e->err, TAZZA_BAD_ARGUMENT,
                           "edge %zu is NULL, or belongs to another graph", i);
        if (!r->wrt[i]->name)
            return tz_fail(e->err, TAZZA_BAD_ARGUMENT,
                           "edge %zu needs a name, for its gradient to be called after", i);
        const char *name = names[i] = tz_format(e->scratch, "%s_grad", r->wrt[i]->name);
        if (tz_table_get(&taken, name, strlen(name)) ||
            tz_table_get(&e->graph->by_name, name, strlen(name)))
            return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the name \"%s\" is in use", name);
        tz_table_put(&taken, name, strlen(name), &taken);
    }
    return TAZZA_OK;
}

static tazza_status find_copy(const tz_edit *e, tz_value *const *copies, const tz_value *edge,
                              tz_value **out) {
    size_t i = 0;
    while (e->graph->edges.items[i]->value != edge) i++;
    *out = copies[i];
    if (copies[i]->fact) return TAZZA_OK;
    return tz_fail(e->err, TAZZA_BAD_ARGUMENT, "the edge \"%s\" was removed",
                   edge->name ? edge->name : "?");
}

static tazza_status add_gradients(tz_edit *e) {
    const request *r = e->argument;
    tz_arena *arena = e->scratch;
    const char **names = TZ_NEW(arena, const char *, r->count);
    tz_value **wrt = TZ_NEW(arena, tz_value *, r->count), **copies = NULL, *y = NULL;
    tz_value **gradients = TZ_NEW(arena, tz_value *, r->count);
    tz_graph *graph = NULL;
    TZ_TRY(name_gradients(e, names));
    TZ_TRY(tz_graph_checked(arena, e->graph, &graph, &copies, e->err));
    tz_interpreter *interpreter = tz_interpreter_create(arena, e->err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(interpreter, graph));
    TZ_TRY(find_copy(e, copies, e->edge, &y));
    for (size_t i = 0; i < r->count; i++) TZ_TRY(find_copy(e, copies, r->wrt[i], &wrt[i]));

    tz_builder b = tz_builder_make(interpreter, graph);
    TZ_TRY(tz_differentiate(&b, &y, NULL, 1, wrt, (int)r->count, gradients));
    for (size_t i = 0; i < r->count; i++) {
        tz_value *d =
            gradients[i] ? tz_emit(&b, TZ_IN(gradients[i]), "Identity") : tz_emit_zeros(&b, wrt[i]);
        d->name = names[i];
        TZ_PUSH(arena, graph->outputs, (tz_port){names[i], .value = d});
    }
    TZ_TRY(b.status);
    tz_graph_group_variables(arena, graph);
    const tz_document document = tz_document_around(arena, &e->graph->document, graph);
    return tz_graph_from_document(&e->graph->arena.allocator, &document, r->out, e->err);
}

tazza_status tazza_graph_differentiate(const tazza_graph *graph, const tazza_edge *y,
                                       tazza_edge *const *wrt, size_t count, tazza_graph **out,
                                       tazza_error *err) {
    if (out) *out = NULL;
    if (!out || (count && !wrt) || count > INT_MAX)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "wrt or out is NULL, or the count is too large");
    tz_edit e = {(tazza_graph *)graph, err, .edge = (tz_value *)y,
                 .argument = &(request){(tz_value *const *)wrt, count, out}};
    return tz_graph_perform(add_gradients, TZ_NEEDS_EDGE | TZ_ONLY_READS, &e);
}
