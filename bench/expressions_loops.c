/* The cases of expressions.py as plain loops. OpenMP shares the rows between threads. */
#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#define OPERANDS(result)                                                                          \
    int threads, int64_t rows, int64_t columns, const float *restrict a, const float *restrict b, \
        const float *restrict c, result *restrict out
#define EACH_ROW \
    _Pragma("omp parallel for num_threads(threads)") for (int64_t row = 0; row < rows; row++)

void narrow_slices(OPERANDS(float)) {
    EACH_ROW {
        for (int64_t i = row * 4; i < row * 4 + 2; i++) out[i + 1] = a[i] * 2 + b[i + 2];
    }
}

void wide_slices(OPERANDS(float)) {
    EACH_ROW {
        for (int64_t i = row * 4096; i < row * 4096 + 2048; i++)
            out[i + 1024] = a[i] * 2 + b[i + 2048];
    }
}

void multiply_add(OPERANDS(float)) {
    EACH_ROW {
        for (int64_t i = row * columns; i < (row + 1) * columns; i++) out[i] = a[i] * b[i] + c[i];
    }
}

void logistic(OPERANDS(float)) {
    EACH_ROW {
        for (int64_t i = row * columns; i < (row + 1) * columns; i++)
            out[i] = 1 / (1 + expf(-(a[i] * b[i] + c[i])));
    }
}

void comparison(OPERANDS(bool)) {
    EACH_ROW {
        for (int64_t i = 0; i < columns; i++) out[row * columns + i] = a[row * columns + i] > b[i];
    }
}

void distances(OPERANDS(float)) {
    EACH_ROW {
        float sum = 0;
        for (int64_t i = row * columns; i < (row + 1) * columns; i++)
            sum += (a[i] - b[i]) * (a[i] - b[i]);
        out[row] = sum;
    }
}
