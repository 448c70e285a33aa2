#include "vault.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

enum { MAX_BUFFERS = 1024, ALIGNMENT = 256, SMALL = 4096, SCRATCH = 100 };

vault_counts vault;

/* ---- Memory ---- */

static struct {
    char *bytes;
    size_t size;
} buffers[MAX_BUFFERS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void *vault_allocate(size_t size) {
    pthread_mutex_lock(&lock);
    uintptr_t number = 1;
    while (buffers[number].bytes) number++;
    buffers[number].bytes = memset(malloc(size), 0xff, size); /* NaN */
    buffers[number].size = size;
    pthread_mutex_unlock(&lock);
    vault.held++;
    return (void *)number; // NOLINT(performance-no-int-to-ptr): it must not be an address
}

float *vault_open_buffer(void *buffer, size_t offset, size_t size) {
    const uintptr_t number = (uintptr_t)buffer;
    assert_in_range(number, 1, MAX_BUFFERS - 1);
    assert_true(buffers[number].bytes && offset + size <= buffers[number].size);
    assert_int_equal(offset % ALIGNMENT, 0);
    return (float *)(buffers[number].bytes + offset);
}

void vault_release(void *buffer) {
    pthread_mutex_lock(&lock);
    free(vault_open_buffer(buffer, 0, 0));
    buffers[(uintptr_t)buffer].bytes = NULL;
    pthread_mutex_unlock(&lock);
    vault.held--;
}

static bool is(const tazza_backend_context *context, const char *word) {
    return strstr(context->argument, word);
}

static tazza_status attempt(tazza_error *err) {
    if (++vault.calls != vault.failing_call) return TAZZA_OK;
    (void)snprintf(err->message, sizeof err->message, "the door is stuck");
    return TAZZA_BAD_DATA;
}

static void *hold(size_t size) {
    vault.held++;
    return calloc(1, size + 1);
}

static void let_go(const tazza_backend_context *context, void *state) {
    (void)context;
    vault.held--;
    free(state);
}

static tazza_status allocate(const tazza_backend_context *context, size_t size, void **buffer,
                             tazza_error *err) {
    (void)context;
    TZ_TRY(attempt(err));
    vault.allocations++;
    if ((int64_t)size > vault.largest_buffer) vault.largest_buffer = (int64_t)size;
    *buffer = vault_allocate(size);
    return TAZZA_OK;
}

static void release(const tazza_backend_context *context, void *buffer) {
    (void)context;
    vault_release(buffer);
}

/* A stream is the number of its calls that nobody has waited for. */
static tazza_status enqueue(void *stream, tazza_error *err) {
    ++*(int64_t *)stream;
    vault.pending++;
    return attempt(err);
}

static tazza_status open_stream(const tazza_backend_context *context, void **stream,
                                tazza_error *err) {
    (void)context;
    TZ_TRY(attempt(err));
    *stream = hold(sizeof(int64_t));
    return TAZZA_OK;
}

static tazza_status finish(const tazza_backend_context *context, void *stream, tazza_error *err) {
    (void)context;
    vault.pending -= *(int64_t *)stream;
    *(int64_t *)stream = 0;
    return attempt(err);
}

static tazza_status upload(const tazza_backend_context *context, void *stream, void *buffer,
                           size_t offset, const void *from, size_t size, tazza_error *err) {
    (void)context;
    vault.uploads++;
    memcpy(vault_open_buffer(buffer, offset, size), from, size);
    return enqueue(stream, err);
}

static tazza_status download(const tazza_backend_context *context, void *stream, void *buffer,
                             size_t offset, void *to, size_t size, tazza_error *err) {
    vault.downloads++;
    memcpy(to, vault_open_buffer(buffer, offset, size), size);
    return finish(context, stream, err);
}

/* ---- Choosing ---- */

static bool is_op(const tazza_backend_node *node, const char *op) { return !strcmp(node->op, op); }

static tazza_status open_vault(tazza_backend_context *context, tazza_error *err) {
    if (is(context, "absent")) {
        (void)snprintf(err->message, sizeof err->message, "no vault is fitted");
        return TAZZA_UNSUPPORTED;
    }
    TZ_TRY(attempt(err));
    context->state = hold(0);
    context->alignment = ALIGNMENT;
    context->max_buffer_size = is(context, "small") ? SMALL : 0;
    return TAZZA_OK;
}

static void close_vault(const tazza_backend_context *context) { let_go(context, context->state); }

static const char *refusal(const tazza_backend_context *context, const tazza_backend_node *node) {
    if (node->outputs[0]->dtype != TAZZA_FLOAT32) return "only float32";
    if (is_op(node, "MatMul"))
        return node->inputs[0]->rank == 2 && node->inputs[1]->rank == 2 ? NULL : "only matrices";
    if (is_op(node, "Relu")) return is(context, "second") ? "no Relu" : NULL;
    return is_op(node, "Add") || is_op(node, "Mul") || is_op(node, "Reshape") ? NULL
                                                                              : "no such kernel";
}

static bool claims(const tazza_backend_context *context, const tazza_backend_node *group) {
    assert_string_equal(group->op, "tazza.Subgraph");
    return is(context, "claim");
}

static tazza_fusion fusion(const tazza_backend_context *context, const tazza_backend_node *node) {
    if (!is(context, "fuse")) return TAZZA_FUSE_NEVER;
    return is_op(node, "MatMul") ? TAZZA_FUSE_ANCHOR : TAZZA_FUSE_ELEMENTWISE;
}

/* ---- Running ---- */

static size_t bytes_of(const tazza_backend_tensor *t) { return (size_t)t->count * t->element_size; }

static tazza_status prepare(const tazza_backend_context *context, const tazza_backend_node *node,
                            tazza_workload *workload, tazza_error *err) {
    TZ_TRY(attempt(err));
    for (size_t i = 0; i < node->input_count; i++)
        workload->unread[i] = node->inputs[i]->dtype != TAZZA_FLOAT32; /* Reshape's sizes */
    if (!is(context, "pack") || !is_op(node, "MatMul") || !node->inputs[1]->known) return TAZZA_OK;
    const size_t size = bytes_of(node->inputs[1]);
    workload->state = memcpy(hold(size), node->inputs[1]->known, size);
    workload->unread[1] = true;
    return TAZZA_OK;
}

static tazza_status plan(const tazza_backend_context *context, tazza_backend_step *step,
                         tazza_error *err) {
    (void)context;
    TZ_TRY(attempt(err));
    assert_non_null(step->stream);
    step->state = hold(0);
    step->scratch_size = SCRATCH;
    return TAZZA_OK;
}

static float broadcast(const tazza_backend_tensor *x, const float *elements,
                       const tazza_backend_tensor *y, int64_t position) {
    int64_t at = 0, stride = 1;
    for (int back = 1; back <= x->rank; back++) {
        const int64_t size = x->dims[x->rank - back];
        at += position % y->dims[y->rank - back] % size * stride;
        position /= y->dims[y->rank - back];
        stride *= size;
    }
    return elements[at];
}

static void compute(const tazza_backend_node *node, float *const *tensors) {
    const tazza_backend_tensor *a = node->inputs[0], *b = node->inputs[node->input_count - 1],
                               *y = node->outputs[0];
    const float *x = tensors[a->index], *w = tensors[b->index];
    for (int64_t i = 0; i < y->count; i++) {
        float *result = &tensors[y->index][i];
        if (is_op(node, "MatMul")) {
            const int64_t depth = a->dims[1], width = b->dims[1];
            *result = 0;
            for (int64_t k = 0; k < depth; k++)
                *result += x[i / width * depth + k] * w[k * width + i % width];
        } else if (is_op(node, "Relu") || is_op(node, "Reshape")) {
            *result = x[i] < 0 && is_op(node, "Relu") ? 0 : x[i];
        } else {
            const float p = broadcast(a, x, y, i), q = broadcast(b, w, y, i);
            *result = is_op(node, "Add") ? p + q : p * q;
        }
    }
    vault.members++;
}

static tazza_status run(const tazza_backend_context *context, const tazza_backend_step *step,
                        tazza_error *err) {
    (void)context;
    const tazza_backend_node *node = step->node;
    const size_t outer = node->input_count + node->output_count;
    float **tensors = calloc(node->tensor_count, sizeof(float *));
    for (size_t i = 0; i < outer; i++) {
        const tazza_backend_tensor *t =
            i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
        if (t->data) tensors[t->index] = vault_open_buffer(t->data, t->offset, bytes_of(t));
    }
    if (step->workload) tensors[1] = step->workload;
    memset(vault_open_buffer(step->scratch, step->scratch_offset, SCRATCH), 0xff, SCRATCH);
    if (!node->member_count) compute(node, tensors);
    for (size_t m = 0; m < node->member_count; m++) {
        const tazza_backend_tensor *y = node->members[m]->outputs[0];
        if ((size_t)y->index >= outer) tensors[y->index] = malloc(bytes_of(y) + 1);
        compute(node->members[m], tensors);
    }
    for (size_t i = outer; i < node->tensor_count; i++) free(tensors[i]);
    free((void *)tensors);
    vault.steps++;
    return enqueue(step->stream, err);
}

static const tazza_backend_memory memory = {allocate,    release, upload, download,
                                            open_stream, finish,  let_go};

static const tazza_backend table = {
    .version = TAZZA_BACKEND_VERSION,
    .name = "vault",
    .memory = &memory,
    .open = open_vault,
    .close = close_vault,
    .refusal = refusal,
    .claims = claims,
    .fusion = fusion,
    .prepare = prepare,
    .release_workload = let_go,
    .plan = plan,
    .release_plan = let_go,
    .run = run,
};

const tazza_backend *const vault_list[] = {&table, NULL};
