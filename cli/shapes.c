/* Shapes as people type them: 1x3xHxW, 1X3X224X224, [1, 3, max_height, max_width]. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

static const char *skip_spaces(const char *text) { return text + strspn(text, " "); }

/* Reads a number, or a symbol that ends at `separator`. Returns its end, or NULL. */
static const char *parse_dim(tz_arena *arena, const char *text, int separator, cli_shape *shape) {
    if (shape->rank == TZ_MAX_RANK) return NULL;
    int axis = shape->rank++;
    if (isdigit((unsigned char)*text)) {
        char *end;
        errno = 0;
        shape->dims[axis] = strtoll(text, &end, 10);
        shape->symbols[axis] = NULL;
        return errno ? NULL : end;
    }
    if (!isalpha((unsigned char)*text) && *text != '_') return NULL;
    const char *end = text + 1;
    while ((isalnum((unsigned char)*end) || *end == '_') && *end != separator) end++;
    shape->dims[axis] = -1;
    shape->symbols[axis] = tz_strndup(arena, text, (size_t)(end - text));
    return end;
}

bool cli_parse_dims(tz_arena *arena, const char *text, cli_shape *out) {
    size_t size = strlen(text);
    bool enclosed = size >= 2 && strchr("[(", text[0]) && strchr("])", text[size - 1]);
    if (enclosed) text = tz_strndup(arena, text + 1, size - 2);
    int separator = strchr(text, ',') ? ',' : strchr(text, 'x') ? 'x' : 'X';
    out->rank = 0;
    for (text = skip_spaces(text); *text; text = skip_spaces(text + 1)) {
        text = parse_dim(arena, text, separator, out);
        if (!text) return false;
        text = skip_spaces(text);
        if (!*text) return true;
        if (!strchr(",xX", *text)) return false;
    }
    return enclosed; /* only [] may be empty, and only (3,) end in a separator */
}

tazza_status cli_parse_shapes(cli_call *call, cli_shapes *out) {
    *out = (cli_shapes){0};
    for (size_t i = 0; i < call->settings.count; i++) {
        if (strcmp(call->settings.items[i].flag->name, "--shape") != 0) continue;
        const char *text = call->settings.items[i].value, *equals = strrchr(text, '=');
        cli_shape shape = {0};
        if (!equals || equals == text || !cli_parse_dims(call->arena, equals + 1, &shape))
            return cli_wrong_usage(call,
                                   "--shape takes a name and up to %d sizes or symbols, as in "
                                   "x=1x3xHxW or x=1,3,H,W, not \"%s\"",
                                   TZ_MAX_RANK, text);
        shape.name = tz_strndup(call->arena, text, (size_t)(equals - text));
        for (size_t j = 0; j < out->count; j++)
            if (!strcmp(out->items[j].name, shape.name))
                return cli_wrong_usage(call, "--shape is given twice for \"%s\"", shape.name);
        TZ_PUSH(call->arena, *out, shape);
    }
    return TAZZA_OK;
}

const tazza_input_shape *cli_public_shapes(tz_arena *arena, const cli_shapes *given) {
    tazza_input_shape *shapes = TZ_NEW(arena, tazza_input_shape, given->count);
    for (size_t i = 0; i < given->count; i++) {
        const cli_shape *shape = &given->items[i];
        tazza_dim *dims = TZ_NEW(arena, tazza_dim, shape->rank);
        for (int axis = 0; axis < shape->rank; axis++)
            dims[axis] = (tazza_dim){shape->dims[axis], shape->symbols[axis]};
        shapes[i] = (tazza_input_shape){shape->name, shape->rank, dims};
    }
    return shapes;
}
