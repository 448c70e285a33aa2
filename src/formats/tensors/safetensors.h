/* Safetensors: named tensors, after a JSON header that says where each lies. */
#ifndef TZ_FORMATS_TENSORS_SAFETENSORS_H
#define TZ_FORMATS_TENSORS_SAFETENSORS_H

#include "formats/formats.h"

typedef struct tz_named_tensor {
    const char *name;
    const tz_data *data;
} tz_named_tensor;

typedef struct tz_tensor_set {
    TZ_LIST(tz_named_tensor) tensors;
    TZ_LIST(tz_entry) metadata;
} tz_tensor_set;

bool tz_is_safetensors(tazza_string file);
/* The tensors point into the file, perhaps unaligned. `storage` holds it, or is NULL. */
tazza_status tz_read_safetensors(tz_arena *arena, tazza_string file, tz_storage *storage,
                                 tz_tensor_set *out, tazza_error *err);
/* Of types that the format has. `arena` is for temporary use. */
tazza_status tz_write_safetensors(tz_arena *arena, const tz_tensor_set *set, const char *path,
                                  tazza_error *err);

#endif
