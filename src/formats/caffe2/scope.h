/* The blobs of a net while it is translated: which value each name holds now. */
#ifndef TZ_FORMATS_CAFFE2_SCOPE_H
#define TZ_FORMATS_CAFFE2_SCOPE_H

#include "formats/caffe2/context.h"

typedef struct tz_c2_blob {
    tz_value *value;
    tz_c2_int8 int8;
} tz_c2_blob;

typedef struct tz_c2_scope {
    tz_builder b;
    const tz_c2_device *device;
    tz_table blobs;
} tz_c2_scope;

/* NULL if there is none of that name. */
const tz_c2_blob *tz_c2_blob_find(tz_c2_scope *scope, const char *name);
void tz_c2_blob_set(tz_c2_scope *scope, const char *name, tz_c2_blob blob);

/* Checks and translates one operator. An error stays in the scope's builder. */
void tz_c2_translate_op(tz_c2_scope *scope, const tz_c2_op *op, int position);

#endif
