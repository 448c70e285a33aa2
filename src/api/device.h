/* The caller's tensors in a back end's memory. */
#ifndef TZ_API_DEVICE_H
#define TZ_API_DEVICE_H

#include "runtime/session.h"

/* Whether the session can use such a value for one of its inputs or outputs. */
tazza_status tz_check_device_input(const tazza_session *session, size_t index,
                                   const tazza_value *value, tazza_error *err);
tazza_status tz_check_device_output(const tazza_session *session, size_t index,
                                    const tazza_value *value, tazza_value *const *inputs,
                                    size_t input_count, tazza_error *err);

#endif
