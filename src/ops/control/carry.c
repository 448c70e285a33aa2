/* The state of a loop lives in one of two arenas. A trip adds only what is new, so a list that
 * grows keeps its old tensors. Once most of the arena is dead, what lives moves to the other. */
#include "ops/control/body.h"

enum { SLACK = 4 << 10, OVERHEAD = 16 };

static size_t footprint(const tz_data *data) {
    size_t bytes = OVERHEAD;
    if (data->kind != TAZZA_TENSOR) {
        for (int64_t i = 0; i < data->count; i++)
            bytes += sizeof *data + footprint(&tz_items(data)[i]);
        return bytes;
    }
    for (int64_t i = 0; data->dtype == TAZZA_STRING && i < data->count; i++)
        bytes += OVERHEAD + tz_strings(data)[i].size;
    return bytes + tz_bytes(data);
}

static bool is_same(const tz_data *a, const tz_data *b) {
    return a->data == b->data && a->kind == b->kind && a->dtype == b->dtype &&
           a->count == b->count && tz_same_shape(a, b);
}

static tz_data copy(tz_carry *carry, const tz_data *data) {
    carry->used += footprint(data);
    return tz_data_copy(&carry->call->spare[carry->side], data);
}

/* `next`, sharing with `old` the whole, or the items at either end of a list. */
static tz_data update(tz_carry *carry, const tz_data *old, const tz_data *next) {
    if (is_same(old, next)) return *old;
    if (old->kind != TAZZA_LIST || next->kind != TAZZA_LIST) return copy(carry, next);
    tz_data *items =
        tz_arena_take(&carry->call->spare[carry->side], (size_t)next->count, sizeof *items);
    carry->used += OVERHEAD + (size_t)next->count * sizeof *items;
    for (int64_t i = 0; i < next->count; i++) {
        const tz_data *item = &tz_items(next)[i];
        int64_t from_end = i + old->count - next->count;
        bool kept = (i < old->count && is_same(&tz_items(old)[i], item)) ||
                    (from_end >= 0 && is_same(&tz_items(old)[from_end], item));
        items[i] = kept ? *item : copy(carry, item);
    }
    return (tz_data){.kind = TAZZA_LIST, .dtype = next->dtype, .count = next->count, .data = items};
}

void tz_carry_advance(tz_carry *carry, const tz_data *next) {
    size_t live = 0;
    for (int i = 0; i < carry->count; i++) live += footprint(&next[i]);
    bool moving = !carry->used || carry->used > live + live / 2 + SLACK;
    if (moving) {
        carry->side = !carry->side;
        carry->used = 0;
        tz_arena_reset(&carry->call->spare[carry->side]);
    }
    for (int i = 0; i < carry->count; i++)
        carry->values[i] =
            moving ? copy(carry, &next[i]) : update(carry, &carry->values[i], &next[i]);
}

void tz_carry_finish(const tz_carry *carry) {
    const tz_call *call = carry->call;
    for (int i = 0; i < carry->count; i++)
        if (call->out[i]) *call->out[i] = tz_data_copy(call->results, &carry->values[i]);
    /* Now rather than in the next run, which then has nothing to allocate. */
    tz_arena_reset(&call->spare[0]);
    tz_arena_reset(&call->spare[1]);
}
