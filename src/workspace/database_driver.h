/* What reads one kind of database. A library libtazza-KIND.so, which is built and shipped with this
 * one, defines it as `tazza_database_entry`. */
#ifndef TZ_WORKSPACE_DATABASE_DRIVER_H
#define TZ_WORKSPACE_DATABASE_DRIVER_H

#include "tazza/tazza.h"

typedef struct tz_record {
    tazza_string key, value; /* last until the cursor is closed; NULL past the last record */
} tz_record;

typedef struct tz_database_driver {
    const char *version; /* TAZZA_VERSION */
    tazza_status (*open)(const char *path, void **cursor, tazza_error *err);
    /* The first record if `rewind`, as on the first call, and else the next. */
    tazza_status (*read)(void *cursor, bool rewind, tz_record *out, tazza_error *err);
    void (*close)(void *cursor);
} tz_database_driver;

#endif
