/* The public functions that make one abstract value, or a real one, from others. */
#include <inttypes.h>
#include <string.h>

#include "api/abstract.h"
#include "infer/infer.h"
#include "runtime/call/value.h"

enum { MAX_OPERANDS = 1 << 16 };

typedef struct operation {
    const tazza_abstract *a, *b;
    const tz_fact *(*change)(tz_arena *arena, const tz_fact *fact);
    const tazza_abstract *const *arguments;
    size_t argument_count;
    int output_count;
} operation;

static tazza_status operate(tz_abstract_body *body, operation o, tazza_abstract **out,
                            tazza_error *err) {
    if (out) *out = NULL;
    if (!o.a || !o.b) return tz_fail(err, TAZZA_BAD_ARGUMENT, "an abstract value is NULL");
    return tz_abstract_make(body, &o, out, err);
}

/* ---- The lattice ---- */

static tazza_status change(tz_arena *arena, const void *request, const tz_fact **out,
                           tazza_error *err) {
    const operation *o = request;
    (void)err;
    *out = o->change ? o->change(arena, o->a->fact) : o->a->fact;
    return TAZZA_OK;
}

tazza_status tazza_abstract_clone(const tazza_abstract *a, tazza_abstract **out, tazza_error *err) {
    return operate(change, (operation){a, a, .change = NULL}, out, err);
}

tazza_status tazza_abstract_broaden(const tazza_abstract *a, tazza_abstract **out,
                                    tazza_error *err) {
    return operate(change, (operation){a, a, .change = tz_fact_broaden}, out, err);
}

tazza_status tazza_abstract_partial_broaden(const tazza_abstract *a, tazza_abstract **out,
                                            tazza_error *err) {
    return operate(change, (operation){a, a, .change = tz_fact_broaden_tensors}, out, err);
}

static tazza_status join(tz_arena *arena, const void *request, const tz_fact **out,
                         tazza_error *err) {
    const operation *o = request;
    return tz_fact_join(arena, o->a->fact, o->b->fact, out, err);
}

tazza_status tazza_abstract_join(const tazza_abstract *a, const tazza_abstract *b,
                                 tazza_abstract **out, tazza_error *err) {
    return operate(join, (operation){.a = a, .b = b}, out, err);
}

/* ---- Reduced shapes ---- */

static bool is_sequence(const tz_fact *fact) {
    return (fact->kind == TZ_FACT_TUPLE || fact->kind == TZ_FACT_LIST) &&
           fact->length != TZ_UNKNOWN;
}

static bool are_known_integers(const tz_fact *const *items, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (items[i]->kind != TZ_FACT_SCALAR || !tz_is_integer(items[i]->dtype) ||
            !tz_dim_is_const(tz_fact_element(items[i], 0)))
            return false;
    return true;
}

static tazza_status mark_axes(const tz_fact *axes, int64_t rank, bool *reduced, tazza_error *err) {
    const tz_fact *const *items = is_sequence(axes) ? axes->items : &axes;
    int64_t count = is_sequence(axes) ? axes->length : 1, span = tz_max(rank, 1);
    if (!are_known_integers(items, count))
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "the axes are %s; expected a known integer, or a tuple or list of them",
                       tz_show(axes).text);
    if (!count) memset(reduced, true, (size_t)rank);
    for (int64_t i = 0; i < count; i++) {
        int64_t axis = tz_fact_element(items[i], 0).value;
        if (axis < -span || axis >= span)
            return tz_fail(err, TAZZA_BAD_SHAPE,
                           "axis %" PRId64 " is out of range for rank %" PRId64, axis, rank);
        reduced[axis < 0 ? axis + span : axis] = true;
    }
    return TAZZA_OK;
}

static tazza_status reduce_shape(tz_arena *arena, const void *request, const tz_fact **out,
                                 tazza_error *err) {
    const operation *o = request;
    const tz_fact *shape = o->a->fact;
    bool tensor = shape->kind == TZ_FACT_TENSOR && shape->rank != TZ_UNKNOWN;
    if (!tensor && !(is_sequence(shape) && are_known_integers(shape->items, shape->length)))
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "the shape is %s; expected a tuple or list of known integers, or a tensor "
                       "of known rank",
                       tz_show(shape).text);
    int64_t rank = tensor ? shape->rank : shape->length;
    bool *reduced = TZ_NEW(arena, bool, rank + 1);
    TZ_TRY(mark_axes(o->b->fact, rank, reduced, err));
    if (tensor) {
        tz_dim dims[TZ_MAX_RANK];
        for (int i = 0; i < rank; i++) dims[i] = reduced[i] ? tz_dim_of(1) : shape->dims[i];
        *out = tz_fact_tensor(arena, shape->dtype, shape->rank, dims);
        return TAZZA_OK;
    }
    const tz_fact **items = TZ_NEW(arena, const tz_fact *, rank);
    for (int64_t i = 0; i < rank; i++) {
        tz_fact *size = tz_fact_copy(arena, shape->items[i]);
        if (reduced[i]) size->value = tz_tensor_scalar(arena, size->dtype, 1);
        items[i] = size;
    }
    *out = tz_fact_container(arena, shape->kind, rank, items);
    return TAZZA_OK;
}

tazza_status tazza_abstract_reduce_shape(const tazza_abstract *shape, const tazza_abstract *axes,
                                         tazza_abstract **out, tazza_error *err) {
    return operate(reduce_shape, (operation){.a = shape, .b = axes}, out, err);
}

/* ---- Calls ---- */

/* Operators take tensors, and lists that know their tensors' type. */
static const tz_fact *as_operand(tz_arena *arena, const tz_fact *fact) {
    tz_fact *operand = tz_fact_copy(arena, fact->kind == TZ_FACT_REFERENCE ? *fact->items : fact);
    if (fact->kind == TZ_FACT_SCALAR) operand->kind = TZ_FACT_TENSOR;
    if (fact->kind == TZ_FACT_LIST && fact->length) operand->dtype = fact->items[0]->dtype;
    return operand;
}

static tazza_status call_one(tz_arena *arena, const operation *o, const tz_fact *function,
                             const tz_fact **out, tazza_error *err) {
    int64_t count = function->length + (int64_t)o->argument_count;
    tz_graph *graph = tz_graph_create(arena, NULL);
    tz_value **inputs = TZ_NEW(arena, tz_value *, count);
    for (int64_t i = 0; i < count; i++) {
        inputs[i] = tz_value_create(arena, graph, NULL);
        const tz_fact *given =
            i < function->length ? function->items[i] : o->arguments[i - function->length]->fact;
        inputs[i]->fact = as_operand(arena, given);
    }
    tz_builder b = tz_builder_make(tz_interpreter_create(arena, err), graph);
    b.origin.op = tz_strndup(arena, function->name, strcspn(function->name, " "));
    tz_value **outputs =
        tz_emit_many(&b, o->output_count, (tz_inputs){inputs, (int)count}, "%s", function->name);
    const tz_fact **results = TZ_NEW(arena, const tz_fact *, o->output_count);
    for (int i = 0; i < o->output_count; i++) results[i] = outputs[i]->fact;
    *out = o->output_count == 1 ? results[0]
                                : tz_fact_container(arena, TZ_FACT_TUPLE, o->output_count, results);
    return b.status;
}

static tazza_status call(tz_arena *arena, const void *request, const tz_fact **out,
                         tazza_error *err) {
    const operation *o = request;
    const tz_fact *function = o->a->fact, *result = NULL;
    if (function->kind != TZ_FACT_FUNCTION)
        return tz_fail(err, TAZZA_BAD_TYPE, "cannot call %s", tz_show(function).text);
    if (o->output_count < 1 || o->output_count > MAX_OPERANDS || o->argument_count > MAX_OPERANDS)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "found %zu arguments and %d outputs; expected at most %d of each, and an "
                       "output",
                       o->argument_count, o->output_count, MAX_OPERANDS);
    for (size_t i = 0; i < o->argument_count; i++)
        if (!o->arguments || !o->arguments[i])
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "argument %zu is NULL", i);
    if (function->name) return call_one(arena, o, function, out, err);
    *out = &tz_fact_never;
    for (int64_t i = 0; i < function->length; i++) {
        TZ_TRY(call_one(arena, o, function->items[i], &result, err));
        TZ_TRY(tz_fact_join(arena, *out, result, out, err));
    }
    return TAZZA_OK;
}

tazza_status tazza_abstract_call(const tazza_abstract *function,
                                 const tazza_abstract *const *arguments, size_t count,
                                 int output_count, tazza_abstract **out, tazza_error *err) {
    operation o = {function, function, NULL, arguments, count, output_count};
    return operate(call, o, out, err);
}

/* ---- Real values ---- */

static bool build_value(tz_arena *arena, const tz_fact *fact, tz_data *out);

/* Every `step`th item: in one tensor if `packed` and they are scalars of one type, else a list. */
static bool build_column(tz_arena *arena, const tz_fact *const *items, int64_t count, int step,
                         bool packed, tz_data *out) {
    tazza_dtype dtype = count ? items[0]->dtype : TAZZA_INT64;
    tz_data list = tz_container(arena, TAZZA_LIST, count ? dtype : TAZZA_UNDEFINED, count);
    for (int64_t i = 0; i < count; i++) {
        if (!build_value(arena, items[i * step], &tz_items(&list)[i])) return false;
        if (items[i * step]->dtype != dtype) list.dtype = TAZZA_UNDEFINED;
        packed &= items[i * step]->kind == TZ_FACT_SCALAR && list.dtype;
    }
    *out = packed ? *tz_tensor_create(arena, dtype, 1, &count) : list;
    for (int64_t i = 0; packed && i < count; i++)
        memcpy(tz_element(out, i), tz_items(&list)[i].data, tazza_dtype_size(dtype));
    return true;
}

static bool build_value(tz_arena *arena, const tz_fact *fact, tz_data *out) {
    if (fact->value) *out = *fact->value;
    if (fact->value || fact->length == TZ_UNKNOWN) return fact->value;
    switch (fact->kind) {
    case TZ_FACT_NONE: *out = tz_container(arena, TAZZA_NONE, TAZZA_UNDEFINED, 0); return true;
    case TZ_FACT_REFERENCE: return build_value(arena, fact->items[0], out);
    case TZ_FACT_TUPLE:
    case TZ_FACT_LIST: return build_column(arena, fact->items, fact->length, 1, false, out);
    case TZ_FACT_MAP:
        *out = tz_container(arena, TAZZA_MAP, TAZZA_UNDEFINED, 2);
        return build_column(arena, fact->items, fact->length, 2, true, &tz_items(out)[0]) &&
               tz_items(out)->kind == TAZZA_TENSOR &&
               build_column(arena, fact->items + 1, fact->length, 2, true, &tz_items(out)[1]);
    default: return false;
    }
}

typedef struct building {
    const tz_fact *fact;
    tz_arena arena;
    tazza_value *value;
} building;

static tazza_status build(void *argument) {
    building *b = argument;
    tz_data data;
    if (!build_value(&b->arena, b->fact, &data)) return TAZZA_OK;
    b->value = tz_value_new(&tz_system_allocator);
    tz_value_assign(b->value, &data);
    return TAZZA_OK;
}

tazza_status tazza_abstract_value(const tazza_abstract *a, tazza_value **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!a || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "an argument is NULL");
    building b = {.fact = a->fact, .arena = tz_arena_make(NULL)};
    tazza_status status = tz_guard(build, &b, err);
    tz_arena_release(&b.arena);
    if (status)
        tazza_value_free(b.value);
    else
        *out = b.value;
    return status;
}
