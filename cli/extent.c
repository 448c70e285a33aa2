#include "extent.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "files.h"

enum { CHUNK = 1 << 16 };

static void close_descriptor(void *descriptor) {
    if (*(int *)descriptor >= 0) close(*(int *)descriptor);
}

static int *hold_descriptor(tz_arena *arena) {
    int *descriptor = tz_arena_copy(arena, &(int){-1}, 1, sizeof(int));
    tz_arena_defer(arena, close_descriptor, descriptor);
    return descriptor;
}

tazza_status cli_extent_read(const cli_extent *extent, int64_t offset, int64_t size, void *to,
                             tazza_error *err) {
    for (int64_t done = 0; done < size;) {
        const ssize_t got = pread(extent->descriptor, (char *)to + done, (size_t)(size - done),
                                  extent->start + offset + done);
        if (got <= 0)
            return tz_fail(err, TAZZA_BAD_FILE, "%s",
                           got ? strerror(errno) : "the file has become shorter");
        done += got;
    }
    return TAZZA_OK;
}

/* ---- Temporary files ---- */

static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : P_tmpdir;
}

static tazza_status no_room(tazza_error *err) {
    return tz_fail(err, TAZZA_BAD_FILE, "cannot unpack it in %s: %s; TMPDIR names another folder",
                   temporary_folder(), strerror(errno));
}

tazza_status cli_extent_create(tz_arena *arena, cli_extent *out, tazza_error *err) {
    char *path = cli_join(arena, temporary_folder(), "tazza-XXXXXX");
    int *descriptor = hold_descriptor(arena);
    *out = (cli_extent){.descriptor = *descriptor = mkostemp(path, O_CLOEXEC)};
    return *descriptor < 0 || unlink(path) ? no_room(err) : TAZZA_OK;
}

tazza_status cli_extent_append(cli_extent *extent, const void *bytes, int64_t size,
                               tazza_error *err) {
    for (int64_t done = 0; done < size;) {
        const ssize_t put =
            write(extent->descriptor, (const char *)bytes + done, (size_t)(size - done));
        if (put < 0) return no_room(err);
        done += put;
    }
    extent->size += size;
    return TAZZA_OK;
}

/* zlib passes on as it is what is not gzipped. */
static tazza_status unzip(tz_arena *arena, int descriptor, cli_extent *out, tazza_error *err) {
    TZ_TRY(cli_extent_create(arena, out, err));
    gzFile file = gzdopen(dup(descriptor), "rb");
    if (!file) return tz_fail(err, TAZZA_BAD_FILE, "%s", strerror(errno));
    char chunk[CHUNK];
    tazza_status status = TAZZA_OK;
    for (int got; !status && (got = gzread(file, chunk, sizeof chunk)) > 0;)
        status = cli_extent_append(out, chunk, got, err);
    int code;
    gzerror(file, &code);
    if (!status && code)
        status = tz_fail(err, TAZZA_BAD_FILE, "%s",
                         code == Z_ERRNO       ? strerror(errno)
                         : code == Z_BUF_ERROR ? "the gzipped file is cut off"
                                               : "the gzipped file is damaged");
    gzclose(file);
    return status;
}

tazza_status cli_extent_open(tz_arena *arena, const char *path, cli_extent *out, tazza_error *err) {
    int *descriptor = hold_descriptor(arena);
    struct stat info;
    if ((*descriptor = open(path, O_RDONLY | O_CLOEXEC)) < 0 || fstat(*descriptor, &info))
        return tz_fail(err, TAZZA_BAD_FILE, "%s", strerror(errno));
    if (S_ISCHR(info.st_mode)) return tz_fail(err, TAZZA_BAD_FILE, "it is a device, not a file");
    *out = (cli_extent){*descriptor, 0, info.st_size};
    char magic[2] = "";
    if (S_ISREG(info.st_mode) && (cli_extent_read(out, 0, sizeof magic, magic, NULL) ||
                                  memcmp(magic, "\x1f\x8b", sizeof magic) != 0))
        return TAZZA_OK;
    return unzip(arena, *descriptor, out, err);
}

/* ---- Archives ---- */

static void unmap(void *argument) {
    const tazza_string *file = argument;
    if (file->data != MAP_FAILED) munmap((void *)file->data, file->size);
}

tazza_status cli_extent_list(tz_arena *arena, const cli_extent *archive, cli_members *out,
                             tazza_error *err) {
    tz_arena *mapping = tz_arena_child(arena);
    tazza_string *file = TZ_NEW(mapping, tazza_string, 1);
    *file = (tazza_string){MAP_FAILED, (size_t)archive->size};
    tz_arena_defer(mapping, unmap, file);
    file->data = mmap(NULL, file->size, PROT_READ, MAP_PRIVATE, archive->descriptor, 0);
    if (file->data == MAP_FAILED) return tz_fail(err, TAZZA_BAD_FILE, "%s", strerror(errno));
    TZ_TRY(cli_list_npz(arena, (const uint8_t *)file->data, file->size, out, err));
    for (size_t i = 0; i < out->count; i++) out->items[i].bytes = NULL;
    tz_arena_release(mapping);
    return TAZZA_OK;
}

static tazza_status sum_stored(const cli_extent *stored, uLong *checksum, tazza_error *err) {
    Bytef chunk[CHUNK];
    for (int64_t at = 0; at < stored->size; at += CHUNK) {
        const int64_t size = tz_min(CHUNK, stored->size - at);
        TZ_TRY(cli_extent_read(stored, at, size, chunk, err));
        *checksum = crc32(*checksum, chunk, (uInt)size);
    }
    return TAZZA_OK;
}

/* Stops early where the bytes are damaged, or inflate to more than `most`. */
static tazza_status inflate_all(const cli_extent *packed, uint64_t most, cli_extent *out,
                                uLong *checksum, tazza_error *err) {
    Bytef from[CHUNK], to[CHUNK];
    z_stream stream = {0};
    tazza_status status = TAZZA_OK;
    int result = inflateInit2(&stream, -MAX_WBITS);
    while (!status && result == Z_OK && stream.total_out <= most) {
        if (!stream.avail_in) {
            const int64_t at = (int64_t)stream.total_in;
            stream.next_in = from;
            stream.avail_in = (uInt)tz_min(CHUNK, packed->size - at);
            if ((status = cli_extent_read(packed, at, stream.avail_in, from, err))) break;
        }
        stream.next_out = to;
        stream.avail_out = CHUNK;
        result = inflate(&stream, Z_NO_FLUSH);
        *checksum = crc32(*checksum, to, CHUNK - stream.avail_out);
        status = cli_extent_append(out, to, CHUNK - stream.avail_out, err);
    }
    inflateEnd(&stream);
    return status;
}

tazza_status cli_extent_member(tz_arena *arena, const cli_extent *archive, const cli_member *member,
                               cli_extent *out, tazza_error *err) {
    TZ_TRY(cli_check_method(member, err));
    const cli_extent packed = {archive->descriptor, (int64_t)member->offset,
                               (int64_t)member->packed_size};
    uLong checksum = 0;
    *out = packed;
    if (member->method == Z_DEFLATED) {
        TZ_TRY(cli_extent_create(arena, out, err));
        TZ_TRY(inflate_all(&packed, member->size, out, &checksum, err));
    } else {
        TZ_TRY(sum_stored(&packed, &checksum, err));
    }
    if ((uint64_t)out->size == member->size && checksum == member->checksum) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "array \"%s\" is damaged", member->name);
}
