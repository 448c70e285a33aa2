/* cmocka, and the checks that all C tests share. */
#ifndef TESTS_CHECK_H
#define TESTS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"

void expect_ok(tazza_status status, const tazza_error *err);
void expect_contains(const char *text, const char *part);

/* A seeded generator: the same numbers on every machine. */
uint64_t random_next(uint64_t *state);
/* From `low` to `high`, both included. */
int64_t random_between(uint64_t *state, int64_t low, int64_t high);

#endif
