#include "formats/mindir/term.h"

tz_mir_term *tz_mir_term_make(tz_arena *arena, tz_mir_kind kind, tz_mir_term *const *items,
                              int count) {
    tz_mir_term *t = TZ_NEW(arena, tz_mir_term, 1);
    *t = (tz_mir_term){kind, &tz_fact_any, .count = count,
                       .items = TZ_NEW(arena, tz_mir_term *, count)};
    for (int i = 0; items && i < count; i++) t->items[i] = items[i];
    return t;
}

tz_mir_term *tz_mir_constant(tz_arena *arena, tz_mir_kind kind, const tz_data *data) {
    tz_mir_term *t = tz_mir_term_make(arena, kind, NULL, 0);
    t->data = data;
    t->fact = tz_fact_of(arena, data, true);
    return t;
}

const char *tz_mir_kind_name(const tz_mir_term *t) {
    static const char *const names[] = {
        [TZ_MIR_NONE] = "None",
        [TZ_MIR_TENSOR] = "a tensor",
        [TZ_MIR_SCALAR] = "a number",
        [TZ_MIR_SEQUENCE] = "a sequence of varying length",
        [TZ_MIR_TUPLE] = "a tuple",
        [TZ_MIR_LIST] = "a list",
        [TZ_MIR_STRING] = "a string",
        [TZ_MIR_TYPE] = "a type",
        [TZ_MIR_MONAD] = "a monad",
        [TZ_MIR_FUNCTION] = "a function",
        [TZ_MIR_PRIMITIVE] = "a primitive",
        [TZ_MIR_CHOICE] = "a function that depends on data",
        [TZ_MIR_STATE] = "a state",
        [TZ_MIR_JUMP] = "the end of a loop",
        [TZ_MIR_NEVER] = "never computed",
    };
    return names[t->kind];
}
