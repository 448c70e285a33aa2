#include "picture.h"

#include <inttypes.h>
#include <string.h>

tazza_status cli_picture_create(tz_arena *arena, int64_t height, int64_t width, int64_t channels,
                                cli_picture *out, tazza_error *err) {
    if (width > 0 && height > CLI_MAX_PIXELS / width)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "a picture of %" PRId64 "x%" PRId64 " is over the limit of %d pixels",
                       height, width, CLI_MAX_PIXELS);
    uint8_t *pixels = tz_arena_take(arena, (size_t)(height * width), (size_t)channels);
    *out = (cli_picture){height, width, channels, pixels};
    return TAZZA_OK;
}

void cli_set_channels(tz_arena *arena, cli_picture *picture, int64_t channels) {
    if (picture->channels == channels) return;
    int64_t count = picture->height * picture->width;
    const uint8_t *from = picture->pixels;
    uint8_t *to = tz_arena_take(arena, (size_t)count, (size_t)channels);
    if (channels == 3)
        for (int64_t i = 0; i < count; i++) memset(to + 3 * i, from[i], 3);
    else /* the luma of ITU-R BT.601, in 16-bit fixed point */
        for (int64_t i = 0; i < count; i++, from += 3)
            to[i] = (uint8_t)((19595 * from[0] + 38470 * from[1] + 7471 * from[2] + 32768) >> 16);
    picture->pixels = to;
    picture->channels = channels;
}

/* An EXIF block is a TIFF file. */
typedef struct tiff {
    const uint8_t *bytes;
    size_t size;
} tiff;

/* Zero past the end. */
static size_t read_number(tiff file, size_t offset, size_t width) {
    if (offset > file.size || width > file.size - offset) return 0;
    size_t number = 0;
    for (size_t i = 0; i < width; i++)
        number = number << 8 | file.bytes[offset + (file.bytes[0] == 'M' ? i : width - 1 - i)];
    return number;
}

static size_t find_orientation(tiff file) {
    enum { MAGIC = 42, ENTRY_SIZE = 12, ORIENTATION_TAG = 0x112, TYPE_LONG = 4 };
    if (read_number(file, 2, 2) != MAGIC) return 0;
    size_t directory = read_number(file, 4, 4), count = read_number(file, directory, 2);
    for (size_t i = 0; i < count; i++) {
        size_t entry = directory + 2 + i * ENTRY_SIZE;
        if (read_number(file, entry, 2) == ORIENTATION_TAG)
            return read_number(file, entry + 8,
                               read_number(file, entry + 2, 2) == TYPE_LONG ? 4 : 2);
    }
    return 0;
}

void cli_turn_upright(tz_arena *arena, cli_picture *picture, const uint8_t *exif, size_t size) {
    /* The flips are of the stored rows and columns. */
    static const struct {
        bool flip_rows, flip_columns, transpose;
    } turns[] = {
        [2] = {0, 1, 0}, [3] = {1, 1, 0}, [4] = {1, 0, 0}, [5] = {0, 0, 1},
        [6] = {1, 0, 1}, [7] = {1, 1, 1}, [8] = {0, 1, 1},
    };
    size_t orientation = find_orientation((tiff){exif, size});
    if (orientation < 2 || orientation >= TZ_COUNT(turns)) return;

    cli_picture stored = *picture;
    bool transpose = turns[orientation].transpose;
    picture->height = transpose ? stored.width : stored.height;
    picture->width = transpose ? stored.height : stored.width;
    uint8_t *to = picture->pixels =
        tz_arena_take(arena, (size_t)(stored.height * stored.width), (size_t)stored.channels);
    for (int64_t y = 0; y < picture->height; y++)
        for (int64_t x = 0; x < picture->width; x++) {
            int64_t row = transpose ? x : y, column = transpose ? y : x;
            if (turns[orientation].flip_rows) row = stored.height - 1 - row;
            if (turns[orientation].flip_columns) column = stored.width - 1 - column;
            const uint8_t *from = stored.pixels + (row * stored.width + column) * stored.channels;
            for (int64_t c = 0; c < stored.channels; c++) *to++ = from[c];
        }
}
