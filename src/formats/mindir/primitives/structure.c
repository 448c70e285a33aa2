/* Tuples, lists, functions and effects. Most of these emit nothing. */
#include <inttypes.h>

#include "formats/mindir/call.h"

enum { MAX_ITEMS = 1 << 16 };

static tz_value *give(tz_mir_call *c, tz_mir_term *t) {
    c->result = t;
    return NULL;
}

static tz_mir_kind kind_spelt(const tz_mir_call *c) {
    return *c->rule->spelling == 'l' ? TZ_MIR_LIST : TZ_MIR_TUPLE;
}

/* An input as it is: None too, and a parameter rather than what it holds. */
static tz_mir_term *input(tz_mir_call *c, int position) {
    if (position < c->count) return c->in[position];
    return TZ_MIR_FAIL(c->r, TAZZA_BAD_MODEL, "input %d is missing", position);
}

/* ---- Effects: a file's nodes are in an order that respects them ---- */

static tz_value *pass(tz_mir_call *c) { return give(c, input(c, 0)); }
static tz_value *load(tz_mir_call *c) { return give(c, tz_mir_snapshot(c->r, input(c, 0))); }
static tz_value *ignore(tz_mir_call *c) { return give(c, tz_mir_make(c->r, TZ_MIR_MONAD, 0)); }

/* A message leaves out what is not known before a run. */
static const char *spell(tz_mir_call *c, int first, int end) {
    tz_label text = {""};
    for (int i = first; i < end; i++) {
        const tz_mir_term *t = c->in[i];
        if (t->kind == TZ_MIR_SCALAR && t->data)
            tz_label_add(&text, "%g", tz_get_f64(t->data, 0));
        else
            tz_label_add(&text, "%s", t->kind == TZ_MIR_STRING ? t->text : "?");
    }
    return tz_strdup(c->r->scratch, text.text);
}

static tz_value *join_strings(tz_mir_call *c) {
    c->result = tz_mir_make(c->r, TZ_MIR_STRING, 0);
    c->result->text = spell(c, 0, c->count);
    return NULL;
}

/* Its inputs are the error's type, its message in parts, and its cause. */
static tz_value *raise_(tz_mir_call *c) {
    c->result = tz_mir_make(c->r, TZ_MIR_NEVER, 0);
    c->result->text =
        tz_format(c->r->scratch, "%s: %s", spell(c, 0, c->count > 0), spell(c, 1, c->count - 1));
    return NULL;
}

/* ---- Functions ---- */

static tz_value *partial(tz_mir_call *c) {
    const tz_mir_term *callee = input(c, 0);
    if (!callee->function && !callee->primitive)
        return REFUSE(c, TAZZA_UNSUPPORTED, "it binds arguments to %s", tz_mir_kind_name(callee));
    tz_mir_term *bound = tz_arena_copy(c->r->scratch, callee, 1, sizeof *callee);
    bound->count += c->count - 1;
    if (!tz_mir_spend(c->r, bound->count)) return NULL;
    bound->items = TZ_NEW(c->r->scratch, tz_mir_term *, bound->count);
    for (int i = 0; i < bound->count; i++)
        bound->items[i] = i < callee->count ? callee->items[i] : c->in[1 + i - callee->count];
    return give(c, bound);
}

static tz_mir_term *choose(tz_mir_call *c, tz_value *condition, tz_mir_term *yes, tz_mir_term *no) {
    if (condition->fact->rank)
        condition = tz_mir_reshape(c, condition, tz_emit_ints(c->b, NULL, 0));
    tz_mir_term *test = tz_mir_leaf(c->r, TZ_MIR_SCALAR, tz_mir_cast(c, condition, TAZZA_BOOL));
    if (test->data) return tz_get_i64(test->data, 0) ? yes : no;
    if (yes->function || yes->primitive || yes->kind == TZ_MIR_CHOICE)
        return tz_mir_term_make(c->r->scratch, TZ_MIR_CHOICE, (tz_mir_term *[]){test, yes, no}, 3);
    /* Between two values: each side is a call that gives one. */
    static const tz_mir_primitive identity = {"Depend", .rule = &tz_mir_structure[0]};
    tz_mir_term *choice =
        tz_mir_term_make(c->r->scratch, TZ_MIR_CHOICE, (tz_mir_term *[]){test, yes, no}, 3);
    for (int side = 1; side <= 2; side++) {
        choice->items[side] =
            tz_mir_term_make(c->r->scratch, TZ_MIR_PRIMITIVE, &choice->items[side], 1);
        choice->items[side]->primitive = &identity;
    }
    return tz_mir_apply(c->r, choice, tz_mir_make(c->r, TZ_MIR_TUPLE, 0), c->declared, NULL);
}

static tz_value *switch_(tz_mir_call *c) {
    return give(c, choose(c, tz_mir_value(c->r, input(c, 0)), input(c, 1), input(c, 2)));
}

/* A balanced tree of tests, so that many choices do not nest deeply. */
static tz_mir_term *bisect(tz_mir_call *c, tz_value *index, tz_mir_term **items, int begin,
                           int end) {
    if (end - begin == 1 || !tz_mir_spend(c->r, TZ_MIR_NODE_COST)) return items[begin];
    const int middle = (begin + end) / 2;
    return choose(c, OP(c, "Less", index, tz_mir_int64(c, middle)),
                  bisect(c, index, items, begin, middle), bisect(c, index, items, middle, end));
}

/* Gather wraps a negative index, and refuses one that is out of range. */
static tz_value *pick(tz_mir_call *c, const tz_mir_term *t, tz_value *index) {
    if (!t->count) return REFUSE(c, TAZZA_BAD_DATA, "there are no items to choose from");
    index = OP(c, "Gather", tz_mir_count_to(c, tz_mir_int64(c, t->count)), index);
    return give(c, bisect(c, index, t->items, 0, t->count));
}

/* ---- Tuples and lists ---- */

static tz_value *make(tz_mir_call *c) {
    return give(c, tz_mir_term_make(c->r->scratch, kind_spelt(c), c->in, c->count));
}

static tz_value *give_sequence(tz_mir_call *c, tz_value *value, const tz_mir_term *like) {
    c->result = tz_mir_leaf(c->r, TZ_MIR_SEQUENCE, value);
    c->result->holds_scalars = like->kind == TZ_MIR_SCALAR || like->holds_scalars;
    return NULL;
}

/* The shape of a tensor whose rank is not known is a vector. */
static bool is_open_shape(const tz_mir_term *t) {
    return t->kind == TZ_MIR_TENSOR && t->fact->rank == 1 && t->fact->dtype == TAZZA_INT64;
}

static tz_mir_term *fixed(tz_mir_call *c, int position) {
    tz_mir_term *t = input(c, position);
    if (tz_mir_has_items(t) && tz_mir_spend(c->r, t->count)) return t;
    return TZ_MIR_FAIL(c->r, TAZZA_UNSUPPORTED, "input %d is %s; expected a tuple or a list",
                       position, tz_mir_kind_name(t));
}

/* -1, with an error, if it is out of range. */
static int place(tz_mir_call *c, const tz_mir_term *t) {
    const int at = tz_mir_int(c, "index");
    if (at < -t->count || at >= t->count)
        tz_builder_fail(c->b, TAZZA_BAD_DATA, "index %d is not among %d items", at, t->count);
    return c->b->status ? -1 : at < 0 ? at + t->count : at;
}

static tz_value *get_item(tz_mir_call *c) {
    tz_mir_term *t = input(c, 0);
    tz_value *index = tz_mir_index(c, "index");
    const bool is_shape = is_open_shape(t);
    if (is_shape || t->kind == TZ_MIR_SEQUENCE) {
        const bool is_scalar = is_shape || t->holds_scalars;
        tz_value *item = OP(c, is_shape ? "Gather" : "SequenceAt", tz_mir_value(c->r, t), index);
        return give(c, tz_mir_leaf(c->r, is_scalar ? TZ_MIR_SCALAR : TZ_MIR_TENSOR, item));
    }
    if (!tz_mir_has_items(t) || !index->constant) return pick(c, fixed(c, 0), index);
    const int at = place(c, t);
    return at < 0 ? NULL : give(c, t->items[!at && t->is_shape_of_places ? t->count - 1 : at]);
}

static tz_value *switch_layer(tz_mir_call *c) {
    return pick(c, fixed(c, 1), tz_mir_index(c, "index"));
}

/* Items [begin, end) give way to `count` others. */
static tz_value *splice(tz_mir_call *c, const tz_mir_term *t, int begin, int end,
                        tz_mir_term *const *others, int count) {
    if (c->b->status) return NULL;
    c->result = tz_mir_make(c->r, t->kind, t->count - (end - begin) + count);
    for (int i = 0; i < c->result->count; i++)
        c->result->items[i] = i < begin           ? t->items[i]
                              : i < begin + count ? others[i - begin]
                                                  : t->items[i - count + end - begin];
    return NULL;
}

static tz_value *set_item(tz_mir_call *c) {
    tz_mir_term *t = input(c, 0), *item = input(c, 2);
    tz_value *index = tz_mir_index(c, "index");
    if (t->kind != TZ_MIR_SEQUENCE && index->constant) {
        const int at = place(c, t = fixed(c, 0));
        return splice(c, t, at, at + 1, &item, 1);
    }
    tz_value *list = tz_mir_sequence(c->r, t, item->fact->dtype);
    index = OP(c, "Mod", index, OP(c, "SequenceLength", list));
    list = OP(c, "SequenceErase", list, index);
    return give_sequence(c, OP(c, "SequenceInsert", list, tz_mir_value(c->r, item), index), item);
}

static tz_value *append(tz_mir_call *c) {
    tz_mir_term *t = input(c, 0), *item = input(c, 1);
    if (t->kind != TZ_MIR_SEQUENCE) return splice(c, fixed(c, 0), t->count, t->count, &item, 1);
    return give_sequence(
        c, OP(c, "SequenceInsert", tz_mir_value(c->r, t), tz_mir_value(c->r, item)), item);
}

static tz_value *insert(tz_mir_call *c) {
    tz_mir_term *t = fixed(c, 0), *item = input(c, 2);
    const int64_t index = tz_mir_int(c, "index");
    const int at = (int)(index < 0 ? tz_max(index + t->count, 0) : tz_min(index, t->count));
    return splice(c, t, at, at, &item, 1);
}

static tz_value *add(tz_mir_call *c) {
    if (is_open_shape(input(c, 0)) || is_open_shape(input(c, 1)))
        return JOIN(c, tz_mir_vector(c, "items"), tz_mir_vector(c, "more"));
    tz_mir_term *t = input(c, 0), *more = fixed(c, 1);
    if (t->kind != TZ_MIR_SEQUENCE)
        return splice(c, fixed(c, 0), t->count, t->count, more->items, more->count);
    tz_value *list = tz_mir_value(c->r, t);
    for (int i = 0; i < more->count && tz_mir_spend(c->r, TZ_MIR_NODE_COST); i++)
        list = OP(c, "SequenceInsert", list, tz_mir_value(c->r, more->items[i]));
    return give_sequence(c, list, t);
}

static tz_value *repeat(tz_mir_call *c) {
    const tz_mir_term *t = fixed(c, 0);
    const int64_t count = t->count * tz_max(tz_mir_int(c, "times"), 0);
    if (count > MAX_ITEMS) return REFUSE(c, TAZZA_UNSUPPORTED, "it has over %d items", MAX_ITEMS);
    if (!tz_mir_spend(c->r, count)) return NULL;
    c->result = tz_mir_make(c->r, t->kind, (int)count);
    for (int i = 0; i < count; i++) c->result->items[i] = t->items[i % t->count];
    return NULL;
}

static tz_value *slice(tz_mir_call *c) {
    if (is_open_shape(input(c, 0)))
        return OP(c, "Slice", tz_mir_vector(c, "items"), tz_mir_vector(c, "start"),
                  tz_mir_vector(c, "end"), INTS(c, 0), tz_mir_vector(c, "step"));
    const tz_mir_term *t = fixed(c, 0);
    const int64_t step = tz_mir_int(c, "step");
    int64_t bounds[] = {tz_mir_int(c, "start"), tz_mir_int(c, "end")};
    if (!step) return REFUSE(c, TAZZA_BAD_DATA, "its step is 0");
    for (int i = 0; i < 2; i++)
        bounds[i] = tz_max(
            tz_min(bounds[i] + (bounds[i] < 0 ? t->count : 0), t->count - (step < 0)), -(step < 0));
    c->result = tz_mir_make(c->r, t->kind, t->count);
    c->result->count = 0;
    for (int64_t i = bounds[0]; step > 0 ? i < bounds[1] : i > bounds[1]; i += step)
        c->result->items[c->result->count++] = t->items[i];
    return NULL;
}

static tz_value *length(tz_mir_call *c) {
    tz_mir_term *t = input(c, 0);
    tz_value *count = t->kind == TZ_MIR_SEQUENCE ? OP(c, "SequenceLength", tz_mir_value(c->r, t))
                      : t->kind == TZ_MIR_TENSOR ? tz_mir_size(c, tz_mir_value(c->r, t), 0)
                                                 : tz_mir_int64(c, fixed(c, 0)->count);
    return give(c, tz_mir_leaf(c->r, TZ_MIR_SCALAR, count));
}

static tz_value *convert(tz_mir_call *c) {
    tz_mir_term *t = input(c, 0);
    if (!tz_mir_has_items(t)) return give(c, t);
    return give(c, tz_mir_term_make(c->r->scratch, kind_spelt(c), t->items, fixed(c, 0)->count));
}

const tz_mir_rule tz_mir_structure[] = {
    {"Depend Return InplaceStopGradient", NULL, pass, NULL},
    {"Load Identity identity StopGradient stop_gradient mutable Contiguous Clone Copy TensorMove "
     "Detach HookBackward CellBackwardHook InsertGradientOf IdentityN",
     NULL, load, NULL},
    {"UpdateState Print ScalarSummary TensorSummary ImageSummary HistogramSummary TensorDump", NULL,
     ignore, NULL},
    {"JoinedStr", "", join_strings, NULL},
    {"raise", "", raise_, NULL},
    {"Partial", NULL, partial, NULL},
    {"Switch switch", NULL, switch_, NULL},
    {"MakeTuple make_tuple RealMakeTuple", NULL, make, "tuple"},
    {"MakeList make_list RealMakeList", NULL, make, "list"},
    {"TupleGetItem tuple_getitem RealTupleGetItem ListGetItem list_getitem", "items index",
     get_item, NULL},
    {"tuple_setitem list_setitem", "items index item", set_item, NULL},
    {"ListAppend list_append", "items item", append, NULL},
    {"ListInsert", "items index item", insert, NULL},
    {"SequenceAdd", "items more", add, NULL},
    {"SequenceMul", "items times", repeat, NULL},
    {"SequenceSlice", "items start end step", slice, NULL},
    {"sequence_len array_len", "items", length, NULL},
    {"ListToTuple", "items", convert, "tuple"},
    {"TupleToList", "items", convert, "list"},
    {"switch_layer SwitchLayer", "index layers", switch_layer, NULL},
    {0},
};
