/* If, While and Do in one whole graph. A workspace runs their nets as they are. */
#include <string.h>

#include "formats/caffe2/scope.h"
#include "ops/ops.h"

/* Each loop's body is translated a few times, so nested ones could take for ever. */
enum { MAX_INNER_OPS = 1 << 18, MAX_TIMES = 256 };

static void charge(tz_c2_context *c, const tz_c2_net *net) {
    tz_c2_translation *t = c->scope->translation;
    t->inner_nets.arena = c->b->arena;
    if (!tz_table_get(&t->inner_nets, &net, sizeof(tz_c2_net *))) {
        tz_table_put(&t->inner_nets, &net, sizeof(tz_c2_net *), t);
        t->distinct_ops += net->ops.count + 1;
    }
    t->inner_ops += net->ops.count + 1;
    if (t->inner_ops > MAX_INNER_OPS)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "its nets come to over %d operators",
                        MAX_INNER_OPS);
    else if (t->inner_ops > MAX_TIMES * t->distinct_ops)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED,
                        "loops nest too deeply for one graph; a workspace can run such a net");
}

static const tz_c2_net *net_argument(tz_c2_context *c, const char *name, bool required) {
    static const tz_c2_net empty;
    const tz_c2_arg *arg = tz_c2_find_arg(&c->op->args, name);
    tz_c2_expect(c, !required || (arg && arg->n), "it needs a net as the argument \"%s\"", name);
    return arg && arg->n ? arg->n : &empty;
}

/* `scope` may be that of the operator itself. */
static bool run_net(tz_c2_context *c, tz_c2_scope *scope, const char *name, bool required) {
    const tz_c2_net *net = net_argument(c, name, required);
    charge(c, net);
    if (tz_c2_failed(c)) return false;
    const tz_origin origin = c->b->origin;
    const tz_c2_device *device = scope->device;
    scope->device = net->device ? net->device : c->device;
    for (size_t i = 0; i < net->ops.count && !scope->b.status; i++)
        tz_c2_translate_op(scope, &net->ops.items[i], (int)i);
    scope->device = device;
    scope->b.origin = origin;
    c->b->status = tz_blame(c->b->err, scope->b.status, "%s: in %s",
                            tz_show_node(&(tz_node){.origin = origin}).text, name);
    return !tz_c2_failed(c);
}

static tz_c2_scope *inner_scope(tz_c2_context *c, const char *graph_name) {
    tz_arena *arena = c->b->arena;
    tz_c2_scope *scope = TZ_NEW(arena, tz_c2_scope, 1);
    *scope = (tz_c2_scope){.b = *c->b, .translation = c->scope->translation, .blobs.arena = arena};
    if (!graph_name) return scope;
    scope->b.graph = tz_graph_create(arena, graph_name);
    scope->outer = c->scope;
    return scope;
}

/* The one bool of input 0, as the scope now has it. */
static tz_value *condition(tz_c2_context *c, tz_c2_scope *scope) {
    const char *name = c->op->inputs.items[0];
    const tz_c2_blob *blob = tz_c2_blob_find(scope, name);
    if (!tz_c2_expect(c, blob, "it reads \"%s\", which nothing has written", name)) return NULL;
    tz_c2_expect(c, !blob->freed, "it reads \"%s\", which was freed", name);
    if (tz_c2_type(blob->value) != TAZZA_BOOL)
        tz_builder_fail(c->b, TAZZA_BAD_TYPE, "its condition is %s; expected one bool",
                        tz_show(blob->value->fact).text);
    if (tz_c2_failed(c)) return NULL;
    tz_value *scalar =
        tz_c2_only_element(&(tz_c2_context){.b = &scope->b, .in = (tz_value *[]){blob->value}}, 0);
    c->b->status = scope->b.status;
    return tz_c2_failed(c) ? NULL : scalar;
}

static bool same_kind(const tz_c2_blob *a, const tz_c2_blob *b) {
    return tz_c2_type(a->value) == tz_c2_type(b->value) && a->int8.present == b->int8.present &&
           a->int8.scale == b->int8.scale && a->int8.zero_point == b->int8.zero_point;
}

static tz_c2_names written_once(tz_arena *arena, tz_c2_scope *const *scopes, int count) {
    tz_c2_names names = {0};
    tz_table seen = {.arena = arena};
    for (int s = 0; s < count; s++) {
        for (size_t i = 0; i < scopes[s]->written.count; i++) {
            const char *name = scopes[s]->written.items[i];
            if (tz_table_get(&seen, name, strlen(name))) continue;
            tz_table_put(&seen, name, strlen(name), &seen);
            TZ_PUSH(arena, names, name);
        }
    }
    return names;
}

static void give(tz_c2_scope *scope, tz_value *value) {
    TZ_PUSH(scope->b.arena, scope->b.graph->outputs, (tz_port){.value = value});
}

typedef TZ_LIST(tz_value *) value_list;

/* Adds the node, whose subgraphs are the scopes' graphs and whose outputs are the named blobs, as
 * the first scope has them. */
static void emit_control(tz_c2_context *c, const tz_op *op, value_list inputs,
                         tz_c2_scope *const *scopes, int count, tz_c2_names names) {
    tz_arena *arena = c->b->arena;
    size_t arguments = inputs.count;
    for (int owner = 0; owner < count; owner++) {
        for (size_t i = 0; i < scopes[owner]->captures.count; i++) {
            const tz_c2_capture *capture = &scopes[owner]->captures.items[i];
            TZ_PUSH(arena, inputs, capture->outer);
            for (int s = 0; s < count; s++) {
                tz_graph *graph = scopes[s]->b.graph;
                tz_value *input = s == owner ? capture->inner : tz_value_create(arena, graph, NULL);
                TZ_PUSH(arena, graph->inputs, (tz_port){.value = input});
            }
        }
    }
    tz_node *node =
        tz_node_create(arena, c->b->graph, op, inputs.items, (int)inputs.count, (int)names.count);
    node->capture_count = (int)(inputs.count - arguments);
    for (int s = 0; s < count; s++) {
        tz_graph *graph = scopes[s]->b.graph;
        tz_attr_set(arena, node,
                    (tz_attr){.name = graph->name, .type = TZ_ATTR_GRAPH, .graph = graph});
    }
    tz_emit_node(c->b, node);
    for (size_t i = 0; i < names.count && !tz_c2_failed(c); i++) {
        node->outputs[i]->name = names.items[i];
        tz_c2_int8 int8 = tz_c2_blob_find(scopes[0], names.items[i])->int8;
        tz_c2_blob_write(c->scope, names.items[i],
                         (tz_c2_blob){.value = node->outputs[i], .int8 = int8});
    }
}

/* ---- If ---- */

/* False for a blob that the branches give in two types, and that nothing may read afterwards. */
static bool join_branches(tz_c2_context *c, tz_c2_scope *const *sides, const char *name) {
    for (int s = 0; s < 2; s++) {
        if (tz_c2_blob_find(sides[s], name)) continue;
        tz_c2_blob blob = *tz_c2_blob_find(sides[!s], name);
        if (tz_c2_type(blob.value)) blob.value = tz_c2_nothing_like(&sides[s]->b, blob.value->fact);
        tz_c2_blob_bind(sides[s], name, blob);
    }
    const tz_c2_blob *blobs[] = {tz_c2_blob_find(sides[0], name), tz_c2_blob_find(sides[1], name)};
    if (same_kind(blobs[0], blobs[1]) && tz_c2_type(blobs[0]->value)) {
        for (int s = 0; s < 2; s++) give(sides[s], blobs[s]->value);
        return true;
    }
    tz_value *unknown = tz_value_create(c->b->arena, c->b->graph, name);
    unknown->fact = &tz_fact_never;
    tz_c2_blob_write(c->scope, name, (tz_c2_blob){.value = unknown});
    return false;
}

static void branch(tz_c2_context *c) {
    net_argument(c, "then_net", true);
    tz_value *taken = condition(c, c->scope);
    if (!taken) return;
    if (taken->fact->value) {
        run_net(c, c->scope, tz_get_i64(taken->fact->value, 0) ? "then_net" : "else_net", false);
        return;
    }
    tz_c2_scope *sides[] = {inner_scope(c, "then_branch"), inner_scope(c, "else_branch")};
    if (!run_net(c, sides[0], "then_net", true) || !run_net(c, sides[1], "else_net", false)) return;
    tz_c2_names written = written_once(c->b->arena, sides, 2), names = {0};
    for (size_t i = 0; i < written.count; i++)
        if (join_branches(c, sides, written.items[i]))
            TZ_PUSH(c->b->arena, names, written.items[i]);
    value_list inputs = {0};
    TZ_PUSH(c->b->arena, inputs, taken);
    emit_control(c, &tz_op_if, inputs, sides, 2, names);
}

/* ---- While ---- */

typedef struct loop {
    tz_c2_scope *body;
    tz_c2_names names;       /* of the blobs that a trip writes */
    const tz_fact **carried; /* what each may be when a trip starts; NULL if it is new */
} loop;

static tz_value *take(tz_c2_scope *body, const tz_fact *fact) {
    tz_value *input = tz_value_create(body->b.arena, body->b.graph, NULL);
    input->fact = fact;
    TZ_PUSH(body->b.arena, body->b.graph->inputs, (tz_port){.value = input});
    return input;
}

static bool translate_body(tz_c2_context *c, loop *l) {
    tz_arena *arena = c->b->arena;
    l->body = inner_scope(c, "body");
    take(l->body, tz_fact_tensor(arena, TAZZA_INT64, 0, NULL));
    take(l->body, tz_fact_tensor(arena, TAZZA_BOOL, 0, NULL));
    for (size_t i = 0; i < l->names.count; i++) {
        tz_value *input = take(l->body, l->carried[i]);
        const tz_c2_blob *first = tz_c2_blob_find(c->scope, l->names.items[i]);
        if (first)
            tz_c2_blob_bind(l->body, l->names.items[i],
                            (tz_c2_blob){.value = input, .int8 = first->int8});
    }
    return run_net(c, l->body, "loop_net", true) && run_net(c, l->body, "cond_net", false);
}

/* Tells whether what the trip gave is already covered. */
static bool widen(tz_c2_context *c, const loop *l) {
    bool settled = true;
    for (size_t i = 0; i < l->names.count && !tz_c2_failed(c); i++) {
        const char *name = l->names.items[i];
        const tz_c2_blob *first = tz_c2_blob_find(c->scope, name),
                         *next = tz_c2_blob_find(l->body, name);
        if (!first || !next) continue;
        const tz_fact *before = l->carried[i];
        if (!same_kind(first, next) ||
            tz_fact_join(c->b->arena, before, next->value->fact, &l->carried[i], NULL))
            tz_builder_fail(c->b, TAZZA_UNSUPPORTED,
                            "a trip changes the type of \"%s\"; a workspace can run such a net",
                            name);
        else
            settled &= tz_fact_equal(before, l->carried[i]);
    }
    return settled;
}

/* Adds the blobs that the last try wrote, and tells whether any was not carried yet. */
static bool carry_written(tz_c2_context *c, loop *l) {
    tz_arena *arena = c->b->arena;
    tz_c2_scope known = {.written = l->names};
    tz_c2_names names = written_once(arena, (tz_c2_scope *[]){&known, l->body}, 2);
    const tz_fact **carried = TZ_NEW(arena, const tz_fact *, names.count);
    for (size_t i = 0; i < names.count; i++) {
        const tz_c2_blob *first = tz_c2_blob_find(c->scope, names.items[i]);
        carried[i] = i < l->names.count ? l->carried[i]
                     : first            ? tz_fact_broaden(arena, first->value->fact)
                                        : NULL;
    }
    bool more = names.count > l->names.count;
    *l = (loop){l->body, names, carried};
    return more;
}

static void repeat(tz_c2_context *c) {
    net_argument(c, "loop_net", true);
    tz_value *going = run_net(c, c->scope, "cond_net", false) ? condition(c, c->scope) : NULL;
    loop l = {0};
    do {
        if (!going || !translate_body(c, &l)) return;
    } while (carry_written(c, &l) || !widen(c, &l));
    tz_value *again = tz_c2_failed(c) ? NULL : condition(c, l.body);
    if (!again) return;
    give(l.body, again);
    value_list inputs = {0};
    TZ_PUSH(c->b->arena, inputs, NULL);
    TZ_PUSH(c->b->arena, inputs, going);
    for (size_t i = 0; i < l.names.count; i++) {
        const char *name = l.names.items[i];
        const tz_c2_blob *first = tz_c2_blob_find(c->scope, name),
                         *next = tz_c2_blob_find(l.body, name);
        if (!tz_c2_expect(c, next && next->value->fact->kind == TZ_FACT_TENSOR,
                          "a trip may leave \"%s\" without a type", name))
            return;
        TZ_PUSH(c->b->arena, inputs,
                first ? first->value : tz_c2_nothing_like(c->b, next->value->fact));
        give(l.body, next->value);
    }
    emit_control(c, &tz_op_loop, inputs, &l.body, 1, l.names);
}

/* ---- Do ---- */

static void create_scope(tz_c2_context *c) { c->out[0] = tz_emit_scalar(c->b, TAZZA_BOOL, 0); }

/* The last input and the last output are the scope, which has no number. */
static const char *outer_name(const tz_c2_op *op, int64_t index) {
    size_t inputs = op->inputs.count - 1;
    if ((size_t)index < inputs) return op->inputs.items[index];
    return (size_t)index - inputs < op->outputs.count - 1
               ? op->outputs.items[(size_t)index - inputs]
               : NULL;
}

static void run_scoped(tz_c2_context *c) {
    const tz_c2_op *op = c->op;
    const tz_c2_arg *inner = tz_c2_find_arg(&op->args, "inner_blobs");
    int64_t count = 0;
    const int64_t *indices = tz_c2_ints(c, "outer_blobs_idx", &count);
    tz_c2_expect(c, count == (inner && inner->strings ? inner->strings->count : 0),
                 "inner_blobs and outer_blobs_idx differ in length");
    tz_c2_expect(
        c,
        !strcmp(op->inputs.items[op->inputs.count - 1], op->outputs.items[op->outputs.count - 1]),
        "its last input and its last output must be one scope");
    for (int64_t i = 0; i < count; i++)
        tz_c2_expect(c, outer_name(op, indices[i]),
                     "outer_blobs_idx holds %lld, which is no blob's number",
                     (long long)indices[i]);
    if (tz_c2_failed(c)) return;
    const tazza_string *names = inner && inner->strings ? tz_strings(inner->strings) : NULL;
    tz_c2_scope *scope = inner_scope(c, NULL);
    for (int64_t i = 0; names && i < count; i++) {
        const tz_c2_blob *blob = tz_c2_blob_find(c->scope, outer_name(op, indices[i]));
        if (blob) tz_c2_blob_bind(scope, names[i].data, *blob);
    }
    if (!run_net(c, scope, "net", true)) return;
    for (int64_t i = 0; names && i < count; i++) {
        const char *name = outer_name(op, indices[i]);
        const tz_c2_blob *blob = tz_c2_blob_find(scope, names[i].data),
                         *old = tz_c2_blob_find(c->scope, name);
        if (blob && (!old || old->value != blob->value)) tz_c2_blob_write(c->scope, name, *blob);
    }
}

#define CONTROL "(condition: bool, others?...: value) -> (outputs?...: value)"
#define OPERANDS               \
    "condition: one element\n" \
    "others: with outputs, they tell schedulers what the nets use; the nets go by name\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "If",
        .signature = CONTROL,
        .in_place = "*>*",
        .doc = "Runs one of two nets, which read and write the caller's blobs.",
        .operands = OPERANDS,
        .arguments =
            "then_net: net: required; for a true condition\nelse_net: net: for a false one\n",
        .example = "C = array(False)\nX = float32([2])\n"
                   "Y = If(C, X, then_net=Net('Y = Sqr(X)'), else_net=Net('Y = Negative(X)'))\n"
                   "Y == float32([-2])\n",
        .translate = branch,
        .runs_nets = true,
    },
    {
        .name = "While",
        .signature = CONTROL,
        .in_place = "*>*",
        .doc = "Runs a net on the caller's blobs again and again, while a condition holds.",
        .operands = OPERANDS,
        .arguments = "loop_net: net: required\n"
                     "cond_net: net: runs before each look at the condition\n",
        .example = "go = array(True)\nX = float32([1])\nlimit = float32([100])\n"
                   "X = While(go, X, limit, loop_net=Net('X = Scale(X, scale=3.0)'), "
                   "cond_net=Net('go = LT(X, limit)'))\n"
                   "X == float32([243])\n",
        .translate = repeat,
        .runs_nets = true,
    },
    {
        .name = "CreateScope",
        .signature = "() -> (scope: value)",
        .doc = "Makes the blob in which Do keeps its inner workspaces.",
        .example = "X = float32([3])\nscope = CreateScope()\n"
                   "Y, scope = Do(X, scope, net=Net('b = Sqr(a)'), inner_blobs=['a', 'b'], "
                   "outer_blobs_idx=[0, 1])\n"
                   "Y == float32([9])\n",
        .translate = create_scope,
    },
    {
        .name = "Do",
        .signature = "(inputs...: value) -> (outputs...: value)",
        .in_place = "*>*",
        .doc = "Runs a net in a workspace of its own, which shares only the blobs that are bound.",
        .operands =
            "inputs: the last is a scope from CreateScope\noutputs: the last is that scope\n",
        .arguments = "net: net: required\n"
                     "inner_blobs: strings: the net's names for the shared blobs\n"
                     "outer_blobs_idx: ints: for each, its position among the inputs and then the "
                     "outputs, without the scope\n"
                     "saved_fwd_blobs: strings: for a gradient, the inner blobs that it reads of "
                     "the Do that last ran in the scope\n",
        .example = "X = float32([3])\nt = float32([1])\nscope = CreateScope()\n"
                   "Y, scope = Do(X, scope, net=Net('t = Sqr(a); b = Negative(t)'), "
                   "inner_blobs=['a', 'b'], outer_blobs_idx=[0, 1])\n"
                   "Y == float32([-9])\nt == float32([1])\n",
        .translate = run_scoped,
        .runs_nets = true,
    },
};

TZ_C2_FAMILY(control, "Control flow", schemas);
