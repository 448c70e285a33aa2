/* Partitions across memories, through a back end whose memory the host cannot read. */
#include <pthread.h>

#include "engine.h"
#include "vault.h"

enum { MAX_OUTPUTS = 8 };

static const char layers[] =
    "x = float32[N,8]; w = float32[8,16]:; b = float32[16]:; v = float32[16,8]:;"
    "h = MatMul(x,w); s = Add(h,b); r = Relu(s); o = MatMul(r,v); y = Mul(o,x); > y";

static int reset(void **state) {
    (void)state;
    vault = (vault_counts){0};
    return 0;
}

static int check_all_released(void **state) {
    (void)state;
    return vault.held || vault.pending;
}

static tazza_options on(const char *backends) {
    return (tazza_options){.backends = backends, .linked_backends = vault_list, .threads = 1};
}

static tazza_status try_session(const char *text, tazza_options options, tazza_session **out,
                                tazza_error *err) {
    tz_arena arena = tz_arena_make(NULL);
    const tazza_status status = session_try(inferred_sketch(&arena, text, NULL), options, out, err);
    tz_arena_release(&arena);
    return status;
}

/* Runs the session, and compares each output with what `ref` makes of the graph as written. */
static void expect_right(const tazza_session *session, const char *text, tazza_value *x) {
    tazza_session *oracle =
        session_of(text, (tazza_options){.backends = "ref", .skip_optimization = 1});
    size_t count = 0;
    while (tazza_session_output(oracle, count)) count++;
    tazza_value *got[MAX_OUTPUTS] = {0}, *want[MAX_OUTPUTS] = {0};
    tazza_error err;
    expect_ok(tazza_session_run(oracle, &x, 1, want, count, &err), &err);
    if (tazza_session_run(session, &x, 1, got, count, &err)) fail_msg("%s: %s", text, err.message);
    for (size_t i = 0; i < count; i++) {
        expect_close(got[i], want[i], 1e-5, text);
        tazza_value_free(got[i]);
        tazza_value_free(want[i]);
    }
    tazza_session_free(oracle);
}

static void test_copies_are_made_only_at_borders(void **state) {
    (void)state;
    static const struct {
        const char *name, *backends, *text;
        int weights, uploads, downloads, steps;
    } cases[] = {
        {"whole", "vault", layers, 3, 1, 1, 5},
        {"fused", "vault:fuse", layers, 3, 1, 1, 2},
        {"claimed", "vault:claim", layers, 3, 1, 1, 1},
        {"packed weights", "vault:pack", layers, 1, 1, 1, 5},
        {"not preferred", "cpu,vault", layers, 0, 0, 0, 0},
        {"a weight read twice", "vault",
         "x = float32[N,8]; w = float32[8,8]:; h = MatMul(x,w); y = MatMul(h,w); > y", 1, 1, 1, 2},
        {"a host node between", "vault,cpu",
         "x = float32[N,8]; a = Relu(x); b = Sin(a); c = Cos(a); d = Add(b,c); y = Mul(d,a); > y",
         0, 3, 2, 3},
        {"claimed on both sides", "vault:claim,cpu",
         "x = float32[N,8]; a = Relu(x); b = Sin(a); c = Mul(a,x); d = Add(b,c); y = Relu(d); > y",
         0, 2, 2, 2},
        {"views stay", "vault,cpu",
         "x = float32[N,8]; a = Relu(x); f = Flatten(a) axis=0; g = Mul(f,f); s = Shape(x);"
         "r = Reshape(g,s); y = Add(r,x); > y",
         0, 1, 1, 3},
        {"across a cut", "vault,cpu",
         "x = float32[N,8]; a = Relu(x); i = NonZero(x); f = Cast(i) to=1; y = Mul(a,a); > y,f", 0,
         1, 1, 2},
        {"an output that is read again", "vault",
         "x = float32[N,8]; a = Relu(x); y = Add(a,a); > a,y,a", 0, 1, 2, 2},
        {"two devices", "vault:second,vault",
         "x = float32[N,8]; a = Mul(x,x); b = Relu(a); y = Add(a,b); > y", 0, 3, 3, 3},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        reset(NULL);
        tazza_session *session = session_of(cases[i].text, on(cases[i].backends));
        if (vault.uploads != cases[i].weights)
            fail_msg("%s: %d weights were uploaded", cases[i].name, (int)vault.uploads);
        uint64_t seed = 1;
        for (int64_t rows = 2; rows < 5; rows++) {
            vault.uploads = vault.downloads = vault.steps = 0;
            tazza_value *x = FLOATS(&seed, rows, 8);
            expect_right(session, cases[i].text, x);
            tazza_value_free(x);
            if (vault.uploads != cases[i].uploads || vault.downloads != cases[i].downloads ||
                vault.steps != cases[i].steps || vault.pending)
                fail_msg("%s: %d uploads, %d downloads, %d steps", cases[i].name,
                         (int)vault.uploads, (int)vault.downloads, (int)vault.steps);
        }
        tazza_session_free(session);
        assert_int_equal(vault.held, 0);
    }
}

/* Every value is float32[N,8]. */
static const char *random_graph(tz_arena *arena, uint64_t *seed) {
    static const char *const recipes[] = {
        "$ = Add(@,@);",
        "$ = Mul(@,@);",
        "$ = Relu(@);",
        "$ = Add(@,b);",
        "$ = MatMul(@,w);",
        "$ = Sin(@);",
        "$ = Identity(@);",
        "t = Transpose(@); t = Relu(t); $ = Transpose(t);",
        "t = Concat(@,@) axis=1; t = Relu(t); $ = Slice(t,{3},{11},{1});",
        "t = Concat(@,@) axis=0; t,$ = Split(t) num_outputs=2;",
        "t = Reshape(@,{-1}); t = Mul(t,t); s = Shape(@); $ = Reshape(t,s);",
        "t=NonZero(@); t=Cast(t) to=1; t=Relu(t); t=ReduceSum(t); t=Cos(t); $=Mul(@,t);",
    };
    tz_text text = {.arena = arena};
    tz_text_add(&text, "v0 = float32[N,8]; w = float32[8,8]:0.25,-0.125,0.5; b = float32[8]:;");
    const int64_t count = random_between(seed, 1, 9);
    for (int64_t made = 1; made <= count; made++)
        for (const char *at = recipes[random_next(seed) % TZ_COUNT(recipes)]; *at; at++)
            if (*at == '$' || *at == '@')
                tz_text_add(&text, "v%d",
                            (int)(*at == '$'
                                      ? made
                                      : random_between(seed, made > 3 ? made - 3 : 0, made - 1)));
            else
                tz_text_add_bytes(&text, at, 1);
    tz_text_add(&text, "> v%d,v%d,v%d", (int)count, (int)random_between(seed, 0, count),
                (int)random_between(seed, 0, count));
    return text.data;
}

static void test_random_splits_agree_with_ref(void **state) {
    (void)state;
    static const char *const lists[] = {"vault,cpu", "vault:claim,cpu", "vault:fuse+small,cpu",
                                        "vault:pack,ref", "vault:second+claim,vault:fuse,cpu"};
    tz_arena arena = tz_arena_make(NULL);
    uint64_t seed = 2;
    for (size_t round = 0; round < 600; round++) {
        const char *text = random_graph(&arena, &seed);
        tazza_options options = on(lists[round % TZ_COUNT(lists)]);
        options.skip_optimization = round % 2;
        options.plan_cache_size = 2;
        tazza_session *session = session_of(text, options);
        for (int64_t run = 0; run < 4; run++) {
            tazza_value *x = FLOATS(&seed, 1 + run % 3 * 4, 8);
            expect_right(session, text, x);
            tazza_value_free(x);
        }
        tazza_session_free(session);
        tz_arena_reset(&arena);
    }
    assert_true(vault.members > vault.steps);
    tz_arena_release(&arena);
}

static void test_device_memory_is_planned(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tz_text text = {.arena = &arena};
    tz_text_add(&text, "x = float32[N,8];");
    for (int i = 0; i < 20; i++) tz_text_add(&text, "x = Add(x,x);");
    tz_text_add(&text, "> x");
    ledger book;
    ledger_open(&book);
    tazza_options options = on("vault");
    options.allocator = &book.allocator;
    tazza_session *session = session_of(text.data, options);
    uint64_t seed = 3;
    tazza_value *x = FLOATS(&seed, 128, 8), *y = NULL; /* 4096 bytes */
    tazza_error err;
    expect_ok(tazza_session_run(session, &x, 1, &y, 1, &err), &err);
    const int64_t calls = book.calls;
    expect_ok(tazza_session_run(session, &x, 1, &y, 1, &err), &err);
    assert_int_equal(book.calls, calls);
    assert_int_equal(vault.allocations, 1);
    assert_in_range(vault.largest_buffer, 2 * 4096, 3 * 4096);
    tazza_session_free(session);

    reset(NULL);
    session = session_of(text.data, on("vault:small"));
    expect_right(session, text.data, x);
    assert_int_equal(vault.largest_buffer, 4096);
    tazza_value_free(x);
    x = FLOATS(&seed, 136, 8);
    assert_int_equal(tazza_session_run(session, &x, 1, &y, 1, &err), TAZZA_NO_MEMORY);
    expect_contains(err.message, "takes 4352 bytes, and its buffers hold at most 4096");
    tazza_value_free(x);
    tazza_value_free(y);
    tazza_session_free(session);
    tz_arena_release(&arena);
}

static void test_loop_bodies_are_placed_too(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    const char *body[] = {
        "i = int64[]; c = bool[]; v = float32[4]; x = float32[4]; r = Add(v,x); > c,r"};
    tazza_session *session = NULL;
    tazza_error err;
    expect_ok(session_try(inferred_sketch(&arena, "x = float32[4]; y = Loop(#3,_,x|x); > y", body),
                          on("vault,cpu"), &session, &err),
              &err);
    uint64_t seed = 4;
    tazza_value *x = FLOATS(&seed, 4), *y = NULL;
    expect_ok(tazza_session_run(session, &x, 1, &y, 1, &err), &err);
    for (int i = 0; i < 4; i++) assert_float_equal(tz_get_f64(y, i), 4 * tz_get_f64(x, i), 1e-6);
    assert_int_equal(vault.steps, 3);
    expect_contains(tazza_session_node(session, 0)->reason,
                    "vault: control flow stays on the host");
    assert_string_equal(tazza_session_node(session, 1)->backend, "vault");
    tazza_value_free(x);
    tazza_value_free(y);
    tazza_session_free(session);
    tz_arena_release(&arena);
}

static tazza_value *wrap(const tazza_session *session, void *buffer, size_t offset, int64_t rows) {
    tazza_value *value = NULL;
    tazza_error err;
    expect_ok(tazza_session_wrap(session, "vault", TAZZA_FLOAT32, 2, (int64_t[]){rows, 8}, buffer,
                                 offset, &value, &err),
              &err);
    return value;
}

static void test_tensors_stay_on_the_device_between_runs(void **state) {
    (void)state;
    static const struct {
        const char *text;
        int crossings; /* each way, in each run */
    } cases[] = {
        {"x = float32[N,8]; y = Add(x,x); > y", 0},
        {"x = float32[N,8]; f = Flatten(x) axis=0; s = Add(f,f); y = Reshape(s,{-1,8}); > y", 0},
        {"x = float32[N,8]; n = Neg(x); y = Sub(x,n); > y", 1},
    };
    for (size_t c = 0; c < TZ_COUNT(cases); c++) {
        reset(NULL);
        tazza_session *session = session_of(cases[c].text, on("vault,cpu"));
        void *buffer = vault_allocate(1024);
        tazza_value *halves[] = {wrap(session, buffer, 0, 2), wrap(session, buffer, 512, 2)};
        for (int i = 0; i < 16; i++) vault_open_buffer(buffer, 0, 64)[i] = (float)i;
        tazza_error err;
        for (int run = 0; run < 3; run++)
            expect_ok(
                tazza_session_run(session, &halves[run % 2], 1, &halves[1 - run % 2], 1, &err),
                &err);
        for (int i = 0; i < 16; i++)
            assert_true(vault_open_buffer(buffer, 512, 64)[i] == 8.F * (float)i);
        assert_int_equal(vault.uploads, 3 * cases[c].crossings);
        assert_int_equal(vault.downloads, 3 * cases[c].crossings);
        assert_int_equal(vault.pending, 0);

        tazza_value *small = wrap(session, buffer, 512, 1);
        assert_int_equal(tazza_session_run(session, halves, 1, &small, 1, &err), TAZZA_BAD_SHAPE);
        expect_contains(err.message,
                        "is float32[2,8], but the buffer given for it is float32[1,8]");
        assert_int_equal(tazza_session_run(session, halves, 1, halves, 1, &err),
                         TAZZA_BAD_ARGUMENT);
        expect_contains(err.message, "overlaps input");
        tazza_value_free(small);
        tazza_value_free(halves[0]);
        tazza_value_free(halves[1]);
        vault_release(buffer);
        tazza_session_free(session);
    }
}

static void test_what_the_host_must_read_is_refused_on_a_device(void **state) {
    (void)state;
    static const char *const texts[] = {"x = float32[N,8]; y = NonZero(x); > y",
                                        "x = float32[N,8]; > x"};
    void *buffer = vault_allocate(64);
    for (size_t i = 0; i < TZ_COUNT(texts); i++) {
        tazza_session *session = session_of(texts[i], on("vault,cpu"));
        tazza_session *other = session_of(layers, on("vault"));
        tazza_value *x = wrap(session, buffer, 0, 2), *y = NULL;
        tazza_error err;
        assert_int_equal(tazza_session_run(session, &x, 1, &y, 1, &err), TAZZA_UNSUPPORTED);
        expect_contains(err.message, "input \"x\" must be in host memory");
        assert_int_equal(tazza_session_run(other, &x, 1, &y, 1, &err), TAZZA_BAD_ARGUMENT);
        expect_contains(err.message, "another session");
        tazza_value_free(x);
        tazza_session_free(session);
        tazza_session_free(other);
    }
    vault_release(buffer);
}

static void test_a_missing_device_falls_back_only_as_listed(void **state) {
    (void)state;
    tazza_session *session = session_of(layers, on("vault:absent,cpu"));
    assert_string_equal(tazza_session_node(session, 0)->backend, "cpu");
    assert_string_equal(tazza_session_node(session, 0)->reason,
                        "vault:absent: it is not available (no vault is fitted)");
    tazza_session_free(session);
    tazza_error err;
    assert_int_equal(try_session(layers, on("vault:absent"), &session, &err), TAZZA_UNSUPPORTED);
    expect_contains(err.message, "no listed back end runs it (vault:absent: it is not available");
}

/* A failure of the session's making, or of a run, after which the next run is right. */
static bool meets_fault(tazza_options options, tazza_value *x, const char *reason, ledger *book) {
    static const char text[] = "x = float32[N,8]; w = float32[8,8]:; h = MatMul(x,w); a = Relu(h);"
                               "i = NonZero(a); f = Cast(i) to=1; g = Relu(f); y = Add(a,a); > y,g";
    tazza_session *session = NULL;
    tazza_value *outputs[2] = {0};
    tazza_error err;
    tazza_status status = try_session(text, options, &session, &err);
    if (!status) status = tazza_session_run(session, &x, 1, outputs, 2, &err);
    if (status) expect_contains(err.message, reason);
    vault.failing_call = book->fail_to = 0;
    assert_int_equal(vault.pending, 0);
    if (session) expect_right(session, text, x);
    tazza_value_free(outputs[0]);
    tazza_value_free(outputs[1]);
    tazza_session_free(session);
    assert_int_equal(vault.held, 0);
    assert_int_equal(book->blocks, 0);
    return status;
}

static void test_each_call_and_allocation_may_fail(void **state) {
    (void)state;
    static const char *const lists[] = {"vault:pack,cpu", "vault:claim,cpu"};
    uint64_t seed = 5;
    tazza_value *x = FLOATS(&seed, 3, 8);
    for (int variant = 0; variant < 4; variant++) {
        ledger book;
        tazza_options options = on(lists[variant % 2]);
        options.allocator = &book.allocator;
        int64_t fault = 0;
        do {
            reset(NULL);
            ledger_open(&book);
            fault++;
            if (variant < 2) vault.failing_call = fault;
            if (variant >= 2) book.fail_from = book.fail_to = fault;
        } while (meets_fault(options, x, variant < 2 ? "the door is stuck" : "memory", &book));
        assert_true(fault > 12);
    }
    tazza_value_free(x);
}

static void *run_many(void *session) {
    uint64_t seed = 6;
    for (int64_t run = 0; run < 30; run++) {
        tazza_value *x = FLOATS(&seed, 1 + run % 5, 8);
        expect_right(session, layers, x);
        tazza_value_free(x);
    }
    return NULL;
}

static void test_threads_share_the_weights(void **state) {
    (void)state;
    tazza_session *session = session_of(layers, on("vault"));
    pthread_t threads[4];
    for (size_t i = 0; i < TZ_COUNT(threads); i++)
        pthread_create(&threads[i], NULL, run_many, session);
    for (size_t i = 0; i < TZ_COUNT(threads); i++) pthread_join(threads[i], NULL);
    assert_int_equal(vault.uploads, 3 + 4 * 30);
    tazza_session_free(session);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, reset, check_all_released)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_copies_are_made_only_at_borders),
        TEST(test_random_splits_agree_with_ref),
        TEST(test_device_memory_is_planned),
        TEST(test_loop_bodies_are_placed_too),
        TEST(test_tensors_stay_on_the_device_between_runs),
        TEST(test_what_the_host_must_read_is_refused_on_a_device),
        TEST(test_a_missing_device_falls_back_only_as_listed),
        TEST(test_each_call_and_allocation_may_fail),
        TEST(test_threads_share_the_weights),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
