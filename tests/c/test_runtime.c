/* Plans, memory and the ways of passing values, through the public interface. */
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "engine.h"
#include "tazza/observer.h"

static const char network[] =
    "x = float32[N,L,40]; w = float32[40,300]:; v = float32[300,40]:; g = float32[40]:;"
    "h = MatMul(x,w); a = Gelu(h); o = MatMul(a,v); s = Add(o,x); n = LayerNormalization(s,g);"
    "d = Shape(x); e = Slice(d,{0},{1}); t = Concat(e,{-1}) axis=0; f = Reshape(n,t); y = "
    "LpNormalization(f); > y";

/* The rows of a table at the positive elements, found by NonZero and then multiplied. */
static const char selection[] =
    "x = float32[N]; w = float32[1,5]:; p = Relu(x); i = NonZero(p); f = Cast(i) to=1;"
    "c = Transpose(f); y = MatMul(c,w); > y";

static void run(const tazza_session *session, tazza_value *input, tazza_value **output) {
    tazza_error err;
    expect_ok(tazza_session_run(session, &input, 1, output, 1, &err), &err);
}

static void expect_as_ref(const char *text, tazza_value *input, const tazza_value *got) {
    tazza_session *oracle =
        session_of(text, (tazza_options){.backends = "ref", .skip_optimization = 1});
    tazza_value *want = NULL;
    run(oracle, input, &want);
    expect_close(got, want, 1e-5, text);
    tazza_value_free(want);
    tazza_session_free(oracle);
}

static void test_a_warm_run_allocates_nothing(void **state) {
    (void)state;
    for (int variant = 0; variant < 8; variant++) {
        ledger book;
        ledger_open(&book);
        uint64_t seed = 1;
        tazza_options options = {.allocator = &book.allocator,
                                 .threads = 1 + variant % 2,
                                 .backends = variant & 2 ? "ref" : NULL};
        tazza_session *session = session_of(variant & 4 ? selection : network, options);
        tazza_value *x = variant & 4 ? FLOATS(&seed, 5000) : FLOATS(&seed, 2, 50, 40), *y = NULL;
        run(session, x, &y);
        const int64_t calls = book.calls;
        assert_true(calls > 0);
        for (int i = 0; i < 3; i++) run(session, x, &y);
        assert_int_equal(book.calls, calls);
        tazza_session_free(session);
        tazza_value_free(x);
        tazza_value_free(y);
        assert_int_equal(book.blocks, 0);
        assert_int_equal(book.bytes, 0);
    }
}

static void test_a_new_length_at_every_call_keeps_memory_bounded(void **state) {
    (void)state;
    ledger book;
    ledger_open(&book);
    uint64_t seed = 2;
    tazza_session *session =
        session_of(network, (tazza_options){.allocator = &book.allocator, .plan_cache_size = 4});
    tazza_value *y = NULL;
    int64_t settled = 0;
    for (int64_t length = 150; length > 0; length--) {
        tazza_value *x = FLOATS(&seed, 1, length, 40);
        run(session, x, &y);
        if (length % 10 == 1) expect_as_ref(network, x, y);
        if (length == 140) settled = book.bytes;
        tazza_value_free(x);
    }
    assert_true(book.bytes <= settled);
    tazza_value_free(y);
    tazza_session_free(session);
}

static void test_sizes_that_depend_on_data(void **state) {
    (void)state;
    tazza_session *session =
        session_of("x = float32[N]; w = float32[1,2]:1,10; i = NonZero(x); f = Cast(i) to=1;"
                   "c = Transpose(f); y = MatMul(c,w); > y",
                   (tazza_options){.plan_cache_size = 2});
    uint64_t seed = 3;
    tazza_value *x = FLOATS(&seed, 12), *y = NULL;
    for (int round = 0; round < 100; round++) {
        const int64_t bits = round ? random_between(&seed, 0, 4095) : 0;
        for (int i = 0; i < 12; i++) tz_set_i64(x, i, bits >> i & 1);
        run(session, x, &y);
        assert_int_equal(tazza_value_dims(y)[0], __builtin_popcountll((uint64_t)bits));
        for (int64_t i = 0, row = 0; i < 12; i++)
            if (bits >> i & 1) assert_int_equal(tz_get_i64(y, 2 * row++ + 1), 10 * i);
    }
    tazza_value_free(x);
    tazza_value_free(y);
    tazza_session_free(session);
}

static void test_temporaries_share_memory(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tz_text text = {.arena = &arena};
    tz_text_add(&text, "x = float32[512,512];");
    for (int i = 0; i < 20; i++) tz_text_add(&text, "x = Softmax(x);");
    tz_text_add(&text, "> x");
    ledger book;
    ledger_open(&book);
    uint64_t seed = 4;
    tazza_session *session = session_of(text.data, (tazza_options){.allocator = &book.allocator});
    tazza_value *x = FLOATS(&seed, 512, 512), *y = NULL;
    run(session, x, &y);
    assert_true(book.bytes < 4 * (int64_t)tz_bytes(x)); /* two temporaries and the output */
    tazza_value_free(x);
    tazza_value_free(y);
    tazza_session_free(session);
    tz_arena_release(&arena);
}

static void note_kernel(void *context, const tazza_span *span) {
    if (span->kind == TAZZA_SPAN_STEP) tz_label_add(context, "%s ", span->kernel);
}

static void test_what_is_fused_and_what_stays_a_view(void **state) {
    (void)state;
    static const struct {
        const char *nodes, *steps;
    } cases[] = {
        {"s = Slice(x,{1},{3},{2}); t = Slice(x,{0},{4},{2},{2}); u = Mul(s,2); y = Add(u,t);",
         "elementwise "},
        {"s,t = Split(x) axis=1 num_outputs=2; u = Sub(s,t); v = Mul(u,u); y = ReduceSum(v,{1,3});",
         "reduce "},
        {"s = Relu(x); t = Tanh(x); y = Concat(s,t) axis=3;", "elementwise elementwise "},
        {"s = Reshape(x,{-1,6}); t = Slice(s,{1},{9},{0},{2}); u = MatMul(t,m); v = Exp(u); y = "
         "Mul(v,u);",
         "matmul "},
        {"s = Conv(x,w); t = Relu(s); u = Conv(t,w); v = Add(u,t); y = GlobalAveragePool(v);",
         "copy conv conv reduce "},
        {"s = Conv(x,w); t = Conv(x,w) strides=[1,1]; u = Sigmoid(t); v = Concat(s,u) axis=1; y = "
         "ReduceMax(v,{2,3});",
         "copy conv conv reduce "},
        {"s = Transpose(x); y = Softmax(s);", "copy softmax "},
    };
    uint64_t seed = 9;
    tz_arena arena = tz_arena_make(NULL);
    tazza_value *x = FLOATS(&seed, 2, 4, 5, 6), *y = NULL;
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        const char *text = tz_format(
            &arena, "x = float32[N,4,5,6]; m = float32[6,6]:; w = float32[4,4,1,1]:; %s > y",
            cases[i].nodes);
        tazza_session *session = session_of(text, (tazza_options){0});
        tz_label steps = {""};
        const tazza_observer observer = {.stop = note_kernel, .context = &steps};
        assert_false(tazza_session_attach(session, &observer, NULL));
        run(session, x, &y);
        assert_string_equal(steps.text, cases[i].steps);
        expect_as_ref(text, x, y);
        tazza_session_free(session);
    }
    tazza_value_free(x);
    tazza_value_free(y);
    tz_arena_release(&arena);
}

static void test_a_fault_inside_a_fused_kernel_is_reported(void **state) {
    (void)state;
    uint64_t seed = 10;
    tazza_session *session =
        session_of("x = float32[N]; s = Cast(x) to=7; t = Div(#6,s); y = Neg(t); > y",
                   (tazza_options){.threads = 2});
    tazza_value *x = FLOATS(&seed, 100001), *y = NULL;
    for (int i = 0; i < 100001; i++) tz_set_f64(x, i, i == 70000 ? 0 : 2);
    tazza_error err;
    assert_int_equal(tazza_session_run(session, &x, 1, &y, 1, &err), TAZZA_BAD_DATA);
    expect_contains(err.message, "Div");
    tz_set_f64(x, 70000, 3);
    run(session, x, &y);
    assert_int_equal(tz_get_i64(y, 70000), -2);
    tazza_value_free(x);
    tazza_value_free(y);
    tazza_session_free(session);
}

static tazza_value *wrap(float *data, int64_t rows, int64_t columns, const int64_t *strides) {
    tazza_value *value = NULL;
    tazza_error err;
    expect_ok(tazza_tensor_wrap(TAZZA_FLOAT32, 2, (int64_t[]){rows, columns}, strides, data, &value,
                                &err),
              &err);
    return value;
}

static void test_the_callers_buffers(void **state) {
    (void)state;
    tazza_session *session =
        session_of("x = float32[N,M]; t = Transpose(x); y = Add(t,10); > y", (tazza_options){0});
    float in[6] = {0, 1, 2, 3, 4, 5}, out[12] = {0};
    tazza_value *values[] = {wrap(in, 2, 3, NULL),  wrap(in + 2, 2, 3, (int64_t[]){12, -4}),
                             wrap(out, 3, 2, NULL), wrap(out, 3, 2, (int64_t[]){16, 8}),
                             wrap(in, 3, 2, NULL),  wrap(out, 2, 3, NULL)};
    run(session, values[0], &values[2]);
    assert_memory_equal(out, ((float[]){10, 13, 11, 14, 12, 15}), sizeof in);
    memset(out, 0, sizeof out);
    run(session, values[1], &values[3]);
    assert_memory_equal(out, ((float[]){12, 0, 15, 0, 11, 0, 14, 0, 10, 0, 13, 0}), sizeof out);
    run(session, values[0], &values[4]); /* over its own input */
    assert_memory_equal(in, ((float[]){10, 13, 11, 14, 12, 15}), sizeof in);
    tazza_error err;
    assert_int_equal(tazza_session_run(session, values, 1, &values[5], 1, &err), TAZZA_BAD_SHAPE);
    assert_string_equal(
        err.message, "output \"y\" is float32[3,2], but the buffer given for it is float32[2,3]");
    for (size_t i = 0; i < TZ_COUNT(values); i++) tazza_value_free(values[i]);
    tazza_session_free(session);
}

static void test_an_output_is_the_next_input(void **state) {
    (void)state;
    uint64_t seed = 5;
    tazza_session *counter = session_of("x = float32[3]; y = Add(x,1); > y", (tazza_options){0});
    tazza_value *values[2] = {FLOATS(&seed, 3), FLOATS(&seed, 3)};
    const void *memory[2] = {values[0]->data, values[1]->data};
    tz_set_f64(values[0], 2, 0);
    for (int i = 0; i < 10; i++) run(counter, values[i % 2], &values[1 - i % 2]);
    assert_int_equal(tz_get_i64(values[0], 2), 10);
    assert_true(values[0]->data == memory[0] && values[1]->data == memory[1]);

    tazza_session *grower =
        session_of("x = float32[N]; y = Concat(x,x) axis=0; > y,x", (tazza_options){0});
    tazza_error err;
    for (int i = 0; i < 8; i++)
        expect_ok(tazza_session_run(grower, values, 1, values, 2, &err), &err);
    assert_int_equal(tazza_value_count(values[0]), 3 * 256);
    assert_int_equal(tazza_value_count(values[1]), 3 * 128);
    assert_int_equal(tz_get_i64(values[0], 3 * 256 - 1), 10);
    assert_int_equal(tz_get_i64(values[1], 2), 10);
    for (int i = 0; i < 2; i++) tazza_value_free(values[i]);
    tazza_session_free(counter);
    tazza_session_free(grower);
}

static void test_wrong_inputs_are_named(void **state) {
    (void)state;
    uint64_t seed = 6;
    tazza_session *session =
        session_of("a = float32[N,4,H,8]; b = float32[N,6,K,8]; w = float32[6,4,1,1]:;"
                   "c = Conv(a,w); y = Add(c,b); > y",
                   (tazza_options){0});
    tazza_value *a = FLOATS(&seed, 1, 4, 5, 8), *b = FLOATS(&seed, 1, 6, 7, 8), *whole = NULL,
                *y = NULL;
    tazza_error err;
    expect_ok(tazza_tensor_create(TAZZA_INT32, 4, a->dims, &whole, &err), &err);
    const struct {
        tazza_value *inputs[2];
        tazza_status status;
        const char *parts[4];
    } cases[] = {
        {{whole, b},
         TAZZA_BAD_TYPE,
         {"input \"a\" has the wrong type: found int32[1,4,5,8], expected float32[N,4,H,8]"}},
        {{b, b},
         TAZZA_BAD_SHAPE,
         {"input \"a\" has the wrong shape: found float32[1,6,7,8], expected float32[N,4,H,8]"}},
        {{a, NULL}, TAZZA_BAD_ARGUMENT, {"missing input \"b\" (float32[N,6,K,8])"}},
        /* In the model's layout, though the convolution ran in another. */
        {{a, b}, TAZZA_BAD_SHAPE, {"Add", "float32[1,6,5,8]", "input \"a\"", "input \"b\""}},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        assert_int_equal(tazza_session_run(session, cases[i].inputs, 2, &y, 1, &err),
                         cases[i].status);
        assert_null(y);
        for (int part = 0; part < 4 && cases[i].parts[part]; part++)
            expect_contains(err.message, cases[i].parts[part]);
    }
    size_t index = 0;
    assert_int_equal(tazza_session_find_input(NULL, "c", &index, &err), TAZZA_BAD_ARGUMENT);
    assert_int_equal(tazza_session_find_output(NULL, "c", &index, &err), TAZZA_BAD_ARGUMENT);
    assert_int_equal(tazza_session_find_input(session, "c", &index, &err), TAZZA_BAD_ARGUMENT);
    assert_string_equal(err.message, "the model has no input \"c\"; expected \"a\" or \"b\"");
    tazza_value_free(a);
    tazza_value_free(b);
    tazza_value_free(whole);
    tazza_session_free(session);
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    uint64_t seed = 7;
    tz_arena arena = tz_arena_make(NULL);
    tz_graph *graph = inferred_sketch(&arena, network, NULL);
    tazza_value *x = FLOATS(&seed, 1, 9, 40);
    for (int64_t nth = 1, calls = 1; nth <= calls; nth++) {
        ledger book;
        ledger_open(&book);
        book.fail_from = book.fail_to = nth;
        tazza_session *session = NULL;
        tazza_value *y = NULL;
        tazza_error err;
        tazza_status status = session_try(
            graph, (tazza_options){.allocator = &book.allocator, .threads = 2}, &session, &err);
        if (!status) status = tazza_session_run(session, &x, 1, &y, 1, &err);
        if (status) expect_contains(err.message, "out of memory");
        if (session) run(session, x, &y); /* it is still usable */
        if (session) expect_as_ref(network, x, y);
        calls = tz_max(book.calls, status ? nth + 1 : 0);
        tazza_value_free(y);
        tazza_session_free(session);
        assert_int_equal(book.blocks, 0);
    }
    tazza_value_free(x);
    tz_arena_release(&arena);
}

typedef struct runner {
    const tazza_session *session;
    tazza_value *x, *want;
    bool agrees;
} runner;

static void *run_repeatedly(void *argument) {
    runner *r = argument;
    tazza_value *y = NULL;
    r->agrees = true;
    for (int i = 0; i < 30; i++)
        r->agrees &=
            !tazza_session_run(r->session, &r->x, 1, &y, 1, NULL) && tz_data_equal(y, r->want);
    tazza_value_free(y);
    return NULL;
}

static void test_threads_and_a_forked_child_share_a_session(void **state) {
    (void)state;
    uint64_t seed = 8;
    tazza_session *session = session_of(network, (tazza_options){.threads = 2});
    runner runners[8];
    pthread_t threads[8];
    for (int i = 0; i < 8; i++) {
        runners[i] = (runner){session, FLOATS(&seed, 2, 30 + i, 40), NULL, false};
        run(session, runners[i].x, &runners[i].want);
    }
    for (int i = 0; i < 8; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, run_repeatedly, &runners[i]), 0);
    for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
#ifndef __SANITIZE_THREAD__ /* which cannot follow threads that a forked child starts */
    pid_t child = fork();
    if (!child) {
        run_repeatedly(&runners[0]);
        tazza_session_free(session);
        _exit(!runners[0].agrees);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
#endif
    for (int i = 0; i < 8; i++) {
        assert_true(runners[i].agrees);
        tazza_value_free(runners[i].x);
        tazza_value_free(runners[i].want);
    }
    tazza_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_warm_run_allocates_nothing),
        cmocka_unit_test(test_a_new_length_at_every_call_keeps_memory_bounded),
        cmocka_unit_test(test_sizes_that_depend_on_data),
        cmocka_unit_test(test_temporaries_share_memory),
        cmocka_unit_test(test_what_is_fused_and_what_stays_a_view),
        cmocka_unit_test(test_a_fault_inside_a_fused_kernel_is_reported),
        cmocka_unit_test(test_the_callers_buffers),
        cmocka_unit_test(test_an_output_is_the_next_input),
        cmocka_unit_test(test_wrong_inputs_are_named),
        cmocka_unit_test(test_each_allocation_may_fail),
        cmocka_unit_test(test_threads_and_a_forked_child_share_a_session),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
