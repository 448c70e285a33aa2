/* Each call of malloc fails in turn: once, and from then on. The call that meets it reports that,
 * succeeds when it is tried again, and in the end the results are the same and nothing has leaked.
 * The program is linked with --wrap, so that this covers what does not use an allocator too. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "specimens.h"
#include "tazza/abstract.h"
#include "tazza/expr.h"
#include "tazza/graph.h"
#include "tazza/stream.h"
#include "tazza/train.h"
#include "tazza/workspace.h"

/* ---- The heap ---- */

static struct { _Atomic int64_t calls, blocks, fail_from, fail_to; } heap;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__wrap_calloc(size_t count, size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

void *__wrap_malloc(size_t size) {
    const int64_t call = ++heap.calls;
    if (call >= heap.fail_from && call <= heap.fail_to) return NULL;
    heap.blocks++;
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    void *memory = __wrap_malloc(count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}

void __wrap_free(void *memory) {
    heap.blocks -= memory != NULL;
    __real_free(memory);
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

static tazza_error err;
static int64_t refusals;
static char scratch_file[] = "/tmp/tazza-allocations-XXXXXX";

/* The second attempt still meets a lasting fault, and the third has memory. */
static bool should_retry(tazza_status status, int attempt, const char *call) {
    if (!status) return false;
    if (status != TAZZA_NO_MEMORY || attempt == 3 || !strstr(err.message, "out of memory"))
        fail_msg("after fault %ld, attempt %d at %s gave %d: %s", (long)heap.fail_from, attempt,
                 call, status, err.message);
    refusals++;
    if (attempt == 2) heap.fail_to = 0;
    return true;
}
#define PERSIST(call) \
    for (int attempt = 1; should_retry(call, attempt, #call);) attempt++

typedef void story(const specimen *s, const values *inputs, values *results);

static void expect_alike(const values *got, const values *want, const char *context) {
    assert_int_equal(got->count, want->count);
    for (size_t i = 0; i < want->count; i++) {
        if (tz_is_float(want->items[i]->dtype))
            expect_close(got->items[i], want->items[i], 1e-6, context);
        else
            assert_true(tz_data_equal(got->items[i], want->items[i]));
    }
}

static void sweep(story *tell, const specimen *s) {
    tazza_session *session = specimen_open(s, 1);
    values inputs = specimen_inputs(session, 5), want = {0};
    tazza_session_free(session);
    heap.calls = refusals = 0;
    tell(s, &inputs, &want);
    const int64_t calls = heap.calls, blocks = heap.blocks;
    for (int64_t fault = 2; fault < 2 * calls + 2; fault++) {
        values got = {0};
        heap.calls = 0;
        heap.fail_from = fault / 2;
        heap.fail_to = fault % 2 ? INT64_MAX : fault / 2;
        tell(s, &inputs, &got);
        heap.fail_to = 0;
        expect_alike(&got, &want, s->path);
        values_free(&got);
        if (heap.blocks != blocks) fail_msg("%s leaks after fault %ld", s->path, (long)fault / 2);
    }
    assert_true(refusals > calls);
    values_free(&inputs);
    values_free(&want);
}

/* ---- Stories ---- */

static tazza_options limited(const specimen *s) {
    tazza_options options = specimen_options(s, 2);
    options.memory_limit = 1 << 30;
    return options;
}

static tazza_model *load(const specimen *s) {
    const tazza_options options = limited(s);
    tazza_model *model = NULL;
    PERSIST(tazza_model_load(s->path, &options, &model, &err));
    return model;
}

static void run_twice(tazza_model *model, const values *inputs, values *results) {
    const tazza_options options = limited(&(specimen){0});
    tazza_session *session = NULL;
    PERSIST(tazza_session_create(model, &options, &session, &err));
    tazza_model_free(model);
    for (int run = 0; run < 2; run++) PERSIST(specimen_run(session, inputs, results, &err));
    tazza_session_free(session);
}

static void infer(const specimen *s, const values *inputs, values *results) {
    run_twice(load(s), inputs, results);
}

static void edit(const specimen *s, const values *inputs, values *results) {
    tazza_model *model = load(s);
    tazza_analysis *analysis = NULL;
    tazza_graph *graph = NULL, *clone = NULL;
    PERSIST(tazza_model_analyze(model, NULL, 0, &analysis, &err));
    PERSIST(tazza_model_save(model, scratch_file, &err));
    PERSIST(tazza_graph_from_model(model, &graph, &err));
    tazza_analysis_free(analysis);
    tazza_model_free(model);
    PERSIST(tazza_graph_clone(graph, &clone, &err));
    PERSIST(tazza_graph_build(clone, &model, &err));
    tazza_graph_free(graph);
    tazza_graph_free(clone);
    run_twice(model, inputs, results);
}

static void train(const specimen *s, const values *inputs, values *results) {
    const tazza_options options = limited(&(specimen){0});
    tazza_model *model = load(s);
    tazza_trainer *trainer = NULL;
    tazza_value *label = NULL;
    PERSIST(tazza_tensor_create(TAZZA_INT64, 1, inputs->items[0]->dims, &label, &err));
    PERSIST(tazza_trainer_create(model, NULL, &options, &trainer, &err));
    tazza_model_free(model);
    PERSIST(tazza_trainer_step(trainer, inputs->items, 1, label, NULL, &err));
    PERSIST(tazza_trainer_evaluate(trainer, inputs->items, 1, label, NULL, results->items, &err));
    results->count = 1;
    tazza_value_free(label);
    tazza_trainer_free(trainer);
}

static tazza_string text_of(const char *path, char *buffer, size_t capacity) {
    FILE *file = fopen(path, "re");
    assert_non_null(file);
    const tazza_string text = {buffer, fread(buffer, 1, capacity, file)};
    assert_int_equal(fclose(file), 0);
    return text;
}

static tazza_status run_on(tazza_stream *stream, tazza_net *net) {
    tazza_event *done = NULL;
    TZ_TRY(tazza_net_run_async(net, stream, &done, &err));
    const tazza_status status = tazza_event_wait(done, &err);
    tazza_stream_wait(stream, NULL);
    tazza_event_free(done);
    return status;
}

static void use_a_workspace(const specimen *s, const values *inputs, values *results) {
    char buffers[2][1024];
    const tazza_string init = text_of(s->weights, buffers[0], sizeof *buffers),
                       def = text_of(s->path, buffers[1], sizeof *buffers);
    const tazza_options options = limited(&(specimen){0});
    tazza_workspace *workspace = NULL;
    tazza_blob *x = NULL;
    tazza_net *net = NULL;
    tazza_stream *stream = NULL;
    tazza_predictor *predictor = NULL;
    PERSIST(tazza_workspace_create(NULL, &options, &workspace, &err));
    PERSIST(tazza_workspace_run_net(workspace, init.data, init.size, &err));
    PERSIST(tazza_predictor_create(workspace, def.data, def.size, &predictor, &err));
    PERSIST(tazza_predictor_run(predictor, NULL, inputs->items, 1, results->items, 1, &err));
    PERSIST(tazza_workspace_add(workspace, "x", &x, &err));
    PERSIST(tazza_blob_set(x, inputs->items[0], &err));
    PERSIST(tazza_net_create(workspace, def.data, def.size, &net, &err));
    PERSIST(tazza_stream_create(&stream, &err));
    PERSIST(run_on(stream, net));
    PERSIST(tazza_blob_serialize(x, &results->items[1], &err));
    expect_close(tazza_blob_tensor(tazza_workspace_find(workspace, "y")), results->items[0], 1e-6,
                 "the net");
    results->count = 2;
    tazza_stream_free(stream);
    tazza_net_free(net);
    tazza_predictor_free(predictor);
    tazza_workspace_free(workspace);
}

static tazza_expr *over(const tazza_value *tensor) {
    return tazza_expr_tensor(tensor->dtype, tensor->rank, tensor->dims, NULL, tensor->data);
}

static tazza_expr *slopes(const tazza_value *x) {
    tazza_expr *parts[] = {over(x), tazza_expr_binary(TAZZA_ADD, over(x), tazza_expr_real(0.5))};
    tazza_expr *rows = tazza_expr_reshape(tazza_expr_concat(2, parts, 1), 2, (int64_t[]){4, -1});
    tazza_expr *columns = tazza_expr_transpose(tazza_expr_keep(rows), 0, NULL);
    return tazza_expr_grad(tazza_expr_matmul(rows, columns), over(x));
}

static void assign_expressions(const specimen *s, const values *inputs, values *results) {
    (void)s;
    const tazza_value *x = inputs->items[0];
    results->count = 1;
    PERSIST(tazza_tensor_create(x->dtype, x->rank, x->dims, results->items, &err));
    const tazza_value *y = results->items[0];
    PERSIST(tazza_expr_assign(over(y), TAZZA_SET, slopes(x), &err));
    PERSIST(tazza_expr_assign(over(y), TAZZA_ADD, tazza_expr_slice(over(y), 2, 0, TAZZA_END, -1),
                              &err));
    PERSIST(tazza_expr_set_threads(0, &err)); /* which empties the cache */
}

/* ---- Tests ---- */

static const specimen *const onnx = &specimens[0], *const caffe2 = &specimens[2];

static void test_loading_and_running_each_format(void **state) {
    (void)state;
    for (const specimen *s = specimens; s->path; s++) sweep(infer, s);
}

static void test_analysing_saving_and_building(void **state) {
    (void)state;
    assert_int_equal(close(mkstemp(scratch_file)), 0);
    sweep(edit, caffe2);
    assert_int_equal(unlink(scratch_file), 0);
}

static void test_a_trainer(void **state) {
    (void)state;
    sweep(train, caffe2);
}

static void test_a_workspace(void **state) {
    (void)state;
    sweep(use_a_workspace, caffe2);
}

static void test_expressions(void **state) {
    (void)state;
    sweep(assign_expressions, onnx);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_loading_and_running_each_format),
        cmocka_unit_test(test_analysing_saving_and_building),
        cmocka_unit_test(test_a_trainer),
        cmocka_unit_test(test_a_workspace),
        cmocka_unit_test(test_expressions),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
