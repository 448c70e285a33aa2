#include "backends/gpu/expression.h"

#include "backends/gpu/formulas.h"

typedef struct variable {
    const tz_gpu_tensor *tensor;
    const char *name;
} variable;

/* Statements that compute tensors' elements at the place `at_` of a shape. */
typedef struct program {
    tz_gpu_writer *w;
    const tz_gpu_tensor *shape;
    tz_text text;
    TZ_LIST(variable) variables;
} program;

static const char *load(tz_gpu_writer *w, const tz_gpu_tensor *tensor, const char *at) {
    const tz_gpu_type *type = tz_gpu_type_of(tensor->dtype);
    return TZ_GPU_TEXT(w, "%s(%s[%s])", type->load,
                       tz_gpu_pointer(w, tz_gpu_place_of(w->planner, tensor), type->stored), at);
}

void tz_gpu_define_load(tz_gpu_writer *w, const char *name, const tz_gpu_tensor *tensor) {
    TZ_GPU_DEFINE(w, "%s(at) %s", name, load(w, tensor, "at"));
}

static const char *read_broadcast(const program *g, const tz_gpu_tensor *tensor) {
    const tz_gpu_tensor *shape = g->shape;
    if (tensor->count == 1 && tensor->known)
        return tz_gpu_element(g->w, tensor->dtype, tensor->known);
    if (tensor->count == shape->count) return load(g->w, tensor, "at_");
    int64_t strides[TZ_MAX_RANK];
    tz_gpu_layout layout = {0};
    tz_gpu_broadcast_strides(tensor, shape->rank, strides);
    for (int axis = 0; axis < shape->rank; axis++)
        tz_gpu_add_axis(&layout, shape->dims[axis], strides[axis]);
    return load(g->w, tensor, tz_gpu_offset(g->w, &layout, "at_", 1));
}

/* Each value is rounded to its tensor's type, as if it had been stored. */
static const char *declare(program *g, const tz_gpu_tensor *tensor, const char *value,
                           bool rounded) {
    const tz_gpu_type *type = tz_gpu_type_of(tensor->dtype);
    const char *name = TZ_GPU_TEXT(g->w, "v%d", g->w->names++);
    tz_text_add(&g->text, "const %s %s = (%s)%s(%s); ", type->value, name, type->value,
                rounded ? "" : type->round, value);
    TZ_PUSH(g->w->arena, g->variables, (variable){tensor, name});
    return name;
}

static const char *value_of(program *g, const tz_gpu_tensor *tensor);

static const char *compute(program *g, const tz_gpu_node *node) {
    const char *inputs[TZ_GPU_MAX_OPERANDS] = {0};
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) inputs[i] = value_of(g, node->inputs[i]);
    const char *name = declare(g, node->outputs[0], tz_gpu_formula(g->w, node, inputs), false);
    /* Min and Max take their further inputs one at a time. */
    for (size_t i = 2; i < node->input_count && tz_gpu_is_variadic(node); i++) {
        inputs[0] = name;
        inputs[1] = inputs[i];
        g->variables.count--;
        name = declare(g, node->outputs[0], tz_gpu_formula(g->w, node, inputs), true);
    }
    return name;
}

static const char *value_of(program *g, const tz_gpu_tensor *tensor) {
    const tz_gpu_planner *p = g->w->planner;
    for (size_t i = 0; i < g->variables.count; i++)
        if (g->variables.items[i].tensor == tensor) return g->variables.items[i].name;
    for (size_t i = 0; i < p->members.count; i++)
        if (p->members.items[i]->outputs[0] == tensor) return compute(g, p->members.items[i]);
    return declare(g, tensor, read_broadcast(g, tensor), true);
}

void tz_gpu_define_value(tz_gpu_writer *w, const char *name, const tz_gpu_tensor *tensor,
                         const tz_gpu_tensor *shape) {
    program g = {w, shape, .text.arena = w->arena};
    const char *value = value_of(&g, tensor);
    TZ_GPU_DEFINE(w, "%s(to, at) { const u32 at_ = at; %sto = %s; }", name, g.text.data, value);
}

static void define_store(program *g, const char *parameters, const tz_gpu_tensor *into) {
    tz_gpu_writer *w = g->w;
    const tz_gpu_type *type = tz_gpu_type_of(into->dtype);
    const char *value = value_of(g, into);
    TZ_GPU_DEFINE(w, "STORE(%s) { const u32 at_ = at; %s%s[at_] = %s(%s); }", parameters,
                  g->text.data, tz_gpu_pointer(w, tz_gpu_place_of(w->planner, into), type->stored),
                  type->store, value);
}

void tz_gpu_define_store(tz_gpu_writer *w, const tz_gpu_tensor *made, const tz_gpu_tensor *into) {
    program g = {w, into, .text.arena = w->arena};
    declare(&g, made, "value", false);
    define_store(&g, "at, value", into);
}

void tz_gpu_map(tz_gpu_planner *p) {
    tz_gpu_writer *w = tz_gpu_write(p);
    define_store(&(program){w, p->output, .text.arena = w->arena}, "at", p->output);
    tz_gpu_launch_threads(w, tz_gpu_source_map, p->output->count);
}

/* ---- Members that an anchor adds ---- */

static const tz_gpu_tensor *add_member(tz_gpu_planner *p, const char *op, const tz_gpu_tensor *a,
                                       const tz_gpu_tensor *b, const tz_gpu_tensor *result) {
    const tz_gpu_tensor *const *tensors = (const tz_gpu_tensor *const *)tz_arena_copy(
        p->arena, (const void *)(const tz_gpu_tensor *[]){a, b, result}, 3, sizeof(void *));
    const tz_gpu_node node = {
        .op = op, .inputs = tensors, .outputs = tensors + 2, .input_count = 2, .output_count = 1};
    TZ_PUSH(p->arena, p->members, tz_arena_copy(p->arena, &node, 1, sizeof node));
    return a;
}

const tz_gpu_tensor *tz_gpu_add_bias(tz_gpu_planner *p, const tz_gpu_tensor *y, double alpha,
                                     const tz_gpu_tensor *addend, double beta) {
    const tazza_dtype dtype = tz_gpu_summed(y->dtype);
    if (addend && beta != 0) {
        const tz_gpu_tensor *term = addend;
        if (beta != 1) {
            term = tz_gpu_new_tensor(p, dtype, addend->rank, addend->dims);
            add_member(p, "Mul", addend, tz_gpu_new_scalar(p, dtype, beta), term);
        }
        y = add_member(p, "Add", tz_gpu_new_tensor(p, dtype, y->rank, y->dims), term, y);
    }
    if (alpha == 1) return y;
    return add_member(p, "Mul", tz_gpu_new_tensor(p, dtype, y->rank, y->dims),
                      tz_gpu_new_scalar(p, dtype, alpha), y);
}
