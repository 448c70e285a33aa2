/* JPEG, through libjpeg-turbo. */
#include "picture.h"

#include <setjmp.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

enum { EXIF_MARKER = JPEG_APP0 + 1 };

typedef struct decoder {
    struct jpeg_decompress_struct info; /* first, so that the callbacks can find the rest */
    struct jpeg_error_mgr errors;
    jmp_buf escape;
    tazza_error *err;
} decoder;

static void destroy(void *argument) { jpeg_destroy_decompress(&((decoder *)argument)->info); }

static void fail(j_common_ptr info) {
    decoder *d = (decoder *)info;
    char reason[JMSG_LENGTH_MAX];
    info->err->format_message(info, reason);
    if (info->err->msg_code == JWRN_JPEG_EOF)
        tz_fail(d->err, TAZZA_BAD_FILE, "the JPEG picture is cut off");
    else
        tz_fail(d->err, TAZZA_BAD_FILE, "cannot decode the JPEG picture: %s", reason);
    longjmp(d->escape, 1);
}

/* Where pixels are lost, libjpeg only warns, and makes some up. */
static void warn(j_common_ptr info, int level) {
    int code = info->err->msg_code;
    if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                      code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
        fail(info);
}

/* Samples are stored as Adobe does, with 255 for no ink. */
static void inks_to_rgb(cli_picture *picture) {
    const uint8_t *from = picture->pixels;
    uint8_t *to = picture->pixels;
    for (int64_t i = 0; i < picture->height * picture->width; i++, from += 4) {
        int light = from[3];
        for (int c = 0; c < 3; c++) *to++ = (uint8_t)((from[c] * light + 127) / 255);
    }
    picture->channels = 3;
}

static tazza_status decode(tz_arena *arena, decoder *d, const uint8_t *bytes, size_t size,
                           cli_picture *out) {
    struct jpeg_decompress_struct *info = &d->info;
    jpeg_create_decompress(info);
    jpeg_mem_src(info, bytes, size);
    jpeg_save_markers(info, EXIF_MARKER, 0xffff);
    jpeg_read_header(info, TRUE);
    jpeg_calc_output_dimensions(info);
    if (info->out_color_space == JCS_UNKNOWN)
        return tz_fail(d->err, TAZZA_UNSUPPORTED,
                       "the JPEG picture has %d channels; expected 1, 3 or 4",
                       info->num_components);
    TZ_TRY(cli_picture_create(arena, info->output_height, info->output_width,
                              info->output_components, out, d->err));
    jpeg_start_decompress(info);
    while (info->output_scanline < info->output_height) {
        uint8_t *row = out->pixels + info->output_scanline * out->width * out->channels;
        jpeg_read_scanlines(info, &row, 1);
    }
    if (out->channels == 4) inks_to_rgb(out);

    static const char exif[] = "Exif\0";
    for (jpeg_saved_marker_ptr marker = info->marker_list; marker; marker = marker->next)
        if (marker->data_length >= sizeof exif && !memcmp(marker->data, exif, sizeof exif)) {
            cli_turn_upright(arena, out, marker->data + sizeof exif,
                             marker->data_length - sizeof exif);
            break;
        }
    return TAZZA_OK;
}

tazza_status cli_read_jpeg(tz_arena *arena, const uint8_t *bytes, size_t size, cli_picture *out,
                           tazza_error *err) {
    decoder *volatile d = TZ_NEW(arena, decoder, 1);
    d->err = err;
    d->info.err = jpeg_std_error(&d->errors);
    d->errors.error_exit = fail;
    d->errors.emit_message = warn;
    tz_arena_defer(arena, destroy, d);
    if (setjmp(d->escape)) return TAZZA_BAD_FILE;
    return decode(arena, d, bytes, size, out);
}
