/* Writes in place, to parameters and to other tensors. The graph only ever makes new values, and a
 * frame's state says which of them each written tensor has become. */
#include "formats/mindir/reader.h"

tz_mir_term *tz_mir_held(const tz_mir_reader *r, const tz_mir_term *state, int place) {
    return place < state->count && state->items[place] ? state->items[place]
                                                       : r->cells.items[place].first;
}

bool tz_mir_sees_cell(const tz_mir_reader *r, int place) {
    const tz_mir_frame *owner = r->cells.items[place].target->frame, *frame = r->frame;
    while (frame && frame != owner) frame = frame->outer;
    return frame == owner;
}

tz_mir_term *tz_mir_load(const tz_mir_reader *r, tz_mir_term *t) {
    return t->cell ? tz_mir_held(r, r->frame->state, t->cell - 1) : t;
}

tz_mir_term *tz_mir_snapshot(tz_mir_reader *r, tz_mir_term *t) {
    if (t->kind != TZ_MIR_TENSOR) return t;
    tz_mir_term *copy = tz_arena_copy(r->scratch, tz_mir_load(r, t), 1, sizeof *t);
    copy->is_parameter = false;
    return copy;
}

void tz_mir_add_cell(tz_mir_reader *r, tz_mir_term *target, tz_mir_term *first) {
    TZ_PUSH(r->scratch, r->cells, (tz_mir_cell){target, first});
    target->cell = (int)r->cells.count;
}

void tz_mir_write(tz_mir_reader *r, tz_mir_term *target, tz_mir_term *value) {
    if (!target->cell && target->is_parameter) TZ_PUSH(r->scratch, r->variables, target);
    if (!target->cell) tz_mir_add_cell(r, target, tz_mir_snapshot(r, target));
    const tz_mir_term *old = r->frame->state;
    const int count = (int)tz_max(old->count, target->cell);
    if (!tz_mir_spend(r, count / 16)) return;
    tz_mir_term *state = r->frame->state = tz_mir_make(r, TZ_MIR_STATE, count);
    for (int i = 0; i < old->count; i++) state->items[i] = old->items[i];
    state->items[target->cell - 1] = value;
}
