/* Making, reading and copying abstract values. */
#include "abstract/fact.h"

#include <string.h>

const tz_fact tz_fact_any = {.kind = TZ_FACT_ANY, .rank = TZ_UNKNOWN};
const tz_fact tz_fact_never = {.kind = TZ_FACT_NEVER, .rank = TZ_UNKNOWN};
const tz_fact tz_fact_none = {.kind = TZ_FACT_NONE, .rank = TZ_UNKNOWN};

/* ---- Making ---- */

tz_fact *tz_fact_copy(tz_arena *arena, const tz_fact *fact) {
    return tz_arena_copy(arena, fact, 1, sizeof *fact);
}

tz_fact *tz_fact_tensor(tz_arena *arena, tazza_dtype dtype, int rank, const tz_dim *dims) {
    tz_fact *fact = tz_arena_take(arena, 1, sizeof *fact + (size_t)tz_max(rank, 0) * sizeof *dims);
    tz_dim *own = (tz_dim *)(fact + 1);
    for (int axis = 0; axis < rank; axis++) own[axis] = dims ? dims[axis] : tz_dim_unknown();
    *fact = (tz_fact){.kind = TZ_FACT_TENSOR, .dtype = dtype, .rank = rank, .dims = own};
    return fact;
}

tz_fact *tz_fact_scalar(tz_arena *arena, tazza_dtype dtype) {
    tz_fact *fact = tz_fact_tensor(arena, dtype, 0, NULL);
    fact->kind = TZ_FACT_SCALAR;
    return fact;
}

int64_t tz_fact_item_count(const tz_fact *fact) {
    switch (fact->kind) {
    case TZ_FACT_TUPLE:
    case TZ_FACT_LIST: return fact->length == TZ_UNKNOWN ? 1 : fact->length;
    case TZ_FACT_MAP: return fact->length == TZ_UNKNOWN ? 2 : 2 * fact->length;
    case TZ_FACT_FUNCTION: return fact->length;
    case TZ_FACT_OPTIONAL:
    case TZ_FACT_REFERENCE: return 1;
    default: return 0;
    }
}

tz_fact *tz_fact_container(tz_arena *arena, tz_fact_kind kind, int64_t length,
                           const tz_fact *const *items) {
    tz_fact fact = {.kind = kind, .rank = TZ_UNKNOWN, .length = length};
    fact.items = tz_arena_copy(arena, items, (size_t)tz_fact_item_count(&fact), sizeof(tz_fact *));
    return tz_fact_copy(arena, &fact);
}

tz_fact *tz_fact_list(tz_arena *arena, tazza_dtype dtype, int64_t length,
                      const tz_fact *const *items) {
    tz_fact *fact = tz_fact_container(arena, TZ_FACT_LIST, length, items);
    fact->dtype = dtype;
    return fact;
}

tz_fact *tz_fact_map(tz_arena *arena, const tz_fact *key, const tz_fact *value) {
    return tz_fact_container(arena, TZ_FACT_MAP, TZ_UNKNOWN, (const tz_fact *[]){key, value});
}

tz_fact *tz_fact_optional(tz_arena *arena, const tz_fact *item) {
    if (item->kind == TZ_FACT_NEVER) item = &tz_fact_none;
    if (item->kind == TZ_FACT_NONE || item->kind == TZ_FACT_ANY || item->kind == TZ_FACT_OPTIONAL)
        return tz_fact_copy(arena, item);
    return tz_fact_container(arena, TZ_FACT_OPTIONAL, 1, &item);
}

static tz_fact *map_of(tz_arena *arena, const tz_data *map) {
    const tz_data *values = &tz_items(map)[1];
    const tz_fact *value = &tz_fact_any;
    if (values->kind == TAZZA_TENSOR)
        value = tz_fact_scalar(arena, values->dtype);
    else if (values->dtype)
        value = tz_fact_tensor(arena, values->dtype, TZ_UNKNOWN, NULL);
    return tz_fact_map(arena, tz_fact_scalar(arena, tz_items(map)->dtype), value);
}

tz_fact *tz_fact_of(tz_arena *arena, const tz_data *data, bool with_value) {
    tz_fact *fact;
    if (data->kind == TAZZA_TENSOR) {
        tz_dim dims[TZ_MAX_RANK];
        for (int axis = 0; axis < data->rank; axis++) dims[axis] = tz_dim_of(data->dims[axis]);
        fact = tz_fact_tensor(arena, data->dtype, data->rank, dims);
    } else if (data->kind == TAZZA_LIST || (TZ_WITH(format_mindir) && data->kind == TAZZA_TUPLE)) {
        const tz_fact **items = TZ_NEW(arena, const tz_fact *, data->count);
        for (int64_t i = 0; i < data->count; i++)
            items[i] = tz_fact_of(arena, &tz_items(data)[i], with_value);
        fact = tz_fact_list(arena, data->dtype, data->count, items);
        if (data->kind != TAZZA_LIST) fact->kind = TZ_FACT_TUPLE;
    } else {
        fact = data->kind == TAZZA_MAP ? map_of(arena, data) : tz_fact_copy(arena, &tz_fact_none);
    }
    fact->value = with_value ? data : NULL;
    return fact;
}

/* ---- Reading ---- */

bool tz_fact_is_static(const tz_fact *fact, int64_t *dims) {
    if (fact->kind != TZ_FACT_TENSOR || fact->rank == TZ_UNKNOWN) return false;
    for (int axis = 0; axis < fact->rank; axis++) {
        if (fact->dims[axis].expr) return false;
        if (dims) dims[axis] = fact->dims[axis].value;
    }
    return true;
}

int64_t tz_fact_count(const tz_fact *fact) {
    int64_t dims[TZ_MAX_RANK], count = 0;
    if (fact->kind == TZ_FACT_SCALAR) return 1;
    if (!tz_fact_is_static(fact, dims)) return TZ_UNKNOWN;
    return tz_count_elements(fact->rank, dims, &count) ? count : TZ_UNKNOWN;
}

tz_dim tz_fact_element(const tz_fact *fact, int64_t index) {
    if (fact->elements && index >= 0 && index < tz_fact_count(fact)) return fact->elements[index];
    const tz_data *value = fact->value;
    if (!value || value->kind != TAZZA_TENSOR || index < 0 || index >= value->count ||
        !(tz_is_integer(value->dtype) || value->dtype == TAZZA_BOOL))
        return tz_dim_unknown();
    int64_t element = tz_get_i64(value, index);
    return value->dtype == TAZZA_UINT64 && element < 0 ? tz_dim_unknown() : tz_dim_of(element);
}

/* ---- Changing ---- */

const tz_fact *tz_fact_settle(tz_arena *arena, const tz_fact *fact) {
    int64_t dims[TZ_MAX_RANK];
    if (!fact->elements || fact->value || !tz_fact_is_static(fact, dims)) return fact;
    int64_t count = tz_fact_count(fact);
    for (int64_t i = 0; i < count; i++)
        if (fact->elements[i].expr) return fact;
    tz_fact *settled = tz_fact_copy(arena, fact);
    settled->value = tz_tensor_create(arena, fact->dtype, fact->rank, dims);
    for (int64_t i = 0; i < count; i++) {
        tz_set_i64(settled->value, i, fact->elements[i].value);
        if (tz_get_i64(settled->value, i) != fact->elements[i].value) settled->elements = NULL;
    }
    return settled;
}

static const tz_dim *change_each(tz_arena *arena, const tz_dim *dims, int64_t count,
                                 tz_dim_change *change, void *context) {
    tz_dim *changed = NULL;
    for (int64_t i = 0; i < count; i++) {
        tz_dim d = change(context, dims[i]);
        if (d.expr == dims[i].expr && d.value == dims[i].value) continue;
        if (!changed) changed = tz_arena_copy(arena, dims, (size_t)count, sizeof *dims);
        changed[i] = d;
    }
    return changed ? changed : dims;
}

const tz_fact *tz_fact_change_dims(tz_arena *arena, const tz_fact *fact, tz_dim_change *change,
                                   void *context) {
    if (fact->value) return fact;
    tz_fact changed = *fact;
    changed.dims = change_each(arena, fact->dims, fact->rank, change, context);
    if (fact->elements)
        changed.elements = change_each(arena, fact->elements, tz_fact_count(fact), change, context);
    const tz_fact **items = NULL;
    for (int64_t i = 0, count = tz_fact_item_count(fact); i < count; i++) {
        const tz_fact *item = tz_fact_change_dims(arena, fact->items[i], change, context);
        if (item == fact->items[i]) continue;
        if (!items) items = tz_arena_copy(arena, fact->items, (size_t)count, sizeof(tz_fact *));
        items[i] = item;
        changed.items = items;
    }
    if (changed.dims == fact->dims && changed.elements == fact->elements && !items) return fact;
    return tz_fact_settle(arena, tz_fact_copy(arena, &changed));
}

static const tz_dim *clone_dims(tz_arena *arena, const tz_dim *dims, int64_t count) {
    tz_dim *copy = TZ_NEW(arena, tz_dim, tz_max(count, 0));
    for (int64_t i = 0; i < count; i++) copy[i] = tz_dim_clone(arena, dims[i]);
    return copy;
}

const tz_fact *tz_fact_clone(tz_arena *arena, const tz_fact *fact) {
    tz_fact *copy = tz_fact_copy(arena, fact);
    int64_t count = tz_fact_item_count(fact);
    const tz_fact **items = TZ_NEW(arena, const tz_fact *, count);
    for (int64_t i = 0; i < count; i++) items[i] = tz_fact_clone(arena, fact->items[i]);
    copy->items = items;
    copy->name = tz_strdup(arena, fact->name);
    copy->dims = clone_dims(arena, fact->dims, fact->rank);
    if (fact->elements) copy->elements = clone_dims(arena, fact->elements, tz_fact_count(fact));
    if (fact->value) copy->value = tz_data_keep(arena, fact->value, false);
    return copy;
}
