#include "ops/image/codecs.h"

/* An unsigned number of up to 4 bytes, which are zeros past the file's end. */
static int64_t number_at(const tz_picture *p, int64_t at, int bytes, bool big_endian) {
    int64_t value = 0;
    for (int i = 0; i < bytes; i++)
        if (at + i < p->size)
            value |= (int64_t)p->file[at + i] << 8 * (big_endian ? bytes - 1 - i : i);
    return value;
}

/* Sample `index` of a row. Those of under 8 bits are packed from the top of each byte. */
static int64_t sample_at(const tz_picture *p, int64_t row, int64_t index, int bits,
                         bool big_endian) {
    const int64_t at = row + index * bits / 8;
    if (bits >= 8) return number_at(p, at, bits / 8, big_endian);
    return number_at(p, at, 1, false) >> (8 - bits - index * bits % 8) & ((1 << bits) - 1);
}

static uint8_t to_byte(int64_t value, int64_t most) {
    return most ? (uint8_t)((tz_min(value, most) * 510 + most) / (2 * most)) : 0;
}

/* False unless `room` bytes can hold the pixels, at `bits` each. */
static bool allocate(tz_picture *p, int64_t height, int64_t width, int64_t bits, int64_t room) {
    if (height < 1 || width < 1 || height > room * 8 / bits / width) return false;
    p->height = height;
    p->width = width;
    p->rgb = tz_arena_take(p->arena, (size_t)(height * width), 3);
    return true;
}

static bool refuse(tz_picture *p, const char *kind) {
    p->unsupported = kind;
    return false;
}

/* ---- BMP ---- */

static uint8_t masked(int64_t pixel, int64_t mask) {
    const int64_t unit = mask & -mask;
    return mask ? to_byte((pixel & mask) / unit, mask / unit) : 0;
}

bool tz_read_bmp(tz_picture *p) {
    enum { PLAIN = 0, BIT_FIELDS = 3, OLD_HEADER = 12 };
    const int64_t start = number_at(p, 10, 4, false), header = number_at(p, 14, 4, false);
    const bool old = header == OLD_HEADER;
    const int field = old ? 2 : 4;
    const int64_t width = (int32_t)number_at(p, 18, field, false);
    const int64_t signed_height = (int32_t)number_at(p, 18 + field, field, false);
    const int64_t height = signed_height < 0 ? -signed_height : signed_height;
    const int bits = (int)number_at(p, 20 + 2 * field, 2, false);
    const int64_t compression = old ? PLAIN : number_at(p, 30, 4, false);
    if (!bits || bits > 32 || (bits != 24 && bits & (bits - 1)) || width < 1) return false;
    if (compression != PLAIN && compression != BIT_FIELDS) return refuse(p, "a compressed BMP");
    const int64_t pitch = (width * bits + 31) / 32 * 4;
    if (height > (p->size - start) / pitch || !allocate(p, height, width, bits, p->size))
        return false;

    int64_t masks[3];
    for (int c = 0; c < 3; c++) {
        masks[c] = bits == 16 ? 0x7C00 >> 5 * c : 0xFF0000 >> 8 * c;
        if (compression == BIT_FIELDS && bits > 8) masks[c] = number_at(p, 54 + 4 * c, 4, false);
    }
    uint8_t *rgb = p->rgb;
    for (int64_t y = 0; y < height; y++) {
        const int64_t row = start + (signed_height < 0 ? y : height - 1 - y) * pitch;
        for (int64_t x = 0; x < width; x++) {
            int64_t pixel = sample_at(p, row, x, bits, false);
            if (bits <= 8) pixel = number_at(p, 14 + header + pixel * (old ? 3 : 4), 3, false);
            for (int c = 0; c < 3; c++) *rgb++ = masked(pixel, masks[c]);
        }
    }
    return true;
}

/* ---- PBM, PGM and PPM ---- */

/* The next number of at most `digits` digits, after spaces and comments; or -1. */
static int64_t read_decimal(const tz_picture *p, int64_t *at, int digits) {
    for (bool comment = false; *at < p->size; ++*at) {
        const uint8_t c = p->file[*at];
        comment = c == '#' || (comment && c != '\n' && c != '\r');
        if (!comment && c > ' ') break;
    }
    int64_t value = -1;
    for (; digits && *at < p->size && p->file[*at] >= '0' && p->file[*at] <= '9'; digits--)
        value = tz_max(value, 0) * 10 + (p->file[(*at)++] - '0');
    return value;
}

bool tz_read_pnm(tz_picture *p) {
    enum { DIGITS = 9 };
    const int kind = p->file[1] - '1', channels = kind % 3 == 2 ? 3 : 1;
    const bool text = kind < 3, bitmap = kind % 3 == 0;
    int64_t at = 2;
    const int64_t width = read_decimal(p, &at, DIGITS), height = read_decimal(p, &at, DIGITS);
    const int64_t most = bitmap ? 1 : read_decimal(p, &at, DIGITS);
    const int bits = bitmap ? 1 : most < 256 ? 8 : 16;
    if (most < 1 || most > UINT16_MAX || !allocate(p, height, width, bits, p->size)) return false;
    const int64_t pitch = (width * channels * bits + 7) / 8;
    if (!text && height > (p->size - at - 1) / pitch) return false;

    uint8_t *rgb = p->rgb;
    for (int64_t y = 0; y < height; y++) {
        for (int64_t i = 0; i < width * channels; i++) {
            const int64_t value = text ? read_decimal(p, &at, bitmap ? 1 : DIGITS)
                                       : sample_at(p, at + 1 + y * pitch, i, bits, true);
            if (value < 0) return false;
            for (int c = 0; c < 3 / channels; c++) *rgb++ = to_byte(bitmap ? !value : value, most);
        }
    }
    return true;
}

/* ---- TIFF ---- */

enum {
    TAG_WIDTH = 256,
    TAG_HEIGHT = 257,
    TAG_BITS = 258,
    TAG_COMPRESSION = 259,
    TAG_COLOURS = 262,
    TAG_FILL_ORDER = 266,
    TAG_STRIPS = 273,
    TAG_SAMPLES = 277,
    TAG_STRIP_ROWS = 278,
    TAG_PLANAR = 284,
    TAG_PALETTE = 320,
    TAG_TILE_WIDTH = 322,
    TAG_SAMPLE_FORMAT = 339,
};
enum { WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE };

typedef struct tiff_list {
    int64_t at, count;
    int bytes;
} tiff_list;

static bool is_big_endian(const tz_picture *p) { return p->file[0] == 'M'; }

/* A tag of the first image; an absent one is empty. */
static tiff_list find_tag(const tz_picture *p, int tag) {
    const bool big = is_big_endian(p);
    const int64_t directory = number_at(p, 4, 4, big), entries = number_at(p, directory, 2, big);
    for (int64_t i = 0; i < entries; i++) {
        const int64_t entry = directory + 2 + 12 * i, type = number_at(p, entry + 2, 2, big);
        if (number_at(p, entry, 2, big) != tag) continue;
        tiff_list list = {entry + 8, number_at(p, entry + 4, 4, big),
                          type == 1 ? 1 : 2 + 2 * (type != 3)};
        if (list.count * list.bytes > 4) list.at = number_at(p, list.at, 4, big);
        return list;
    }
    return (tiff_list){0};
}

static int64_t item(const tz_picture *p, tiff_list list, int64_t i, int64_t fallback) {
    if (i >= list.count) return fallback;
    return number_at(p, list.at + i * list.bytes, list.bytes, is_big_endian(p));
}

static int64_t tag_value(const tz_picture *p, int tag, int64_t fallback) {
    return item(p, find_tag(p, tag), 0, fallback);
}

bool tz_read_tiff(tz_picture *p) {
    const int64_t bits = tag_value(p, TAG_BITS, 1), samples = tag_value(p, TAG_SAMPLES, 1);
    const int64_t colours = tag_value(p, TAG_COLOURS, BLACK_IS_ZERO);
    const int64_t strip_rows = tag_value(p, TAG_STRIP_ROWS, UINT32_MAX);
    if (tag_value(p, TAG_COMPRESSION, 1) != 1) return refuse(p, "a compressed TIFF");
    if (tag_value(p, TAG_TILE_WIDTH, 0) || (samples > 1 && tag_value(p, TAG_PLANAR, 1) != 1))
        return refuse(p, "a TIFF in tiles or planes");
    if (colours > PALETTE || bits > 16 || bits & (bits - 1) ||
        tag_value(p, TAG_SAMPLE_FORMAT, 1) != 1 || tag_value(p, TAG_FILL_ORDER, 1) != 1)
        return refuse(p, "a TIFF of other than grey, RGB or palette samples of up to 16 bits");
    if (!bits || !strip_rows || samples < (colours == RGB ? 3 : 1) ||
        !allocate(p, tag_value(p, TAG_HEIGHT, 0), tag_value(p, TAG_WIDTH, 0), bits * samples,
                  p->size))
        return false;

    const tiff_list strips = find_tag(p, TAG_STRIPS), palette = find_tag(p, TAG_PALETTE);
    const int64_t pitch = (p->width * samples * bits + 7) / 8, most = ((int64_t)1 << bits) - 1;
    uint8_t *rgb = p->rgb;
    for (int64_t y = 0; y < p->height; y++) {
        const int64_t row = item(p, strips, y / strip_rows, p->size) + y % strip_rows * pitch;
        if (row + pitch > p->size) return false;
        for (int64_t x = 0; x < p->width; x++) {
            for (int c = 0; c < 3; c++) {
                const int64_t value = sample_at(p, row, x * samples + (colours == RGB ? c : 0),
                                                (int)bits, is_big_endian(p));
                *rgb++ = colours == PALETTE
                             ? (uint8_t)(item(p, palette, c * (most + 1) + value, 0) >> 8)
                             : to_byte(colours == WHITE_IS_ZERO ? most - value : value, most);
            }
        }
    }
    return true;
}
