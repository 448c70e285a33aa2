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

static const cli_shape *find_shape(const cli_shapes *given, const char *name) {
    for (size_t i = 0; name && i < given->count; i++)
        if (!strcmp(given->items[i].name, name)) return &given->items[i];
    return NULL;
}

/* Sets the axes whose symbols are given a size, and marks those settings as used. */
static bool size_symbols(const cli_shapes *given, bool *used, int rank, tazza_dim *dims) {
    bool any = false;
    for (int axis = 0; axis < rank; axis++) {
        const cli_shape *size = find_shape(given, dims[axis].expression);
        if (!size || size->rank != 1 || size->dims[0] < 0) continue;
        dims[axis] = (tazza_dim){size->dims[0], NULL};
        any = used[size - given->items] = true;
    }
    return any;
}

static tazza_dim *dims_of(tz_arena *arena, int rank, const int64_t *sizes,
                          const char *const *symbols) {
    tazza_dim *dims = TZ_NEW(arena, tazza_dim, tz_max(rank, 0));
    for (int axis = 0; axis < rank; axis++)
        dims[axis] = (tazza_dim){sizes[axis], sizes[axis] >= 0 ? NULL
                                              : symbols[axis]  ? symbols[axis]
                                                               : "?"};
    return dims;
}

cli_pins cli_pins_of(tz_arena *arena, const cli_shapes *given, const tazza_port *inputs,
                     size_t input_count) {
    cli_pins pins = {0};
    bool *used = TZ_NEW(arena, bool, given->count);
    for (const tazza_port *port = inputs; port < inputs + input_count; port++) {
        const cli_shape *shape = find_shape(given, port->name);
        const int rank = shape ? shape->rank : port->rank;
        tazza_dim *dims = shape ? dims_of(arena, rank, shape->dims, shape->symbols)
                                : dims_of(arena, rank, port->dims, port->dim_names);
        if (shape) used[shape - given->items] = true;
        if (size_symbols(given, used, rank, dims) || shape)
            TZ_PUSH(arena, pins, (tazza_input_shape){port->name, rank, dims});
    }
    /* The library refuses these, and lists the names that it knows. */
    for (size_t i = 0; i < given->count; i++)
        if (!used[i]) TZ_PUSH(arena, pins, (tazza_input_shape){given->items[i].name, 0, NULL});
    return pins;
}
