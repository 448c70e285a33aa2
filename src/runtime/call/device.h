/* The caller's tensors in a back end's memory. */
#ifndef TZ_RUNTIME_CALL_DEVICE_H
#define TZ_RUNTIME_CALL_DEVICE_H

#include "runtime/session.h"

/* Give such a value to a frame of the session's, as an input or as the target of an output. One of
 * tazza/device.h that it cannot use in place is fetched, or is left without a target. */
tazza_status tz_set_device_input(const tazza_session *session, tz_frame *frame, size_t index,
                                 const tazza_value *value, tazza_error *err);
tazza_status tz_set_device_output(const tazza_session *session, tz_frame *frame, size_t index,
                                  const tazza_value *value, tazza_value *const *inputs,
                                  size_t input_count, tazza_error *err);

#endif
