/* Blobs that several names or threads share. */
#ifndef TZ_WORKSPACE_SHARING_H
#define TZ_WORKSPACE_SHARING_H

#include "workspace/blob.h"

extern const tazza_object_type tz_mutex_type;

tazza_status tz_blob_make_mutex(tazza_blob *blob, tazza_error *err);

#endif
