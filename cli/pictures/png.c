/* PNG, through libpng. */
#include "picture.h"

#include <string.h>

#include <png.h>

typedef struct decoder {
    png_structp png;
    png_infop info;
    const uint8_t *next, *end;
    tazza_error *err;
} decoder;

static void destroy(void *argument) {
    decoder *d = argument;
    png_destroy_read_struct(&d->png, &d->info, NULL);
}

static void fail(png_structp png, const char *reason) {
    decoder *d = png_get_error_ptr(png);
    tz_fail(d->err, TAZZA_BAD_FILE, "cannot decode the PNG picture: %s", reason);
    png_longjmp(png, 1);
}

/* Warnings are about chunks that do not change the pixels. */
static void ignore(png_structp png, const char *reason) { (void)png, (void)reason; }

static void supply(png_structp png, png_bytep to, size_t size) {
    decoder *d = png_get_io_ptr(png);
    if (size > (size_t)(d->end - d->next)) {
        tz_fail(d->err, TAZZA_BAD_FILE, "the PNG picture is cut off");
        png_longjmp(png, 1);
    }
    memcpy(to, d->next, size);
    d->next += size;
}

static tazza_status decode(tz_arena *arena, decoder *d, cli_picture *out) {
    png_set_read_fn(d->png, d, supply);
    png_read_info(d->png, d->info);
    png_set_expand(d->png);
    png_set_strip_16(d->png);
    png_set_strip_alpha(d->png);
    int passes = png_set_interlace_handling(d->png);
    png_read_update_info(d->png, d->info);
    TZ_TRY(cli_picture_create(arena, png_get_image_height(d->png, d->info),
                              png_get_image_width(d->png, d->info),
                              png_get_channels(d->png, d->info), out, d->err));
    for (int pass = 0; pass < passes; pass++)
        for (int64_t y = 0; y < out->height; y++)
            png_read_row(d->png, out->pixels + y * out->width * out->channels, NULL);
    png_read_end(d->png, d->info);

    png_uint_32 size;
    png_bytep exif;
    if (png_get_eXIf_1(d->png, d->info, &size, &exif)) cli_turn_upright(arena, out, exif, size);
    return TAZZA_OK;
}

tazza_status cli_read_png(tz_arena *arena, const uint8_t *bytes, size_t size, cli_picture *out,
                          tazza_error *err) {
    decoder *volatile d = TZ_NEW(arena, decoder, 1);
    *d = (decoder){.next = bytes, .end = bytes + size, .err = err};
    tz_arena_defer(arena, destroy, d);
    d->png = png_create_read_struct(PNG_LIBPNG_VER_STRING, d, fail, ignore);
    d->info = png_create_info_struct(d->png);
    if (!d->info) return tz_fail(err, TAZZA_NO_MEMORY, "cannot start the PNG decoder");
    if (setjmp(png_jmpbuf(d->png))) return TAZZA_BAD_FILE;
    return decode(arena, d, out);
}
