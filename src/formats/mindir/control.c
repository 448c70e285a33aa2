/* If and Loop. Only the leaves that differ between two branches, or between two trips, pass through
 * the node. So weights stay constants, and tuples stay unmade. */
#include <string.h>

#include "formats/mindir/reader.h"

/* ---- Joining terms ---- */

static bool is_same(const tz_mir_term *a, const tz_mir_term *b) {
    if (a == b) return true;
    if (a->kind != b->kind || a->count || b->count || a->cell || b->cell) return false;
    if (tz_mir_is_leaf(a))
        return a->data && b->data ? tz_data_equal(a->data, b->data)
                                  : a->value && a->value == b->value;
    if (a->kind == TZ_MIR_STRING) return !strcmp(a->text, b->text);
    return a->dtype == b->dtype && a->function == b->function && a->primitive == b->primitive;
}

/* A leaf that stands for several others, and has no value yet. */
static bool varies(const tz_mir_term *t) { return tz_mir_is_leaf(t) && !t->data && !t->value; }

static bool is_sequence(const tz_mir_term *t) {
    return tz_mir_has_items(t) || t->kind == TZ_MIR_SEQUENCE;
}

static const tz_fact *broad_fact(tz_mir_reader *r, const tz_mir_term *t) {
    if (!tz_mir_has_items(t)) return tz_fact_broaden(r->b.arena, t->fact);
    const tz_fact **items = TZ_NEW(r->scratch, const tz_fact *, t->count);
    for (int i = 0; i < t->count; i++) items[i] = tz_fact_broaden(r->b.arena, t->items[i]->fact);
    return tz_fact_list(r->b.arena, t->count ? items[0]->dtype : TAZZA_UNDEFINED, t->count, items);
}

static bool holds_scalars(const tz_mir_term *t) {
    return t->holds_scalars || (t->count && t->items[0]->kind == TZ_MIR_SCALAR);
}

static tz_mir_term *join_leaves(tz_mir_reader *r, tz_mir_term *a, const tz_mir_term *b) {
    const tz_mir_kind kind = is_sequence(a)       ? TZ_MIR_SEQUENCE
                             : a->kind == b->kind ? a->kind
                                                  : TZ_MIR_TENSOR;
    const tz_fact *before = broad_fact(r, a), *joined = NULL;
    tazza_error why;
    if (tz_fact_join(r->b.arena, before, broad_fact(r, b), &joined, &why))
        return TZ_MIR_FAIL(r, why.status, "%s", why.message);
    if (varies(a) && a->kind == kind && tz_fact_equal(before, joined)) return a;
    tz_mir_term *leaf = tz_mir_make(r, kind, 0);
    leaf->fact = joined;
    leaf->holds_scalars = holds_scalars(a) || holds_scalars(b);
    return leaf;
}

static tz_mir_term *join(tz_mir_reader *r, tz_mir_term *a, tz_mir_term *b, int depth);

static tz_mir_term *join_states(tz_mir_reader *r, tz_mir_term *a, const tz_mir_term *b) {
    tz_mir_term *joined = tz_mir_make(r, TZ_MIR_STATE, (int)tz_max(a->count, b->count));
    bool changed = false;
    for (int i = 0; i < joined->count; i++) {
        tz_mir_term *before = joined->items[i] = tz_mir_held(r, a, i);
        if (tz_mir_sees_cell(r, i)) joined->items[i] = join(r, before, tz_mir_held(r, b, i), 0);
        changed |= joined->items[i] != before;
    }
    return changed ? joined : a;
}

/* A pattern that covers both, with leaves that vary where they differ; `a` if that is one. */
static tz_mir_term *join(tz_mir_reader *r, tz_mir_term *a, tz_mir_term *b, int depth) {
    if (!tz_mir_descend(r, depth) || is_same(a, b)) return a;
    if (a->kind == TZ_MIR_STATE) return join_states(r, a, b);
    const bool alike = (tz_mir_has_items(a) && tz_mir_has_items(b)) ||
                       (a->kind == b->kind && a->count && a->function == b->function &&
                        a->primitive == b->primitive);
    if (alike && a->count == b->count) {
        tz_mir_term *joined = a;
        for (int i = 0; i < a->count; i++) {
            tz_mir_term *item = join(r, a->items[i], b->items[i], depth + 1);
            if (item != a->items[i] && joined == a) {
                joined = tz_arena_copy(r->scratch, a, 1, sizeof *a);
                joined->items = tz_arena_copy(r->scratch, a->items, (size_t)a->count, sizeof a);
            }
            joined->items[i] = item;
        }
        return joined;
    }
    if (!tz_mir_spend(r, TZ_MIR_NODE_COST * ((int64_t)a->count + b->count))) return a;
    if (is_sequence(a) ? is_sequence(b) : tz_mir_is_leaf(a) && tz_mir_is_leaf(b))
        return join_leaves(r, a, b);
    return TZ_MIR_FAIL(r, TAZZA_UNSUPPORTED, "a value is %s on one path, and %s on another",
                       tz_mir_kind_name(a), tz_mir_kind_name(b));
}

/* Adds the values that `t` has where the pattern varies. */
static void collect(tz_mir_reader *r, const tz_mir_term *pattern, tz_mir_term *t,
                    tz_mir_values *values, int depth) {
    if (!pattern || pattern == t || !tz_mir_descend(r, depth)) return;
    if (varies(pattern)) TZ_PUSH(r->scratch, *values, tz_mir_sequence(r, t, pattern->fact->dtype));
    for (int i = 0; i < pattern->count; i++)
        collect(r, pattern->items[i], t->kind == TZ_MIR_STATE ? tz_mir_held(r, t, i) : t->items[i],
                values, depth + 1);
}

/* The pattern, with the next of `*values` wherever it varies; or, if that is NULL, a new input. */
static tz_mir_term *fill(tz_mir_reader *r, tz_mir_term *pattern, tz_value ***values, int depth) {
    if (!pattern || !tz_mir_descend(r, depth) || (!varies(pattern) && !pattern->count))
        return pattern;
    if (varies(pattern)) {
        tz_value *value = values ? *(*values)++ : tz_value_create(r->b.arena, r->b.graph, NULL);
        if (!values) value->fact = pattern->fact;
        if (!values) TZ_PUSH(r->b.arena, r->b.graph->inputs, (tz_port){.value = value});
        tz_mir_term *leaf = tz_mir_leaf(r, pattern->kind, value);
        leaf->holds_scalars = pattern->holds_scalars;
        return leaf;
    }
    tz_mir_term *t = tz_arena_copy(r->scratch, pattern, 1, sizeof *t);
    t->items = TZ_NEW(r->scratch, tz_mir_term *, t->count);
    for (int i = 0; i < t->count; i++) t->items[i] = fill(r, pattern->items[i], values, depth + 1);
    return t;
}

static tz_mir_term *pair(tz_mir_reader *r, tz_mir_kind kind, tz_mir_term *a, tz_mir_term *b) {
    return tz_mir_term_make(r->scratch, kind, (tz_mir_term *[]){a, b}, 2);
}

/* Of a jump, or of a value with the state that goes with it. */
static void add_outputs(tz_mir_reader *r, const tz_mir_term *pattern, tz_mir_term *t) {
    tz_mir_values values = {0};
    r->frame->state = (t->kind == TZ_MIR_JUMP ? t->items[1] : t)->items[1];
    collect(r, pattern, t, &values, 0);
    for (size_t i = 0; i < values.count; i++)
        TZ_PUSH(r->b.arena, r->b.graph->outputs, (tz_port){.value = values.items[i]});
}

/* A node of the current frame, which has the inner frames as its subgraphs. */
static tz_value **emit_control(tz_mir_reader *r, const char *op, tz_mir_values inputs,
                               tz_mir_frame *const *frames, int count, size_t outputs) {
    for (size_t i = 0; i < frames[0]->captures->count; i++)
        TZ_PUSH(r->scratch, inputs, frames[0]->captures->items[i]);
    tz_node *node =
        tz_mir_node_create(r, op, (tz_inputs){inputs.items, (int)inputs.count}, (int)outputs);
    for (int i = 0; i < count && !r->b.status; i++) tz_mir_attach(r, frames[i], node);
    if (outputs || (!r->b.status && tz_node_has_flag(node, TZ_OP_EFFECT)))
        tz_emit_node(&r->b, node);
    return node->outputs;
}

/* ---- Branches ---- */

/* A side that turns out to be dead is best tried first: one that raises an error or, after a loop,
 * one that goes round again. */
static int first_side(tz_mir_reader *r, const tz_mir_term *choice) {
    for (int side = 0; side < 2; side++)
        if (choice->items[1 + side]->function && choice->items[1 + side]->function->raises)
            return side;
    for (const tz_mir_loop *loop = r->loop; loop; loop = loop->outer)
        if (!loop->exit) return !tz_mir_leads_to(r, choice->items[1], loop->header);
    return 0;
}

static void require_side(tz_mir_reader *r, const tz_mir_term *choice, int side,
                         const char *message) {
    tz_value *holds = tz_mir_value(r, choice->items[0]);
    if (side) holds = tz_emit(&r->b, TZ_IN(holds), "Not");
    r->b.origin.op = "raise";
    tz_mir_emit_with_text(r, "tazza.Assert", TZ_IN(holds), 0, "message", message);
}

tz_mir_term *tz_mir_branch(tz_mir_reader *r, const tz_mir_term *choice,
                           const tz_mir_term *arguments, const tz_fact *declared,
                           tz_mir_loop *tail) {
    static const char *const names[] = {"then_branch", "else_branch"};
    const tz_origin origin = r->b.origin;
    tz_mir_frame *outer = r->frame, *frames[2] = {0};
    tz_mir_term *const *callees = choice->items + 1, *ends[2] = {0};
    for (int turn = 0, side = first_side(r, choice); turn < 2; turn++, side = !side) {
        tz_mir_enter(r, frames[side] = tz_mir_frame_create(r, names[side], frames[!side]));
        tz_mir_term *result = tz_mir_apply(r, callees[side], arguments, declared, tail);
        ends[side] = tail ? result : pair(r, TZ_MIR_TUPLE, result, r->frame->state);
        tz_mir_enter(r, outer);
        r->b.origin = origin;
        if (result->kind != TZ_MIR_NEVER) continue;
        if (result->text) require_side(r, choice, !side, result->text);
        return tz_mir_apply(r, callees[!side], arguments, declared, tail);
    }
    tz_mir_term *pattern = join(r, ends[0], ends[1], 0);
    for (int side = 0; side < 2; side++) {
        tz_mir_enter(r, frames[side]);
        add_outputs(r, pattern, ends[side]);
    }
    tz_mir_enter(r, outer);
    tz_mir_values inputs = {0};
    TZ_PUSH(r->scratch, inputs, tz_mir_value(r, choice->items[0]));
    tz_value **outputs = emit_control(r, "If", inputs, frames, 2, frames[0]->graph->outputs.count);
    tz_mir_term *end = fill(r, pattern, &outputs, 0);
    if (tail || r->b.status) return end;
    outer->state = end->items[1];
    return end->items[0];
}

/* ---- Loops ----
 * A trip runs the header, up to where that calls itself or leaves. One that leaves changes nothing,
 * and is run again after the Loop, knowing that it will not go round. That handles `break`,
 * `return` and inner loops alike, and keeps what follows a loop out of its body. */

tz_mir_term *tz_mir_jump(tz_mir_reader *r, bool going, const tz_mir_term *arguments) {
    const tz_data *flag = tz_tensor_scalar(r->b.arena, TAZZA_BOOL, going);
    tz_mir_term *own =
        tz_mir_term_make(r->scratch, TZ_MIR_TUPLE, arguments->items, arguments->count);
    return pair(r, TZ_MIR_JUMP, tz_mir_constant(r->b.arena, TZ_MIR_SCALAR, flag),
                pair(r, TZ_MIR_TUPLE, own, r->frame->state));
}

/* Makes the current frame a loop's body, for arguments and a state that fit the pattern. Returns a
 * wider pattern if those of the next trip do not. */
static tz_mir_term *make_body(tz_mir_reader *r, const tz_mir_term *callee, tz_mir_loop *loop,
                              tz_mir_term *pattern) {
    static const tazza_dtype given[] = {TAZZA_INT64, TAZZA_BOOL}; /* the trip, and the condition */
    for (size_t i = 0; i < TZ_COUNT(given); i++) {
        tz_mir_term *input = tz_mir_make(r, TZ_MIR_SCALAR, 0);
        input->fact = tz_fact_tensor(r->b.arena, given[i], 0, NULL);
        fill(r, input, NULL, 0);
    }
    const tz_mir_term *start = fill(r, pattern, NULL, 0);
    r->frame->state = start->items[1];
    loop->exit = tz_mir_jump(r, false, start->items[0]);
    const tz_origin origin = r->b.origin;
    const tz_mir_term *end = tz_mir_inline(r, callee, start->items[0], loop);
    r->b.origin = origin;
    if (end->kind != TZ_MIR_JUMP) return TZ_MIR_FAIL(r, TAZZA_BAD_MODEL, "the loop never ends");
    tz_mir_frame *body = r->frame;
    tz_mir_enter(r, body->outer); /* which does not see the body's own cells */
    tz_mir_term *wider = join(r, pattern, end->items[1], 0);
    tz_mir_enter(r, body);
    if (wider != pattern) return wider;
    TZ_PUSH(r->b.arena, r->b.graph->outputs, (tz_port){.value = tz_mir_value(r, end->items[0])});
    add_outputs(r, pattern, end->items[1]);
    return pattern;
}

tz_mir_term *tz_mir_iterate(tz_mir_reader *r, const tz_mir_term *callee,
                            const tz_mir_term *arguments, tz_mir_loop *tail) {
    tz_mir_frame *outer = r->frame, *body = NULL;
    tz_mir_loop loop = {callee->function, r->loop, NULL};
    tz_mir_term *start = tz_mir_jump(r, true, arguments), *pattern = start->items[1], *tried = NULL;
    r->loop = &loop;
    while (pattern != tried && !r->b.status) {
        tz_mir_enter(r, body = tz_mir_frame_create(r, "body", NULL));
        pattern = make_body(r, callee, &loop, tried = pattern);
        tz_mir_enter(r, outer);
    }
    tz_mir_term *result = tz_mir_make(r, TZ_MIR_NEVER, 0);
    if (body && !r->b.status) {
        tz_mir_values inputs = {0};
        TZ_PUSH(r->scratch, inputs, NULL);
        TZ_PUSH(r->scratch, inputs, tz_mir_value(r, start->items[0]));
        collect(r, pattern, start->items[1], &inputs, 0);
        tz_value **outputs = emit_control(r, "Loop", inputs, &body, 1, inputs.count - 2);
        const tz_mir_term *last = fill(r, pattern, &outputs, 0);
        outer->state = last->items[1];
        loop.exit = NULL;
        result = tz_mir_inline(r, callee, last->items[0], tail);
    }
    r->loop = loop.outer;
    return result;
}
