/* The facts of a main graph's inputs, and the names of their symbols. */
#include <string.h>

#include "infer/interpreter.h"

/* A name that the file gives is kept in preference to one that is made up. */
#define MADE_UP ((int64_t)1 << 40)

enum { LONGEST_STEM = 96 };

typedef struct namer {
    tz_arena *arena;
    tz_symbols mode;
    tz_table plain;   /* the file's names that can stay as they are, to their tz_dim */
    tz_table renamed; /* its other names, likewise */
    tz_table taken;   /* names made so far, to a count of their namesakes */
    int64_t symbol_count;
} namer;

const char *tz_declared_name(tz_dim declared) {
    static const char *const blanks[] = {"", "?", "*", "-1", "None", "none", "null", "unknown"};
    const char *name = tz_dim_name(declared);
    for (size_t i = 0; name && i < TZ_COUNT(blanks); i++)
        if (!strcmp(name, blanks[i])) return NULL;
    return name;
}

static void remember(namer *n, tz_table *table, const char *name, tz_dim d) {
    tz_table_put(table, name, strlen(name), tz_arena_copy(n->arena, &d, 1, sizeof d));
}

/* "batch size" gives batch_size, or batch_size_2 if that is in use. */
static tz_dim fresh_symbol(namer *n, const char *hint, int64_t precedence) {
    char stem[LONGEST_STEM + 1];
    size_t size = 0;
    for (; *hint && size < LONGEST_STEM; hint++)
        if (tz_is_name_character(*hint))
            stem[size++] = *hint;
        else if (size && stem[size - 1] != '_' && hint[1])
            stem[size++] = '_';
    stem[size] = 0;
    const char *base = tz_is_symbol_name(stem) ? stem : tz_format(n->arena, "dim_%s", stem);
    const char *name = base;
    int *namesakes = tz_table_get(&n->taken, base, strlen(base));
    while (tz_table_get(&n->taken, name, strlen(name)))
        name = tz_format(n->arena, "%s_%d", base, 1 + ++*namesakes);
    tz_table_put(&n->taken, name, strlen(name), TZ_NEW(n->arena, int, 1));
    return tz_dim_ranked_symbol(n->arena, name, precedence + n->symbol_count++);
}

static tz_dim named_dim(namer *n, const char *name) {
    const tz_dim *known = tz_table_get(&n->plain, name, strlen(name));
    if (!known) known = tz_table_get(&n->renamed, name, strlen(name));
    if (known) return *known;
    tz_dim d = tz_dim_parse(n->arena, name, &n->plain);
    if (tz_dim_depends_on_data(d) || tz_dim_is_const(d)) d = fresh_symbol(n, name, 0);
    remember(n, &n->renamed, name, d);
    return d;
}

static tz_dim input_dim(namer *n, const tz_port *port, int axis, tz_dim declared) {
    const char *name = tz_declared_name(declared), *input = port->name ? port->name : "";
    tz_dim d = declared;
    if (name && n->mode == TZ_SYMBOLS_DECLARED)
        d = named_dim(n, name);
    else if (name)
        d = fresh_symbol(n, name, 0);
    else if (declared.expr || declared.value < 0)
        d = fresh_symbol(n, tz_format(n->arena, "%.80s_%d", input, axis), MADE_UP);
    d.origin = tz_format(n->arena, "axis %d of input \"%s\"", axis, input);
    return d;
}

/* One symbol cannot stand for the sizes of all the items of a list. */
static tz_dim leave_open(void *context, tz_dim d) {
    (void)context;
    return d.expr || d.value < 0 ? tz_dim_unknown() : d;
}

static const tz_fact *input_fact(namer *n, const tz_port *port, const tz_fact *declared) {
    if (declared->kind == TZ_FACT_OPTIONAL)
        return tz_fact_optional(n->arena, input_fact(n, port, declared->items[0]));
    if (declared->kind != TZ_FACT_TENSOR)
        return tz_fact_change_dims(n->arena, declared, leave_open, NULL);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < declared->rank; axis++)
        dims[axis] = input_dim(n, port, axis, declared->dims[axis]);
    return tz_fact_tensor(n->arena, declared->dtype, declared->rank, dims);
}

/* What is declared, widened where the input's own default lies outside it. */
static const tz_fact *accepted_by(tz_arena *arena, const tz_port *port) {
    const tz_fact *declared = port->declared ? port->declared : &tz_fact_any;
    const tz_data *fallback = port->fallback;
    if (!fallback || fallback->kind != TAZZA_TENSOR || declared->kind == TZ_FACT_OPTIONAL)
        return declared;
    if (declared->kind != TZ_FACT_TENSOR || declared->rank != fallback->rank)
        return tz_fact_tensor(arena, fallback->dtype, TZ_UNKNOWN, NULL);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < declared->rank; axis++) {
        tz_dim d = declared->dims[axis];
        dims[axis] = d.expr || d.value == fallback->dims[axis] ? d : tz_dim_unknown();
    }
    return tz_fact_tensor(arena, fallback->dtype, declared->rank, dims);
}

static tz_dim collect_plain_name(void *context, tz_dim d) {
    namer *n = context;
    const char *name = tz_declared_name(d);
    if (name && tz_is_symbol_name(name) && !tz_table_get(&n->plain, name, strlen(name))) {
        remember(n, &n->plain, name, tz_dim_ranked_symbol(n->arena, name, n->symbol_count++));
        tz_table_put(&n->taken, name, strlen(name), TZ_NEW(n->arena, int, 1));
    }
    return d;
}

void tz_infer_inputs(tz_interpreter *it, tz_graph *graph, tz_symbols symbols) {
    tz_arena *arena = it->arena;
    tz_table empty = {.arena = arena};
    namer n = {.arena = arena, .mode = symbols, .plain = empty, .renamed = empty, .taken = empty};
    it->main = graph;
    it->showing = symbols == TZ_SYMBOLS_DECLARED;
    tz_equalities_forget(it->equalities, 0);
    for (size_t i = 0; symbols == TZ_SYMBOLS_DECLARED && i < graph->inputs.count; i++) {
        const tz_fact *declared = graph->inputs.items[i].declared;
        if (declared) tz_fact_change_dims(arena, declared, collect_plain_name, &n);
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_port *port = &graph->inputs.items[i];
        port->value->fact = input_fact(&n, port, accepted_by(arena, port));
    }
}
