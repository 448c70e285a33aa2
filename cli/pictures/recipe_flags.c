/* A recipe from the command line. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "recipe.h"

/* "224" or "480x640". `*count` is 0 if the flag was not given. */
static tazza_status parse_size(cli_call *call, const char *name, cli_size *out, int *count) {
    const char *text = cli_value(call, name);
    *count = 0;
    if (!text) return TAZZA_OK;
    cli_shape shape;
    bool valid = cli_parse_dims(call->arena, text, &shape) && shape.rank >= 1 && shape.rank <= 2;
    for (int i = 0; valid && i < shape.rank; i++)
        valid = shape.dims[i] >= 1 && shape.dims[i] <= CLI_MAX_SIDE;
    if (!valid)
        return cli_wrong_usage(call, "%s takes N or HEIGHTxWIDTH, each from 1 to %d, not \"%s\"",
                               name, CLI_MAX_SIDE, text);
    *out = (cli_size){shape.dims[0], shape.dims[shape.rank - 1]};
    *count = shape.rank;
    return TAZZA_OK;
}

/* "0.5" or "1/255". Returns the end of the number, or NULL. */
static const char *parse_number(const char *text, double *out) {
    char *end;
    *out = strtod(text, &end);
    if (end != text && *end == '/') *out /= strtod(end + 1, &end);
    return end != text && isfinite(*out) ? end + strspn(end, " ") : NULL;
}

static tazza_status parse_levels(cli_call *call, const char *name, bool divides, cli_levels *out) {
    const char *text = cli_value(call, name), *next = text;
    if (!text) return TAZZA_OK;
    for (out->count = 1; out->count <= 3; out->count++, next++) {
        double *value = &out->values[out->count - 1];
        next = parse_number(next, value);
        if (!next || (divides && *value == 0)) break;
        if (!*next && out->count != 2) return TAZZA_OK;
        if (*next != ',') break;
    }
    return cli_wrong_usage(call, "%s takes one %snumber or three, as in 0.5,0.5,0.5, not \"%s\"",
                           name, divides ? "nonzero " : "", text);
}

tazza_status cli_recipe_from_flags(cli_call *call, cli_recipe *recipe) {
    int count, filter = (int)recipe->filter, layout = (int)recipe->layout;
    TZ_TRY(parse_size(call, "--resize", &recipe->resize, &count));
    if (count > 0) {
        recipe->shortest_edge = count == 1 ? recipe->resize.height : 0;
        recipe->longest_edge = 0;
    }
    TZ_TRY(parse_size(call, "--crop", &recipe->crop, &count));
    TZ_TRY(cli_choice(call, "--resample", &filter));
    TZ_TRY(cli_choice(call, "--layout", &layout));
    recipe->filter = (cli_filter)filter;
    recipe->layout = (cli_layout)layout;
    if (cli_value(call, "--bgr")) recipe->bgr = true;

    const char *scale = cli_value(call, "--scale");
    const char *end = scale ? parse_number(scale, &recipe->scale) : "";
    if (!end || *end)
        return cli_wrong_usage(call, "--scale takes a number such as 1 or 1/255, not \"%s\"",
                               scale);
    recipe->levels_from_flags = scale || cli_value(call, "--mean") || cli_value(call, "--std");
    TZ_TRY(parse_levels(call, "--mean", false, &recipe->mean));
    return parse_levels(call, "--std", true, &recipe->std);
}
