/* Readers of the picture formats that store their pixels as they are. */
#ifndef TZ_OPS_IMAGE_CODECS_H
#define TZ_OPS_IMAGE_CODECS_H

#include "base/arena.h"

typedef struct tz_picture {
    tz_arena *arena;
    const uint8_t *file;
    int64_t size;
    int64_t height, width;
    uint8_t *rgb;
    const char *unsupported; /* names a valid kind of file that cannot be read, or is NULL */
} tz_picture;

/* Each takes a file that starts with its format's signature, and is false unless it read it. None
 * allocates for more pixels than the file could hold. */
bool tz_read_bmp(tz_picture *picture);
bool tz_read_pnm(tz_picture *picture);
bool tz_read_tiff(tz_picture *picture);

#endif
