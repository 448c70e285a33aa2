#include "workspace/database.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "backends/plugin/plugin.h"
#include "workspace/workspace.h"

/* ---- minidb: records of two little-endian int32 sizes, then the key and the value ---- */

typedef struct minidb {
    const tz_storage *file;
    size_t offset;
} minidb;

static tazza_status minidb_read(void *cursor, bool rewind, tz_record *out, tazza_error *err) {
    minidb *db = cursor;
    int32_t sizes[2] = {0};
    if (rewind) db->offset = 0;
    const size_t left = db->file->size - db->offset;
    *out = (tz_record){0};
    if (!left) return TAZZA_OK;
    const char *at = (const char *)db->file->data + db->offset;
    if (left >= sizeof sizes) memcpy(sizes, at, sizeof sizes);
    const size_t size = sizeof sizes + (size_t)sizes[0] + (size_t)sizes[1];
    if (sizes[0] < 0 || sizes[1] < 0 || size > left)
        return tz_fail(err, TAZZA_BAD_FILE,
                       "the record at byte %zu is cut off, or this is not a minidb", db->offset);
    out->key = (tazza_string){at + sizeof sizes, (size_t)sizes[0]};
    out->value = (tazza_string){out->key.data + out->key.size, (size_t)sizes[1]};
    db->offset += size;
    return TAZZA_OK;
}

tazza_status tz_minidb_write(tz_file *file, const char *key, const tz_encoder *value,
                             tazza_error *err) {
    if (tz_encoded_size(value) > INT32_MAX)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "the record \"%s\" would pass 2 GiB; give a smaller chunk_size", key);
    const int32_t sizes[] = {(int32_t)strlen(key), (int32_t)tz_encoded_size(value)};
    tz_file_write(file, sizes, sizeof sizes);
    tz_file_write(file, key, strlen(key));
    tz_encoder_write(value, file);
    return TAZZA_OK;
}

/* ---- Readers ---- */

static tazza_status open_minidb(tz_arena *arena, tz_reader *reader, tazza_error *err) {
    static const tz_database_driver driver = {.read = minidb_read};
    tz_storage *file = NULL;
    TZ_TRY(tz_storage_open(arena, reader->path, &file, err));
    reader->cursor = tz_arena_copy(arena, &(minidb){.file = file}, 1, sizeof(minidb));
    reader->driver = &driver;
    return TAZZA_OK;
}

static tazza_status open_lmdb(tz_arena *arena, tz_reader *reader, tazza_error *err) {
    const void *entry = NULL;
    TZ_TRY(tz_plugin_find(arena, "lmdb", "tazza_database_entry", &entry, err));
    const tz_database_driver *driver = entry;
    if (!driver || strcmp(driver->version, TAZZA_VERSION) != 0)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "LMDB needs this version's libtazza-lmdb.so, which is built if LMDB's "
                       "headers are installed (liblmdb-dev)");
    TZ_TRY(tz_blame(err, driver->open(reader->path, &reader->cursor, err), "%s", reader->path));
    reader->driver = driver;
    return TAZZA_OK;
}

static void close_reader(void *argument) {
    tz_reader *reader = argument;
    if (reader->driver && reader->driver->close) reader->driver->close(reader->cursor);
    tz_monitor_close(&reader->monitor);
}

tazza_status tz_reader_open(tz_arena *arena, const char *type, const char *path, tz_reader **out,
                            tazza_error *err) {
    tz_reader *reader = *out = TZ_NEW(arena, tz_reader, 1);
    reader->type = tz_strdup(arena, type);
    reader->path = tz_strdup(arena, path);
    tz_arena_defer(arena, close_reader, reader);
    tz_monitor_open(&reader->monitor);
    if (!strcasecmp(type, "minidb")) return open_minidb(arena, reader, err);
    if (!strcasecmp(type, "lmdb")) return open_lmdb(arena, reader, err);
    return tz_fail(err, TAZZA_UNSUPPORTED, "db_type is \"%s\"; expected minidb or lmdb", type);
}

static void destroy_reader(void *reader) { tz_handle_free(((tz_reader *)reader)->arena); }

const tazza_object_type tz_reader_type = {"database reader", destroy_reader};

typedef struct opening {
    const char *type, *path;
    const tazza_allocator *allocator;
    tazza_error *err;
    tz_arena *arena;
    tz_reader *reader;
} opening;

static tazza_status open_alone(void *argument) {
    opening *o = argument;
    o->arena = tz_handle_arena(o->allocator);
    return tz_reader_open(o->arena, o->type, o->path, &o->reader, o->err);
}

tazza_status tz_blob_make_reader(tazza_blob *blob, const char *type, const char *path,
                                 int64_t shards, int64_t shard, tazza_error *err) {
    if (shard < 0 || shard >= shards)
        return tz_fail(err, TAZZA_BAD_MODEL, "there is no shard %" PRId64 " among %" PRId64, shard,
                       shards);
    opening o = {type, path, blob->allocator, .err = err};
    tazza_status status = tz_guard(open_alone, &o, err);
    if (status) {
        tz_handle_free(o.arena);
        return status;
    }
    o.reader->arena = o.arena;
    o.reader->shards = shards;
    o.reader->shard = shard;
    tazza_blob_set_object(blob, &tz_reader_type, o.reader);
    return TAZZA_OK;
}

static tazza_status advance(tz_reader *reader, bool rewind, int64_t steps, tz_record *out,
                            tazza_error *err) {
    do {
        TZ_TRY(reader->driver->read(reader->cursor, rewind, out, err));
        rewind = false;
    } while (out->value.data && --steps);
    return TAZZA_OK;
}

static tazza_status next_of_shard(tz_reader *reader, tz_record *out, tazza_error *err) {
    *out = (tz_record){0};
    if (reader->started) TZ_TRY(advance(reader, false, reader->shards, out, err));
    if (!out->value.data) TZ_TRY(advance(reader, true, reader->shard + 1, out, err));
    reader->started = out->value.data;
    if (reader->started) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_DATA, "it has no record%s",
                   reader->shard ? " of this shard" : "");
}

tazza_status tz_reader_next(tz_reader *reader, tz_record *out, tazza_error *err) {
    tz_enter(&reader->monitor);
    tazza_status status = next_of_shard(reader, out, err);
    tz_leave(&reader->monitor);
    return tz_blame(err, status, "%s", reader->path);
}
