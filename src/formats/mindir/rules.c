/* Finding a primitive's rule, and holding what that gives to what the file declares. */
#include <string.h>

#include "formats/mindir/call.h"

/* ---- The survey ---- */

typedef struct lack {
    const char *name;
    int uses;
} lack;

typedef struct survey {
    tz_mir_program *program;
    tz_table rules, by_name;
    TZ_LIST(lack *) lacks;
} survey;

static void index_rules(tz_table *rules) {
#define LISTED(family) tz_mir_##family,
    static const tz_mir_rule *const families[] = {TZ_MIR_FAMILIES(LISTED)};
    for (size_t i = 0; i < TZ_COUNT(families); i++)
        for (const tz_mir_rule *rule = families[i]; rule->names; rule++)
            for (const char *name = rule->names; *name; name += strspn(name, " ")) {
                tz_table_put(rules, name, strcspn(name, " "), (void *)rule);
                name += strcspn(name, " ");
            }
}

static void visit(survey *s, const tz_mir_symbol *symbol) {
    tz_mir_primitive *primitive =
        symbol->constant ? (tz_mir_primitive *)symbol->constant->primitive : NULL;
    if (!primitive) return;
    const char *name = primitive->name;
    if ((primitive->rule = tz_table_get(&s->rules, name, strlen(name)))) return;
    lack *entry = tz_table_get(&s->by_name, name, strlen(name));
    if (!entry) {
        entry = tz_arena_copy(s->program->scratch, &(lack){name, 0}, 1, sizeof *entry);
        tz_table_put(&s->by_name, name, strlen(name), entry);
        TZ_PUSH(s->program->scratch, s->lacks, entry);
    }
    entry->uses++;
}

tazza_status tz_mir_survey(tz_mir_program *p) {
    survey s = {p, .rules.arena = p->scratch, .by_name.arena = p->scratch};
    index_rules(&s.rules);
    for (size_t f = 0; f < p->functions.count; f++) {
        const tz_mir_function *function = p->functions.items[f];
        for (size_t n = 0; n < function->nodes.count; n++) {
            const tz_mir_node *node = &function->nodes.items[n];
            visit(&s, node->callee);
            for (size_t i = 0; i < node->inputs.count; i++) visit(&s, node->inputs.items[i]);
        }
        visit(&s, function->output);
    }
    if (!s.lacks.count) return TAZZA_OK;
    tazza_error *err = p->decoder.err;
    tz_fail(err, TAZZA_UNSUPPORTED, "%zu unsupported primitive%s:", s.lacks.count,
            s.lacks.count > 1 ? "s" : "");
    for (size_t i = 0; i < s.lacks.count; i++)
        tz_explain(err, "%s %.100s (%d node%s)", i ? "," : "", s.lacks.items[i]->name,
                   s.lacks.items[i]->uses, s.lacks.items[i]->uses > 1 ? "s" : "");
    return TAZZA_UNSUPPORTED;
}

/* ---- Results ---- */

static bool contradicts(const tz_fact *found, const tz_fact *declared) {
    /* MindSpore confuses [1] with [], and is not always right about a shape that is dynamic. */
    if (found->rank <= 0 || declared->rank <= 0 || !tz_fact_is_static(declared, NULL)) return false;
    for (int axis = 0; found->rank == declared->rank && axis < found->rank; axis++)
        if (tz_dim_is_const(found->dims[axis]) &&
            found->dims[axis].value != declared->dims[axis].value)
            return true;
    return found->rank != declared->rank;
}

/* MindSpore has settled the result's type, by rules that differ between releases. A shape other
 * than its own would mean that the primitive is used in a way that the rule does not know. */
static tz_mir_term *conform(tz_mir_call *c, tz_mir_term *t, const tz_fact *declared) {
    if (t->kind != TZ_MIR_TENSOR || declared->kind != TZ_FACT_TENSOR || !declared->dtype) return t;
    if (contradicts(t->fact, declared))
        return TZ_MIR_FAIL(c->r, TAZZA_BAD_SHAPE, "it gives %s, but the file declares %s",
                           tz_show(t->fact).text, tz_show(declared).text);
    if (t->fact->dtype == declared->dtype) return t;
    return tz_mir_leaf(c->r, TZ_MIR_TENSOR, tz_mir_cast(c, tz_mir_value(c->r, t), declared->dtype));
}

tz_value *tz_mir_return(tz_mir_call *c, tz_mir_kind item_kind, tz_inputs items) {
    const tz_fact *declared = c->declared;
    c->result =
        tz_mir_make(c->r, declared->kind == TZ_FACT_LIST ? TZ_MIR_LIST : TZ_MIR_TUPLE, items.count);
    for (int i = 0; i < items.count; i++)
        c->result->items[i] =
            items.items[i] ? conform(c, tz_mir_leaf(c->r, item_kind, items.items[i]),
                                     i < declared->length ? declared->items[i] : &tz_fact_any)
                           : tz_mir_make(c->r, TZ_MIR_NONE, 0);
    return NULL;
}

static bool writes_in_place(const char *name) {
    static const char *const starts[] = {"Inplace", "Assign"};
    static const char *const others[] = {"ScatterUpdate",   "ScatterAdd",   "ScatterSub",
                                         "ScatterNdUpdate", "ScatterNdAdd", "ScatterNdSub",
                                         "IndexAdd"};
    bool found = false;
    for (size_t i = 0; i < TZ_COUNT(starts); i++)
        found |= !strncmp(name, starts[i], strlen(starts[i]));
    for (size_t i = 0; i < TZ_COUNT(others); i++) found |= !strcmp(name, others[i]);
    return found;
}

/* Such a primitive shares the rule of one that makes a new tensor. Its result is its first input.
 */
static tz_mir_term *write_back(tz_mir_call *c, tz_value *value) {
    tz_mir_term *target = c->count ? c->in[0] : NULL;
    if (!target || target->kind != TZ_MIR_TENSOR)
        return TZ_MIR_FAIL(c->r, TAZZA_BAD_TYPE, "it writes to no tensor");
    tz_value *old = tz_mir_value(c->r, target);
    bool fits = value->fact->rank == old->fact->rank;
    for (int axis = 0; fits && axis < old->fact->rank; axis++)
        fits = !tz_dim_is(value->fact->dims[axis], 1) || tz_dim_is(old->fact->dims[axis], 1);
    if (!fits) value = OP(c, "Expand", value, OP(c, "Shape", old));
    tz_mir_write(c->r, target,
                 tz_mir_leaf(c->r, TZ_MIR_TENSOR, tz_mir_cast(c, value, tz_mir_type(old))));
    return target;
}

tz_mir_term *tz_mir_translate(tz_mir_reader *r, const tz_mir_primitive *primitive,
                              const tz_mir_term *arguments, const tz_fact *declared) {
    tz_mir_call c = {
        r, &r->b, primitive->rule, primitive, arguments->items, arguments->count, declared, NULL};
    while (c.rule->parameters && c.count && c.in[c.count - 1]->kind == TZ_MIR_MONAD) c.count--;
    tz_value *value = c.rule->translate(&c);
    if (r->b.status || (!value && !c.result)) return tz_mir_make(r, TZ_MIR_NEVER, 0);
    if (!value) return c.result;
    if (writes_in_place(primitive->name)) return write_back(&c, value);
    return conform(&c, tz_mir_leaf(r, TZ_MIR_TENSOR, value), declared);
}
