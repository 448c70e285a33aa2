/* A stand-in for NVIDIA's driver, cuBLASLt and cuDNN, which holds the plug-in to their rules. It is
 * no GPU: generated kernels are loaded and counted, but never run. It serves one thread at a time.
 */
#ifndef TZ_TESTS_CUDA_MOCK_H
#define TZ_TESTS_CUDA_MOCK_H

#include <stdbool.h>

#include "backends/cuda/abi.h"

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration */
#define DECLARE(result, name, parameters) result name parameters;
TZ_CUDA_DRIVER_FUNCTIONS(DECLARE)
TZ_CUBLAS_FUNCTIONS(DECLARE)
TZ_CUDNN_FUNCTIONS(DECLARE)

/* ---- For the tests ---- */

/* Of calls to a function; of a kind of live object; or of an event, such as "kernel runs". */
long mock_count(const char *name);
/* Makes a function return `result` from now on. 0 mends it. To fail "arithmetic" only makes the
 * libraries leave their results unwritten, which is quick. */
void mock_fail(const char *function, int result);
/* The first rule that was broken since the last call; or NULL. */
const char *mock_complaint(void);

/* ---- Between its files ---- */

void tally(const char *name, long change);
void require(bool kept, const char *rule);
int called(const char *function, bool needs_context);
#define CALLED(needs_context)                                \
    do {                                                     \
        const int failure = called(__func__, needs_context); \
        if (failure) return failure;                         \
    } while (0)

/* A zeroed object, which is counted as a `kind`. */
void *make(const char *kind, size_t size);
int destroy(const char *kind, void *object);
/* The host memory behind a device's address. */
void *reach(const void *address, size_t size);
/* Copies `task`, and runs it when the stream is next waited for, or its graph replayed. */
void enqueue(CUstream stream, void (*run)(const void *task), const void *task, size_t size);
bool is_any_capturing(void);

#endif
