/* A loop's memory does not grow with its trip count. */
#include <stdlib.h>
#include <unistd.h>

#include "check.h"
#include "formats/formats.h"
#include "sketch.h"

typedef struct meter {
    size_t held, peak, calls;
} meter;

static void *allocate(void *context, size_t size, size_t alignment) {
    meter *m = context;
    m->calls++;
    m->held += size;
    if (m->held > m->peak) m->peak = m->held;
    return tz_system_allocator.allocate(NULL, size, alignment);
}

static void release(void *context, void *memory, size_t size) {
    ((meter *)context)->held -= size;
    tz_system_allocator.release(NULL, memory, size);
}

static tazza_session *open_sketch(const char *text, const char *body, meter *m) {
    tazza_error err;
    tz_arena arena = tz_arena_make(NULL);
    char path[] = "/tmp/tazza-loop-XXXXXX";
    close(mkstemp(path));
    tz_document document = {.graph = sketch(&arena, text, &body)};
    expect_ok(tz_write_onnx(&arena, &document, path, &err), &err);
    tz_arena_release(&arena);
    tazza_allocator allocator = {allocate, release, m};
    tazza_options options = {.size = sizeof options, .allocator = &allocator, .threads = 1};
    tazza_session *session;
    expect_ok(tazza_session_open(path, &options, &session, &err), &err);
    unlink(path);
    return session;
}

/* Each model adds 1 to a thousand zeros on every trip. */
static void check_loop(const char *text, const char *body) {
    meter m = {0};
    tazza_error err;
    tazza_session *session = open_sketch(text, body, &m);
    int64_t trips = 0;
    tazza_value *inputs[2], *output = NULL;
    expect_ok(tazza_tensor_wrap(TAZZA_INT64, 0, NULL, NULL, &trips, &inputs[0], &err), &err);
    expect_ok(tazza_tensor_create(TAZZA_FLOAT32, 1, (int64_t[]){1000}, &inputs[1], &err), &err);
    meter after[4];
    for (int run = 0; run < 4; run++) {
        trips = run < 2 ? 20 : 3000;
        expect_ok(tazza_session_run(session, inputs, 2, &output, 1, &err), &err);
        assert_true(((float *)tazza_value_data(output))[999] == (float)trips);
        after[run] = m;
    }
    assert_in_range(after[3].peak, 1, 2 * after[1].peak);
    assert_int_equal(after[3].calls, after[2].calls);
    tazza_value_free(inputs[0]);
    tazza_value_free(inputs[1]);
    tazza_value_free(output);
    tazza_session_free(session);
    assert_int_equal(m.held, 0);
}

static void test_carried_tensor(void **state) {
    (void)state;
    check_loop("m=int64[]; x=float32[1000]; y=Loop(m,_,x); >y",
               "i=int64[]; c=bool[]; s=float32[1000]; d=Identity(c); t=Add(s,1); >d,t");
}

static void test_carried_queue(void **state) {
    (void)state;
    check_loop("m=int64[]; x=float32[1000]; a=SequenceConstruct(x,x,x); b=Loop(m,_,a);"
               "y=SequenceAt(b,#-1); >y",
               "i=int64[]; c=bool[]; s=float32[]; d=Identity(c); l=SequenceAt(s,#-1); n=Add(l,1);"
               "g=SequenceInsert(s,n); t=SequenceErase(g,#0); >d,t");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_carried_tensor),
        cmocka_unit_test(test_carried_queue),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
