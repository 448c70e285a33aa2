/* Bytes on a disk, read a part at a time, so that they need not fit in memory. */
#ifndef CLI_EXTENT_H
#define CLI_EXTENT_H

#include "npz.h"

/* It is closed with the arena that it was made in. Threads may read it at once. */
typedef struct cli_extent {
    int descriptor;
    int64_t start, size;
} cli_extent;

/* A file's content. A gzipped one, or a pipe, goes through a temporary file. */
tazza_status cli_extent_open(tz_arena *arena, const char *path, cli_extent *out, tazza_error *err);
tazza_status cli_extent_read(const cli_extent *extent, int64_t offset, int64_t size, void *to,
                             tazza_error *err);

/* An empty one in $TMPDIR, with no name, so that nothing is left however the program ends. */
tazza_status cli_extent_create(tz_arena *arena, cli_extent *out, tazza_error *err);
tazza_status cli_extent_append(cli_extent *extent, const void *bytes, int64_t size,
                               tazza_error *err);

/* The arrays of a .npz. Each one's `offset` is in the archive. */
tazza_status cli_extent_list(tz_arena *arena, const cli_extent *archive, cli_members *out,
                             tazza_error *err);
/* One of them, checked: where it lies, or inflated into a temporary file. */
tazza_status cli_extent_member(tz_arena *arena, const cli_extent *archive, const cli_member *member,
                               cli_extent *out, tazza_error *err);

#endif
