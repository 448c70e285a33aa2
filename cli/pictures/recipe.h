/* How a picture becomes a model's input. */
#ifndef CLI_RECIPE_H
#define CLI_RECIPE_H

#include "picture.h"

enum { CLI_MAX_SIDE = 1 << 16 };

typedef enum cli_layout { CLI_NCHW, CLI_NHWC, CLI_ANY_LAYOUT } cli_layout;

/* One number for all channels, or one for each. */
typedef struct cli_levels {
    int count;
    double values[3];
} cli_levels;

/* Sizes of zero are not set. Each sample becomes (sample * scale - mean) / std. */
typedef struct cli_recipe {
    cli_size resize, crop;
    int64_t shortest_edge, longest_edge; /* instead of `resize`, to keep the proportions */
    cli_filter filter;
    cli_layout layout;
    bool bgr;
    double scale;
    cli_levels mean, std;
    bool levels_from_flags; /* so an input of integers must refuse them */
    bool has_levels;        /* from the flags or from a file */
} cli_recipe;

extern const cli_recipe cli_default_recipe;

/* For the table of each command that takes pictures. Choices are in the order of their enums. */
// clang-format off
#define CLI_RECIPE_FLAGS \
    {"--preprocessor", "FILE", "a preprocessor_config.json that is not beside the model", 0}, \
    {"--resize", "N|HxW", "scale a picture's shorter side to N, or stretch it to HxW", 0}, \
    {"--crop", "N|HxW", "keep so much of the resized picture's centre", 0}, \
    {"--resample", "nearest|lanczos|bilinear|bicubic|box|hamming", \
     "the filter for resizing (default: bilinear)", 0}, \
    {"--scale", "X", "multiply a picture's bytes by X (default: 1/255)", 0}, \
    {"--mean", "X[,X,X]", "subtract this after --scale", 0}, \
    {"--std", "X[,X,X]", "divide by this after --mean", 0}, \
    {"--bgr", NULL, "put blue first, also in --mean and --std", 0}, \
    {"--layout", "nchw|nhwc", "where channels go, if the input's shape does not tell", 0}
// clang-format on

/* Changes what the flags set. */
tazza_status cli_recipe_from_flags(cli_call *call, cli_recipe *recipe);
/* The model's Hugging Face preprocessor_config.json, with the flags over it, for `port`. */
tazza_status cli_find_recipe(cli_call *call, const char *model_path, const cli_configs *configs,
                             const tazza_port *port, cli_recipe *out);
/* The text of such a file. */
const char *cli_write_recipe(tz_arena *arena, const cli_recipe *recipe);

tazza_status cli_picture_to_tensor(tz_arena *arena, cli_picture picture, const cli_recipe *recipe,
                                   const tazza_port *port, tz_data *out, tazza_error *err);

#endif
