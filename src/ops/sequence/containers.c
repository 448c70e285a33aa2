#include "ops/sequence/containers.h"

tazza_status tz_infer_list(tz_infer *cx, int input, const tz_fact **list) {
    *list = cx->in[input];
    if ((*list)->kind == TZ_FACT_LIST) return TAZZA_OK;
    if ((*list)->kind != TZ_FACT_ANY)
        return tz_infer_fail(cx, TAZZA_BAD_TYPE, "input %d is %s, but must be a list", input,
                             tz_show(*list).text);
    *list = tz_list_of(cx->arena, TAZZA_UNDEFINED, TZ_UNKNOWN, &tz_fact_any);
    return TAZZA_OK;
}

tazza_status tz_any_item(tz_infer *cx, const tz_fact *list, const tz_fact **item) {
    int64_t count = list->length == TZ_UNKNOWN ? 1 : list->length;
    *item = count ? list->items[0] : &tz_fact_never;
    for (int64_t i = 1; i < count; i++)
        TZ_TRY(tz_infer_join(cx, item, list->items[i], "item", (int)i));
    return TAZZA_OK;
}

const tz_fact *tz_list_of(tz_arena *arena, tazza_dtype dtype, int64_t length, const tz_fact *item) {
    const tz_fact *items[TZ_MAX_LISTED_ITEMS];
    if (length > TZ_MAX_LISTED_ITEMS) length = TZ_UNKNOWN;
    for (int64_t i = 0; i < tz_max(length, 1); i++) items[i] = item;
    return tz_fact_list(arena, dtype, length, items);
}

tazza_status tz_infer_join(tz_infer *cx, const tz_fact **fact, const tz_fact *other,
                           const char *what, int index) {
    const tz_fact *joined;
    tazza_status status = tz_fact_join(cx->arena, *fact, other, &joined, cx->err);
    if (status)
        return tz_blame(cx->err, status, "%s: %s %d", tz_show_node(cx->node).text, what, index);
    *fact = joined;
    return TAZZA_OK;
}

tz_dim tz_only_element(const tz_fact *fact) {
    return fact && tz_fact_count(fact) == 1 ? tz_fact_element(fact, 0) : tz_dim_unknown();
}

tazza_status tz_call_require(const tz_call *call, int input, tazza_kind kind) {
    if (call->in[input]->kind == kind) return TAZZA_OK;
    return tz_call_fail(call, TAZZA_BAD_TYPE, "input %d is %s, but must be a %s", input,
                        tz_show_data(call->in[input]).text, kind == TAZZA_LIST ? "list" : "tensor");
}

tazza_status tz_call_single(const tz_call *call, const tz_data *data, const char *what,
                            int64_t *out) {
    *out = 0;
    if (data->kind != TAZZA_TENSOR || data->count != 1 ||
        !(tz_is_integer(data->dtype) || data->dtype == TAZZA_BOOL))
        return tz_call_fail(call, TAZZA_BAD_SHAPE, "%s is %s, but must be one integer or bool",
                            what, tz_show_data(data).text);
    *out = tz_get_i64(data, 0);
    return TAZZA_OK;
}

tz_data tz_call_keep(const tz_call *call, const tz_data *data) {
    if (data->kind != TAZZA_TENSOR)
        return (tz_data){
            .kind = data->kind, .dtype = data->dtype, .count = data->count, .data = data->data};
    return tz_tensor_view(data->dtype, data->rank, data->dims,
                          tz_arena_copy(call->results, data->data, tz_bytes(data), 1));
}
