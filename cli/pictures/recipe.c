/* Following a recipe. */
#include "recipe.h"

#include <inttypes.h>
#include <math.h>

const cli_recipe cli_default_recipe = {
    .filter = CLI_BILINEAR,
    .layout = CLI_ANY_LAYOUT,
    .scale = 1.0 / 255,
    .mean = {1, {0}},
    .std = {1, {1}},
};

/* The picture that an input asks for. */
typedef struct frame {
    int rank;
    bool channels_last;
    int64_t channels;
    cli_size size; /* -1 where open */
} frame;

static bool is_channel_count(int64_t size) { return size == 1 || size == 3; }

static tazza_status find_frame(const tazza_port *port, const cli_recipe *recipe, frame *out,
                               tazza_error *err) {
    static const int64_t open[] = {-1, -1, -1, -1};
    int rank = port->rank < 0 ? 4 : port->rank;
    bool fits = port->kind == TAZZA_TENSOR && (rank == 3 || rank == 4);
    if (fits) {
        const int64_t *dims = port->rank < 0 ? open : port->dims, *last = dims + rank - 3;
        bool channels_last = recipe->layout == CLI_NHWC;
        if (recipe->layout == CLI_ANY_LAYOUT && !is_channel_count(last[0]))
            channels_last = is_channel_count(last[2]) || last[0] > 0;
        *out = channels_last ? (frame){rank, true, last[2], {last[0], last[1]}}
                             : (frame){rank, false, last[0], {last[1], last[2]}};
        /* An open first axis of three is more often a batch of grey pictures than channels. */
        if (out->channels < 0) out->channels = rank == 3 && !channels_last ? 1 : 3;
        fits = is_channel_count(out->channels) && (rank == 3 || dims[0] == 1 || dims[0] < 0) &&
               out->size.height != 0 && out->size.width != 0;
    }
    if (!fits)
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "input \"%s\" is %s, but a picture needs [1,C,H,W] or [1,H,W,C], with 1 or "
                       "3 channels",
                       port->name, cli_show_port(port).text);
    if (tz_is_float(port->dtype) || port->scale) return TAZZA_OK;
    if (!tz_is_integer(port->dtype) || tz_dtype_highest(port->dtype) < UINT8_MAX)
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "input \"%s\" is %s, but a picture needs floats, quantised numbers or "
                       "integers up to 255",
                       port->name, cli_show_port(port).text);
    if (!recipe->levels_from_flags) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_TYPE,
                   "input \"%s\" is %s, but --scale, --mean and --std are for floats", port->name,
                   cli_show_port(port).text);
}

static cli_size keep_proportions(cli_size size, const cli_recipe *recipe) {
    int64_t short_side = recipe->shortest_edge;
    int64_t long_side =
        short_side * tz_max(size.height, size.width) / tz_min(size.height, size.width);
    if (recipe->longest_edge && long_side > recipe->longest_edge) {
        short_side = tz_max(recipe->longest_edge * short_side / long_side, 1);
        long_side = recipe->longest_edge;
    }
    return size.width <= size.height ? (cli_size){long_side, short_side}
                                     : (cli_size){short_side, long_side};
}

/* `size`, but for the sides that the input fixes. */
static cli_size fit(cli_size size, const frame *f) {
    return (cli_size){f->size.height > 0 ? f->size.height : size.height,
                      f->size.width > 0 ? f->size.width : size.width};
}

static double level(const cli_levels *levels, int64_t channel) {
    return levels->values[levels->count == 1 ? 0 : channel];
}

static bool differs_by_channel(const cli_levels *levels) {
    return level(levels, 0) != level(levels, 1) || level(levels, 0) != level(levels, 2);
}

/* Unless levels are given, the codes of a quantised byte span the samples, darkest to brightest. */
static double element_of(int sample, int64_t channel, const cli_recipe *recipe,
                         const tazza_port *port) {
    const double real =
        (sample * recipe->scale - level(&recipe->mean, channel)) / level(&recipe->std, channel);
    if (tz_is_float(port->dtype)) return real;
    if (!port->scale) return sample;
    const double lowest = tz_dtype_lowest(port->dtype);
    if (!recipe->has_levels && tazza_dtype_size(port->dtype) == 1) return sample + lowest;
    return fmin(fmax(round(real / port->scale) + port->zero_point, lowest),
                tz_dtype_highest(port->dtype));
}

static void fill(const tz_data *tensor, const cli_picture *picture, const cli_recipe *recipe,
                 const tazza_port *port, const frame *f) {
    int64_t area = picture->height * picture->width, channels = picture->channels;
    for (int64_t c = 0; c < channels; c++) {
        double values[UINT8_MAX + 1];
        for (int sample = 0; sample <= UINT8_MAX; sample++)
            values[sample] = element_of(sample, c, recipe, port);
        const uint8_t *samples = picture->pixels + (recipe->bgr ? channels - 1 - c : c);
        for (int64_t i = 0; i < area; i++)
            tz_set_f64(tensor, f->channels_last ? i * channels + c : c * area + i,
                       values[samples[i * channels]]);
    }
}

tazza_status cli_picture_to_tensor(tz_arena *arena, cli_picture picture, const cli_recipe *recipe,
                                   const tazza_port *port, tz_data *out, tazza_error *err) {
    frame f = {0};
    TZ_TRY(find_frame(port, recipe, &f, err));
    if (f.channels == 1 && (tz_is_float(port->dtype) || port->scale) &&
        (differs_by_channel(&recipe->mean) || differs_by_channel(&recipe->std)))
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "input \"%s\" has one channel, but the mean and std are for three",
                       port->name);

    cli_size resized = {picture.height, picture.width};
    if (recipe->shortest_edge)
        resized = keep_proportions(resized, recipe);
    else if (recipe->resize.height)
        resized = recipe->resize;
    else if (!recipe->crop.height)
        resized = fit(resized, &f);
    cli_size crop = recipe->shortest_edge ? fit(resized, &f) : resized;
    if (recipe->crop.height) crop = recipe->crop;
    cli_size wanted = fit(crop, &f);
    if (crop.height != wanted.height || crop.width != wanted.width)
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "the picture is %s to %" PRId64 "x%" PRId64 ", but input \"%s\" is %s",
                       recipe->crop.height ? "cropped" : "resized", crop.height, crop.width,
                       port->name, cli_show_port(port).text);

    cli_set_channels(arena, &picture, f.channels);
    TZ_TRY(cli_resize(arena, &picture, resized, crop, recipe->filter, err));
    const int64_t first[] = {1, f.channels, crop.height, crop.width};
    const int64_t last[] = {1, crop.height, crop.width, f.channels};
    *out = *tz_tensor_create(arena, port->dtype, f.rank,
                             (f.channels_last ? last : first) + 4 - f.rank);
    fill(out, &picture, recipe, port, &f);
    return TAZZA_OK;
}
