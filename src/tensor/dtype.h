/* Element types, and reading and writing one element of any of them. */
#ifndef TZ_TENSOR_DTYPE_H
#define TZ_TENSOR_DTYPE_H

#include "base/status.h"

enum { TZ_DTYPE_COUNT = TAZZA_FLOAT6_E3M2FN + 1 };

typedef enum tz_dtype_class {
    TZ_CLASS_NONE,
    TZ_CLASS_FLOAT,
    TZ_CLASS_SIGNED,
    TZ_CLASS_UNSIGNED,
    TZ_CLASS_BOOL,
    TZ_CLASS_STRING,
    TZ_CLASS_COMPLEX,
} tz_dtype_class;

typedef struct tz_dtype_info {
    const char *name;      /* NumPy's */
    const char *onnx_name; /* as in "tensor(float)" */
    tz_dtype_class class_;
    int size; /* bytes in memory */
    int bits; /* bits in a file */
} tz_dtype_info;

/* The entry of TAZZA_UNDEFINED for a number that is not a type. */
const tz_dtype_info *tz_dtype(tazza_dtype dtype);
/* By NumPy's name; TAZZA_UNDEFINED if there is none. */
tazza_dtype tz_dtype_named(const char *name, size_t size);

static inline bool tz_is_float(tazza_dtype t) { return tz_dtype(t)->class_ == TZ_CLASS_FLOAT; }
static inline bool tz_is_signed(tazza_dtype t) { return tz_dtype(t)->class_ == TZ_CLASS_SIGNED; }
static inline bool tz_is_unsigned(tazza_dtype t) {
    return tz_dtype(t)->class_ == TZ_CLASS_UNSIGNED;
}
static inline bool tz_is_integer(tazza_dtype t) { return tz_is_signed(t) || tz_is_unsigned(t); }

/* The least and greatest finite values of a float, integer or bool type. */
double tz_dtype_lowest(tazza_dtype dtype);
double tz_dtype_highest(tazza_dtype dtype);

/* Element `index` of an array of any real type, which need not be aligned.
 *
 * Floats round to nearest even; past their range they become infinite, else NaN, else the greatest
 * value, by what the type has. A float becomes an integer by truncating into 64 bits (saturating,
 * NaN as 0), and integers wrap. uint64 passes through int64_t bit for bit. Bool is "not zero". */
double tz_load_f64(tazza_dtype dtype, const void *array, int64_t index);
int64_t tz_load_i64(tazza_dtype dtype, const void *array, int64_t index);
void tz_store_f64(tazza_dtype dtype, void *array, int64_t index, double value);
void tz_store_i64(tazza_dtype dtype, void *array, int64_t index, int64_t value);

#endif
