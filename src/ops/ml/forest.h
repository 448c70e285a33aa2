/* The tables that tazza.Forest takes. */
#ifndef TZ_OPS_ML_FOREST_H
#define TZ_OPS_ML_FOREST_H

#include <stdint.h>

/* How a feature compares with a threshold. */
enum { TZ_BELOW = 1, TZ_AT = 2, TZ_ABOVE = 4, TZ_MISSING = 8 };

/* A row of `branches`. A root or a child is the index of a branch, or ~i for leaf i. */
typedef struct tz_branch {
    int32_t feature;
    int32_t outcomes; /* those that lead to `yes` */
    int32_t yes, no;
} tz_branch;

/* Numbered as TreeEnsemble's attribute is. */
typedef enum tz_aggregate { TZ_AVERAGE, TZ_SUM, TZ_LEAST, TZ_GREATEST } tz_aggregate;

#endif
