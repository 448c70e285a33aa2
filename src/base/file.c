#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct tz_file {
    const char *path;
    const char *temporary; /* NULL unless it exists */
    FILE *stream;
    int failure; /* the first errno */
};

static void discard(void *argument) {
    tz_file *file = argument;
    if (file->stream) (void)fclose(file->stream);
    if (file->temporary) unlink(file->temporary);
    file->stream = NULL;
    file->temporary = NULL;
}

static tazza_status cannot_write(const char *path, int reason, tazza_error *err) {
    return tz_fail(err, TAZZA_BAD_FILE, "cannot write \"%s\": %s", path, strerror(reason));
}

tazza_status tz_file_create(tz_arena *arena, const char *path, tz_file **out, tazza_error *err) {
    *out = NULL;
    tz_file *file = TZ_NEW(arena, tz_file, 1);
    file->path = tz_strdup(arena, path);
    tz_arena_defer(arena, discard, file);
    /* Not mkstemp, whose files only their owner may read. */
    for (int attempt = 0; !file->stream; attempt++) {
        const char *name = tz_format(arena, "%s.%ld-%d.tmp", path, (long)getpid(), attempt);
        file->stream = fopen(name, "wbxe");
        if (file->stream) file->temporary = name;
        if (!file->stream && errno != EEXIST) return cannot_write(path, errno, err);
    }
    *out = file;
    return TAZZA_OK;
}

void tz_file_write(tz_file *file, const void *bytes, size_t size) {
    if (!file->failure && size && fwrite(bytes, 1, size, file->stream) != size)
        file->failure = errno;
}

tazza_status tz_file_commit(tz_file *file, tazza_error *err) {
    if (!file->failure && (fflush(file->stream) || fsync(fileno(file->stream)) ||
                           rename(file->temporary, file->path)))
        file->failure = errno;
    if (!file->failure) file->temporary = NULL;
    discard(file);
    return file->failure ? cannot_write(file->path, file->failure, err) : TAZZA_OK;
}
