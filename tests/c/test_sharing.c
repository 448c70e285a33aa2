/* Threads and forked children on one session, of each format. */
#include <dirent.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "specimens.h"
#include "tazza/stream.h"

enum { THREADS = 8, SIZES = 5, RUNS = 12 };

typedef struct crowd {
    tazza_session *session;
    values inputs[SIZES], want[SIZES];
    atomic_int next, faults;
} crowd;

static void *run_some(void *argument) {
    crowd *c = argument;
    values got = {0};
    for (int run = 0; run < RUNS; run++) {
        const int size = c->next++ % SIZES;
        c->faults += specimen_run(c->session, &c->inputs[size], &got, NULL) ||
                     !values_equal(&got, &c->want[size]);
    }
    values_free(&got);
    return NULL;
}

/* The child has only this thread, whatever the others were doing. */
static void run_in_a_child(crowd *c) {
#if defined(__SANITIZE_THREAD__) || \
    defined(__SANITIZE_ADDRESS__) /* their locks are not fork-safe */
    (void)c;
#else
    const pid_t child = fork();
    if (!child) {
        alarm(60);
        run_some(c);
        _exit(c->faults != 0);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
#endif
}

static void test_eight_threads_and_a_child_get_the_results_of_one(void **state) {
    (void)state;
    for (const specimen *s = specimens; s->path; s++) {
        if (s->has_state) continue;
        tazza_options options = specimen_options(s, 3);
        options.plan_cache_size = SIZES - 2;
        options.memory_limit = 1 << 30;
        crowd c = {0};
        tazza_error err;
        expect_ok(tazza_session_open(s->path, &options, &c.session, &err), &err);
        for (int i = 0; i < SIZES; i++) {
            c.inputs[i] = specimen_inputs(c.session, i ? 2 + i : LARGE);
            c.want[i] = usual_results(s, i ? 2 + i : LARGE);
        }
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, run_some, &c), 0);
        run_in_a_child(&c);
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        assert_int_equal(c.faults, 0);
        for (int i = 0; i < SIZES; i++) values_free(&c.inputs[i]), values_free(&c.want[i]);
        tazza_session_free(c.session);
    }
}

static void *run_with_state(void *argument) {
    crowd *c = argument;
    values got = {0};
    c->faults += specimen_run(c->session, c->inputs, &got, NULL) != TAZZA_OK;
    values_free(&got);
    return NULL;
}

static void test_eight_threads_take_turns_with_state(void **state) {
    (void)state;
    for (const specimen *s = specimens; s->path; s++) {
        if (!s->has_state) continue;
        crowd alone = {.session = specimen_open(s, 1)}, c = {.session = specimen_open(s, 2)};
        *alone.inputs = *c.inputs = specimen_inputs(c.session, 1);
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++) {
            run_with_state(&alone);
            assert_int_equal(pthread_create(&threads[i], NULL, run_with_state, &c), 0);
        }
        for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
        values got = results_of(c.session, 1), want = results_of(alone.session, 1);
        assert_true(!c.faults && values_equal(&got, &want));
        values_free(&got), values_free(&want), values_free(c.inputs);
        tazza_session_free(c.session), tazza_session_free(alone.session);
    }
}

static int count_threads(void) {
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    int count = 0;
    while (readdir(tasks)) count++;
    closedir(tasks);
    return count;
}

static void test_idle_threads_use_no_cpu(void **state) {
    (void)state;
    const int before = count_threads();
    tazza_session *session =
        session_of("x = float32[256,256]; y = MatMul(x,x); > y", (tazza_options){.threads = 4});
    tazza_stream *stream = NULL;
    assert_int_equal(tazza_stream_create(&stream, NULL), TAZZA_OK);
    values outputs = results_of(session, 256);
    assert_true(count_threads() >= before + 4);
    usleep(50000);
    const clock_t start = clock();
    usleep(250000);
    assert_true(clock() - start < CLOCKS_PER_SEC / 100);
    values_free(&outputs);
    tazza_stream_free(stream);
    tazza_session_free(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_eight_threads_and_a_child_get_the_results_of_one),
        cmocka_unit_test(test_eight_threads_take_turns_with_state),
        cmocka_unit_test(test_idle_threads_use_no_cpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
