/* The tensors of tazza/device.h, as runs use them. */
#ifndef TZ_RUNTIME_CALL_SITE_TENSOR_H
#define TZ_RUNTIME_CALL_SITE_TENSOR_H

#include "runtime/call/site.h"
#include "runtime/call/value.h"

/* NULL for any other value. */
static inline tz_site *tz_site_of(const tazza_value *value) {
    return TZ_WITH(plugins) && value->owner && value->owner->on_site ? value->owner->on_site->site
                                                                     : NULL;
}

/* Refuses what a device cannot hold. */
tazza_status tz_site_check(const tz_data *data, tazza_error *err);
/* Makes it a tensor of this type and shape in `buffer`, which is NULL for an empty one. */
void tz_site_place(tazza_value *value, const tz_data *shape, void *buffer, size_t offset);
/* Gives one that the library made this type and shape. Its elements are then not set. */
tazza_status tz_site_reshape(tazza_value *value, const tz_data *shape, tazza_error *err);
/* Uploads a tensor of the host's. A wrapped value must have its shape. */
tazza_status tz_site_assign(tazza_value *value, const tz_data *from, tazza_error *err);
/* A copy in `arena`. */
tazza_status tz_site_fetch(tz_arena *arena, const tazza_value *value, tz_data *out,
                           tazza_error *err);

#endif
