/* A session's life, in each format: interrupted at its start, without its files, and long. */
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/storage.h"
#include "infer/infer.h"
#include "specimens.h"
#include "tazza/stream.h"

/* ---- Files ---- */

static const char *copy_file(tz_arena *arena, const char *from, const char *to) {
    tz_storage *content = NULL;
    assert_int_equal(tz_storage_open(arena, from, &content, NULL), TAZZA_OK);
    (void)mkdir(dirname(tz_strdup(arena, to)), 0700);
    FILE *file = fopen(to, "wbe");
    assert_non_null(file);
    assert_int_equal(fwrite(content->data, 1, content->size, file), content->size);
    assert_int_equal(fclose(file), 0);
    return to;
}

/* Reading a mapping of a file that has shrunk is fatal. */
static void empty_and_remove(tz_arena *arena, const char *path) {
    if (!path) return;
    assert_int_equal(truncate(path, 0), 0);
    assert_int_equal(unlink(path), 0);
    (void)rmdir(dirname(tz_strdup(arena, path)));
}

static void test_a_session_outlives_its_files(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    for (const specimen *s = specimens; s->path; s++) {
        const char *folder = mkdtemp(tz_strdup(&arena, "/tmp/tazza-hosts-XXXXXX"));
        specimen copy = {.path = copy_file(&arena, s->path, tz_format(&arena, "%s/m", folder))};
        if (s->weights)
            copy.weights = copy_file(&arena, s->weights, tz_format(&arena, "%s/w", folder));
        if (s->data)
            copy.data = copy_file(
                &arena, tz_format(&arena, "%s/%s", dirname(tz_strdup(&arena, s->path)), s->data),
                tz_format(&arena, "%s/%s", folder, s->data));
        tazza_session *session = specimen_open(&copy, 1);
        empty_and_remove(&arena, copy.data);
        empty_and_remove(&arena, copy.weights);
        empty_and_remove(&arena, copy.path);
        expect_usual(s, 3, results_of(session, 3));
        tazza_session_free(session);
    }
    tz_arena_release(&arena);
}

/* ---- Memory ---- */

#ifdef __SANITIZE_ADDRESS__
enum { FULL_LIFE = 20000 };
#else
enum { FULL_LIFE = 100000 };
#endif

enum { PLANS = 4, MOST_SHAPES = 101 };

/* The shapes come round in turn, and are more than keep their plans. */
static void expect_flat_memory(tazza_session *session, const ledger *book, int shapes, int runs) {
    values inputs[MOST_SHAPES], outputs = {0};
    for (int i = 0; i < shapes; i++) inputs[i] = specimen_inputs(session, 1 + i);
    int64_t early_peak = 0;
    for (int run = 0; run < runs; run++) {
        assert_int_equal(specimen_run(session, &inputs[run % shapes], &outputs, NULL), TAZZA_OK);
        if (run < runs / 2) early_peak = tz_max(early_peak, book->bytes);
        assert_true(book->bytes <= early_peak);
        if (run % 2) values_free(&outputs);
    }
    for (int i = 0; i < shapes; i++) values_free(&inputs[i]);
    tazza_session_free(session);
    assert_int_equal(book->blocks, 0);
}

static void test_memory_stays_flat_while_shapes_change(void **state) {
    (void)state;
    ledger book;
    ledger_open(&book);
    const tazza_options counted = {
        .allocator = &book.allocator, .threads = 1, .plan_cache_size = PLANS};
    expect_flat_memory(session_of("x = float32[N,4]; w = float32[4,4]:; h = MatMul(x,w);"
                                  "y = NonZero(h); > y",
                                  counted),
                       &book, MOST_SHAPES, FULL_LIFE);
    for (const specimen *s = specimens; s->path; s++) {
        tazza_options options = counted;
        options.size = sizeof options;
        options.weights = s->weights;
        tazza_session *session = NULL;
        assert_int_equal(tazza_session_open(s->path, &options, &session, NULL), TAZZA_OK);
        expect_flat_memory(session, &book, 7, FULL_LIFE / 50);
    }
}

/* ---- Limits and interrupts ---- */

static void test_the_limit_on_nodes(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tz_graph *graph = sketch(&arena, "x = float32[1]; y = Neg(x); > y", NULL);
    tz_node *node = graph->nodes.items[0];
    while (graph->nodes.count <= 1 << 20) TZ_PUSH(&arena, graph->nodes, node);
    tazza_error err;
    assert_int_equal(tz_infer_graph(tz_interpreter_create(&arena, &err), graph), TAZZA_UNSUPPORTED);
    expect_contains(err.message, "1048577 nodes, and the limit is 1048576");
    tz_arena_release(&arena);
}

static int64_t polls_left;
static bool is_interrupted(void) { return polls_left-- <= 0; }

static void test_an_interrupt_may_come_at_any_point(void **state) {
    (void)state;
    for (const specimen *s = specimens; s->path; s++) {
        ledger book;
        ledger_open(&book);
        tazza_options options = specimen_options(s, 1);
        options.allocator = &book.allocator;
        int64_t polls = 0;
        for (tazza_status status = TAZZA_CANCELLED; status; polls += 1 + polls / 16) {
            tazza_session *session = NULL;
            polls_left = polls;
            tazza_set_interrupt_hook(is_interrupted);
            status = tazza_session_open(s->path, &options, &session, NULL);
            tazza_set_interrupt_hook(NULL);
            if (status) assert_int_equal(status, TAZZA_CANCELLED);
            if (!status) expect_usual(s, 3, results_of(session, 3));
            tazza_session_free(session);
            assert_int_equal(book.blocks, 0);
        }
        assert_true(polls > 10);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_session_outlives_its_files),
        cmocka_unit_test(test_memory_stays_flat_while_shapes_change),
        cmocka_unit_test(test_the_limit_on_nodes),
        cmocka_unit_test(test_an_interrupt_may_come_at_any_point),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
