#include "ops/ops.h"

#include <string.h>

#include "graph/census.h"

#ifndef TZ_SMALL
#define TZ_KEPT_OPS TZ_ALL_OPS
#endif

#define ADDRESS(name) &tz_op_##name,
static const tz_op *const ops[] = {TZ_KEPT_OPS(ADDRESS) NULL};

typedef struct addition {
    const tz_op *op;
    const struct addition *older;
} addition;

static _Atomic(const addition *) additions;

void tz_op_register(tz_arena *arena, const tz_op *op) {
    additions = tz_arena_copy(arena, &(addition){op, additions}, 1, sizeof(addition));
}

/* Two letters rule out nearly all of a few hundred names, so this needs no index to be built. */
const tz_op *tz_op_find(const char *name) {
    if (!name[0]) return NULL;
    const tz_op *const *op = ops;
    while (*op && (memcmp((*op)->name, name, 2) != 0 || strcmp((*op)->name, name) != 0)) op++;
    tz_census_note(*op);
    for (const addition *added = additions; added && !*op; added = added->older)
        if (!strcmp(added->op->name, name)) return added->op;
    return *op;
}

const tz_op *tz_op_at(size_t index) { return index < TZ_COUNT(ops) ? ops[index] : NULL; }
