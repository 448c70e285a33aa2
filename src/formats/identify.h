/* Telling people what the file is that they gave in place of a model. */
#ifndef TZ_FORMATS_IDENTIFY_H
#define TZ_FORMATS_IDENTIFY_H

#include "base/status.h"

/* Refuses a Git LFS pointer, which a clone leaves where a large file should be. */
tazza_status tz_refuse_lfs_pointer(tazza_string file, tazza_error *err);

/* What the first bytes show the file to be, such as "a PNG picture"; or NULL. */
const char *tz_identify(tazza_string file);

#endif
