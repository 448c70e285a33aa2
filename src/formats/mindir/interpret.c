/* Calls: of primitives, which are translated, and of functions, which are inlined. */
#include <string.h>

#include "formats/mindir/reader.h"

enum { MAX_CALL_DEPTH = 1000 };

/* ---- Finding loops ---- */

static tz_mir_loop *loop_of(const tz_mir_reader *r, const tz_mir_function *function) {
    tz_mir_loop *loop = r->loop;
    while (loop && loop->header != function) loop = loop->outer;
    return loop;
}

/* Whether `from` mentions `target`, or a function that does, and so on. */
static bool mentions(tz_mir_reader *r, tz_mir_function *from, const tz_mir_function *target) {
    TZ_LIST(tz_mir_function *) met = {0};
    if (!from->mentioned.count) return false;
    r->searches++;
    for (const tz_mir_loop *loop = r->loop; loop; loop = loop->outer)
        loop->header->visit = r->searches;
    TZ_PUSH(r->scratch, met, from);
    for (size_t i = 0; i < met.count; i++) {
        const tz_mir_function *function = met.items[i];
        if (!tz_mir_spend(r, (int64_t)function->mentioned.count)) return false;
        for (size_t k = 0; k < function->mentioned.count; k++) {
            tz_mir_function *next = function->mentioned.items[k];
            if (next == target) return true;
            if (next->visit != r->searches) TZ_PUSH(r->scratch, met, next);
            next->visit = r->searches;
        }
    }
    return false;
}

bool tz_mir_leads_to(tz_mir_reader *r, const tz_mir_term *callee, const tz_mir_function *target) {
    if (callee->kind == TZ_MIR_CHOICE) return true; /* each side is asked in its turn */
    return callee->function &&
           (callee->function == target ||
            (!loop_of(r, callee->function) && mentions(r, callee->function, target)));
}

/* ---- Functions ---- */

static tz_mir_term *look_up(tz_mir_reader *r, const tz_mir_scope *scope,
                            const tz_mir_symbol *symbol) {
    if (symbol->constant && symbol->constant->function) {
        tz_mir_term *closure = tz_arena_copy(r->scratch, symbol->constant, 1, sizeof *closure);
        closure->scope = scope;
        return closure;
    }
    if (symbol->constant) return symbol->constant;
    while (scope && scope->function != symbol->owner) scope = scope->outer;
    if (scope && scope->slots[symbol->slot]) return scope->slots[symbol->slot];
    return TZ_MIR_FAIL(r, TAZZA_BAD_MODEL, "\"%s\" is read before it is computed", symbol->name);
}

/* The node whose result the function returns, or NULL. */
static const tz_mir_node *last_call(const tz_mir_function *function) {
    size_t before = function->inputs.count + function->nodes.count;
    for (const tz_mir_symbol *s = function->output;
         s->owner == function && s->slot >= function->inputs.count && s->slot < before;) {
        const tz_mir_node *node = &function->nodes.items[s->slot - function->inputs.count];
        const tz_mir_term *callee = node->callee->constant;
        if (!callee || !callee->primitive || strcmp(callee->primitive->name, "Depend") != 0 ||
            !node->inputs.count)
            return node;
        before = s->slot;
        s = node->inputs.items[0];
    }
    return NULL;
}

static void give_names(tz_mir_reader *r, tz_mir_term *t, const char *name, int depth) {
    t = tz_mir_load(r, t);
    if (t->frame == r->frame && t->value->producer && !t->value->name)
        t->value->name = tz_mir_unique_name(r, name);
    if (!tz_mir_has_items(t) || depth == 2) return;
    for (int i = 0; i < t->count && tz_mir_spend(r, TZ_MIR_NODE_COST / 2); i++)
        give_names(r, t->items[i], tz_format(r->scratch, "%s.%d", name, i), depth + 1);
}

/* Whether a tuple or list is one that the model itself puts together here. */
static bool is_made_by(const tz_mir_term *callee, const tz_mir_term *result,
                       const tz_mir_term *arguments) {
    if (callee->kind == TZ_MIR_CHOICE) return true;
    return callee->primitive && result->count && result->count == arguments->count &&
           result->items[0] == arguments->items[0];
}

static tz_mir_term *run_node(tz_mir_reader *r, const tz_mir_scope *scope, const tz_mir_node *node,
                             tz_mir_loop *tail) {
    tz_mir_term *callee = look_up(r, scope, node->callee);
    tz_mir_term *arguments = tz_mir_make(r, TZ_MIR_TUPLE, (int)node->inputs.count);
    for (int i = 0; i < arguments->count; i++)
        arguments->items[i] = look_up(r, scope, node->inputs.items[i]);
    r->b.origin = (tz_origin){*node->scope ? node->scope : NULL,
                              callee->primitive ? callee->primitive->name : "call",
                              (int)(node - scope->function->nodes.items)};
    tz_mir_term *result = tz_mir_apply(r, callee, arguments, node->declared, tail);
    if (r->b.status || r->frame->outer) return result;
    give_names(r, result, node->name, 0);
    if (tz_mir_has_items(result) && is_made_by(callee, result, arguments))
        TZ_PUSH(r->scratch, r->collections, (tz_mir_named){node->name, result});
    return result;
}

tz_mir_term *tz_mir_inline(tz_mir_reader *r, const tz_mir_term *callee,
                           const tz_mir_term *arguments, tz_mir_loop *tail) {
    const tz_mir_function *function = callee->function;
    const size_t inputs = function->inputs.count, count = inputs + function->nodes.count;
    if ((size_t)arguments->count != inputs)
        return TZ_MIR_FAIL(r, TAZZA_BAD_MODEL, "\"%s\" takes %zu arguments, but is given %d",
                           function->name, inputs, arguments->count);
    if (!tz_mir_spend(r, TZ_MIR_NODE_COST * (int64_t)count)) return tz_mir_make(r, TZ_MIR_NEVER, 0);
    tz_mir_scope *scope = TZ_NEW(r->scratch, tz_mir_scope, 1);
    *scope = (tz_mir_scope){function, callee->scope, TZ_NEW(r->scratch, tz_mir_term *, count)};
    memcpy(scope->slots, arguments->items, inputs * sizeof(tz_mir_term *));
    const tz_mir_node *last = tail ? last_call(function) : NULL;
    for (size_t n = 0; n < function->nodes.count; n++) {
        const tz_mir_node *node = &function->nodes.items[n];
        const bool is_last = last && node == last;
        tz_mir_term *result = run_node(r, scope, node, is_last ? tail : NULL);
        if (r->b.status) return tz_mir_make(r, TZ_MIR_NEVER, 0);
        if (is_last || result->kind == TZ_MIR_NEVER) return result;
        scope->slots[inputs + n] = result;
    }
    return tail ? tail->exit : look_up(r, scope, function->output);
}

static tz_mir_term *call(tz_mir_reader *r, const tz_mir_term *callee, const tz_mir_term *arguments,
                         tz_mir_loop *tail) {
    const tz_mir_loop *loop = loop_of(r, callee->function);
    if (loop && !loop->exit) return tz_mir_make(r, TZ_MIR_NEVER, 0); /* after the last trip */
    if (loop && loop == tail) return tz_mir_jump(r, true, arguments);
    if (loop)
        return TZ_MIR_FAIL(r, TAZZA_UNSUPPORTED,
                           "\"%s\" calls itself and then uses the result; only recursion that "
                           "amounts to a loop is supported",
                           callee->function->name);
    if (mentions(r, callee->function, callee->function))
        return tz_mir_iterate(r, callee, arguments, tail);
    return tz_mir_inline(r, callee, arguments, tail);
}

tz_mir_term *tz_mir_apply(tz_mir_reader *r, tz_mir_term *callee, const tz_mir_term *arguments,
                          const tz_fact *declared, tz_mir_loop *tail) {
    if (r->depth >= MAX_CALL_DEPTH)
        return TZ_MIR_FAIL(r, TAZZA_UNSUPPORTED, "calls nest over %d deep", MAX_CALL_DEPTH);
    if (!tz_mir_spend(r, 1 + (int64_t)callee->count + arguments->count))
        return tz_mir_make(r, TZ_MIR_NEVER, 0);
    if (tail && !tz_mir_leads_to(r, callee, tail->header)) return tail->exit;
    if (callee->kind != TZ_MIR_CHOICE && !callee->function && !callee->primitive)
        return TZ_MIR_FAIL(r, TAZZA_BAD_MODEL, "it calls %s", tz_mir_kind_name(callee));
    if (callee->kind != TZ_MIR_CHOICE && callee->count) {
        tz_mir_term *all = tz_mir_make(r, TZ_MIR_TUPLE, callee->count + arguments->count);
        for (int i = 0; i < all->count; i++)
            all->items[i] =
                i < callee->count ? callee->items[i] : arguments->items[i - callee->count];
        arguments = all;
    }
    r->depth++;
    tz_mir_term *result = callee->primitive
                              ? tz_mir_translate(r, callee->primitive, arguments, declared)
                          : callee->function ? call(r, callee, arguments, tail)
                                             : tz_mir_branch(r, callee, arguments, declared, tail);
    r->depth--;
    return result;
}
