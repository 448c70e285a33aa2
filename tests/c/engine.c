#include "engine.h"

#include <math.h>

#include "api/model.h"
#include "infer/infer.h"

tazza_status session_try(tz_graph *graph, tazza_options options, tazza_session **out,
                         tazza_error *err) {
    options.size = sizeof options;
    return tazza_session_create(&(tazza_model){.document.graph = graph, .label = "sketch"},
                                &options, out, err);
}

tz_graph *inferred_sketch(tz_arena *arena, const char *text, const char *const *inner) {
    tazza_error err;
    tz_graph *graph = sketch(arena, text, inner);
    tz_interpreter *interpreter = tz_interpreter_create(arena, &err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DECLARED);
    if (tz_infer_graph(interpreter, graph)) fail_msg("%s: %s", text, err.message);
    return graph;
}

tazza_session *session_of(const char *text, tazza_options options) {
    tz_arena arena = tz_arena_make(NULL);
    tazza_session *session = NULL;
    tazza_error err;
    expect_ok(session_try(inferred_sketch(&arena, text, NULL), options, &session, &err), &err);
    tz_arena_release(&arena);
    return session;
}

void fill_randomly(const tz_data *tensor, uint64_t *seed) {
    for (int64_t i = 0; i < tensor->count; i++) {
        if (tz_is_float(tensor->dtype))
            tz_set_f64(tensor, i, (double)random_between(seed, -100000, 100000) / 100003);
        else
            tz_set_i64(tensor, i, random_between(seed, 0, 3));
    }
}

tazza_value *random_floats(uint64_t *seed, int rank, const int64_t *dims) {
    tazza_value *value = NULL;
    tazza_error err;
    expect_ok(tazza_tensor_create(TAZZA_FLOAT32, rank, dims, &value, &err), &err);
    fill_randomly(value, seed);
    return value;
}

void expect_close(const tazza_value *got, const tazza_value *want, double tolerance,
                  const char *context) {
    if (got->dtype != want->dtype || !tz_same_shape(got, want))
        fail_msg("%s: found %s, expected %s", context, tz_show_data(got).text,
                 tz_show_data(want).text);
    double largest = 1;
    for (int64_t i = 0; i < want->count; i++)
        if (isfinite(tz_get_f64(want, i))) largest = fmax(largest, fabs(tz_get_f64(want, i)));
    for (int64_t i = 0; i < want->count; i++) {
        double x = tz_get_f64(got, i), y = tz_get_f64(want, i);
        if (x != y && !(isnan(x) && isnan(y)) && !(fabs(x - y) <= tolerance * largest))
            fail_msg("%s: element %ld of %s is %.9g, expected %.9g", context, (long)i,
                     tz_show_data(got).text, x, y);
    }
}

static void *ledger_allocate(void *context, size_t size, size_t alignment) {
    ledger *book = context;
    int64_t call = ++book->calls;
    if (call >= book->fail_from && call <= book->fail_to) return NULL;
    book->blocks++;
    book->bytes += (int64_t)size;
    return tz_system_allocator.allocate(NULL, size, alignment);
}

static void ledger_release(void *context, void *memory, size_t size) {
    ledger *book = context;
    book->blocks--;
    book->bytes -= (int64_t)size;
    tz_system_allocator.release(NULL, memory, size);
}

void ledger_open(ledger *book) {
    *book = (ledger){.allocator = {ledger_allocate, ledger_release, book}};
}
