/* Writing an expression into one tensor, around any overlap. */
#ifndef TZ_EXPR_STORE_H
#define TZ_EXPR_STORE_H

#include "base/arena.h"
#include "expr/node.h"

/* A place for an expression that is freed with the arena. */
tazza_expr **tz_lazy_holder(tz_arena *arena);

/* Declares `name` as the expression `made`, which `arena` frees, and returns if it failed. */
#define TZ_HOLD(name, made)                           \
    tazza_expr **name##_slot = tz_lazy_holder(arena); \
    const tazza_expr *(name) = *name##_slot = (made); \
    TZ_TRY(tazza_expr_check(name, err))

/* `source` has the type and shape of the tensor `target`. */
tazza_status tz_lazy_store(tz_arena *arena, const tazza_expr *target, const tazza_expr *source,
                           tazza_error *err);
/* The same into dense, aligned memory that `source` does not read. */
tazza_status tz_lazy_write(tz_arena *arena, const tazza_expr *source, void *data, tazza_error *err);
/* Replaces `*x` by a tensor in the arena, with the elements that it has now. */
tazza_status tz_lazy_snapshot(tz_arena *arena, const tazza_expr **x, tazza_error *err);

#endif
