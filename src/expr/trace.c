#include "expr/trace.h"

#include <string.h>

#include "expr/operators.h"
#include "graph/gradient.h"
#include "infer/infer.h"
#include "ops/differentiate.h"

/* Enough for most expressions, so that their lists never move. */
enum { USUAL_STEPS = 16 };
#define START(list, array) ((list).items = (array), (list).capacity = TZ_COUNT(array))
/* TZ_PUSH, without a call while there is room. */
#define PUSH(list, ...)                                                       \
    ((list).count < (list).capacity                                           \
         ? (void)((list).items[(list).count] = (__VA_ARGS__), (list).count++) \
         : TZ_PUSH(arena, list, __VA_ARGS__))

static inline void add_word(tz_arena *arena, tz_trace *t, int64_t word) { PUSH(t->key, word); }

/* The products do not wait for each other. */
static uint64_t hash_of(const tz_trace *t) {
    uint64_t hash = 0;
    for (size_t i = 0; i < t->key.count; i++)
        hash = (hash << 7 | hash >> 57) + (uint64_t)t->key.items[i] * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* The axes of size 1, as bits. */
static int64_t ones_of(const tazza_expr *x) {
    int64_t ones = 0;
    for (int axis = 0; axis < x->rank; axis++) ones |= (int64_t)(x->dims[axis] == 1) << axis;
    return ones;
}

/* Whether its shape is an input of the graph, and so hidden from inference. */
static bool takes_sizes(const tazza_expr *x) {
    return x->input_count > 1 && x->inputs[1]->kind == TZ_LAZY_SIZES;
}

/* These return the step's position. */
static inline int64_t add_tensor(tz_arena *arena, tz_trace *t, const tazza_expr *x) {
    add_word(arena, t, x->kind | x->dtype << 8 | x->rank << 16 | ones_of(x) << 32);
    PUSH(t->steps, (tz_traced){x, 0});
    t->kinds |= 1U << TZ_LAZY_TENSOR;
    return (int64_t)t->steps.count - 1;
}

static inline int64_t add_step(tz_arena *arena, tz_trace *t, const tazza_expr *x,
                               const int64_t *inputs) {
    if (x->kind == TZ_LAZY_TENSOR) return add_tensor(arena, t, x);
    add_word(arena, t,
             x->kind | x->dtype << 8 | x->number_count << 16 | (int64_t)x->input_count << 32);
    add_word(arena, t, (int64_t)(intptr_t)x->spelling);
    if (takes_sizes(x)) add_word(arena, t, ones_of(x));
    for (int i = 0; x->kind != TZ_LAZY_SIZES && i < x->number_count; i++)
        add_word(arena, t, x->numbers[i]);
    PUSH(t->steps, (tz_traced){x, t->key.count});
    for (int i = 0; i < x->input_count; i++) add_word(arena, t, inputs[i]);
    t->kinds |= 1U << x->kind;
    return (int64_t)t->steps.count - 1;
}

/* A node with one holder is reached only once, and need not be remembered. */
static bool may_recur(const tazza_expr *x) {
    return atomic_load_explicit(&x->holders, memory_order_relaxed) > 1;
}

/* A short trace is quicker to search than to index. -1 if the node is not in it. */
static int64_t position_of(const tz_trace *t, const tz_table *later, const tazza_expr *x) {
    if (!may_recur(x)) return -1;
    for (size_t i = 0; i < t->steps.count && i < USUAL_STEPS; i++)
        if (t->steps.items[i].node == x) return (int64_t)i;
    const int64_t *found = tz_table_get(later, (const void *)&x, sizeof x);
    return found ? *found : -1;
}

static bool has_gradient(const tz_trace *t) { return t->kinds & 1U << TZ_LAZY_GRADIENT; }

/* Numbers sizes other than 1 in the order in which they first come, from 1. */
static int64_t number_of_size(tz_table *numbers, int64_t size) {
    if (size == 1) return 0;
    const int64_t *known = tz_table_get(numbers, &size, sizeof size);
    if (known) return *known;
    const int64_t next = (int64_t)numbers->count + 1;
    tz_table_put(numbers, &size, sizeof size, tz_arena_copy(numbers->arena, &next, 1, sizeof next));
    return next;
}

static bool is_list(const tazza_expr *x) {
    return x->kind == TZ_LAZY_SIZES || x->kind == TZ_LAZY_CONSTANT;
}

static void add_sizes(tz_arena *arena, tz_trace *t) {
    tz_table numbers = {.arena = arena};
    for (size_t n = 0; n < t->steps.count; n++) {
        const tazza_expr *x = t->steps.items[n].node;
        for (int axis = 0; !is_list(x) && axis < x->rank; axis++)
            add_word(arena, t, number_of_size(&numbers, x->dims[axis]));
    }
}

static inline void note_position(tz_table *later, const tazza_expr *x, int64_t position) {
    if (position >= USUAL_STEPS && may_recur(x))
        tz_table_put(later, (const void *)&x, sizeof x,
                     tz_arena_copy(later->arena, &position, 1, sizeof position));
}

tz_trace *tz_trace_make(tz_arena *arena, const tazza_expr *root) {
    struct {
        tz_trace trace;
        tz_traced steps[USUAL_STEPS], path[USUAL_STEPS];
        int64_t key[4 * USUAL_STEPS], finished[USUAL_STEPS];
    } *room = tz_arena_take(arena, 1, sizeof *room);
    tz_trace *t = &room->trace;
    tz_table later = {.arena = arena};
    TZ_LIST(tz_traced) path = {0}; /* above `x`; here `inputs` counts those that were visited */
    TZ_LIST(int64_t) finished = {0};
    *t = (tz_trace){0};
    START(t->steps, room->steps);
    START(t->key, room->key);
    START(path, room->path);
    START(finished, room->finished);
    const tazza_expr *x = root;
    for (size_t visited = 0;;) {
        while (visited < (size_t)x->input_count) {
            const tazza_expr *input = x->inputs[visited++];
            int64_t position = position_of(t, &later, input);
            if (position < 0 && input->kind == TZ_LAZY_TENSOR)
                note_position(&later, input, position = add_tensor(arena, t, input));
            if (position >= 0) {
                PUSH(finished, position);
                continue;
            }
            PUSH(path, (tz_traced){x, visited});
            x = input, visited = 0;
        }
        finished.count -= (size_t)x->input_count;
        const int64_t position = add_step(arena, t, x, finished.items + finished.count);
        if (!path.count) break;
        PUSH(finished, position);
        note_position(&later, x, position);
        path.count--;
        x = path.items[path.count].node, visited = path.items[path.count].inputs;
    }
    if (has_gradient(t)) add_sizes(arena, t);
    t->hash = hash_of(t);
    return t;
}

/* ---- The graph ---- */

static tz_value *emit_input(tz_builder *b, const tazza_expr *x) {
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++)
        dims[axis] = x->kind == TZ_LAZY_SIZES || x->dims[axis] == 1 ? tz_dim_of(x->dims[axis])
                                                                    : tz_dim_unknown();
    const char *name = tz_format(b->arena, "x%zu", b->graph->inputs.count);
    tz_value *value = tz_value_create(b->arena, b->graph, name);
    TZ_PUSH(b->arena, b->graph->inputs,
            (tz_port){name, value, .declared = tz_fact_tensor(b->arena, x->dtype, x->rank, dims)});
    return value;
}

static tz_value *emit(tz_builder *b, const tazza_expr *x, tz_value **inputs) {
    if (tz_lazy_is_input(x)) return emit_input(b, x);
    if (x->kind == TZ_LAZY_CONSTANT) return tz_emit_ints(b, x->numbers, x->number_count);
    if (!x->spelling) return inputs[0];
    tz_label numbers = {0};
    for (int i = 0; i < x->number_count; i++)
        tz_label_add(&numbers, "%s%" PRId64, i ? "," : "", x->numbers[i]);
    b->origin.position = (int)b->graph->nodes.count;
    b->origin.op = tz_strndup(b->arena, x->spelling, strcspn(x->spelling, " "));
    return tz_emit(b, (tz_inputs){inputs, x->input_count}, "%s%s%s", x->spelling, numbers.text,
                   strchr(x->spelling, '[') ? "]" : "");
}

/* Shows the fuser which axes are broadcast, so that it computes nothing again for each repeat. */
static tz_value *pin_ones(tz_builder *b, const tazza_expr *x, tz_value *value) {
    int64_t dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) dims[axis] = x->dims[axis] == 1;
    return tz_emit(b, TZ_IN(value, tz_emit_ints(b, dims, x->rank)), "Reshape");
}

/* What the key says of a step. Inference would know less, since it sees no sizes. */
static const tz_fact *fact_of(tz_table *numbers, const tazza_expr *x) {
    tz_arena *arena = numbers->arena;
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t number = is_list(x) ? 0 : number_of_size(numbers, x->dims[axis]);
        dims[axis] = number ? tz_dim_symbol(arena, tz_format(arena, "n%" PRId64, number))
                            : tz_dim_of(x->dims[axis]);
    }
    return tz_fact_tensor(arena, x->dtype, x->rank, dims);
}

static int64_t input_of(const tz_trace *trace, size_t step, int input) {
    return trace->key.items[trace->steps.items[step].inputs + (size_t)input];
}

/* Gives step `first` its value, and every later gradient of the same expression too. */
static void emit_gradients(tz_builder *b, const tz_trace *trace, size_t first, tz_value **values) {
    TZ_LIST(size_t) steps = {0};
    TZ_LIST(tz_value *) wrt = {0};
    const int64_t y = input_of(trace, first, 0);
    for (size_t n = first; n < trace->steps.count; n++) {
        if (trace->steps.items[n].node->kind != TZ_LAZY_GRADIENT || input_of(trace, n, 0) != y)
            continue;
        TZ_PUSH(b->arena, steps, n);
        TZ_PUSH(b->arena, wrt, values[input_of(trace, n, 1)]);
    }
    tz_builder inferring = tz_builder_make(tz_interpreter_create(b->arena, b->err), b->graph);
    inferring.find_op = b->find_op;
    tz_value **gradients = TZ_NEW(b->arena, tz_value *, wrt.count);
    tz_differentiate(&inferring, &values[y], NULL, 1, wrt.items, (int)wrt.count, gradients);
    for (size_t i = 0; i < steps.count; i++)
        values[steps.items[i]] =
            gradients[i] ? gradients[i] : tz_emit_zeros(&inferring, wrt.items[i]);
    b->status = inferring.status;
}

tazza_status tz_trace_graph(tz_arena *arena, const tz_trace *trace, tz_graph **out,
                            tazza_error *err) {
    tz_graph *graph = *out = tz_graph_create(arena, "expression");
    tz_builder b = {.arena = arena, .graph = graph, .err = err, .find_op = tz_lazy_find_op};
    tz_value **values = TZ_NEW(arena, tz_value *, trace->steps.count);
    tz_table sizes = {.arena = arena};
    for (size_t n = 0; n < trace->steps.count && !b.status; n++) {
        const tazza_expr *x = trace->steps.items[n].node;
        if (x->kind == TZ_LAZY_GRADIENT) {
            if (!values[n]) emit_gradients(&b, trace, n, values);
            continue;
        }
        tz_value **inputs = TZ_NEW(arena, tz_value *, x->input_count);
        for (int i = 0; i < x->input_count; i++) inputs[i] = values[input_of(trace, n, i)];
        tz_value *value = values[n] = emit(&b, x, inputs);
        if (n + 1 < trace->steps.count && takes_sizes(x) && ones_of(x))
            values[n] = pin_ones(&b, x, value);
        if (has_gradient(trace) && !value->constant)
            values[n]->fact = value->fact = fact_of(&sizes, x);
    }
    TZ_PUSH(arena, graph->outputs, (tz_port){"result", .value = values[trace->steps.count - 1]});
    return b.status;
}
