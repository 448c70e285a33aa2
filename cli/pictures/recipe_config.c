/* A recipe from a preprocessor_config.json, read as the transformers library reads it. */
#include <math.h>
#include <string.h>

#include "json.h"
#include "recipe.h"

/* What the image processors of transformers assume where a file is silent. */
typedef struct family {
    const char *prefix;
    bool size_is_edge; /* a bare number is the shortest edge, and not a square */
    cli_filter filter;
    double crop_pct;
    bool skips_normalising;
} family;

static const family families[] = {
    {"ConvNext", true, CLI_BICUBIC, 0.875, false}, {"Levit", true, CLI_BICUBIC, 0.875, false},
    {"PoolFormer", true, CLI_BICUBIC, 0.9, false}, {"CLIP", true, CLI_BICUBIC, 0, false},
    {"ChineseCLIP", true, CLI_BICUBIC, 0, false},  {"Bit", true, CLI_BICUBIC, 0, false},
    {"MobileNet", true, CLI_BILINEAR, 0, false},   {"MobileViT", true, CLI_BICUBIC, 0, true},
    {"Detr", true, CLI_BILINEAR, 0, false},        {"Yolos", true, CLI_BILINEAR, 0, false},
    {"DeiT", false, CLI_BICUBIC, 0, false},        {"Beit", false, CLI_BICUBIC, 0, false},
    {"Siglip", false, CLI_BICUBIC, 0, false},      {"", false, CLI_BILINEAR, 0, false},
};

/* From this size up, ConvNext stretches a picture instead of cropping it. */
enum { STRETCHED_SIZE = 384 };

/* NULL for null too, which means "the default". */
static const json_t *field(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static tazza_status refuse(const char *key, const json_t *found, const char *expected,
                           tazza_error *err) {
    char text[100] = "";
    size_t size =
        json_dumpb(found, text, sizeof text - 1, JSON_ENCODE_ANY | JSON_REAL_PRECISION(9));
    return tz_fail(err, TAZZA_BAD_FILE, "\"%s\" is %s; expected %s", key,
                   size < sizeof text ? text : "too long", expected);
}

static const family *find_family(const json_t *config) {
    const char *type = json_string_value(field(config, "image_processor_type"));
    if (!type) type = json_string_value(field(config, "feature_extractor_type"));
    if (!type) type = field(config, "crop_pct") ? "ConvNext" : "";
    const family *f = families;
    while (strncmp(type, f->prefix, strlen(f->prefix)) != 0) f++;
    return f;
}

static tazza_status read_switch(const json_t *config, const char *key, bool *out,
                                tazza_error *err) {
    const json_t *value = field(config, key);
    if (value && !json_is_boolean(value)) return refuse(key, value, "true or false", err);
    if (value) *out = json_is_true(value);
    return TAZZA_OK;
}

static bool read_integer(const json_t *value, int least, int most, int64_t *out) {
    double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > most || number != floor(number))
        return false;
    *out = (int64_t)number;
    return true;
}

static bool read_side(const json_t *value, int64_t *out) {
    return read_integer(value, 1, CLI_MAX_SIDE, out);
}

/* 224, [224, 224] or {"height": 224, "width": 224} */
static bool read_size(const json_t *value, cli_size *out) {
    const json_t *height = value, *width = value;
    if (json_array_size(value) == 2) {
        height = json_array_get(value, 0);
        width = json_array_get(value, 1);
    } else if (json_is_object(value)) {
        height = field(value, "height");
        width = field(value, "width");
    }
    return read_side(height, &out->height) && read_side(width, &out->width);
}

static tazza_status read_resize(const json_t *config, const family *f, cli_recipe *recipe,
                                tazza_error *err) {
    const json_t *size = field(config, "size"), *share = field(config, "crop_pct");
    if (!size) return TAZZA_OK;
    const json_t *edge =
        f->size_is_edge && json_is_number(size) ? size : field(size, "shortest_edge");
    if (edge ? !read_side(edge, &recipe->shortest_edge) : !read_size(size, &recipe->resize))
        return refuse("size", size, "a whole number, a shortest_edge, or a height and width", err);
    if (!edge) return TAZZA_OK;

    const json_t *longest = field(size, "longest_edge");
    if (!longest) longest = field(config, "max_size");
    if (longest && !read_side(longest, &recipe->longest_edge))
        return refuse("longest_edge", longest, "a whole number", err);

    double crop_pct = share ? json_number_value(share) : f->crop_pct;
    if (share && (crop_pct < 0.01 || crop_pct > 2))
        return refuse("crop_pct", share, "a number from 0.01 to 2", err);
    if (crop_pct == 0) return TAZZA_OK;
    int64_t side = recipe->shortest_edge;
    recipe->resize = recipe->crop = (cli_size){side, side};
    bool stretched = f == families && side >= STRETCHED_SIZE;
    recipe->shortest_edge = stretched ? 0 : tz_max((int64_t)((double)side / crop_pct), 1);
    return TAZZA_OK;
}

static tazza_status read_geometry(const json_t *config, const family *f, cli_recipe *recipe,
                                  tazza_error *err) {
    const json_t *crop_size = field(config, "crop_size"), *resample = field(config, "resample");
    bool resize = true, crop = true;
    TZ_TRY(read_switch(config, "do_resize", &resize, err));
    TZ_TRY(read_switch(config, "do_center_crop", &crop, err));
    if (resize) TZ_TRY(read_resize(config, f, recipe, err));
    if (crop && crop_size && !read_size(crop_size, &recipe->crop))
        return refuse("crop_size", crop_size, "a whole number, or a height and width", err);
    int64_t filter = f->filter;
    if (resample && !read_integer(resample, CLI_NEAREST, CLI_HAMMING, &filter))
        return refuse("resample", resample, "one of Pillow's numbers, 0 to 5", err);
    recipe->filter = (cli_filter)filter;
    const char *layout = json_string_value(field(config, "layout"));
    if (layout && !strcmp(layout, "nchw")) recipe->layout = CLI_NCHW;
    if (layout && !strcmp(layout, "nhwc")) recipe->layout = CLI_NHWC;
    return TAZZA_OK;
}

static tazza_status read_levels(const json_t *config, const char *key, bool divides,
                                cli_levels *out, tazza_error *err) {
    const json_t *value = field(config, key);
    *out = (cli_levels){1, {0.5}};
    if (!value) return TAZZA_OK;
    size_t count = json_is_array(value) ? json_array_size(value) : 1;
    bool valid = count == 1 || count == 3;
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;
        out->values[i] = json_number_value(item);
        valid = json_is_number(item) && !(divides && out->values[i] == 0);
    }
    out->count = (int)count;
    if (valid) return TAZZA_OK;
    return refuse(key, value, divides ? "one nonzero number or three" : "one number or three", err);
}

static tazza_status read_colours(const json_t *config, const family *f, cli_recipe *recipe,
                                 tazza_error *err) {
    bool rescale = true, normalize = !f->skips_normalising;
    TZ_TRY(read_switch(config, "do_rescale", &rescale, err));
    TZ_TRY(read_switch(config, "do_normalize", &normalize, err));
    TZ_TRY(read_switch(config, "do_flip_channels", &recipe->bgr, err));
    TZ_TRY(read_switch(config, "do_flip_channel_order", &recipe->bgr, err));
    const json_t *factor = field(config, "rescale_factor");
    if (factor && !json_is_number(factor)) return refuse("rescale_factor", factor, "a number", err);
    if (factor) recipe->scale = json_number_value(factor);
    if (!rescale) recipe->scale = 1;
    if (!normalize) return TAZZA_OK;
    TZ_TRY(read_levels(config, "image_mean", false, &recipe->mean, err));
    return read_levels(config, "image_std", true, &recipe->std, err);
}

static tazza_status read_recipe(const json_t *config, const char *path, cli_recipe *recipe,
                                tazza_error *err) {
    static const char *const unapplied[] = {"rescale_offset", "include_top",  "keep_aspect_ratio",
                                            "pad_size",       "size_divisor", "do_thumbnail"};
    const family *f = find_family(config);
    TZ_TRY(tz_blame(err, read_geometry(config, f, recipe, err), "%s", path));
    TZ_TRY(tz_blame(err, read_colours(config, f, recipe, err), "%s", path));
    for (size_t i = 0; i < TZ_COUNT(unapplied); i++) {
        const json_t *value = field(config, unapplied[i]);
        if (value && !json_is_false(value))
            cli_note("%s: \"%s\" is not applied, so results may differ", path, unapplied[i]);
    }
    return TAZZA_OK;
}

tazza_status cli_find_recipe(cli_call *call, const char *model_path, const cli_configs *configs,
                             const tazza_port *port, cli_recipe *out) {
    const char *path = cli_value(call, "--preprocessor");
    json_t *config;
    *out = cli_default_recipe;
    TZ_TRY(path ? cli_read_config(call->arena, path, &config, call->err)
                : cli_read_own_config(call->arena, model_path, configs->recipe,
                                      "preprocessor_config.json", &config, &path, call->err));
    if (path) TZ_TRY(read_recipe(config, path, out, call->err));
    TZ_TRY(cli_recipe_from_flags(call, out));
    out->has_levels = path || out->levels_from_flags;
    if (!out->has_levels && tz_is_float(port->dtype))
        cli_note("the model has no preprocessor_config.json, so pixels go from 0 to 1; "
                 "--scale, --mean and --std change that");
    return TAZZA_OK;
}

/* ---- Writing ---- */

static json_t *write_size(cli_size size) {
    if (!size.height) return NULL;
    return json_pack("{s:i,s:i}", "height", (int)size.height, "width", (int)size.width);
}

static json_t *write_levels(const cli_levels *levels) {
    const double *v = levels->values;
    return levels->count == 1 ? json_pack("[f]", v[0]) : json_pack("[fff]", v[0], v[1], v[2]);
}

const char *cli_write_recipe(tz_arena *arena, const cli_recipe *recipe) {
    static const char *const layouts[] = {[CLI_NCHW] = "nchw", [CLI_NHWC] = "nhwc", NULL};
    json_t *longest = recipe->longest_edge ? json_integer(recipe->longest_edge) : NULL;
    json_t *size = recipe->shortest_edge
                       ? json_pack("{s:i}", "shortest_edge", (int)recipe->shortest_edge)
                       : write_size(recipe->resize);
    // clang-format off
    return cli_write_json(arena, json_pack("{s:o*,s:o*,s:i,s:o*,s:b,s:f,s:o,s:o,s:s*}",
        "size", size,
        "max_size", longest,
        "resample", (int)recipe->filter,
        "crop_size", write_size(recipe->crop),
        "do_flip_channel_order", recipe->bgr,
        "rescale_factor", recipe->scale,
        "image_mean", write_levels(&recipe->mean),
        "image_std", write_levels(&recipe->std),
        "layout", layouts[recipe->layout]));
    // clang-format on
}
