/* Sessions made from sketches, and what is needed to run them. */
#ifndef TESTS_ENGINE_H
#define TESTS_ENGINE_H

#include "check.h"
#include "sketch.h"

tz_graph *inferred_sketch(tz_arena *arena, const char *text, const char *const *inner);
/* The session may outlive the graph. */
tazza_status session_try(tz_graph *graph, tazza_options options, tazza_session **out,
                         tazza_error *err);
tazza_session *session_of(const char *text, tazza_options options);

/* Between -1 and 1 for floats, and small for other types. */
void fill_randomly(const tz_data *tensor, uint64_t *seed);
#define FLOATS(seed, ...) \
    random_floats(seed, TZ_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
tazza_value *random_floats(uint64_t *seed, int rank, const int64_t *dims);

/* The same type and shape, NaN and infinities in the same places, and all else within `tolerance`
 * of the largest expected value, or of 1 if that is more. */
void expect_close(const tazza_value *got, const tazza_value *want, double tolerance,
                  const char *context);

/* An allocator that counts, and can be made to fail. */
typedef struct ledger {
    _Atomic int64_t calls, blocks, bytes;
    int64_t fail_from, fail_to; /* calls in this range, counted from 1, fail */
    tazza_allocator allocator;
} ledger;

void ledger_open(ledger *book);

#endif
