/* The caller's own operators, on abstract values. */
#ifndef TZ_API_CUSTOM_OPERATOR_H
#define TZ_API_CUSTOM_OPERATOR_H

#include "workspace/registry.h"

/* Sets each of `out` to what the type's `infer` says, or else to NULL. So is an absent input. */
tazza_status tz_infer_custom(tz_arena *arena, const tazza_operator_type *type, const tz_c2_op *def,
                             const tz_fact *const *in, const tz_fact **out, tazza_error *err);

#endif
