/* Training from C: memory, failures and several processes. tests/python/test_trainer*.py cover the
 * arithmetic. */
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <tazza/train.h>

#include "api/model.h"
#include "check.h"
#include "engine.h"

static const char plain[] =
    "x = float32[N,3]; w = float32[3,6]:; b = float32[6]:; v = float32[6,4]:;"
    "h = Gemm(x,w,b); t = Tanh(h); y = MatMul(t,v); > y";
static const char widened[] =
    "x = float32[1,3]; w = float32[3,4]:; s = float32[4]:; m = float32[4]:;"
    "h = MatMul(x,w); n = BatchNormalization(h,s,s,m,m); d = Dropout(n);"
    "y = Reshape(d,{1,4}); > y";
static const char in_parts[] = "x = float32[1,3]; w = float32[3,4]:; h = MatMul(x,w);"
                               "m = ReduceMean(h); y = Mul(h,m); > y";

static const char squeezed[] =
    "x = float32[N,3]; w = float32[3,4]:; s = Squeeze(x); y = MatMul(s,w); > y";

static tazza_status try_trainer(const char *text, tazza_train_options how, const ledger *book,
                                tazza_trainer **out, tazza_error *err) {
    tz_arena arena = tz_arena_make(NULL);
    const tazza_model model = {.document.graph = inferred_sketch(&arena, text, NULL),
                               .label = "sketch"};
    const tazza_options options = {sizeof options, book ? &book->allocator : NULL, .threads = 1};
    how.size = sizeof how;
    const tazza_status status = tazza_trainer_create(&model, &how, &options, out, err);
    tz_arena_release(&arena);
    return status;
}

static tazza_trainer *trainer_of(const char *text, tazza_train_options how, const ledger *book) {
    tazza_trainer *trainer;
    tazza_error err;
    expect_ok(try_trainer(text, how, book, &trainer, &err), &err);
    return trainer;
}

static float pixels[] = {0.5F, -1, 2, 0.25F, 1, -0.5F, -2, 0.75F, 1.5F, 1, 1, -1};
static int64_t classes[] = {2, 0, 3, 1};

typedef struct rows {
    tz_data x, target;
} rows;

static rows rows_of(int64_t first, int64_t count) {
    return (rows){tz_tensor_view(TAZZA_FLOAT32, 2, (int64_t[]){count, 3}, pixels + first * 3),
                  tz_tensor_view(TAZZA_INT64, 1, &count, classes + first)};
}

static tazza_status step_on(tazza_trainer *trainer, rows batch, double *loss, tazza_error *err) {
    return tazza_trainer_step(trainer, &(tazza_value *){&batch.x}, 1, &batch.target, loss, err);
}

static void expect_same_weights(const tazza_trainer *a, const tazza_trainer *b, double tolerance) {
    const tazza_value *got, *want;
    const char *name;
    for (size_t i = 0; (name = tazza_trainer_weight(a, i, &got)); i++) {
        assert_string_equal(tazza_trainer_weight(b, i, &want), name);
        expect_close(got, want, tolerance, name);
    }
    assert_int_equal(tazza_trainer_steps(a), tazza_trainer_steps(b));
}

/* ---- Memory ---- */

static void test_a_warm_step_allocates_nothing(void **state) {
    (void)state;
    const char *const models[] = {plain, widened, in_parts, squeezed};
    for (size_t m = 0; m < TZ_COUNT(models); m++) {
        ledger book;
        ledger_open(&book);
        tazza_trainer *trainer =
            trainer_of(models[m], (tazza_train_options){.training_mode = 1}, &book);
        assert_int_equal(tazza_trainer_input(trainer, 0)->dims[0], -1);
        assert_string_equal(tazza_trainer_output(trainer)->name, "y");
        tazza_value *output = NULL;
        tazza_error err;
        int64_t calls = 0;
        for (int round = 0; round < 6; round++) {
            if (round == 2) calls = book.calls;
            rows batch = rows_of(0, 3 + round % 2);
            expect_ok(step_on(trainer, batch, NULL, &err), &err);
            expect_ok(tazza_trainer_evaluate(trainer, &(tazza_value *){&batch.x}, 1, &batch.target,
                                             NULL, &output, &err),
                      &err);
        }
        assert_int_equal(book.calls, calls);
        tazza_trainer_free(trainer);
        assert_int_equal(output->count, 16);
        tazza_value_free(output);
        assert_int_equal(book.blocks, 0);
    }
}

static void test_each_weight_is_held_once(void **state) {
    (void)state;
    enum { WEIGHT = 4 * 500 * 2000, SLACK = WEIGHT / 4 };
    ledger book;
    ledger_open(&book);
    tazza_trainer *trainer =
        trainer_of("x = float32[N,3]; w = float32[3,500]:; v = float32[500,2000]:;"
                   "h = MatMul(x,w); y = MatMul(h,v); > y",
                   (tazza_train_options){.optimizer = "adam"}, &book);
    tazza_error err;
    assert_in_range(book.bytes, 3 * WEIGHT, 3 * WEIGHT + SLACK);
    expect_ok(step_on(trainer, rows_of(0, 4), NULL, &err), &err);
    assert_in_range(book.bytes, 4 * WEIGHT, 4 * WEIGHT + 2 * SLACK);
    tazza_trainer_free(trainer);
}

typedef enum stage { CREATE, GRADIENTS, STEP, EVALUATE, CHECKPOINT, RESUME, SAVE, END } stage;

static tazza_status go_through(stage now, const char *model, const ledger *book,
                               tazza_trainer **trainer, tazza_error *err) {
    static const char *const metadata[] = {"key", "text", NULL};
    rows batch = rows_of(0, 4);
    tazza_value *x = &batch.x, *results[3] = {0};
    const tazza_status status =
        now == CREATE
            ? try_trainer(model, (tazza_train_options){.training_mode = 1}, book, trainer, err)
        : now == GRADIENTS
            ? tazza_trainer_gradients(*trainer, &x, 1, &batch.target, NULL, results, err)
        : now == STEP ? step_on(*trainer, batch, NULL, err)
        : now == EVALUATE
            ? tazza_trainer_evaluate(*trainer, &x, 1, &batch.target, NULL, results, err)
        : now == CHECKPOINT ? tazza_trainer_checkpoint(*trainer, "c", metadata, err)
        : now == RESUME     ? tazza_trainer_resume(*trainer, "c", err)
                            : tazza_trainer_save(*trainer, "m", err);
    assert_true(!status || !results[0]);
    for (size_t i = 0; i < TZ_COUNT(results); i++) tazza_value_free(results[i]);
    return status;
}

/* What fails is done again, and the result must be as if it had not failed. Allocations are counted
 * from the stage at `first`. */
static tazza_trainer *live(const char *model, const stage *stages, int first, int64_t fault,
                           ledger *book) {
    tazza_trainer *trainer = NULL;
    tazza_error err;
    ledger_open(book);
    for (int i = 0; stages[i] != END; i++) {
        if (i == first && fault) book->fail_from = book->fail_to = book->calls + fault;
        tazza_status status = go_through(stages[i], model, book, &trainer, &err);
        if (status == TAZZA_NO_MEMORY) status = go_through(stages[i], model, book, &trainer, &err);
        expect_ok(status, &err);
    }
    return trainer;
}

static void test_each_allocation_may_fail(void **state) {
    (void)state;
    static const struct {
        const char *model;
        int first;
        stage stages[7];
    } lives[] = {
        {widened, 0, {CREATE, GRADIENTS, STEP, EVALUATE, STEP, END}},
        {in_parts, 0, {CREATE, STEP, GRADIENTS, EVALUATE, END}},
        {squeezed, 0, {CREATE, STEP, END}},
        {widened, 2, {CREATE, STEP, CHECKPOINT, END}},
        {widened, 1, {CREATE, RESUME, STEP, END}},
        {widened, 1, {CREATE, SAVE, END}},
    };
    for (size_t i = 0; i < TZ_COUNT(lives); i++) {
        ledger sound, book = {0};
        tazza_trainer *expected = live(lives[i].model, lives[i].stages, 0, 0, &sound);
        for (int64_t fault = 1; book.fail_to <= book.calls; fault++) {
            tazza_trainer *trainer =
                live(lives[i].model, lives[i].stages, lives[i].first, fault, &book);
            expect_same_weights(trainer, expected, 0);
            tazza_trainer_free(trainer);
            assert_int_equal(book.blocks, 0);
        }
        tazza_trainer_free(expected);
    }
}

/* ---- Several processes, as threads ---- */

typedef struct rank {
    tazza_trainer *trainer;
    rows batch;
    const struct rank *first, *second;
    pthread_barrier_t *barrier;
    void *offered;
    double loss;
    tazza_status status;
} rank;

static int average(void *user, float *values, size_t count) {
    rank *r = user;
    float *means = malloc(count * sizeof *means);
    r->offered = values;
    pthread_barrier_wait(r->barrier);
    const float *a = r->first->offered, *b = r->second->offered;
    const float share = (float)r->first->batch.target.count / 4;
    for (size_t i = 0; i < count; i++) means[i] = a[i] * share + b[i] * (1 - share);
    pthread_barrier_wait(r->barrier);
    memcpy(values, means, count * sizeof *means);
    free(means);
    return 0;
}

static int broadcast(void *user, void *bytes, size_t size) {
    rank *r = user;
    r->offered = bytes;
    pthread_barrier_wait(r->barrier);
    memmove(bytes, r->first->offered, r == r->first ? 0 : size);
    pthread_barrier_wait(r->barrier);
    return 0;
}

static void *work(void *user) {
    rank *r = user;
    r->status = tazza_trainer_synchronize(r->trainer, broadcast, r, NULL);
    for (int i = 0; i < 3 && !r->status; i++)
        r->status = step_on(r->trainer, r->batch, &r->loss, NULL);
    return NULL;
}

static void test_two_ranks_are_one_with_both_batches(void **state) {
    (void)state;
    tazza_train_options how = {.learning_rate = 0.05, .clip_norm = 0.1};
    tazza_trainer *alone = trainer_of(plain, how, NULL);
    tazza_error err;
    double loss = 0;
    for (int i = 0; i < 4; i++) {
        expect_ok(step_on(alone, rows_of(0, 4), &loss, &err), &err);
        if (!i) expect_ok(tazza_trainer_checkpoint(alone, "c", NULL, &err), &err);
    }
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    rank ranks[2];
    for (int i = 0; i < 2; i++) {
        how.average = average, how.context = &ranks[i], how.rank = i;
        ranks[i] = (rank){trainer_of(plain, how, NULL), i ? rows_of(3, 1) : rows_of(0, 3),
                          &ranks[0], &ranks[1], .barrier = &barrier};
    }
    expect_ok(tazza_trainer_resume(ranks[0].trainer, "c", &err), &err);
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, work, &ranks[1]), 0);
    work(&ranks[0]);
    pthread_join(thread, NULL);
    assert_true(!ranks[0].status && !ranks[1].status);
    assert_true(ranks[0].loss == ranks[1].loss && fabs(ranks[0].loss - loss) < 1e-5);
    expect_same_weights(ranks[0].trainer, ranks[1].trainer, 0);
    expect_same_weights(ranks[0].trainer, alone, 1e-5);
    for (int i = 0; i < 2; i++) tazza_trainer_free(ranks[i].trainer);
    tazza_trainer_free(alone);
    pthread_barrier_destroy(&barrier);
}

/* Either fails, or brings a NaN from another process. */
static int spoil(void *fails, float *values, size_t count) {
    for (size_t i = 1; i < count; i++) values[i] = NAN;
    return *(bool *)fails;
}

static void test_a_failed_average_changes_nothing(void **state) {
    (void)state;
    bool fails = true;
    tazza_trainer *fresh = trainer_of(plain, (tazza_train_options){0}, NULL);
    tazza_trainer *trainer =
        trainer_of(plain, (tazza_train_options){.average = spoil, .context = &fails}, NULL);
    assert_int_equal(step_on(trainer, rows_of(0, 4), NULL, NULL), TAZZA_CANCELLED);
    fails = false;
    assert_int_equal(step_on(trainer, rows_of(0, 4), NULL, NULL), TAZZA_BAD_DATA);
    expect_same_weights(trainer, fresh, 0);
    tazza_trainer_free(trainer);
    tazza_trainer_free(fresh);
}

static void test_wrong_arguments_are_refused(void **state) {
    (void)state;
    tazza_trainer *trainer = trainer_of(plain, (tazza_train_options){0}, NULL), *none;
    rows batch = rows_of(0, 4);
    tazza_value *x = &batch.x, *too_small;
    assert_int_equal(tazza_tensor_wrap(TAZZA_FLOAT32, 0, NULL, NULL, &(float){0}, &too_small, NULL),
                     0);
    const tazza_status statuses[] = {
        tazza_trainer_create(NULL, NULL, NULL, &none, NULL),
        tazza_trainer_create(&(tazza_model){0}, &(tazza_train_options){0}, NULL, &none, NULL),
        tazza_trainer_step(NULL, &x, 1, &batch.target, NULL, NULL),
        tazza_trainer_step(trainer, NULL, 1, &batch.target, NULL, NULL),
        tazza_trainer_step(trainer, NULL, 0, &batch.target, NULL, NULL),
        tazza_trainer_step(trainer, (tazza_value *[]){x, x}, 2, &batch.target, NULL, NULL),
        tazza_trainer_gradients(trainer, &x, 1, &batch.target, NULL, NULL, NULL),
        tazza_trainer_evaluate(trainer, &x, 1, NULL, NULL, &too_small, NULL),
        tazza_trainer_set_learning_rate(trainer, -1, NULL),
        tazza_trainer_save(trainer, NULL, NULL),
        tazza_trainer_checkpoint(trainer, "c", (const char *[]){"key", NULL}, NULL),
        tazza_trainer_resume(NULL, "c", NULL),
        tazza_trainer_synchronize(trainer, NULL, NULL, NULL),
    };
    for (size_t i = 0; i < TZ_COUNT(statuses); i++)
        if (statuses[i] != TAZZA_BAD_ARGUMENT) fail_msg("call %zu gave %d", i, statuses[i]);
    tazza_value_free(too_small);
    tazza_trainer_free(trainer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_warm_step_allocates_nothing),
        cmocka_unit_test(test_each_weight_is_held_once),
        cmocka_unit_test(test_each_allocation_may_fail),
        cmocka_unit_test(test_two_ranks_are_one_with_both_batches),
        cmocka_unit_test(test_a_failed_average_changes_nothing),
        cmocka_unit_test(test_wrong_arguments_are_refused),
    };
    char folder[] = P_tmpdir "/tazza-train-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder)) return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    /* The folder is empty then, unless a temporary file was left behind. */
    return failures || unlink("c") || unlink("m") || rmdir(folder);
}
