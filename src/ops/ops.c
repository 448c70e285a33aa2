#include "ops/ops.h"

#include <string.h>

#define ADDRESS(name) &tz_op_##name,
static const tz_op *const ops[] = {TZ_ALL_OPS(ADDRESS) NULL};

/* Two letters rule out nearly all of a few hundred names, so this needs no index to be built. */
const tz_op *tz_op_find(const char *name) {
    if (!name[0]) return NULL;
    for (const tz_op *const *op = ops; *op; op++)
        if (!memcmp((*op)->name, name, 2) && !strcmp((*op)->name, name)) return *op;
    return NULL;
}

const tz_op *tz_op_at(size_t index) { return index < TZ_COUNT(ops) ? ops[index] : NULL; }
