/* Events, streams, the scheduler and cancellation. `make sanitize-threads` runs it too.
 * Threads meet on events, so no outcome depends on timing. */
#include <sched.h>
#include <string.h>

#include "nets.h"

enum { PATIENCE_SECONDS = 60 };

static const tazza_error boom = {TAZZA_BAD_DATA, "boom"};
static tazza_stream *streams[3];
static tazza_event *signals[2];
static atomic_int stopped_parts;

/* ---- Operators for the tests ---- */

static int64_t argument(const tazza_operator *op, const char *name) {
    int64_t value = -1;
    tazza_argument_int(op, name, &value, NULL);
    return value;
}

/* Each output becomes a mix of all inputs and the operator's position. */
static tazza_status mix(tazza_operator *op, tazza_error *e) {
    const tazza_operator_info *info = tazza_operator_describe(op);
    int64_t sum = info->position;
    for (size_t i = 0; i < info->input_count; i++)
        sum = (sum * 31 + tz_get_i64(tazza_blob_tensor(info->inputs[i]), 0)) % 1000003;
    for (size_t i = 0; i < info->output_count; i++) {
        void *data;
        TZ_TRY(tazza_blob_resize(info->outputs[i], TAZZA_INT64, 1, (int64_t[]){1}, &data, e));
        *(int64_t *)data = sum;
    }
    if (argument(op, "fail") < 0) return TAZZA_OK;
    *e = boom;
    return boom.status;
}

/* It finishes the signal `give`, waits for `await` or for cancellation, and mixes. */
static tazza_status run_step(tazza_operator *op, void *state, tazza_error *e) {
    (void)state;
    if (argument(op, "give") >= 0) tazza_event_finish(signals[argument(op, "give")], NULL);
    if (argument(op, "await") >= 0 &&
        !tazza_event_wait_for(signals[argument(op, "await")], PATIENCE_SECONDS))
        return TAZZA_BAD_MODEL;
    if (argument(op, "spin") < 0) return mix(op, e);
    while (!tazza_event_is_cancelled(tazza_operator_event(op))) sched_yield();
    return TAZZA_CANCELLED;
}

static tazza_status finish_later(void *op, tazza_event *event, tazza_error *e) {
    (void)event;
    tazza_event_finish(tazza_operator_event(op), mix(op, e) ? e : NULL);
    return TAZZA_OK;
}

static tazza_status run_later(tazza_operator *op, void *state, tazza_error *e) {
    (void)state;
    return tazza_stream_call(streams[2], finish_later, op, NULL, e);
}

static void drain_later(tazza_operator *op, void *state) {
    (void)op, (void)state;
    tazza_stream_wait(streams[2], NULL);
}

static tazza_status run_open(tazza_operator *op, void *state, tazza_error *e) {
    (void)state, (void)e;
    tazza_event_finish(signals[argument(op, "give")], NULL);
    return TAZZA_OK;
}

static void count_stop(tazza_operator *op, void *state) {
    (void)op, (void)state;
    stopped_parts++;
}

/* Step does all at once, Later finishes on a stream, and Open never finishes by itself. */
static int register_types(void **state) {
    (void)state;
    tazza_operator_type type = {.size = sizeof type,
                                .name = "Step",
                                .max_inputs = TAZZA_ANY_COUNT,
                                .max_outputs = TAZZA_ANY_COUNT,
                                .in_place = true,
                                .run = run_step};
    OK(tazza_operator_type_register(&type, &err));
    type.name = "Later", type.run = run_later, type.asynchronous = true;
    type.cancel = drain_later;
    OK(tazza_operator_type_register(&type, &err));
    type.name = "Open", type.run = run_open, type.cancel = count_stop;
    OK(tazza_operator_type_register(&type, &err));
    return 0;
}

static int set_up(void **state) {
    for (size_t i = 0; i < TZ_COUNT(streams); i++) OK(tazza_stream_create(&streams[i], &err));
    for (size_t i = 0; i < TZ_COUNT(signals); i++) OK(tazza_event_create(&signals[i], &err));
    stopped_parts = 0;
    return open_workspace(state);
}

static int tear_down(void **state) {
    for (size_t i = 0; i < TZ_COUNT(streams); i++) tazza_stream_free(streams[i]);
    for (size_t i = 0; i < TZ_COUNT(signals); i++) tazza_event_free(signals[i]);
    return close_workspace(state);
}

static tazza_status count_call(void *count, tazza_event *event, tazza_error *e) {
    (void)event, (void)e;
    ++*(int *)count;
    return TAZZA_OK;
}

static void count_callback(void *count) { ++*(int *)count; }

static void expect_outcome(tazza_event *event, tazza_status status, const char *part) {
    assert_true(tazza_event_wait_for(event, PATIENCE_SECONDS));
    err.message[0] = 0;
    FAILS(tazza_event_wait(event, &err), status, part);
}

/* ---- Events and streams ---- */

static void test_an_event_is_finished_once_until_it_is_reset(void **state) {
    (void)state;
    tazza_event *event = signals[0];
    int calls = 0;
    OK(tazza_event_then(event, count_callback, &calls, &err));
    assert_false(tazza_event_wait_for(event, 0.001));
    assert_true(tazza_event_finish(event, &boom));
    assert_false(tazza_event_finish(event, NULL));
    assert_int_equal(tazza_event_query(event), TAZZA_EVENT_FAILED);
    expect_outcome(event, TAZZA_BAD_DATA, "boom");
    OK(tazza_event_then(event, count_callback, &calls, &err));
    OK(tazza_event_reset(event, &err));
    assert_int_equal(tazza_event_query(event), TAZZA_EVENT_IDLE);
    tazza_event_cancel(event);
    expect_outcome(event, TAZZA_CANCELLED, "cancelled");
    assert_int_equal(calls, 2);
}

static void test_a_failure_reaches_all_the_work_that_waits_for_it(void **state) {
    (void)state;
    tazza_event *first, *second, *cancelled, *later;
    int calls = 0;
    assert_true(tazza_stream_is_idle(streams[0]));
    OK(tazza_stream_after(streams[0], signals[0], &err));
    OK(tazza_stream_call(streams[0], count_call, &calls, &first, &err));
    OK(tazza_stream_call(streams[0], count_call, &calls, &cancelled, &err));
    OK(tazza_stream_call(streams[0], count_call, &calls, &later, &err));
    OK(tazza_stream_after(streams[1], first, &err));
    OK(tazza_stream_after(streams[1], signals[1], &err)); /* which never comes */
    OK(tazza_stream_call(streams[1], count_call, &calls, &second, &err));
    assert_false(tazza_stream_is_idle(streams[0]));
    assert_int_equal(tazza_event_query(first), TAZZA_EVENT_PENDING);
    assert_false(tazza_event_finish(first, NULL));
    FAILS(tazza_event_reset(first, &err), TAZZA_BAD_ARGUMENT, "pending");
    tazza_event_cancel(cancelled);
    tazza_event_finish(signals[0], &boom);
    expect_outcome(second, TAZZA_BAD_DATA, "boom");
    expect_outcome(later, TAZZA_OK, "");
    assert_true(tazza_stream_is_idle(streams[0]));
    expect_outcome(cancelled, TAZZA_CANCELLED, "");
    assert_int_equal(calls, 1);
    FAILS(tazza_stream_wait(streams[0], &err), TAZZA_BAD_DATA, "boom");
    OK(tazza_stream_wait(streams[0], &err));
    tazza_event *all[] = {first, second, cancelled, later};
    for (size_t i = 0; i < TZ_COUNT(all); i++) tazza_event_free(all[i]);
}

/* ---- Operators ---- */

static void test_operators_wait_for_each_other_across_streams(void **state) {
    (void)state;
    FEED("x", 2);
    tazza_operator *open = operator_of("= Open() arg { name: 'give' i: 0 }");
    tazza_operator *square = operator_of("y = Sqr(x)"), *add = operator_of("z = Add(x,y)");
    for (int fail = 0; fail < 2; fail++) {
        OK(tazza_event_reset(signals[0], &err));
        OK(tazza_operator_run_async(open, streams[0], &err));
        OK(tazza_operator_after(square, (tazza_event *[]){tazza_operator_event(open)}, 1, &err));
        OK(tazza_operator_run_async(square, streams[1], &err));
        tazza_event *both[] = {tazza_operator_event(square), signals[0]};
        OK(tazza_operator_after(add, both, 2, &err));
        OK(tazza_operator_run_async(add, streams[2], &err));
        expect_outcome(signals[0], TAZZA_OK, "");
        assert_false(tazza_event_wait_for(tazza_operator_event(open), 0));
        FAILS(tazza_operator_run(add, &err), TAZZA_BAD_ARGUMENT, "still pending");
        assert_true(tazza_event_finish(tazza_operator_event(open), fail ? &boom : NULL));
        expect_outcome(tazza_operator_event(add), fail ? TAZZA_BAD_DATA : TAZZA_OK,
                       fail ? "Open() -> (): boom" : "");
        HOLDS("z", 6);
        FEED("x", 3);
    }
    FAILS(tazza_operator_enable_event(open, false, &err), TAZZA_BAD_ARGUMENT, "needs its event");
    OK(tazza_operator_enable_event(square, false, &err));
    assert_null(tazza_operator_event(square));
    FAILS(tazza_operator_run_async(square, streams[0], &err), TAZZA_BAD_ARGUMENT, "disabled");
    OK(tazza_operator_run(square, &err));
    HOLDS("y", 9);
    OK(tazza_operator_run_async(add, streams[0], &err));
    tazza_operator_free(add);
    HOLDS("z", 12);
    tazza_operator_free(square);
    tazza_operator_free(open);
}

/* ---- Nets ---- */

static const char *const parallel[] = {"dag", "async_scheduling"};

static void test_independent_operators_run_at_once(void **state) {
    (void)state;
    for (size_t i = 0; i < TZ_COUNT(parallel); i++) {
        OK(run_net(net_text("a = Step() arg { name: 'give' i: 0 } arg { name: 'await' i: 1 };"
                            "b = Step() arg { name: 'give' i: 1 } arg { name: 'await' i: 0 };"
                            "c = Add(a,b); type: '%s'",
                            parallel[i])));
        HOLDS("c", 1);
        for (int k = 0; k < 2; k++) OK(tazza_event_reset(signals[k], &err));
    }
}

static void test_an_asynchronous_part_holds_no_worker(void **state) {
    (void)state;
    tazza_net *net =
        net_of(net_text("a = Open() arg { name: 'give' i: 0 }; c = Step() control_input: 'a';"
                        "b = Step() arg { name: 'give' i: 1 }; type: 'dag' num_workers: 1"));
    tazza_event *run;
    OK(tazza_net_run_async(net, streams[0], &run, &err));
    expect_outcome(signals[1], TAZZA_OK, "");
    assert_int_equal(tazza_event_query(tazza_operator_event(tazza_net_operator(net, 1))),
                     TAZZA_EVENT_PENDING);
    FAILS(tazza_net_run(net, &err), TAZZA_BAD_ARGUMENT, "running already");
    tazza_event_finish(tazza_operator_event(tazza_net_operator(net, 0)), NULL);
    tazza_net_free(net);
    expect_outcome(run, TAZZA_OK, "");
    HOLDS("c", 1);
    tazza_event_free(run);
}

static void test_a_failure_stops_what_is_in_flight(void **state) {
    (void)state;
    tazza_net *net =
        net_of(net_text("a = Open() arg { name: 'give' i: 0 };"
                        "b = Step() arg { name: 'spin' i: 1 };"
                        "c = Step() arg { name: 'await' i: 0 } arg { name: 'fail' i: 1 };"
                        "d = Step(c); type: 'dag' num_workers: 3"));
    for (int round = 1; round <= 10; round++) {
        OK(tazza_event_reset(signals[0], &err));
        FAILS(tazza_net_run(net, &err), TAZZA_BAD_DATA, "operator 2, Step() -> (c): boom");
        assert_int_equal(tazza_workspace_failed_position(workspace), 2);
        expect_outcome(tazza_operator_event(tazza_net_operator(net, 0)), TAZZA_CANCELLED, "");
        expect_outcome(tazza_operator_event(tazza_net_operator(net, 3)), TAZZA_BAD_DATA, "boom");
        assert_int_equal(stopped_parts, round);
    }
    tazza_net_free(net);
}

static void test_endless_nets_can_be_cancelled(void **state) {
    (void)state;
    feed_list("go", TAZZA_BOOL, NUMBERS(1));
    const char *const endless[] = {
        "= Open() arg { name: 'give' i: 0 }",
        "= Step() arg { name: 'give' i: 0 } arg { name: 'spin' i: 1 }",
        tz_format(&texts, "= While(go) arg { name: 'loop_net' n { %s } }",
                  net_text("= Step() arg { name: 'give' i: 0 }; no = Not(go); type: 'dag'")),
    };
    for (size_t i = 0; i < 4 * TZ_COUNT(endless); i++) {
        tazza_net *net = net_of(
            net_text("a = Step(); %s; type: '%s'", endless[i / 4], i % 2 ? "dag" : "simple"));
        tazza_event *run;
        OK(tazza_event_reset(signals[0], &err));
        tazza_net_cancel(net); /* there is no run to stop */
        OK(tazza_net_run_async(net, streams[0], &run, &err));
        expect_outcome(signals[0], TAZZA_OK, "");
        if (i % 4 < 2)
            tazza_event_cancel(run);
        else
            tazza_net_cancel(net);
        expect_outcome(run, TAZZA_CANCELLED, "operator");
        tazza_event_free(run);
        tazza_net_free(net);
    }
}

typedef struct tally {
    atomic_int starts, stops, runs, failures;
} tally;

static void note_start(void *t, const tazza_span *span) {
    (void)span;
    ((tally *)t)->starts++;
}

static void note_stop(void *context, const tazza_span *span) {
    tally *t = context;
    t->stops++;
    t->runs += span->kind == TAZZA_SPAN_RUN;
    t->failures += span->status != TAZZA_OK;
}

enum { BLOBS = 6, STEPS = 24 };

static const char *random_steps(uint64_t *seed, bool with_failure) {
    static const char *const types[] = {"Step", "Later", "Add", "Sub"};
    tz_text text = {.arena = &texts};
    for (int i = 0; i < STEPS; i++) {
        const bool fails = with_failure && i == STEPS / 2;
        const int out = (int)random_between(seed, 0, BLOBS - 1);
        const int type = (int)random_between(seed, 0, fails ? 1 : 3);
        const int other = (out + (int)random_between(seed, 1, BLOBS - 1)) % BLOBS;
        tz_text_add(&text, "b%d = %s(b%d,b%d) %s;", out, types[type],
                    (int)random_between(seed, 0, BLOBS - 1), other,
                    fails ? "arg { name: 'fail' i: 1 }" : "");
    }
    return text.data;
}

/* Gives the blobs' values, and then their first ones back. */
static void collect(int64_t values[BLOBS]) {
    for (int i = 0; i < BLOBS; i++) {
        const char *name = tz_format(&texts, "b%d", i);
        const tazza_value *tensor = tazza_blob_tensor(blob(name));
        values[i] = tensor ? tz_get_i64(tensor, 0) : -1;
        feed_list(name, TAZZA_INT64, NUMBERS(i));
    }
}

static void test_random_nets_agree_with_their_order_through_errors_and_cancellation(void **state) {
    (void)state;
    int64_t want[BLOBS], got[BLOBS];
    uint64_t seed = 11;
    collect(want);
    for (int round = 0; round < 60; round++) {
        const bool fails = round % 3 == 2;
        const char *steps = random_steps(&seed, fails);
        const tazza_status outcome = fails ? TAZZA_BAD_DATA : TAZZA_OK;
        assert_int_equal(run_net(net_text("%s", steps)), outcome);
        collect(want);
        tazza_net *net =
            net_of(net_text("%s type: '%s' num_workers: 4", steps, parallel[round % 2]));
        tally seen = {0};
        const tazza_observer observer = {note_start, note_stop, &seen};
        OK(tazza_net_attach(net, &observer, &err));
        for (int attempt = 0; attempt < 4; attempt++) {
            const bool cancel = attempt % 2 == 0;
            const int enough = seen.stops + (int)random_between(&seed, 0, STEPS / 2);
            tazza_event *run;
            OK(tazza_net_run_async(net, streams[0], &run, &err));
            while (cancel && seen.stops < enough && !tazza_event_wait_for(run, 0)) sched_yield();
            if (cancel) tazza_event_cancel(run);
            const tazza_status status = tazza_event_wait(run, &err);
            tazza_event_free(run);
            if (!cancel || status != TAZZA_CANCELLED) assert_int_equal(status, outcome);
            assert_int_equal(seen.starts, seen.stops);
            collect(got);
            if (!status) assert_memory_equal(got, want, sizeof want);
        }
        tazza_net_free(net);
    }
}

static void test_nets_share_a_counter_and_compiled_operators(void **state) {
    (void)state;
    feed_list("count", TAZZA_INT64, NUMBERS(0));
    FEED("x", 1, -1);
    OK(run_operator("lock = CreateMutex()"));
    tazza_net *nets[2];
    for (int i = 0; i < 2; i++)
        nets[i] = net_of(net_text("count = AtomicIter(lock,count); y%d = Relu(x);", i));
    for (int i = 0; i < 200; i++) OK(tazza_net_run_async(nets[i % 2], streams[i % 2], NULL, &err));
    for (int i = 0; i < 2; i++) tazza_net_free(nets[i]);
    HOLDS("count", 200);
    HOLDS("y1", 1, 0);
}

static void test_observers_come_and_go(void **state) {
    (void)state;
    FEED("x", 1);
    tazza_net *net =
        net_of(net_text("y = Relu(x); z = Step() arg { name: 'fail' i: 1 }; w = Relu(y);"));
    tally of_net = {0}, of_op = {0};
    const tazza_observer observers[] = {{note_start, note_stop, &of_net},
                                        {NULL, note_stop, &of_op}};
    OK(tazza_net_attach(net, &observers[0], &err));
    FAILS(tazza_net_attach(net, &observers[0], &err), TAZZA_BAD_ARGUMENT, "already");
    OK(tazza_operator_attach(tazza_net_operator(net, 0), &observers[1], &err));
    FAILS(tazza_net_run(net, &err), TAZZA_BAD_DATA, "boom");
    assert_true(tazza_net_detach(net, &observers[0]));
    assert_false(tazza_net_detach(net, &observers[0]));
    FAILS(tazza_net_run(net, &err), TAZZA_BAD_DATA, "boom");
    assert_true(of_net.starts == 3 && of_net.stops == 3 && of_net.runs == 1 &&
                of_net.failures == 2);
    assert_true(of_op.stops == 2 && of_op.failures == 0);
    tazza_net_free(net);
}

/* ---- Sessions and predictors ---- */

static void signal_step(void *context, const tazza_span *span) {
    note_start(context, span);
    if (span->kind == TAZZA_SPAN_STEP) tazza_event_finish(signals[0], NULL);
}

static void test_an_endless_loop_in_a_session_can_be_cancelled(void **state) {
    (void)state;
    const char *body = "i = int64[]; c = bool[]; v = float32[1]; w = Neg(v); > c,w";
    tz_graph *graph = sketch(&texts, "go = bool[]; x = float32[1]; y = Loop(_,go,x); > y", &body);
    tazza_session *session;
    OK(session_try(graph, (tazza_options){0}, &session, &err));
    tally seen = {0};
    const tazza_observer observer = {signal_step, note_stop, &seen};
    OK(tazza_session_attach(session, &observer, &err));
    feed_as("go", TAZZA_BOOL, 0, NULL, (double[]){1});
    FEED("x", 5);
    tazza_value *inputs[] = {(tazza_value *)tazza_blob_tensor(blob("go")),
                             (tazza_value *)tazza_blob_tensor(blob("x"))},
                *y = NULL;
    tazza_event *run;
    OK(tazza_session_run_async(session, streams[0], inputs, 2, &y, 1, &run, &err));
    expect_outcome(signals[0], TAZZA_OK, "");
    tazza_event_cancel(run);
    expect_outcome(run, TAZZA_CANCELLED, "cancelled");
    assert_null(y);
    assert_true(seen.starts >= 2 && seen.stops == seen.starts && seen.failures == 1);
    FAILS(tazza_session_run_until(session, run, inputs, 2, &y, 1, &err), TAZZA_CANCELLED, "");
    tazza_event_free(run);

    feed_as("go", TAZZA_BOOL, 0, NULL, (double[]){0});
    OK(tazza_session_run_async(session, streams[0], inputs, 2, &y, 1, &run, &err));
    expect_outcome(run, TAZZA_OK, "");
    expect_elements(y, NUMBERS(5));
    tazza_event_free(run);
    tazza_value_free(y);
    tazza_session_free(session);
}

static tazza_status predict_sizes(void *predictor, tazza_event *event, tazza_error *e) {
    (void)event;
    float elements[] = {1, 2, 3, 4, 5, 6};
    tazza_status status = TAZZA_OK;
    for (int64_t size = 1; size <= 6 && !status; size++) {
        tazza_value *x = NULL, *y = NULL;
        status = tazza_tensor_wrap(TAZZA_FLOAT32, 1, &size, NULL, elements, &x, e);
        if (!status) status = tazza_predictor_run(predictor, NULL, &x, 1, &y, 1, e);
        if (!status && tz_get_f64(y, size - 1) != (double)(size * size)) status = TAZZA_BAD_DATA;
        tazza_value_free(x);
        tazza_value_free(y);
    }
    return status;
}

static void test_threads_share_a_predictor(void **state) {
    (void)state;
    for (int fused = 0; fused < 2; fused++) {
        const char *text = net_text("%s y = Sqr(x); external_input: 'x' external_output: 'y'",
                                    fused ? "" : "z = Step();");
        tazza_predictor *predictor;
        OK(tazza_predictor_create(workspace, text, strlen(text), &predictor, &err));
        for (int i = 0; i < 3; i++)
            OK(tazza_stream_call(streams[i], predict_sizes, predictor, NULL, &err));
        for (int i = 0; i < 3; i++) OK(tazza_stream_wait(streams[i], &err));
        tazza_predictor_free(predictor);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(test_an_event_is_finished_once_until_it_is_reset),
        TEST(test_a_failure_reaches_all_the_work_that_waits_for_it),
        TEST(test_operators_wait_for_each_other_across_streams),
        TEST(test_independent_operators_run_at_once),
        TEST(test_an_asynchronous_part_holds_no_worker),
        TEST(test_a_failure_stops_what_is_in_flight),
        TEST(test_endless_nets_can_be_cancelled),
        TEST(test_random_nets_agree_with_their_order_through_errors_and_cancellation),
        TEST(test_nets_share_a_counter_and_compiled_operators),
        TEST(test_observers_come_and_go),
        TEST(test_an_endless_loop_in_a_session_can_be_cancelled),
        TEST(test_threads_share_a_predictor),
    };
    return cmocka_run_group_tests(tests, register_types, NULL);
}
