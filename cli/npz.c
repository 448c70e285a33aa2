/* The directory is read here and zlib does the rest, because libzip cannot be linked in: Debian
 * has it only as a shared library that needs a TLS library. */
#include "npz.h"

#include <limits.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "formats/tensors/tensors.h"

enum {
    LOCAL_HEADER = 0x04034b50,
    DIRECTORY_ENTRY = 0x02014b50,
    DIRECTORY_END = 0x06054b50,
    DIRECTORY_END_64 = 0x06064b50,
    LOCATOR_64 = 0x07064b50,
    STORED = 0,
    DEFLATED = 8,
    BEST_RATIO = 1032, /* of deflate */
};

typedef struct archive {
    const uint8_t *bytes;
    size_t size;
} archive;

static bool holds(archive zip, uint64_t offset, uint64_t size) {
    return offset <= zip.size && size <= zip.size - offset;
}

/* Zero past the end. */
static uint64_t number(archive zip, uint64_t offset, int width) {
    uint64_t value = 0;
    if (holds(zip, offset, (uint64_t)width))
        while (width-- > 0) value = value << 8 | zip.bytes[offset + (uint64_t)width];
    return value;
}

static bool find_directory(archive zip, uint64_t *offset, uint64_t *count) {
    enum { END_SIZE = 22, LOCATOR_SIZE = 20 };
    for (size_t back = END_SIZE; back <= zip.size && back <= END_SIZE + UINT16_MAX; back++) {
        uint64_t end = zip.size - back, locator = end - LOCATOR_SIZE;
        if (number(zip, end, 4) != DIRECTORY_END) continue;
        *count = number(zip, end + 10, 2);
        *offset = number(zip, end + 16, 4);
        if (number(zip, locator, 4) != LOCATOR_64) return true;
        end = number(zip, locator + 8, 8);
        *count = number(zip, end + 32, 8);
        *offset = number(zip, end + 48, 8);
        return number(zip, end, 4) == DIRECTORY_END_64;
    }
    return false;
}

/* A 32-bit field that is full has its real value in the ZIP64 extension. */
static void widen_fields(archive extensions, uint64_t *const fields[3]) {
    enum { ZIP64 = 1 };
    for (uint64_t at = 0; holds(extensions, at, 4); at += 4 + number(extensions, at + 2, 2)) {
        if (number(extensions, at, 2) != ZIP64) continue;
        for (uint64_t i = 0, next = at + 4; i < 3; i++)
            if (*fields[i] == UINT32_MAX) {
                *fields[i] = number(extensions, next, 8);
                next += 8;
            }
    }
}

/* Moves `*at` to the next entry. */
static bool read_entry(tz_arena *arena, archive zip, uint64_t *at, cli_member *out) {
    enum { ENTRY_SIZE = 46, HEADER_SIZE = 30 };
    uint64_t entry = *at, name = entry + ENTRY_SIZE, header = number(zip, entry + 42, 4);
    uint64_t name_size = number(zip, entry + 28, 2), extra_size = number(zip, entry + 30, 2);
    if (number(zip, entry, 4) != DIRECTORY_ENTRY || !holds(zip, name, name_size + extra_size))
        return false;
    *at = name + name_size + extra_size + number(zip, entry + 32, 2);
    *out = (cli_member){
        .name = tz_strndup(arena, (const char *)zip.bytes + name, name_size),
        .method = number(zip, entry + 10, 2),
        .checksum = number(zip, entry + 16, 4),
        .packed_size = number(zip, entry + 20, 4),
        .size = number(zip, entry + 24, 4),
    };
    widen_fields((archive){zip.bytes + name + name_size, extra_size},
                 (uint64_t *[]){&out->size, &out->packed_size, &header});
    uint64_t data =
        header + HEADER_SIZE + number(zip, header + 26, 2) + number(zip, header + 28, 2);
    if (number(zip, header, 4) != LOCAL_HEADER || !holds(zip, data, out->packed_size)) return false;
    out->bytes = zip.bytes + data;
    out->offset = data;
    return true;
}

tazza_status cli_list_npz(tz_arena *arena, const uint8_t *bytes, size_t size, cli_members *out,
                          tazza_error *err) {
    archive zip = {bytes, size};
    uint64_t at, count;
    *out = (cli_members){0};
    if (!find_directory(zip, &at, &count))
        return tz_fail(err, TAZZA_BAD_FILE, "the .npz archive is cut off");
    for (uint64_t i = 0; i < count; i++) {
        cli_member member;
        if (!read_entry(arena, zip, &at, &member))
            return tz_fail(err, TAZZA_BAD_FILE, "the directory of the .npz archive is damaged");
        const char *ending = strrchr(member.name, '.');
        if (!ending || strcmp(ending, ".npy") != 0) continue;
        member.name = tz_strndup(arena, member.name, (size_t)(ending - member.name));
        TZ_PUSH(arena, *out, member);
    }
    if (out->count > 0) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "the file is a ZIP archive with no .npy array in it");
}

/* NULL if the member is damaged. */
static const uint8_t *unpack(tz_arena *arena, const cli_member *member) {
    if (member->method == STORED) return member->size == member->packed_size ? member->bytes : NULL;
    if (member->size / BEST_RATIO > member->packed_size) return NULL;
    uint8_t *bytes = tz_arena_take(arena, member->size, 1);
    z_stream stream = {.next_in = member->bytes, .next_out = bytes};
    int result = inflateInit2(&stream, -MAX_WBITS);
    while (result == Z_OK) {
        stream.avail_in = (uInt)tz_min((int64_t)(member->packed_size - stream.total_in), UINT_MAX);
        stream.avail_out = (uInt)tz_min((int64_t)(member->size - stream.total_out), UINT_MAX);
        result = inflate(&stream, Z_NO_FLUSH);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END && stream.total_out == member->size ? bytes : NULL;
}

tazza_status cli_check_method(const cli_member *member, tazza_error *err) {
    if (member->method == STORED || member->method == DEFLATED) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "array \"%s\" is compressed by ZIP method %d; expected deflate or none",
                   member->name, (int)member->method);
}

tazza_status cli_read_member(tz_arena *arena, const cli_member *member, tz_data *out,
                             tazza_error *err) {
    TZ_TRY(cli_check_method(member, err));
    tz_arena *scratch = tz_arena_child(arena);
    const uint8_t *bytes = unpack(scratch, member);
    if (!bytes || crc32_z(0, bytes, member->size) != member->checksum)
        return tz_fail(err, TAZZA_BAD_FILE, "array \"%s\" is damaged", member->name);
    tazza_status status = tz_read_npy(arena, bytes, member->size, out, err);
    tz_arena_release(scratch);
    return tz_blame(err, status, "array \"%s\"", member->name);
}
