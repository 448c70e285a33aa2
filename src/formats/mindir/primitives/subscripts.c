/* Subscripts such as x[1:, ..., indices] where the shape of x is dynamic. MindSpore turns each into
 * a tensor of places, and these primitives work out how they broadcast against each other. */
#include "formats/mindir/call.h"

/* MindSpore's ids of the types of subscripts. */
enum { UNUSED = 0, NONE = 7, ELLIPSIS = 9, SLICE = 15, TENSOR = 17 };
enum { MAX_SUBSCRIPTS = 8, FIRST_SLICE_SHAPE = 4 };

typedef struct subscripts {
    tz_value *x;
    tz_mir_ints types;
    int ellipsis, width; /* where it is, or -1; and how many axes it stands for */
} subscripts;

/* `added` axes are still to be inserted into x. */
static subscripts open_subscripts(tz_mir_call *c, int added) {
    subscripts s = {tz_mir_tensor(c, "x"), tz_mir_list(c, "tuple_index_types"), -1, 0};
    while (s.types.count && s.types.at[s.types.count - 1] == UNUSED) s.types.count--;
    for (int i = 0; i < s.types.count; i++)
        if (s.types.at[i] == ELLIPSIS) s.ellipsis = i;
    const int64_t width = (int64_t)tz_mir_rank(c, s.x, 0) + added - (s.types.count - 1);
    if (s.types.count > MAX_SUBSCRIPTS ||
        (s.ellipsis >= 0 && (width < 0 || width + s.types.count - 1 > MAX_SUBSCRIPTS))) {
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "its subscripts do not fit %s",
                        tz_show(s.x->fact).text);
        return (subscripts){s.x, .ellipsis = -1};
    }
    s.width = s.ellipsis < 0 ? 0 : (int)width;
    return s;
}

/* The axis of x that this primitive's subscript is for. */
static int own_axis(tz_mir_call *c) {
    const unsigned added = (unsigned)tz_mir_int(c, "expand_dims_mask") & 0xff;
    const subscripts s = open_subscripts(c, __builtin_popcount(added));
    const int at = tz_mir_wrap_axis(c, tz_mir_int(c, "tuple_index_axis"), MAX_SUBSCRIPTS);
    return at - __builtin_popcount(added & ((1U << at) - 1)) +
           (s.ellipsis >= 0 && s.ellipsis < at ? s.width - 1 : 0);
}

static tz_mir_term *number(tz_mir_call *c, tz_value *x) {
    return tz_mir_leaf(c->r, TZ_MIR_SCALAR, x);
}

static tz_mir_term *tuple(tz_mir_call *c, tz_value *sizes) {
    tz_mir_term *t = tz_mir_make(c->r, TZ_MIR_TUPLE,
                                 (int)tz_min(tz_mir_fixed_size(c, sizes, 0), TZ_MAX_ELEMENTS));
    for (int i = 0; i < t->count; i++)
        t->items[i] = number(c, OP(c, "Gather", sizes, tz_mir_int64(c, i)));
    return t;
}

static tz_value *give(tz_mir_call *c, tz_mir_term *const *items, int count) {
    c->result = tz_mir_term_make(c->r->scratch, TZ_MIR_TUPLE, items, count);
    return NULL;
}

static tz_value *ones(tz_mir_call *c, int count) {
    return tz_mir_fill(c, INTS(c, count), tz_mir_int64(c, 1));
}

/* ---- One subscript ---- */

/* Its places as a column, the shape of what it selects, its start, end and step, and whether it is
 * empty. */
static tz_value *slice_places(tz_mir_call *c) {
    tz_value *x = tz_mir_tensor(c, "x"), *size = tz_mir_size(c, x, own_axis(c));
    const tz_mir_ints absent = tz_mir_list(c, "init_by_none");
    tz_value *step = absent.at[2] ? tz_mir_int64(c, 1) : tz_mir_index(c, "step"), *bounds[2];
    tz_value *lowest = FORMULA(c, "Max(Min($0, 0), -1)", step),
             *highest = OP(c, "Add", size, lowest);
    for (int i = 0; i < 2; i++)
        bounds[i] =
            absent.at[i]
                ? FORMULA(c, i ? "Where(Less($0, 0), $0, $1)" : "Where(Less($0, 0), $1, $0)",
                          lowest, highest)
                : FORMULA(c, "Max(Min(Add($0, Mul(number(Less($0, 0)), $1)), $3), $2)",
                          tz_mir_index(c, i ? "end" : "start"), size, lowest, highest);
    tz_value *places = OP(c, "Range", bounds[0], bounds[1], step),
             *count = tz_mir_size(c, places, 0);
    tz_mir_term *results[] = {tz_mir_leaf(c->r, TZ_MIR_TENSOR, tz_mir_along(c, places, 0, 2)),
                              tuple(c, JOIN(c, count, tz_mir_shape(c, x, 1, TZ_MAX_RANK))),
                              number(c, bounds[0]),
                              number(c, bounds[1]),
                              number(c, step),
                              number(c, FORMULA(c, "Sub(1, Min($0, 1))", count))};
    return give(c, results, TZ_COUNT(results));
}

static tz_value *other_places(tz_mir_call *c) {
    enum { INTEGER, SEQUENCE, BOOLS, NEW_AXIS, PART_OF_ELLIPSIS };
    const int kind = tz_mir_choice(
        c, "origin_index_type",
        "int_index tensor_index_sequence_index bool_sequence_index none_index ellipsis_index");
    if (kind == PART_OF_ELLIPSIS) {
        const subscripts s = open_subscripts(c, 0);
        const int part = tz_mir_wrap_axis(c, tz_mir_int(c, "tuple_index_axis"), MAX_SUBSCRIPTS);
        return part < s.width ? tz_mir_count_to(c, tz_mir_size(c, s.x, s.ellipsis + part))
                              : INTS(c, 1);
    }
    if (kind == NEW_AXIS) return INTS(c, 0);
    tz_value *index = tz_mir_tensor(c, "index");
    if (kind == BOOLS) return tz_mir_reshape(c, OP(c, "NonZero", index), INTS(c, -1));
    return FORMULA(c, "Add($0, Mul(number(Less($0, 0)), $1))", tz_mir_cast(c, index, TAZZA_INT64),
                   tz_mir_size(c, tz_mir_tensor(c, "x"), own_axis(c)));
}

/* ---- All of them ---- */

/* As in NumPy: where the tensors stand, if they stand together; else first. */
static int tensors_position(const subscripts *s) {
    int first = -1, last = -1;
    for (int i = 0, axis = 0; i < s->types.count; axis += i++ == s->ellipsis ? s->width : 1) {
        if (s->types.at[i] != TENSOR) continue;
        if (first >= 0 && axis != last + 1) return 0;
        if (first < 0) first = axis;
        last = axis;
    }
    return (int)tz_max(first, 0);
}

/* `middle` among `sizes`, all of which but `kept` become 1 unless that is `count`. */
static tz_mir_term *around(tz_mir_call *c, tz_value *middle, int position, tz_value *const *sizes,
                           int count, int kept) {
    tz_value *parts[MAX_SUBSCRIPTS + 1];
    parts[position] = middle;
    for (int i = 0; i < count; i++)
        parts[i + (i >= position)] = kept == count || kept == i ? sizes[i] : tz_mir_int64(c, 1);
    return tuple(c, tz_mir_join(c, (tz_inputs){parts, count + 1}));
}

/* Where the tensors' axes go, their common shape, that among ones, the whole shape, and then the
 * shape for each slice. Slices that an ellipsis stands for come last, as inputs and as results. */
static tz_value *lay_out(tz_mir_call *c) {
    enum { GETS, PREPARES, SETS, SETS_FROM_TENSOR };
    const subscripts s = open_subscripts(c, tz_mir_int(c, "expand_dims_cnt"));
    const int purpose =
        tz_mir_choice(c, "tuple_index_info_type",
                      "getitem pre_setitem_by_tuple setitem_by_tuple setitem_by_tuple_with_tensor");
    if (c->count != 2 + MAX_SUBSCRIPTS || c->declared->length < 1 ||
        c->declared->items[0]->kind != TZ_FACT_SCALAR)
        return REFUSE(c, TAZZA_UNSUPPORTED, "this release's form of it is not supported");
    tz_value *common = tz_mir_int64(c, 0), *sizes[MAX_SUBSCRIPTS];
    int count = 0, result_of[MAX_SUBSCRIPTS], plain = 0;
    for (int i = 0; i < s.types.count; i++) plain += s.types.at[i] != TENSOR && i != s.ellipsis;
    for (int i = 0, next = 0; i < s.types.count; i++) {
        for (int part = 0; part < (i == s.ellipsis ? s.width : 1) && count < MAX_SUBSCRIPTS;
             part++) {
            const int input = i == s.ellipsis ? s.types.count - 1 + part
                                              : i - (s.ellipsis >= 0 && i > s.ellipsis);
            tz_value *places = tz_mir_value(c->r, c->in[2 + input]);
            if (s.types.at[i] == TENSOR) {
                common = OP(c, "Expand", common, OP(c, "Shape", places));
                continue;
            }
            result_of[count] = i == s.ellipsis ? plain + part : next++;
            sizes[count++] = OP(c, "Size", places);
        }
    }
    common = OP(c, "Shape", common);
    if (purpose == SETS_FROM_TENSOR && tz_fact_count(common->fact) < 2)
        common = JOIN(c, INTS(c, 1), common);
    const int given = purpose >= SETS ? tz_mir_int(c, "position") : tensors_position(&s);
    const int position = (int)tz_max(tz_min(given, count), 0);
    tz_value *flat = ones(c, (int)tz_mir_fixed_size(c, common, 0));
    tz_mir_term *results[FIRST_SLICE_SHAPE + MAX_SUBSCRIPTS] = {
        number(c, tz_mir_int64(c, purpose == PREPARES ? given : position)), tuple(c, common),
        around(c, common, position, sizes, count, -1),
        around(c, common, position, sizes, count, count)};
    for (int i = 0; i < MAX_SUBSCRIPTS; i++)
        results[FIRST_SLICE_SHAPE + (i < count ? result_of[i] : i)] =
            around(c, flat, position, sizes, count, i < count ? i : -1);
    return give(c, results, TZ_COUNT(results));
}

/* For an assignment: whether it sets nothing (0), all (1) or some (-1); the value's shape without
 * the axes that None adds; and where the tensors' axes then go. An empty slice needs no case. */
static tz_value *drop_new_axes(tz_mir_call *c) {
    const int added = tz_mir_int(c, "expand_dims_cnt");
    const subscripts s = open_subscripts(c, added);
    tz_value *value = tz_mir_tensor(c, "value");
    const int wanted = tz_mir_int(c, "position"), rank = tz_mir_rank(c, value, 0);
    const bool only_true = tz_mir_int(c, "has_true") && !tz_mir_int(c, "has_sequence");
    const int common = only_true ? 1 : (int)tz_min(tz_mir_require(c, "common")->count, TZ_MAX_RANK);
    /* A bit for each axis of what is selected, from the first: whether the value keeps it. */
    uint64_t kept = 0;
    int count = 0;
    for (int i = 0; i < s.types.count; i++)
        for (int part = 0; s.types.at[i] != TENSOR && part < (i == s.ellipsis ? s.width : 1) &&
                           count < MAX_SUBSCRIPTS;
             part++)
            kept |= (uint64_t)(s.types.at[i] != NONE) << count++;
    const int position = (int)tz_max(tz_min(wanted, count), 0);
    const uint64_t before = kept & ((1ULL << position) - 1),
                   own = only_true ? 0 : (1ULL << common) - 1;
    kept = before | own << position | (kept - before) << common | ~0ULL << (count + common);
    const int64_t rest = s.ellipsis >= 0 ? 0 : (int64_t)s.x->fact->rank + added - s.types.count;
    const int first = count + common + (int)tz_max(tz_min(rest, TZ_MAX_RANK), 0) - rank;
    tz_mir_ints axes = {0};
    for (int axis = 0; axis < rank; axis++)
        if (first + axis < 0 || kept >> (first + axis) & 1) axes.at[axes.count++] = axis;
    const tz_mir_term *nothing = tz_mir_require(c, "has_false");
    const bool is_empty = nothing->data && nothing->data->count && tz_get_i64(nothing->data, 0);
    tz_mir_term *results[] = {
        number(c, tz_mir_int64(c, is_empty                             ? 0
                                  : tz_mir_int(c, "empty_indices_out") ? 1
                                                                       : -1)),
        tuple(c, OP(c, "Gather", OP(c, "Shape", value), tz_mir_emit_ints(c, axes))),
        number(c, tz_mir_int64(c, tz_max(position - __builtin_ctzll(kept), 0)))};
    return give(c, results, TZ_COUNT(results));
}

#define ONE "; tuple_index_types tuple_index_axis=0 expand_dims_mask=0"
#define ALL "; tuple_index_types expand_dims_cnt=0"

const tz_mir_rule tz_mir_subscripts[] = {
    {"SliceToIndices", "x start end step" ONE " init_by_none", slice_places, NULL},
    {"NormalizeTupleIndex", "x index" ONE " origin_index_type", other_places, NULL},
    {"GetTupleIndexInfo", "x position" ALL " tuple_index_info_type=getitem", lay_out, NULL},
    {"RemoveExpandedDims",
     "x value has_false common position" ALL " has_true=0 has_sequence=0 empty_indices_out=0",
     drop_new_axes, NULL},
    {0},
};
