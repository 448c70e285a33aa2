/* Writing a file whole or not at all. */
#ifndef TZ_BASE_FILE_H
#define TZ_BASE_FILE_H

#include "base/arena.h"

typedef struct tz_file tz_file;

/* Starts a temporary file beside `path`. Unless committed, it is removed with the arena, on the
 * same thread. A device or a pipe is written to directly. */
tazza_status tz_file_create(tz_arena *arena, const char *path, tz_file **out, tazza_error *err);
/* A failure is kept, and reported by tz_file_commit. */
void tz_file_write(tz_file *file, const void *bytes, size_t size);
/* Finds out whether the disk has room, so that files that belong together fail together. */
tazza_status tz_file_flush(tz_file *file, tazza_error *err);
/* Flushes the file and renames it to its path, with the permissions of the one that it replaces. */
tazza_status tz_file_commit(tz_file *file, tazza_error *err);

/* For the handler of a fatal signal: removes this thread's temporary files. */
void tz_file_remove_unfinished(void);

#endif
