/* The GPU core, over the OpenCL driver with parts of it changed: a small device, a library, replay,
 * and failures. Few graphs are used, since each new kernel takes long to compile. */
#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/gpu/gpu.h"
#include "backends/opencl/opencl.h"
#include "gpu.h"
#include "trial.h"

#define REAL tz_opencl_driver

/* What a test changes, and what it counts. */
static struct bench {
    tz_gpu_driver driver;
    tz_gpu_limits limits; /* those that are not zero replace the device's */
    int kernel_threads;
    int64_t allocations_left;
    const char *spoiler; /* goes before each source */
    bool recording, cannot_record;
    _Atomic int64_t compilations, launches, uploaded, downloads, buffers, routines, calls, replays;
    uint32_t widest;
    size_t largest;
} bench;

static tazza_status open_device(const char *argument, void **device, tz_gpu_limits *limits,
                                tazza_error *err) {
    (void)argument;
    TZ_TRY(REAL.open("0", device, limits, err));
    if (bench.limits.threads) limits->threads = bench.limits.threads;
    if (bench.limits.local_size) limits->local_size = bench.limits.local_size;
    if (bench.limits.buffer_size) limits->buffer_size = bench.limits.buffer_size;
    limits->doubles = false;
    return TAZZA_OK;
}

static tazza_status allocate(void *device, size_t size, void **buffer, tazza_error *err) {
    /* More than any device has, so that the driver's own refusal is seen. */
    TZ_TRY(REAL.allocate(device, bench.allocations_left-- ? size : SIZE_MAX / 4, buffer, err));
    bench.buffers++;
    if (size > bench.largest) bench.largest = size;
    return TAZZA_OK;
}

static void release(void *device, void *buffer) {
    bench.buffers--;
    REAL.release(device, buffer);
}

static tazza_status upload(void *device, void *stream, tz_gpu_address to, const void *from,
                           size_t size, tazza_error *err) {
    bench.uploaded += (int64_t)size;
    return REAL.upload(device, stream, to, from, size, err);
}

static tazza_status download(void *device, void *stream, tz_gpu_address from, void *to, size_t size,
                             tazza_error *err) {
    bench.downloads++;
    return REAL.download(device, stream, from, to, size, err);
}

static tazza_status compile(void *device, const char *source, void **binary, size_t *size,
                            tazza_error *err) {
    tz_arena arena = tz_arena_make(NULL);
    bench.compilations++;
    assert_null(strstr(source, "secret"));
    const tazza_status status =
        REAL.compile(device, tz_format(&arena, "%s%s", bench.spoiler, source), binary, size, err);
    tz_arena_release(&arena);
    return status;
}

static tazza_status load(void *device, const void *binary, size_t size, void **kernel, int *threads,
                         tazza_error *err) {
    TZ_TRY(REAL.load(device, binary, size, kernel, threads, err));
    if (bench.kernel_threads) *threads = bench.kernel_threads;
    return TAZZA_OK;
}

/* ---- Recordings ---- */

typedef struct tape {
    size_t count;
    struct {
        tz_gpu_launch launch;
        void *buffers[TZ_GPU_MAX_BUFFERS];
        char sizes[TZ_GPU_MAX_SIZES];
    } items[8];
} tape;

static tape *running_tape;

static tazza_status launch(void *device, void *stream, const tz_gpu_launch *l, tazza_error *err) {
    bench.launches++;
    if (!bench.recording) {
        if (l->threads > bench.widest) bench.widest = l->threads;
        return REAL.launch(device, stream, l, err);
    }
    const size_t n = running_tape->count++;
    tz_gpu_launch *copy = &running_tape->items[n].launch;
    *copy = *l;
    copy->buffers = memcpy((void *)running_tape->items[n].buffers, (const void *)l->buffers,
                           l->buffer_count * sizeof(void *));
    copy->sizes = memcpy(running_tape->items[n].sizes, l->sizes, l->sizes_size);
    return TAZZA_OK;
}

static tazza_status record(void *device, void *stream, tazza_error *err) {
    (void)device, (void)stream;
    if (bench.cannot_record) return tz_fail(err, TAZZA_UNSUPPORTED, "not today");
    running_tape = test_calloc(1, sizeof(tape));
    bench.recording = true;
    return TAZZA_OK;
}

static tazza_status seal(void *device, void *stream, void **recording, tazza_error *err) {
    (void)device, (void)stream, (void)err;
    bench.recording = false;
    *recording = running_tape;
    return TAZZA_OK;
}

static tazza_status replay(void *device, void *stream, void *recording, tazza_error *err) {
    const tape *t = recording;
    bench.replays++;
    for (size_t i = 0; i < t->count; i++)
        TZ_TRY(REAL.launch(device, stream, &t->items[i].launch, err));
    return TAZZA_OK;
}

static void forget(void *device, void *recording) {
    (void)device;
    test_free(recording);
}

/* ---- A library, which multiplies on the host ---- */

static tazza_status plan_product(void *device, const tz_gpu_product *product,
                                 tz_gpu_routine *routine, tazza_error *err) {
    (void)device, (void)err;
    bench.routines++;
    *routine =
        (tz_gpu_routine){memcpy(test_malloc(sizeof *product), product, sizeof *product), 100};
    return TAZZA_OK;
}

static float *fetch(tz_arena *arena, void *device, void *stream, tz_gpu_address at,
                    const int64_t *strides, const int64_t *dims) {
    int64_t count = 1;
    for (int i = 0; i < 3; i++) count += (dims[i] - 1) * strides[i];
    float *values = TZ_NEW(arena, float, count);
    tazza_error err;
    expect_ok(REAL.download(device, stream, at, values, (size_t)count * sizeof(float), &err), &err);
    return values;
}

static tazza_status call(void *device, void *stream, void *routine, const tz_gpu_operands *operands,
                         tazza_error *err) {
    const tz_gpu_product *p = routine;
    const int64_t *as = p->a_strides, *bs = p->b_strides, count = p->batch * p->m * p->n;
    tz_arena arena = tz_arena_make(NULL);
    const float *a =
        fetch(&arena, device, stream, operands->a, as, (int64_t[]){p->batch, p->m, p->k});
    const float *b =
        fetch(&arena, device, stream, operands->b, bs, (int64_t[]){p->batch, p->k, p->n});
    float *c = TZ_NEW(&arena, float, count);
    for (int64_t at = 0; at < count; at++) {
        const int64_t matrix = at / p->n / p->m, i = at / p->n % p->m, j = at % p->n;
        for (int64_t k = 0; k < p->k; k++)
            c[at] += a[matrix * as[0] + i * as[1] + k * as[2]] *
                     b[matrix * bs[0] + k * bs[1] + j * bs[2]];
    }
    bench.calls++;
    tazza_status status =
        REAL.upload(device, stream, operands->workspace, (char[100]){1}, 100, err);
    if (!status)
        status = REAL.upload(device, stream, operands->result, c, (size_t)count * sizeof *c, err);
    tz_arena_release(&arena);
    return status;
}

static void release_routine(void *device, void *routine) {
    (void)device;
    bench.routines--;
    test_free(routine);
}

/* ---- Sessions ---- */

static tazza_status open_backend(tazza_backend_context *context, tazza_error *err) {
    return tz_gpu_open(context, &bench.driver, err);
}

static const tazza_backend backend = TZ_GPU_BACKEND("test", open_backend);
static const tazza_backend *const linked[] = {&backend, NULL};
static char folder[] = "/tmp/tazza-kernels-XXXXXX";
static tz_arena arena;
static int device_number;

/* A device that has not been opened yet, and so has no kernel in memory. */
static void next_device(void) { device_number++; }

static tazza_options options_with(const char *others) {
    return (tazza_options){.backends = tz_format(&arena, "test:%d%s", device_number, others),
                           .linked_backends = linked};
}

static trial *draw(const char *text) { return trial_draw(&(dice){&arena, .seed = 1}, text, true); }

static tazza_session *session_for(const trial *t, const char *others) {
    tazza_session *session = NULL;
    tazza_error err;
    expect_ok(session_try(t->graph, options_with(others), &session, &err), &err);
    return session;
}

static tazza_status try_run(trial *t, const tazza_session *session, tazza_error *err) {
    tazza_value *result = NULL;
    const tazza_status status =
        tazza_session_run(session, t->inputs, t->graph->inputs.count, &result, 1, err);
    tazza_value_free(result);
    return status;
}

static int set_up(void **state) {
    (void)state;
    bench = (struct bench){REAL, .allocations_left = -1, .spoiler = ""};
    bench.driver.open = open_device;
    bench.driver.allocate = allocate;
    bench.driver.release = release;
    bench.driver.upload = upload;
    bench.driver.download = download;
    bench.driver.compile = compile;
    bench.driver.load = load;
    bench.driver.launch = launch;
    arena = tz_arena_make(NULL);
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    tz_arena_release(&arena);
    return bench.buffers || bench.routines;
}

static void begin(void) {
    require_device("test", linked);
    next_device();
}

/* Two launches of one kernel. */
static const char *layers(int rows, int width) {
    return tz_format(&arena,
                     "secret = float32[%d,%d]; w = float32[%d,%d]:; h = MatMul(secret,w); "
                     "g = Relu(h); t = MatMul(g,w); y = Relu(t); > y",
                     rows, width, width, width);
}

static void test_a_warm_run_copies_only_its_ends(void **state) {
    (void)state;
    begin();
    trial *t = draw(layers(70, 33));
    tazza_session *session = session_for(t, "");
    assert_true(bench.uploaded >= 33L * 33 * 4 && bench.uploaded < 2L * 33 * 33 * 4);
    trial_check_session(t, session, "cold");
    bench.uploaded = bench.downloads = bench.allocations_left = 0;
    trial_check_session(t, session, "warm");
    assert_int_equal(bench.uploaded, 70 * 33 * 4);
    assert_int_equal(bench.downloads, 1);
    tazza_session_free(session);
}

static void each_cached_file(int (*act)(const char *path)) {
    DIR *files = opendir(folder);
    for (const struct dirent *file; files && (file = readdir(files));)
        if (file->d_name[0] != '.')
            assert_false(act(tz_format(&arena, "%s/%s", folder, file->d_name)));
    if (files) closedir(files);
}

static int damage(const char *path) {
    FILE *file = fopen(path, "r+b");
    return !file || fseek(file, -200, SEEK_END) || fputs("damage", file) < 0 || fclose(file);
}

static void test_kernels_are_cached(void **state) {
    (void)state;
    begin();
    each_cached_file(unlink);
    for (int size = 5; size < 200; size = size * 2 + 1)
        trial_check(draw(layers(size + 2, size)), options_with(""), "");
    assert_int_equal(bench.compilations, 1);
    next_device();
    trial_check(draw(layers(9, 9)), options_with(""), "from the disk");
    assert_int_equal(bench.compilations, 1);
    each_cached_file(damage);
    next_device();
    trial_check(draw(layers(9, 9)), options_with(""), "after damage");
    assert_int_equal(bench.compilations, 2);
}

static void test_a_small_device(void **state) {
    (void)state;
    begin();
    bench.limits = (tz_gpu_limits){.threads = 100, .local_size = 8 << 10, .buffer_size = 40000};
    bench.kernel_threads = 20;
    trial_check(draw("q = float32[2,90,8]; k = float32[2,8,150]; v = float32[2,150,9]; "
                     "y = tazza.Attend(q,k,v); > y"),
                options_with(""), "");
    assert_int_equal(bench.widest, 16);
    assert_true(bench.largest <= 40000);

    static const char *const refused[][2] = {
        {"x = float32[20000]; y = Relu(x); > y", "larger than the device's largest allocation"},
        {"x = float64[2]; y = Relu(x); > y", "the device has no float64"}};
    for (size_t i = 0; i < TZ_COUNT(refused); i++) {
        trial *t = draw(refused[i][0]);
        tazza_session *session = session_for(t, ",cpu");
        trial_check_session(t, session, "");
        assert_string_equal(tazza_session_node(session, 0)->backend, "cpu");
        expect_contains(tazza_session_node(session, 0)->reason, refused[i][1]);
        tazza_session_free(session);
    }
}

static void test_a_library_takes_products(void **state) {
    (void)state;
    begin();
    bench.driver.plan_product = plan_product;
    bench.driver.call = call;
    bench.driver.release_routine = release_routine;
    static const char *const cases[] = {
        "a = float32[2,3,5,7]; b = float32[2,3,7,4]; y = MatMul(a,b); > y",
        "a = float32[2,5,7]; b = float32[7]; y = MatMul(a,b); > y",
        "a = float32[7,5]; b = float32[4,7]; c = float32[4]; y = Gemm(a,b,c) transA=1 transB=1;> y",
        "x = float32[2,6,3,4]; w = float32[5,6,1,1]:; b = float32[5]:; y = Conv(x,w,b); > y"};
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        trial_check(draw(cases[i]), options_with(""), "");
        assert_int_equal(bench.calls, i + 1);
    }
}

static void test_warm_runs_are_replayed(void **state) {
    (void)state;
    begin();
    bench.driver.record = record;
    bench.driver.seal = seal;
    bench.driver.replay = replay;
    bench.driver.forget = forget;
    for (int refuses = 0; refuses < 2; refuses++) {
        bench.cannot_record = refuses;
        bench.launches = bench.replays = 0;
        trial *t = draw(layers(20, 30));
        tazza_session *session = session_for(t, "");
        for (int run = 0; run < 3; run++) {
            /* Other inputs in between, so that a replay which did nothing would show. */
            trial *other = draw(t->text);
            fill_randomly(other->inputs[0], &(uint64_t){9});
            assert_int_equal(try_run(other, session, NULL), TAZZA_OK);
            trial_check_session(t, session, "");
        }
        assert_int_equal(bench.replays, refuses ? 0 : 5);
        assert_int_equal(bench.launches, refuses ? 12 : 4);
        tazza_session_free(session);
    }
}

static void *run_often(void *argument) {
    void **both = argument;
    const trial *t = both[0];
    for (int i = 0; i < 20; i++) {
        tazza_value *got = NULL;
        const bool same =
            !tazza_session_run(both[1], t->inputs, 1, &got, 1, NULL) && tz_data_equal(got, both[2]);
        tazza_value_free(got);
        if (!same) return argument;
    }
    return NULL;
}

static void test_threads_share_a_session(void **state) {
    (void)state;
    begin();
    bench.driver = REAL; /* the counts would race */
    bench.driver.open = open_device;
    tazza_session *session = session_for(draw(layers(40, 30)), "");
    pthread_t threads[3];
    void *arguments[3][3];
    for (int i = 0; i < 3; i++) {
        trial *t = draw(layers(40, 30));
        tazza_value *alone = NULL;
        fill_randomly(t->inputs[0], &(uint64_t){(uint64_t)i + 2});
        assert_int_equal(tazza_session_run(session, t->inputs, 1, &alone, 1, NULL), TAZZA_OK);
        arguments[i][0] = t, arguments[i][1] = session, arguments[i][2] = alone;
    }
    for (int i = 0; i < 3; i++)
        assert_false(pthread_create(&threads[i], NULL, run_often, (void *)arguments[i]));
    for (int i = 0; i < 3; i++) {
        void *failure = NULL;
        pthread_join(threads[i], &failure);
        assert_null(failure);
        tazza_value_free(arguments[i][2]);
    }
    tazza_session_free(session);
}

static void test_a_forked_child_is_refused(void **state) {
    (void)state;
    begin();
    trial *t = draw(layers(20, 30));
    tazza_session *session = session_for(t, "");
    trial_check_session(t, session, "before");
    const pid_t child = fork();
    if (!child) {
        tazza_error err;
        alarm(60);
        const bool refused = try_run(t, session, &err) && strstr(err.message, "was forked");
        tazza_session_free(session);
        _exit(!refused);
    }
    int status = 1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    trial_check_session(t, session, "after");
    tazza_session_free(session);
}

static void test_a_failed_compilation(void **state) {
    (void)state;
    begin();
    trial *t = draw("x = float32[3]; y = Asinh(x); > y");
    tazza_session *session = session_for(t, ",cpu");
    tazza_error err;
    bench.spoiler = "#error spoilt\n";
    assert_int_equal(try_run(t, session, &err), TAZZA_UNSUPPORTED);
    expect_contains(err.message, "Asinh");
    expect_contains(err.message, "cannot compile a kernel");
    expect_contains(err.message, "spoilt");
    tazza_session_free(session);
}

static void test_exhausted_memory(void **state) {
    (void)state;
    begin();
    trial *t = draw(layers(20, 30));
    int failures = 0;
    for (tazza_status status = TAZZA_NO_MEMORY; status; failures += status != TAZZA_OK) {
        tazza_session *session = NULL;
        tazza_error err;
        bench.allocations_left = failures;
        status = session_try(t->graph, options_with(",cpu"), &session, &err);
        if (!status) status = try_run(t, session, &err);
        if (status) {
            assert_int_equal(status, TAZZA_NO_MEMORY);
            expect_contains(err.message, "the device is out of memory");
        }
        bench.allocations_left = -1;
        if (session) trial_check_session(t, session, "once there is memory again");
        tazza_session_free(session);
        assert_int_equal(bench.buffers, 0);
    }
    assert_true(failures >= 3);
}

int main(int argc, char **argv) {
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(test_kernels_are_cached),
        TEST(test_a_warm_run_copies_only_its_ends),
        TEST(test_a_small_device),
        TEST(test_a_library_takes_products),
        TEST(test_warm_runs_are_replayed),
        TEST(test_threads_share_a_session),
        TEST(test_a_failed_compilation),
        TEST(test_exhausted_memory),
        TEST(test_a_forked_child_is_refused),
    };
    if (!mkdtemp(folder) || setenv("TAZZA_KERNEL_CACHE", folder, 1)) return 1;
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    each_cached_file(unlink);
    tz_arena_release(&arena);
    return failed || rmdir(folder);
}
