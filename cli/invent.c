/* Made-up inputs, for timing a model. */
#include <string.h>

#include "base/table.h"
#include "inputs.h"
#include "runtime/call/variants.h"
#include "runtime/session.h"

typedef struct inventor {
    tz_arena *arena;
    const cli_runner *runner;
    const cli_shape **shapes; /* for each input; NULL where none was given */
    tz_table sizes;           /* of symbols, as int64_t */
    tz_text assumed;          /* the dimensions that nothing settled */
    uint64_t random;
} inventor;

static void set_size(inventor *v, const char *symbol, int64_t size) {
    tz_table_put(&v->sizes, symbol, strlen(symbol), tz_arena_copy(v->arena, &size, 1, sizeof size));
}

/* A size on one input also holds for the others that share its symbol. */
static void learn_sizes(inventor *v, const tazza_port *port, int rank, const int64_t *dims) {
    for (int axis = 0; axis < rank && rank == port->rank; axis++)
        if (dims[axis] >= 0 && port->dim_names[axis])
            set_size(v, port->dim_names[axis], dims[axis]);
}

static bool names_symbol(int rank, const char *const *symbols, const char *name) {
    for (int axis = 0; axis < rank; axis++)
        if (symbols[axis] && !strcmp(symbols[axis], name)) return true;
    return false;
}

static bool is_symbol(const inventor *v, const cli_shapes *shapes, const char *name) {
    for (size_t i = 0; i < v->runner->input_count; i++) {
        const tazza_port *port = tazza_session_input(v->runner->session, i);
        if (names_symbol(port->rank, port->dim_names, name)) return true;
    }
    for (size_t i = 0; i < shapes->count; i++)
        if (names_symbol(shapes->items[i].rank, shapes->items[i].symbols, name)) return true;
    return false;
}

static tazza_status take_shapes(inventor *v, const cli_shapes *shapes, tazza_error *err) {
    const tazza_session *session = v->runner->session;
    for (size_t i = 0; i < shapes->count; i++) {
        const cli_shape *shape = &shapes->items[i];
        size_t index;
        tazza_status status = tazza_session_find_input(session, shape->name, &index, err);
        if (status && shape->rank == 1 && shape->dims[0] >= 0 &&
            is_symbol(v, shapes, shape->name)) {
            set_size(v, shape->name, shape->dims[0]);
            continue;
        }
        TZ_TRY(tz_blame(err, status, "--shape"));
        if (v->runner->inputs[index])
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "input \"%s\" has both a file and a --shape",
                           shape->name);
        v->shapes[index] = shape;
        learn_sizes(v, tazza_session_input(session, index), shape->rank, shape->dims);
    }
    return TAZZA_OK;
}

static int64_t settle(inventor *v, const tazza_port *port, const cli_shape *shape, int axis) {
    if (shape && shape->dims[axis] >= 0) return shape->dims[axis];
    const char *symbol = shape ? shape->symbols[axis] : port->dim_names[axis];
    const int64_t *size = symbol ? tz_table_get(&v->sizes, symbol, strlen(symbol)) : NULL;
    if (size) return *size;
    if (axis < port->rank && port->dims[axis] >= 0) return port->dims[axis];
    const char *comma = v->assumed.size ? ", " : "";
    if (symbol) {
        set_size(v, symbol, 1);
        tz_text_add(&v->assumed, "%s%s", comma, symbol);
    } else {
        tz_text_add(&v->assumed, "%saxis %d of \"%s\"", comma, axis, port->name);
    }
    return 1;
}

/* The top 24 bits of Knuth's 64-bit linear congruential generator, as a share of one. */
static double next_random(inventor *v) {
    v->random = v->random * 6364136223846793005U + 1442695040888963407U;
    return (double)(v->random >> 40) / (1 << 24);
}

/* Wider integers are indices, masks or counts, and only 0 and 1 suit every table. */
static void fill(inventor *v, const tz_data *tensor, const char *name) {
    tazza_dtype dtype = tensor->dtype;
    bool ones = tensor->count == 1 || strcasestr(name, "mask");
    for (int64_t i = 0; i < tensor->count; i++) {
        double share = next_random(v);
        if (dtype == TAZZA_STRING)
            tz_strings(tensor)[i] = (tazza_string){"text", 4};
        else if (tz_is_float(dtype))
            tz_set_f64(tensor, i, ones ? 1 : share);
        else if (tz_is_integer(dtype) && tazza_dtype_size(dtype) == 1 && !ones)
            tz_set_f64(tensor, i, share * tz_dtype_highest(dtype));
        else if (tz_dtype(dtype)->class_ != TZ_CLASS_COMPLEX)
            tz_set_i64(tensor, i, ones || share >= 0.5);
    }
}

static tazza_status invent(inventor *v, size_t index, tazza_error *err) {
    const tazza_port *port = tazza_session_input(v->runner->session, index);
    const cli_shape *shape = v->shapes[index];
    if (!shape && (port->optional || port->has_default)) return TAZZA_OK;
    if (port->kind != TAZZA_TENSOR)
        return tz_fail(err, TAZZA_UNSUPPORTED, "input \"%s\" is %s; give it a file, as %s=FILE",
                       port->name, port->type, port->name);
    int rank = shape ? shape->rank : port->rank;
    if (rank < 0)
        return tz_fail(err, TAZZA_BAD_SHAPE, "input \"%s\" has no known rank; give --shape %s=...",
                       port->name, port->name);
    int64_t dims[TZ_MAX_RANK], count;
    for (int axis = 0; axis < rank; axis++) dims[axis] = settle(v, port, shape, axis);
    if (!tz_count_elements(rank, dims, &count))
        return tz_fail(err, TAZZA_BAD_SHAPE, "the shape of input \"%s\" is too large", port->name);
    tz_arena *limited = tz_arena_child(v->arena); /* the model chose the size */
    limited->allocator = v->runner->session->arena.allocator;
    v->runner->inputs[index] = tz_tensor_create(limited, port->dtype, rank, dims);
    fill(v, v->runner->inputs[index], port->name);
    return TAZZA_OK;
}

tazza_status cli_invent_inputs(tz_arena *arena, const cli_runner *runner, const cli_shapes *shapes,
                               tazza_error *err) {
    inventor v = {
        .arena = arena,
        .runner = runner,
        .shapes = TZ_NEW(arena, const cli_shape *, runner->input_count),
        .sizes = {.arena = arena},
        .assumed = {.arena = arena},
    };
    for (size_t i = 0; i < runner->input_count; i++) {
        const tz_data *given = runner->inputs[i];
        if (given)
            learn_sizes(&v, tazza_session_input(runner->session, i), given->rank, given->dims);
    }
    TZ_TRY(take_shapes(&v, shapes, err));
    /* Made-up weights of size 1 would only fail in a way that hides the cause. */
    const char *advice = tz_variants_advice(runner->session);
    for (size_t i = 0; advice && i < runner->plain_input_count; i++)
        if (!runner->inputs[i] && !v.shapes[i]) return tz_fail(err, TAZZA_BAD_MODEL, "%s", advice);
    for (size_t i = 0; i < runner->input_count; i++)
        if (!runner->inputs[i]) TZ_TRY(invent(&v, i, err));
    if (v.assumed.size)
        cli_note("open dimensions are taken as 1 (%s); --shape sets them", v.assumed.data);
    return TAZZA_OK;
}
