/* The tensors of tazza/device.h, as runs use them. */
#ifndef TZ_API_DEVICE_TENSOR_H
#define TZ_API_DEVICE_TENSOR_H

#include "api/site.h"
#include "api/value.h"

/* NULL for any other value. */
static inline tz_site *tz_site_of(const tazza_value *value) {
    return TZ_WITH(plugins) && value->owner && value->owner->on_site ? value->owner->on_site->site
                                                                     : NULL;
}

/* Gives one that the library made this type and shape. Its elements are then not set. */
tazza_status tz_site_reshape(tazza_value *value, const tz_data *shape, tazza_error *err);
/* Uploads a tensor of the host's. A wrapped value must have its shape. */
tazza_status tz_site_assign(tazza_value *value, const tz_data *from, tazza_error *err);
/* A copy in `arena`. */
tazza_status tz_site_fetch(tz_arena *arena, const tazza_value *value, tz_data *out,
                           tazza_error *err);

#endif
