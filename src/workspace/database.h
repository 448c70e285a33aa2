/* Reading the records of a database, and writing those of a minidb. */
#ifndef TZ_WORKSPACE_DATABASE_H
#define TZ_WORKSPACE_DATABASE_H

#include "base/thread.h"
#include "formats/encoder.h"
#include "workspace/blob.h"
#include "workspace/database_driver.h"

typedef struct tz_reader {
    const char *type, *path;
    const tz_database_driver *driver;
    void *cursor;
    tz_arena *arena; /* its own, if it is in a blob */
    int64_t shards, shard;
    tz_monitor monitor; /* guards the cursor */
    bool started;
} tz_reader;

extern const tazza_object_type tz_reader_type;

/* It is closed with the arena. */
tazza_status tz_reader_open(tz_arena *arena, const char *type, const char *path, tz_reader **out,
                            tazza_error *err);
/* Of every `shards` records, the reader takes the one at `shard`. */
tazza_status tz_blob_make_reader(tazza_blob *blob, const char *type, const char *path,
                                 int64_t shards, int64_t shard, tazza_error *err);
/* The next record of its shard, which starts again after its last. Threads may share the reader. */
tazza_status tz_reader_next(tz_reader *reader, tz_record *out, tazza_error *err);

tazza_status tz_minidb_write(tz_file *file, const char *key, const tz_encoder *value,
                             tazza_error *err);

#endif
