/* What the tests of the GPU back ends share. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include "tazza/backend.h"

/* Skips the test, and says why, if the back end finds no device; or, with TAZZA_GPU set, fails. */
void require_device(const char *backend, const tazza_backend *const *linked);

#endif
