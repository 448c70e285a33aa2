/* A folder that holds a folder of pictures for each class. */
#ifndef CLI_GALLERY_H
#define CLI_GALLERY_H

#include "files.h"
#include "pictures/picture.h"

typedef struct cli_gallery {
    cli_names paths;
    cli_names classes; /* of each picture: the name of its folder */
} cli_gallery;

/* Takes the JPEG and PNG files at any depth, by the ending of their names, and skips hidden ones.
 */
tazza_status cli_gallery_open(tz_arena *arena, const char *folder, cli_gallery *out,
                              tazza_error *err);
/* Of either format, which is found from the content. The error names the file. */
tazza_status cli_load_picture(tz_arena *arena, const char *path, cli_picture *out,
                              tazza_error *err);

#endif
