#include "runtime/call/ports.h"

#include "formats/signature.h"

static void spell_type(tz_text *text, const tz_fact *fact) {
    switch (fact->kind) {
    case TZ_FACT_OPTIONAL:
    case TZ_FACT_LIST:
        tz_text_add(text, fact->kind == TZ_FACT_LIST ? "seq(" : "optional(");
        spell_type(text, fact->items[0]);
        break;
    case TZ_FACT_MAP:
        tz_text_add(text, "map(%s,", tz_dtype(fact->items[0]->dtype)->onnx_name);
        spell_type(text, fact->items[1]);
        break;
    default: tz_text_add(text, "tensor(%s", tz_dtype(fact->dtype)->onnx_name);
    }
    tz_text_add(text, ")");
}

static tazza_dtype innermost_dtype(const tz_fact *fact) {
    while (fact->kind == TZ_FACT_OPTIONAL || fact->kind == TZ_FACT_LIST ||
           fact->kind == TZ_FACT_MAP)
        fact = fact->items[fact->kind == TZ_FACT_MAP];
    return fact->dtype;
}

static tazza_port describe(tz_arena *arena, const tz_port *port, const tz_fact *fact) {
    tz_text type = {.arena = arena};
    spell_type(&type, fact);
    bool optional = fact->kind == TZ_FACT_OPTIONAL;
    if (optional) fact = fact->items[0];
    int rank = fact->kind == TZ_FACT_TENSOR ? fact->rank : TZ_UNKNOWN;
    int64_t *dims = TZ_NEW(arena, int64_t, tz_max(rank, 0));
    const char **names = TZ_NEW(arena, const char *, tz_max(rank, 0));
    for (int i = 0; i < rank; i++) {
        dims[i] = tz_dim_is_const(fact->dims[i]) ? fact->dims[i].value : -1;
        names[i] = tz_signature_name(arena, fact->dims[i]);
    }
    return (tazza_port){
        .name = tz_strdup(arena, port->name),
        .type = type.data,
        .kind = fact->kind == TZ_FACT_LIST  ? TAZZA_LIST
                : fact->kind == TZ_FACT_MAP ? TAZZA_MAP
                                            : TAZZA_TENSOR,
        .dtype = innermost_dtype(fact),
        .rank = rank,
        .dims = dims,
        .dim_names = names,
        .optional = optional,
        .has_default = port->fallback != NULL,
        .scale = port->scale,
        .zero_point = port->zero_point,
    };
}

const tazza_port *tz_ports_describe(tz_arena *arena, const tz_graph *graph, bool outputs) {
    const tz_port *ports = outputs ? graph->outputs.items : graph->inputs.items;
    size_t count = outputs ? graph->outputs.count : graph->inputs.count;
    tz_arena *scratch = tz_arena_child(arena);
    const tz_fact **facts = tz_signature(scratch, graph, outputs);
    tazza_port *described = TZ_NEW(arena, tazza_port, count);
    for (size_t i = 0; i < count; i++) described[i] = describe(arena, &ports[i], facts[i]);
    tz_arena_release(scratch);
    return described;
}
