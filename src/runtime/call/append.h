/* A key-value cache that grows in place. Where an output is an input with more concatenated to it,
 * and the caller gives for both the start of one buffer, only what is new gets written. */
#ifndef TZ_RUNTIME_CALL_APPEND_H
#define TZ_RUNTIME_CALL_APPEND_H

#include "runtime/frame.h"

/* The index of the input that `output` extends in place in this run, or -1. */
int64_t tz_extended_input(const tz_program *program, size_t output, const tazza_value *value,
                          tazza_value *const *inputs, size_t input_count);

/* A caller's tensor where it lies. */
tz_data tz_value_in_place(const tazza_value *value);

#endif
