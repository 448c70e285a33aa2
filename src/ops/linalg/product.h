/* The shapes of matrix products, which the quantised ones share. */
#ifndef TZ_OPS_LINALG_PRODUCT_H
#define TZ_OPS_LINALG_PRODUCT_H

#include "ops/support.h"

/* Gives output 0 the shape of the product of two inputs, by NumPy's rules. */
tazza_status tz_infer_product(tz_infer *cx, const tz_fact *a, const tz_fact *b, tazza_dtype dtype);
/* For an operator whose output 0 is such a product, with input 0 on the left. */
tz_dim tz_product_multiply_adds(tz_arena *arena, const tz_node *node);

/* `count` products of an m by k matrix and a k by n one. */
typedef struct tz_product {
    int64_t m, k, n, count;
    int64_t *left, *right; /* for each product, which of each operand's matrices it takes */
} tz_product;

/* The result `y` must not be empty. */
tz_product tz_product_of(tz_arena *arena, const tz_data *a, const tz_data *b, const tz_data *y);

#endif
