/* The cases of expressions.py as plain loops. OpenMP shares the rows between threads. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define LOOP(name, result, body)                                                           \
    void name(int threads, int64_t rows, int64_t columns, const float *restrict a,         \
              const float *restrict b, const float *restrict c, result *restrict out) {    \
        _Pragma("omp parallel for num_threads(threads)") for (int64_t row = 0; row < rows; \
                                                              row++) {                     \
            const int64_t at = row * columns;                                              \
            body                                                                           \
        }                                                                                  \
    }
#define EACH(count) for (int64_t i = 0; i < (count); i++)

LOOP(narrow_slices, float, EACH(2) out[row * 4 + 1 + i] = a[row * 4 + i] * 2 + b[row * 4 + 2 + i];)
LOOP(wide_slices, float, EACH(2048) out[at + 1024 + i] = a[at + i] * 2 + b[at + 2048 + i];)
LOOP(multiply_add, float, EACH(columns) out[at + i] = a[at + i] * b[at + i] + c[at + i];)
LOOP(logistic, float,
     EACH(columns) out[at + i] = 1 / (1 + expf(-(a[at + i] * b[at + i] + c[at + i])));)
LOOP(comparison, bool, EACH(columns) out[at + i] = a[at + i] > b[i];)
LOOP(distances, float, float sum = 0;
     EACH(columns) sum += (a[at + i] - b[at + i]) * (a[at + i] - b[at + i]); out[row] = sum;)
