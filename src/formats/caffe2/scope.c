#include "formats/caffe2/scope.h"

#include <string.h>

#include "infer/infer.h"

void tz_c2_blob_bind(tz_c2_scope *scope, const char *name, tz_c2_blob blob) {
    tz_table_put(&scope->blobs, name, strlen(name),
                 tz_arena_copy(scope->b.arena, &blob, 1, sizeof blob));
}

static tz_value *capture(tz_c2_scope *scope, tz_value *outer) {
    tz_builder *b = &scope->b;
    if (outer->fact->kind == TZ_FACT_NEVER) return outer; /* which nothing may read */
    if (outer->constant)
        return tz_constant_create(b->arena, b->graph, outer->name, outer->constant);
    tz_value *inner = tz_value_create(b->arena, b->graph, outer->name);
    inner->fact = outer->fact;
    TZ_PUSH(b->arena, scope->captures, (tz_c2_capture){outer, inner});
    return inner;
}

tz_c2_blob *tz_c2_blob_find(tz_c2_scope *scope, const char *name) {
    tz_c2_blob *blob = tz_table_get(&scope->blobs, name, strlen(name));
    if (blob || !scope->outer || !(blob = tz_c2_blob_find(scope->outer, name))) return blob;
    tz_c2_blob_bind(scope, name,
                    (tz_c2_blob){capture(scope, blob->value), blob->int8, .freed = blob->freed,
                                 .guess = blob->guess});
    return tz_table_get(&scope->blobs, name, strlen(name));
}

static bool same_layout(const tz_fact *a, const tz_fact *b) {
    if (a->dtype != b->dtype || a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!tz_dim_equal(a->dims[axis], b->dims[axis])) return false;
    return true;
}

/* Caffe2 keeps a blob's memory when its size stays, and the other names of that memory see this. */
void tz_c2_blob_write(tz_c2_scope *scope, const char *name, tz_c2_blob blob) {
    tz_c2_blob *old = tz_table_get(&scope->blobs, name, strlen(name));
    if (old && old->shared && !blob.freed && same_layout(old->value->fact, blob.value->fact))
        *old = (tz_c2_blob){blob.value, blob.int8, .shared = true};
    else
        tz_c2_blob_bind(scope, name, blob);
    TZ_PUSH(scope->b.arena, scope->written, name);
}

void tz_c2_scope_open(tz_c2_scope *scope, tz_arena *arena, const tz_c2_request *request,
                      tazza_error *err) {
    tz_graph *graph = tz_graph_create(arena, NULL);
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    *scope = (tz_c2_scope){.b = tz_builder_make(interpreter, graph),
                           .translation = TZ_NEW(arena, tz_c2_translation, 1),
                           .device = request->device,
                           .blobs.arena = arena};
    for (size_t i = 0; i < request->input_count; i++) {
        const tz_c2_port *port = &request->inputs[i];
        const tz_data *constant = port->fact ? port->fact->value : NULL;
        tz_value *value = constant ? tz_constant_create(arena, graph, port->name, constant)
                                   : tz_value_create(arena, graph, port->name);
        if (!constant)
            TZ_PUSH(arena, graph->inputs,
                    (tz_port){.name = port->name, .value = value, .declared = port->fact});
        tz_c2_blob_bind(scope, port->name, (tz_c2_blob){.value = value, .int8 = port->int8});
    }
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
}
