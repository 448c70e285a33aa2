/* Making and reading the public abstract values. */
#include "api/abstract.h"

#include <inttypes.h>
#include <string.h>

#include "graph/graph.h"
#include "runtime/call/value.h"

enum { MAX_PARTS = 1 << 20 };

_Static_assert((int)TZ_FACT_FUNCTION == TAZZA_ABSTRACT_FUNCTION &&
                   (int)TZ_FACT_TENSOR == TAZZA_ABSTRACT_TENSOR,
               "the two lists of kinds are numbered alike");

/* ---- The public form ---- */

tazza_dim tz_dim_view(tz_arena *arena, tz_dim d) {
    if (tz_dim_is_const(d)) return (tazza_dim){.value = d.value};
    tz_text text = {.arena = arena};
    tz_dim_print(&text, d);
    return (tazza_dim){.expression = text.data};
}

static const tazza_dim *view_elements(tz_arena *arena, const tz_fact *fact) {
    int64_t count = fact->kind == TZ_FACT_TENSOR ? tz_fact_count(fact) : 0;
    if (count > TZ_MAX_ELEMENTS) return NULL;
    tazza_dim elements[TZ_MAX_ELEMENTS];
    bool known = false;
    for (int64_t i = 0; (fact->value || fact->elements) && i < count; i++) {
        known |= !tz_dim_is_unknown(tz_fact_element(fact, i));
        elements[i] = tz_dim_view(arena, tz_fact_element(fact, i));
    }
    return known ? tz_arena_copy(arena, elements, (size_t)count, sizeof *elements) : NULL;
}

static void fill_view(tz_arena *arena, const tz_fact *fact, tazza_abstract *view) {
    int64_t count = tz_fact_item_count(fact);
    tazza_dim *dims = TZ_NEW(arena, tazza_dim, tz_max(fact->rank, 0));
    tazza_abstract *parts = TZ_NEW(arena, tazza_abstract, count);
    *view = (tazza_abstract){fact, dims, view_elements(arena, fact), parts, .part_total = count};
    for (int axis = 0; axis < fact->rank; axis++) dims[axis] = tz_dim_view(arena, fact->dims[axis]);
    for (int64_t i = 0; i < count; i++) {
        fill_view(arena, fact->items[i], &parts[i]);
        view->part_total += parts[i].part_total;
        if (parts[i].depth >= view->depth) view->depth = parts[i].depth + 1;
    }
}

/* Data symbols mean something only to the interpreter that made them. */
static tz_dim forget_data(void *context, tz_dim d) {
    (void)context;
    return tz_dim_depends_on_data(d) ? tz_dim_unknown() : d;
}

tazza_abstract *tz_abstract_view(tz_arena *arena, const tz_fact *fact) {
    tazza_abstract *view = TZ_NEW(arena, tazza_abstract, 1);
    fact = tz_fact_change_dims(arena, fact, forget_data, NULL);
    fill_view(arena, tz_fact_clone(arena, fact), view);
    return view;
}

typedef struct making {
    tz_abstract_body *body;
    const void *request;
    tazza_error *err;
    tz_arena scratch, own;
    tazza_abstract *made;
} making;

static tazza_status make(void *argument) {
    making *m = argument;
    const tz_fact *fact = NULL;
    TZ_TRY(m->body(&m->scratch, m->request, &fact, m->err));
    m->made = tz_abstract_view(&m->own, fact);
    m->made->arena = TZ_NEW(&m->own, tz_arena, 1);
    if (m->made->depth > TZ_MAX_NESTING)
        return tz_fail(m->err, TAZZA_UNSUPPORTED, "abstract values nest at most %d deep",
                       TZ_MAX_NESTING);
    return TAZZA_OK;
}

tazza_status tz_abstract_make(tz_abstract_body *body, const void *request, tazza_abstract **out,
                              tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    making m = {body, request, err, tz_arena_make(NULL), tz_arena_make(NULL), NULL};
    tazza_status status = tz_guard(make, &m, err);
    tz_arena_release(&m.scratch);
    if (status)
        tz_arena_release(&m.own);
    else
        *m.made->arena = m.own;
    *out = status ? NULL : m.made;
    return status;
}

void tazza_abstract_free(tazza_abstract *a) {
    if (!a || !a->arena) return;
    tz_arena arena = *a->arena;
    tz_arena_release(&arena);
}

/* ---- Making ---- */

tazza_status tz_dim_read(tz_arena *arena, tazza_dim given, tz_dim *out, tazza_error *err) {
    *out = tz_dim_of(given.value);
    if (!given.expression) return TAZZA_OK;
    *out = tz_dim_parse(arena, given.expression, NULL);
    if (!tz_dim_is_unknown(*out) || !strcmp(given.expression, "?")) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_ARGUMENT,
                   "\"%.200s\" is no dimension, or too large a one; expected integers and names "
                   "with + - * // %% min and max",
                   given.expression);
}

typedef struct leaf_request {
    tazza_dtype dtype;
    int rank;
    const tazza_dim *dims, *elements;
    const void *value;
} leaf_request;

static tazza_status check_dtype(tazza_dtype dtype, tazza_error *err) {
    if (tazza_dtype_size(dtype)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_TYPE, "%d is not an element type", (int)dtype);
}

static tazza_status make_scalar(tz_arena *arena, const void *request, const tz_fact **out,
                                tazza_error *err) {
    const leaf_request *r = request;
    TZ_TRY(check_dtype(r->dtype, err));
    tz_fact *fact = tz_fact_scalar(arena, r->dtype);
    if (r->value) {
        tz_data *value = tz_tensor_create(arena, r->dtype, 0, NULL);
        memcpy(value->data, r->value, tz_bytes(value));
        fact->value = value;
    }
    *out = fact;
    return TAZZA_OK;
}

tazza_status tazza_abstract_scalar(tazza_dtype dtype, const void *value, tazza_abstract **out,
                                   tazza_error *err) {
    return tz_abstract_make(make_scalar, &(leaf_request){dtype, .value = value}, out, err);
}

static tazza_status add_elements(tz_arena *arena, const tazza_dim *given, tz_fact *fact,
                                 tazza_error *err) {
    int64_t count = tz_fact_count(fact);
    if ((!tz_is_integer(fact->dtype) && fact->dtype != TAZZA_BOOL) || count == TZ_UNKNOWN ||
        count > TZ_MAX_ELEMENTS)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "%s cannot have symbolic elements; expected integers or bools, in a fixed "
                       "shape of %d at most",
                       tz_show(fact).text, TZ_MAX_ELEMENTS);
    tz_dim *elements = TZ_NEW(arena, tz_dim, count);
    for (int64_t i = 0; i < count; i++) {
        TZ_TRY(tz_dim_read(arena, given[i], &elements[i], err));
        int64_t stored = 0, value = elements[i].value;
        tz_store_i64(fact->dtype, &stored, 0, value);
        if (tz_load_i64(fact->dtype, &stored, 0) != value ||
            (value < 0 && !tz_is_signed(fact->dtype)))
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "%" PRId64 " does not fit in %s", value,
                           tazza_dtype_name(fact->dtype));
    }
    fact->elements = elements;
    return TAZZA_OK;
}

static tazza_status make_tensor(tz_arena *arena, const void *request, const tz_fact **out,
                                tazza_error *err) {
    const leaf_request *r = request;
    TZ_TRY(check_dtype(r->dtype, err));
    if (r->rank < TZ_UNKNOWN || r->rank > TZ_MAX_RANK)
        return tz_fail(err, TAZZA_BAD_SHAPE, "the rank is %d; expected -1 to %d", r->rank,
                       TZ_MAX_RANK);
    if (r->rank > 0 && !r->dims)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the rank is %d, but dims is NULL", r->rank);
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < r->rank; axis++) {
        TZ_TRY(tz_dim_read(arena, r->dims[axis], &dims[axis], err));
        if (tz_dim_at_most(arena, dims[axis], tz_dim_of(-1)))
            return tz_fail(err, TAZZA_BAD_SHAPE, "axis %d has the negative size %s", axis,
                           tz_show_dim(dims[axis]).text);
    }
    tz_fact *fact = tz_fact_tensor(arena, r->dtype, r->rank, dims);
    if (r->elements) TZ_TRY(add_elements(arena, r->elements, fact, err));
    *out = tz_fact_settle(arena, fact);
    return TAZZA_OK;
}

tazza_status tazza_abstract_tensor(tazza_dtype dtype, int rank, const tazza_dim *dims,
                                   const tazza_dim *elements, tazza_abstract **out,
                                   tazza_error *err) {
    return tz_abstract_make(make_tensor, &(leaf_request){dtype, rank, dims, elements, NULL}, out,
                            err);
}

static const tz_fact *column_entry(tz_arena *arena, const tz_data *column, int64_t index);

/* Unlike tz_fact_of, it lists a map's entries. */
static const tz_fact *exact_fact(tz_arena *arena, const tz_data *data) {
    if (data->kind == TAZZA_NONE) return &tz_fact_none;
    if (data->kind == TAZZA_TENSOR) return tz_fact_of(arena, data, true);
    bool map = data->kind == TAZZA_MAP;
    int64_t length = map ? tz_items(data)->count : data->count, count = map ? 2 * length : length;
    const tz_fact **items = TZ_NEW(arena, const tz_fact *, count);
    for (int64_t i = 0; i < count; i++)
        items[i] =
            map ? column_entry(arena, &tz_items(data)[i % 2], i / 2) : column_entry(arena, data, i);
    const tz_fact_kind sequence = data->kind == TAZZA_TUPLE ? TZ_FACT_TUPLE : TZ_FACT_LIST;
    return tz_fact_container(arena, map ? TZ_FACT_MAP : sequence, length, items);
}

static const tz_fact *column_entry(tz_arena *arena, const tz_data *column, int64_t index) {
    if (column->kind != TAZZA_TENSOR) return exact_fact(arena, &tz_items(column)[index]);
    tz_fact *scalar = tz_fact_scalar(arena, column->dtype);
    tz_data element = tz_tensor_view(column->dtype, 0, NULL, tz_element(column, index));
    scalar->value = tz_arena_copy(arena, &element, 1, sizeof element);
    return scalar;
}

static tazza_status make_constant(tz_arena *arena, const void *value, const tz_fact **out,
                                  tazza_error *err) {
    if (!value || ((const tazza_value *)value)->device)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the value is NULL, or is not in host memory");
    tz_data dense = tz_value_dense(arena, value);
    *out = exact_fact(arena, tz_arena_copy(arena, &dense, 1, sizeof dense));
    return TAZZA_OK;
}

tazza_status tazza_abstract_constant(const tazza_value *value, tazza_abstract **out,
                                     tazza_error *err) {
    return tz_abstract_make(make_constant, value, out, err);
}

typedef struct container_request {
    tz_fact_kind kind;
    const char *name;
    const tazza_abstract *const *parts;
    int64_t length;
} container_request;

static tazza_status check_container(const container_request *r, tazza_error *err) {
    static const struct {
        int64_t least, most;
    } lengths[] = {[TZ_FACT_TUPLE] = {-1, MAX_PARTS}, [TZ_FACT_LIST] = {-1, MAX_PARTS},
                   [TZ_FACT_MAP] = {-1, MAX_PARTS},   [TZ_FACT_OPTIONAL] = {1, 1},
                   [TZ_FACT_REFERENCE] = {1, 1},      [TZ_FACT_FUNCTION] = {0, MAX_PARTS}};
    if ((size_t)r->kind >= TZ_COUNT(lengths) || r->kind == TZ_FACT_SCALAR ||
        r->kind == TZ_FACT_TENSOR)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "kind %d is not made from parts", (int)r->kind);
    int64_t least = lengths[r->kind].least, most = lengths[r->kind].most;
    if (r->length < least || r->length > most)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "the length is %" PRId64 "; expected %" PRId64 " to %" PRId64, r->length,
                       least, most);
    if (r->kind == TZ_FACT_FUNCTION && !r->name)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "a function needs a name");
    if (r->name && r->kind != TZ_FACT_FUNCTION && r->kind != TZ_FACT_REFERENCE)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "only a function or a reference has a name");
    return TAZZA_OK;
}

static tazza_status make_container(tz_arena *arena, const void *request, const tz_fact **out,
                                   tazza_error *err) {
    const container_request *r = request;
    TZ_TRY(check_container(r, err));
    int64_t count = tz_fact_item_count(&(tz_fact){.kind = r->kind, .length = r->length});
    int64_t total = count;
    const tz_fact **items = TZ_NEW(arena, const tz_fact *, count);
    for (int64_t i = 0; i < count; i++) {
        if (!r->parts || !r->parts[i])
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "part %" PRId64 " is NULL", i);
        items[i] = r->parts[i]->fact;
        total += r->parts[i]->part_total;
    }
    if (total > MAX_PARTS)
        return tz_fail(err, TAZZA_UNSUPPORTED, "it has %" PRId64 " parts, and the limit is %d",
                       total, MAX_PARTS);
    if (r->kind == TZ_FACT_REFERENCE && items[0]->kind != TZ_FACT_TENSOR)
        return tz_fail(err, TAZZA_BAD_TYPE, "a reference is to a tensor, not to %s",
                       tz_show(items[0]).text);
    tz_fact *fact = r->kind == TZ_FACT_OPTIONAL
                        ? tz_fact_optional(arena, items[0])
                        : tz_fact_container(arena, r->kind, r->length, items);
    fact->name = r->name;
    *out = fact;
    return TAZZA_OK;
}

tazza_status tazza_abstract_create(tazza_abstract_kind kind, const char *name,
                                   const tazza_abstract *const *parts, int64_t length,
                                   tazza_abstract **out, tazza_error *err) {
    container_request r = {(tz_fact_kind)kind, name, parts, length};
    return tz_abstract_make(make_container, &r, out, err);
}

/* ---- Reading ---- */

tazza_abstract_kind tazza_abstract_kind_of(const tazza_abstract *a) {
    return (tazza_abstract_kind)a->fact->kind;
}
tazza_dtype tazza_abstract_dtype(const tazza_abstract *a) { return a->fact->dtype; }
int tazza_abstract_rank(const tazza_abstract *a) { return a->fact->rank; }
const tazza_dim *tazza_abstract_dims(const tazza_abstract *a) { return a->dims; }
const tazza_dim *tazza_abstract_elements(const tazza_abstract *a) { return a->elements; }
int64_t tazza_abstract_length(const tazza_abstract *a) { return a->fact->length; }
const char *tazza_abstract_name(const tazza_abstract *a) { return a->fact->name; }

const tazza_abstract *tazza_abstract_part(const tazza_abstract *a, size_t index) {
    return index < (size_t)tz_fact_item_count(a->fact) ? &a->parts[index] : NULL;
}

tazza_status tazza_abstract_index(const tazza_abstract *a, int64_t index,
                                  const tazza_abstract **out, tazza_error *err) {
    if (out) *out = NULL;
    if (!a || !out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "an argument is NULL");
    const tz_fact *fact = a->fact;
    if ((fact->kind != TZ_FACT_TUPLE && fact->kind != TZ_FACT_LIST) || fact->length == TZ_UNKNOWN)
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "cannot index %s; expected a tuple or list of known length",
                       tz_show(fact).text);
    if (index < -fact->length || index >= fact->length)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "index %" PRId64 " is out of range for %s, whose length is %" PRId64, index,
                       tz_show(fact).text, fact->length);
    *out = &a->parts[index < 0 ? index + fact->length : index];
    return TAZZA_OK;
}

size_t tazza_abstract_text(const tazza_abstract *a, tazza_abstract_view view, char *buffer,
                           size_t capacity) {
    unsigned views = view == TAZZA_VIEW_TYPE    ? TZ_VIEW_TYPE
                     : view == TAZZA_VIEW_SHAPE ? TZ_VIEW_SHAPE
                                                : TZ_VIEW_TYPE | TZ_VIEW_SHAPE | TZ_VIEW_VALUE;
    return tz_fact_print(a->fact, views, buffer, capacity);
}

bool tazza_abstract_equal(const tazza_abstract *a, const tazza_abstract *b) {
    return tz_fact_equal(a->fact, b->fact);
}

uint64_t tazza_abstract_hash(const tazza_abstract *a) { return tz_fact_hash(a->fact); }
