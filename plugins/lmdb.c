/* libtazza-lmdb.so: reads LMDB databases for Load and TensorProtosDBInput. */
#include <errno.h>
#include <lmdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "workspace/database_driver.h"

typedef struct reader {
    MDB_env *environment;
    MDB_txn *transaction;
    MDB_cursor *cursor;
} reader;

enum { SHORT_FILE = -1 }; /* neither an errno nor one of LMDB's codes */

static const char *reason(int code) {
    if (code != SHORT_FILE) return mdb_strerror(code);
    return "data.mdb lacks its last pages. Either it is cut off, or they held only deleted "
           "records, and then `mdb_copy -c` makes a copy that can be read";
}

static tazza_status outcome(int code, tazza_error *err) {
    if (!code) return TAZZA_OK;
    if (err) {
        err->status = TAZZA_BAD_FILE;
        (void)snprintf(err->message, sizeof err->message, "LMDB: %s", reason(code));
    }
    return TAZZA_BAD_FILE;
}

static void close_reader(void *cursor) {
    reader *r = cursor;
    if (r->cursor) mdb_cursor_close(r->cursor);
    if (r->transaction) mdb_txn_abort(r->transaction);
    if (r->environment) mdb_env_close(r->environment);
    free(r);
}

/* LMDB maps the file and trusts it to be whole. It never writes pages that one transaction both
 * takes and frees, but its list of those may itself lie in what was cut off. */
static int check_length(MDB_env *environment) {
    MDB_envinfo info;
    MDB_stat pages;
    mdb_filehandle_t descriptor;
    struct stat file;
    int code = mdb_env_info(environment, &info);
    if (!code) code = mdb_env_stat(environment, &pages);
    if (!code) code = mdb_env_get_fd(environment, &descriptor);
    if (code || fstat(descriptor, &file)) return code ? code : errno;
    return info.me_last_pgno < (size_t)file.st_size / pages.ms_psize ? 0 : SHORT_FILE;
}

/* Without locks, one process may open a database many times, and its folder may be read-only. */
static int start(reader *r, const char *path) {
    MDB_dbi table;
    int code = mdb_env_create(&r->environment);
    /* LMDB raises this to the size in use. Else it maps what the writer reserved: 1 TB for Caffe2.
     */
    if (!code) code = mdb_env_set_mapsize(r->environment, 1 << 20);
    if (!code) code = mdb_env_open(r->environment, path, MDB_RDONLY | MDB_NOTLS | MDB_NOLOCK, 0);
    if (!code) code = check_length(r->environment);
    if (!code) code = mdb_txn_begin(r->environment, NULL, MDB_RDONLY, &r->transaction);
    if (!code) code = mdb_dbi_open(r->transaction, NULL, 0, &table);
    return code ? code : mdb_cursor_open(r->transaction, table, &r->cursor);
}

static tazza_status open_reader(const char *path, void **cursor, tazza_error *err) {
    reader *r = calloc(1, sizeof *r);
    const int code = r ? start(r, path) : ENOMEM;
    if (code && r) close_reader(r);
    *cursor = code ? NULL : r;
    return outcome(code, err);
}

static tazza_status read_record(void *cursor, bool rewind, tz_record *out, tazza_error *err) {
    MDB_val key, value;
    const int code =
        mdb_cursor_get(((reader *)cursor)->cursor, &key, &value, rewind ? MDB_FIRST : MDB_NEXT);
    *out = (tz_record){0};
    if (!code) *out = (tz_record){{key.mv_data, key.mv_size}, {value.mv_data, value.mv_size}};
    return outcome(code == MDB_NOTFOUND ? 0 : code, err);
}

TAZZA_API const tz_database_driver tazza_database_entry = {TAZZA_VERSION, open_reader, read_record,
                                                           close_reader};
