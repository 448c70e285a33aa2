/* Small models of each format, for what must hold of any model. */
#ifndef TESTS_SPECIMENS_H
#define TESTS_SPECIMENS_H

#include "engine.h"

enum { MOST_PORTS = 8, LARGE = 48 /* a size at which kernels use the pool */ };

typedef struct specimen {
    const char *path, *weights;
    const char *data; /* the file of its external data, from its folder; or NULL */
    bool has_state;
} specimen;

/* Ends with a NULL path. */
extern const specimen specimens[];

tazza_options specimen_options(const specimen *s, int threads);
tazza_session *specimen_open(const specimen *s, int threads);

typedef struct values {
    size_t count;
    tazza_value *items[MOST_PORTS];
} values;

/* The same for the same `size`, which the last open axis gets. Other open ones get 2. */
values specimen_inputs(const tazza_session *session, int64_t size);
/* Fills `outputs`, which is zero or from an earlier run. */
tazza_status specimen_run(const tazza_session *session, const values *inputs, values *outputs,
                          tazza_error *err);
/* To the last bit. */
bool values_equal(const values *a, const values *b);
void values_free(values *all);

values results_of(const tazza_session *session, int64_t size);
/* Those of a new session with one thread. */
values usual_results(const specimen *s, int64_t size);
/* Frees `got`. */
void expect_usual(const specimen *s, int64_t size, values got);

#endif
