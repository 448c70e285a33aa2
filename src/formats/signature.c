#include "formats/signature.h"

#include <string.h>

#include "base/table.h"

const char *tz_signature_name(tz_arena *arena, tz_dim dim) {
    if (tz_dim_is_const(dim) || tz_dim_depends_on_data(dim)) return NULL;
    tz_text text = {.arena = arena};
    tz_dim_print(&text, dim);
    return text.data;
}

/* `names` leads from an input's dimension as inference spells it to the same as declared. */
static tz_dim merge_dims(const tz_table *names, tz_dim declared, tz_dim inferred) {
    if (tz_dim_is_const(inferred)) return inferred;
    const char *name = tz_signature_name(names->arena, inferred);
    if (!name || tz_signature_name(names->arena, declared)) return declared;
    const tz_dim *named = tz_table_get(names, name, strlen(name));
    return named ? *named : tz_dim_unknown();
}

static const tz_fact *merge_tensors(const tz_table *names, const tz_fact *declared,
                                    const tz_fact *inferred) {
    tazza_dtype dtype = inferred->dtype || !declared ? inferred->dtype : declared->dtype;
    if (inferred->rank == TZ_UNKNOWN)
        return tz_fact_tensor(names->arena, dtype, declared ? declared->rank : TZ_UNKNOWN,
                              declared ? declared->dims : NULL);
    tz_dim dims[TZ_MAX_RANK];
    bool fits = declared && declared->rank == inferred->rank;
    for (int i = 0; i < inferred->rank; i++)
        dims[i] = merge_dims(names, fits ? declared->dims[i] : tz_dim_unknown(), inferred->dims[i]);
    return tz_fact_tensor(names->arena, dtype, inferred->rank, dims);
}

static const tz_fact *any_item(tz_arena *arena, const tz_fact *list) {
    const tz_fact *item = list->length ? list->items[0] : &tz_fact_any;
    for (int64_t i = 1; i < list->length; i++)
        if (tz_fact_join(arena, item, list->items[i], &item, NULL)) item = &tz_fact_any;
    bool vague = item->kind == TZ_FACT_ANY || item->kind == TZ_FACT_NEVER;
    return vague && list->dtype ? tz_fact_tensor(arena, list->dtype, TZ_UNKNOWN, NULL) : item;
}

/* As deep as the facts are nested, which is limited where they are made. */
static const tz_fact *merge(const tz_table *names, const tz_fact *declared,
                            const tz_fact *inferred) {
    tz_arena *arena = names->arena;
    if (!inferred || inferred->kind == TZ_FACT_ANY || inferred->kind == TZ_FACT_NEVER ||
        inferred->kind == TZ_FACT_NONE)
        return declared ? declared : &tz_fact_any;
    bool wrapped = declared && declared->kind == TZ_FACT_OPTIONAL;
    if (declared && !wrapped && inferred->kind == TZ_FACT_OPTIONAL)
        return merge(names, declared, inferred->items[0]);
    if (wrapped || inferred->kind == TZ_FACT_OPTIONAL)
        return tz_fact_optional(
            arena, merge(names, wrapped ? declared->items[0] : declared,
                         inferred->kind == TZ_FACT_OPTIONAL ? inferred->items[0] : inferred));
    if (declared && declared->kind != inferred->kind) declared = NULL;
    if (inferred->kind == TZ_FACT_TENSOR) return merge_tensors(names, declared, inferred);
    if (inferred->kind != TZ_FACT_LIST) return inferred;
    const tz_fact *item =
        merge(names, declared ? declared->items[0] : NULL, any_item(arena, inferred));
    return tz_fact_list(arena, item->dtype, TZ_UNKNOWN, &item);
}

static void add_names(tz_table *names, const tz_fact *declared, const tz_fact *inferred) {
    if (!declared || !inferred || declared->kind != TZ_FACT_TENSOR ||
        inferred->kind != TZ_FACT_TENSOR || declared->rank != inferred->rank)
        return;
    for (int i = 0; i < declared->rank; i++) {
        const char *name = tz_signature_name(names->arena, inferred->dims[i]);
        if (name && tz_signature_name(names->arena, declared->dims[i]))
            tz_table_put(names, name, strlen(name), (void *)&declared->dims[i]);
    }
}

const tz_fact **tz_signature(tz_arena *arena, const tz_graph *graph, bool outputs) {
    const tz_port *ports = outputs ? graph->outputs.items : graph->inputs.items;
    size_t count = outputs ? graph->outputs.count : graph->inputs.count;
    tz_table names = {.arena = arena};
    for (size_t i = 0; outputs && i < graph->inputs.count; i++)
        add_names(&names, graph->inputs.items[i].declared, graph->inputs.items[i].value->fact);
    const tz_fact **facts = TZ_NEW(arena, const tz_fact *, count);
    for (size_t i = 0; i < count; i++)
        facts[i] = !outputs && ports[i].declared
                       ? ports[i].declared
                       : merge(&names, ports[i].declared, ports[i].value->fact);
    return facts;
}
