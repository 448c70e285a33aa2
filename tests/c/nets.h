/* Caffe2 definitions in short, and what the tests of workspaces share. */
#ifndef TESTS_NETS_H
#define TESTS_NETS_H

#include "engine.h"
#include "tazza/workspace.h"

/* Each test has an arena for texts, an error, and a workspace that must leak nothing. */
extern tz_arena texts;
extern tazza_error err;
extern tazza_workspace *workspace;
extern ledger book;

int open_workspace(void **state);
int close_workspace(void **state);
#define WORKSPACE_TEST(name) cmocka_unit_test_setup_teardown(name, open_workspace, close_workspace)

#define OK(call) expect_ok(call, &err)
#define FAILS(call, status, part) \
    (assert_int_equal(call, status), expect_contains(err.message, part))

/* "y,z = Type(a,b) more" is an operator, where `more` is in text format. A net is a list of them,
 * each ended by ";", and then its own fields. */
const char *operator_text(const char *statement);
const char *net_text(const char *format, ...) TZ_PRINTF(1, 2);

tazza_status run_operator(const char *statement);
tazza_status run_net(const char *text);
tazza_operator *operator_of(const char *statement);
tazza_net *net_of(const char *text);

tazza_blob *blob(const char *name);
void feed_as(const char *name, tazza_dtype dtype, int rank, const int64_t *dims,
             const double *values);
void expect_elements(const tazza_value *tensor, int64_t count, const double *values);

#define NUMBERS(...) \
    (int64_t) TZ_COUNT(((double[]){__VA_ARGS__})), (double[]) { __VA_ARGS__ }
void feed_list(const char *name, tazza_dtype dtype, int64_t count, const double *values);
#define FEED(name, ...) feed_list(name, TAZZA_FLOAT32, NUMBERS(__VA_ARGS__))
#define HOLDS(name, ...) expect_elements(tazza_blob_tensor(blob(name)), NUMBERS(__VA_ARGS__))

#endif
