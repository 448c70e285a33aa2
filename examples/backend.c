/* A back end that runs chains of float32 Add, Mul and Relu in one pass, on the session's threads.
 *
 *     cc -shared -fPIC $(pkg-config --cflags tazza) backend.c -o libtazza-example.so
 *     tazza inspect model.onnx --backends ./libtazza-example.so,cpu
 */
#include <stdio.h>
#include <stdlib.h>

#include <tazza/backend.h>

enum { MAX_RANK = 16, MAX_TENSORS = 128, TASK_SIZE = 16384 };

/* How many elements an input advances along each axis of the output: 0 where it is broadcast. */
typedef int64_t strides[MAX_RANK];

static const char *refusal(const tazza_backend_context *context, const tazza_backend_node *node) {
    (void)context;
    if (strcmp(node->op, "Add") != 0 && strcmp(node->op, "Mul") != 0 &&
        strcmp(node->op, "Relu") != 0)
        return "it has only Add, Mul and Relu";
    return node->outputs[0]->dtype == TAZZA_FLOAT32 ? NULL : "it has only float32";
}

/* So every node that `plan` and `run` meet is a group, if only of one member. */
static tazza_fusion fusion(const tazza_backend_context *context, const tazza_backend_node *node) {
    (void)context, (void)node;
    return TAZZA_FUSE_ELEMENTWISE;
}

static tazza_status plan(const tazza_backend_context *context, tazza_backend_step *step,
                         tazza_error *err) {
    (void)context;
    const tazza_backend_node *group = step->node;
    strides *all =
        group->tensor_count <= MAX_TENSORS ? calloc(group->input_count, sizeof *all) : NULL;
    if (!all) {
        (void)snprintf(err->message, sizeof err->message, "no room for %zu tensors",
                       group->tensor_count);
        return TAZZA_NO_MEMORY;
    }
    for (size_t i = 0; i < group->input_count; i++) {
        const tazza_backend_tensor *x = group->inputs[i];
        const int missing = group->outputs[0]->rank - x->rank;
        int64_t stride = 1;
        for (int axis = x->rank; axis-- > 0; stride *= x->dims[axis])
            all[i][missing + axis] = x->dims[axis] == 1 ? 0 : stride;
    }
    step->state = all;
    return TAZZA_OK;
}

static void release_plan(const tazza_backend_context *context, void *state) {
    (void)context;
    free(state);
}

static float evaluate(const tazza_backend_step *step, int64_t element) {
    const tazza_backend_node *group = step->node;
    const tazza_backend_tensor *y = group->outputs[0];
    strides *all = step->state;
    float values[MAX_TENSORS];
    for (size_t i = 0; i < group->input_count; i++) {
        int64_t at = 0, rest = element;
        for (int axis = y->rank; axis-- > 0; rest /= y->dims[axis])
            at += rest % y->dims[axis] * all[i][axis];
        values[i] = ((const float *)group->inputs[i]->data)[at];
    }
    for (size_t m = 0; m < group->member_count; m++) {
        const tazza_backend_node *node = group->members[m];
        const float a = values[node->inputs[0]->index];
        const float b = values[node->inputs[node->input_count - 1]->index];
        values[node->outputs[0]->index] = node->op[0] == 'A'   ? a + b
                                          : node->op[0] == 'M' ? a * b
                                          : a < 0              ? 0
                                                               : a;
    }
    return values[y->index];
}

static void run_task(const void *argument, int64_t task, int thread) {
    (void)thread;
    const tazza_backend_step *step = argument;
    const tazza_backend_tensor *y = step->node->outputs[0];
    for (int64_t i = task * TASK_SIZE; i < (task + 1) * TASK_SIZE && i < y->count; i++)
        ((float *)y->data)[i] = evaluate(step, i);
}

static tazza_status run(const tazza_backend_context *context, const tazza_backend_step *step,
                        tazza_error *err) {
    (void)err;
    const int64_t count = step->node->outputs[0]->count;
    context->parallel(context, (count + TASK_SIZE - 1) / TASK_SIZE, run_task, step);
    return TAZZA_OK;
}

const tazza_backend tazza_backend_entry = {
    .version = TAZZA_BACKEND_VERSION,
    .name = "example",
    .refusal = refusal,
    .fusion = fusion,
    .plan = plan,
    .release_plan = release_plan,
    .run = run,
};
