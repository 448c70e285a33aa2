/* Pictures: decoding and resizing, with the same pixels as Pillow gives. */
#ifndef CLI_PICTURE_H
#define CLI_PICTURE_H

#include "cli.h"

enum { CLI_MAX_PIXELS = 1 << 29 };

/* Rows of grey or RGB bytes. */
typedef struct cli_picture {
    int64_t height, width, channels;
    uint8_t *pixels;
} cli_picture;

/* The pixels are uninitialised. */
tazza_status cli_picture_create(tz_arena *arena, int64_t height, int64_t width, int64_t channels,
                                cli_picture *out, tazza_error *err);

/* These give the picture upright and without its alpha, and the high byte of 16-bit samples. */
tazza_status cli_read_jpeg(tz_arena *arena, const uint8_t *bytes, size_t size, cli_picture *out,
                           tazza_error *err);
tazza_status cli_read_png(tz_arena *arena, const uint8_t *bytes, size_t size, cli_picture *out,
                          tazza_error *err);

/* Turns the picture as its EXIF block says. A damaged block says nothing, as in viewers. */
void cli_turn_upright(tz_arena *arena, cli_picture *picture, const uint8_t *exif, size_t size);
/* Between grey and RGB. */
void cli_set_channels(tz_arena *arena, cli_picture *picture, int64_t channels);

/* Numbered as in Pillow, and so in preprocessor_config.json. */
typedef enum cli_filter {
    CLI_NEAREST,
    CLI_LANCZOS,
    CLI_BILINEAR,
    CLI_BICUBIC,
    CLI_BOX,
    CLI_HAMMING,
} cli_filter;

typedef struct cli_size {
    int64_t height, width;
} cli_size;

/* The centre `crop` of the picture at the size `resized`, black where it reaches outside. */
tazza_status cli_resize(tz_arena *arena, cli_picture *picture, cli_size resized, cli_size crop,
                        cli_filter filter, tazza_error *err);

#endif
