/* Files that hold one value. What is read is a copy: aligned, in C order, and in the arena. */
#ifndef TZ_FORMATS_TENSORS_TENSORS_H
#define TZ_FORMATS_TENSORS_TENSORS_H

#include "tensor/data.h"

/* NumPy's .npy, versions 1 to 3, in either order of axes and of bytes. Text becomes UTF-8. */
tazza_status tz_read_npy(tz_arena *arena, const void *bytes, size_t size, tz_data *out,
                         tazza_error *err);
/* A type that NumPy lacks is widened, exactly, to float32, int8 or uint8. */
tazza_status tz_write_npy(tz_arena *arena, const tz_data *tensor, const char *path,
                          tazza_error *err);

/* A TensorProto, SequenceProto or MapProto, by `kind`, since the bytes do not say which they are;
 * if `optional`, also an OptionalProto of one. `name`, unless NULL, gets the value's own, or "". */
tazza_status tz_read_onnx_value(tz_arena *arena, const void *bytes, size_t size, tazza_kind kind,
                                bool optional, tz_data *out, const char **name, tazza_error *err);

#endif
