#include "tensor/dtype.h"

#include <float.h>
#include <math.h>
#include <string.h>

static const tz_dtype_info infos[TZ_DTYPE_COUNT] = {
    [TAZZA_UNDEFINED] = {"undefined", "undefined", TZ_CLASS_NONE, 0, 0},
    [TAZZA_FLOAT32] = {"float32", "float", TZ_CLASS_FLOAT, 4, 32},
    [TAZZA_UINT8] = {"uint8", "uint8", TZ_CLASS_UNSIGNED, 1, 8},
    [TAZZA_INT8] = {"int8", "int8", TZ_CLASS_SIGNED, 1, 8},
    [TAZZA_UINT16] = {"uint16", "uint16", TZ_CLASS_UNSIGNED, 2, 16},
    [TAZZA_INT16] = {"int16", "int16", TZ_CLASS_SIGNED, 2, 16},
    [TAZZA_INT32] = {"int32", "int32", TZ_CLASS_SIGNED, 4, 32},
    [TAZZA_INT64] = {"int64", "int64", TZ_CLASS_SIGNED, 8, 64},
    [TAZZA_STRING] = {"string", "string", TZ_CLASS_STRING, sizeof(tazza_string), 0},
    [TAZZA_BOOL] = {"bool", "bool", TZ_CLASS_BOOL, 1, 8},
    [TAZZA_FLOAT16] = {"float16", "float16", TZ_CLASS_FLOAT, 2, 16},
    [TAZZA_FLOAT64] = {"float64", "double", TZ_CLASS_FLOAT, 8, 64},
    [TAZZA_UINT32] = {"uint32", "uint32", TZ_CLASS_UNSIGNED, 4, 32},
    [TAZZA_UINT64] = {"uint64", "uint64", TZ_CLASS_UNSIGNED, 8, 64},
    [TAZZA_COMPLEX64] = {"complex64", "complex64", TZ_CLASS_COMPLEX, 8, 64},
    [TAZZA_COMPLEX128] = {"complex128", "complex128", TZ_CLASS_COMPLEX, 16, 128},
    [TAZZA_BFLOAT16] = {"bfloat16", "bfloat16", TZ_CLASS_FLOAT, 2, 16},
    [TAZZA_FLOAT8_E4M3FN] = {"float8_e4m3fn", "float8e4m3fn", TZ_CLASS_FLOAT, 1, 8},
    [TAZZA_FLOAT8_E4M3FNUZ] = {"float8_e4m3fnuz", "float8e4m3fnuz", TZ_CLASS_FLOAT, 1, 8},
    [TAZZA_FLOAT8_E5M2] = {"float8_e5m2", "float8e5m2", TZ_CLASS_FLOAT, 1, 8},
    [TAZZA_FLOAT8_E5M2FNUZ] = {"float8_e5m2fnuz", "float8e5m2fnuz", TZ_CLASS_FLOAT, 1, 8},
    [TAZZA_UINT4] = {"uint4", "uint4", TZ_CLASS_UNSIGNED, 1, 4},
    [TAZZA_INT4] = {"int4", "int4", TZ_CLASS_SIGNED, 1, 4},
    [TAZZA_FLOAT4_E2M1FN] = {"float4_e2m1fn", "float4e2m1", TZ_CLASS_FLOAT, 1, 4},
    [TAZZA_FLOAT8_E8M0FNU] = {"float8_e8m0fnu", "float8e8m0", TZ_CLASS_FLOAT, 1, 8},
    [TAZZA_UINT2] = {"uint2", "uint2", TZ_CLASS_UNSIGNED, 1, 2},
    [TAZZA_INT2] = {"int2", "int2", TZ_CLASS_SIGNED, 1, 2},
    [TAZZA_FLOAT6_E2M3FN] = {"float6_e2m3fn", "float6e2m3", TZ_CLASS_FLOAT, 1, 6},
    [TAZZA_FLOAT6_E3M2FN] = {"float6_e3m2fn", "float6e3m2", TZ_CLASS_FLOAT, 1, 6},
};

const tz_dtype_info *tz_dtype(tazza_dtype dtype) {
    return &infos[(unsigned)dtype < TZ_DTYPE_COUNT ? dtype : 0];
}
const char *tazza_dtype_name(tazza_dtype dtype) { return tz_dtype(dtype)->name; }
size_t tazza_dtype_size(tazza_dtype dtype) { return (size_t)tz_dtype(dtype)->size; }

tazza_dtype tz_dtype_named(const char *name, size_t size) {
    for (int i = 1; i < TZ_DTYPE_COUNT; i++)
        if (strlen(infos[i].name) == size && !memcmp(infos[i].name, name, size))
            return (tazza_dtype)i;
    return TAZZA_UNDEFINED;
}

/* ---- Floats of 16 bits or fewer, all through one codec ---- */

typedef struct small_float {
    int mantissa, bias;
    unsigned sign;          /* its bit; 0 in the type that holds only powers of two */
    unsigned greatest;      /* the code of the greatest finite value */
    unsigned infinity, nan; /* codes, or 0 where there is none; a NaN equal to `sign` replaces -0 */
} small_float;

static const small_float small_floats[TZ_DTYPE_COUNT] = {
    [TAZZA_FLOAT16] = {10, 15, 0x8000, 0x7bff, 0x7c00, 0x7e00},
    [TAZZA_BFLOAT16] = {7, 127, 0x8000, 0x7f7f, 0x7f80, 0x7fc0},
    [TAZZA_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7e, 0, 0x7f},
    [TAZZA_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7f, 0, 0x80},
    [TAZZA_FLOAT8_E5M2] = {2, 15, 0x80, 0x7b, 0x7c, 0x7e},
    [TAZZA_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7f, 0, 0x80},
    [TAZZA_FLOAT4_E2M1FN] = {1, 1, 0x8, 0x7, 0, 0},
    [TAZZA_FLOAT8_E8M0FNU] = {0, 127, 0, 0xfe, 0, 0xff},
    [TAZZA_FLOAT6_E2M3FN] = {3, 1, 0x20, 0x1f, 0, 0},
    [TAZZA_FLOAT6_E3M2FN] = {2, 3, 0x20, 0x1f, 0, 0},
};

static double power_of_two(int exponent) {
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value = 0;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double decode(const small_float *f, unsigned code) {
    if (f->nan && code == f->nan) return NAN;
    if (!f->sign) return power_of_two((int)code - f->bias);
    unsigned magnitude = code & (f->sign - 1), one = 1U << f->mantissa;
    int exponent = (int)(magnitude >> f->mantissa);
    double value = exponent
                       ? (magnitude % one + one) * power_of_two(exponent - f->bias - f->mantissa)
                       : magnitude * power_of_two(1 - f->bias - f->mantissa);
    if (magnitude > f->greatest) value = magnitude == f->infinity ? INFINITY : NAN;
    return code & f->sign ? -value : value;
}

static unsigned encode(const small_float *f, double value) {
    unsigned sign = signbit(value) ? f->sign : 0;
    if (isnan(value)) return f->nan ? f->nan | sign : f->sign;
    if (!f->sign && value <= 0) return f->nan;
    double size = fmin(fabs(value), 0x1p200);
    /* The units count on from the exponent's first code, so rounding up carries by itself. */
    int least = (f->sign != 0) - f->bias,
        exponent = size > 0 ? (int)tz_max(ilogb(size), least) : least;
    int64_t units = (int64_t)rint(size * power_of_two(f->mantissa - exponent));
    int64_t code = tz_max(((int64_t)(exponent + f->bias - 1) * (1 << f->mantissa)) + units, 0);
    if (code > f->greatest)
        return sign | (f->infinity ? f->infinity : f->nan ? f->nan : f->greatest);
    return code == 0 && f->nan == f->sign ? 0 : sign | (unsigned)code;
}

double tz_dtype_highest(tazza_dtype dtype) {
    if (dtype == TAZZA_FLOAT32) return FLT_MAX;
    if (dtype == TAZZA_FLOAT64) return DBL_MAX;
    if (dtype == TAZZA_BOOL) return 1;
    if (tz_is_float(dtype)) return decode(&small_floats[dtype], small_floats[dtype].greatest);
    return power_of_two(tz_dtype(dtype)->bits - tz_is_signed(dtype)) - 1;
}

double tz_dtype_lowest(tazza_dtype dtype) {
    if (dtype == TAZZA_FLOAT8_E8M0FNU) return decode(&small_floats[dtype], 0);
    if (tz_is_float(dtype)) return -tz_dtype_highest(dtype);
    return tz_is_signed(dtype) ? -power_of_two(tz_dtype(dtype)->bits - 1) : 0;
}

/* ---- Elements ---- */

/* Every copy has a constant size, and so is one move. The machine is little-endian. */
static uint64_t load_bits(const void *array, int64_t index, int size) {
    const char *at = (const char *)array + index * size;
    uint64_t bits = 0;
    switch (size) {
    case 1: memcpy(&bits, at, 1); break;
    case 2: memcpy(&bits, at, 2); break;
    case 4: memcpy(&bits, at, 4); break;
    default: memcpy(&bits, at, 8);
    }
    return bits;
}

static void store_bits(void *array, int64_t index, int size, uint64_t bits) {
    char *at = (char *)array + index * size;
    switch (size) {
    case 1: memcpy(at, &bits, 1); break;
    case 2: memcpy(at, &bits, 2); break;
    case 4: memcpy(at, &bits, 4); break;
    default: memcpy(at, &bits, 8);
    }
}

static int64_t truncate_to_bits(double value, bool is_unsigned) {
    if (isnan(value)) return 0;
    if (is_unsigned && value >= 0x1p63) return value >= 0x1p64 ? -1 : (int64_t)(uint64_t)value;
    return value >= 0x1p63 ? INT64_MAX : value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

static double load_float(tazza_dtype dtype, const void *array, int64_t index) {
    if (dtype == TAZZA_FLOAT32) {
        float value = 0;
        memcpy(&value, (const char *)array + index * 4, 4);
        return value;
    }
    if (dtype == TAZZA_FLOAT64) {
        double value = 0;
        memcpy(&value, (const char *)array + index * 8, 8);
        return value;
    }
    return decode(&small_floats[dtype], (unsigned)load_bits(array, index, infos[dtype].size));
}

static int64_t load_integer(tazza_dtype dtype, const void *array, int64_t index) {
    uint64_t bits = load_bits(array, index, infos[dtype].size);
    if (dtype == TAZZA_BOOL) return bits != 0;
    int unused = (64 - infos[dtype].bits) & 63;
    return tz_is_signed(dtype) ? (int64_t)(bits << unused) >> unused
                               : (int64_t)(bits << unused >> unused);
}

static void store_float(tazza_dtype dtype, void *array, int64_t index, double value) {
    float single = (float)value;
    if (dtype == TAZZA_FLOAT32)
        memcpy((char *)array + index * 4, &single, 4);
    else if (dtype == TAZZA_FLOAT64)
        memcpy((char *)array + index * 8, &value, 8);
    else
        store_bits(array, index, infos[dtype].size, encode(&small_floats[dtype], value));
}

static void store_integer(tazza_dtype dtype, void *array, int64_t index, int64_t value) {
    int unused = (64 - infos[dtype].bits) & 63;
    store_bits(array, index, infos[dtype].size,
               dtype == TAZZA_BOOL ? value != 0 : (uint64_t)value << unused >> unused);
}

double tz_load_f64(tazza_dtype dtype, const void *array, int64_t index) {
    if (tz_is_float(dtype)) return load_float(dtype, array, index);
    int64_t value = load_integer(dtype, array, index);
    return dtype == TAZZA_UINT64 ? (double)(uint64_t)value : (double)value;
}

int64_t tz_load_i64(tazza_dtype dtype, const void *array, int64_t index) {
    if (tz_is_float(dtype)) return truncate_to_bits(load_float(dtype, array, index), false);
    return load_integer(dtype, array, index);
}

void tz_store_f64(tazza_dtype dtype, void *array, int64_t index, double value) {
    if (tz_is_float(dtype))
        store_float(dtype, array, index, value);
    else
        store_integer(dtype, array, index,
                      dtype == TAZZA_BOOL ? value != 0
                                          : truncate_to_bits(value, dtype == TAZZA_UINT64));
}

void tz_store_i64(tazza_dtype dtype, void *array, int64_t index, int64_t value) {
    /* Straight to float32, since a detour through double would round twice. */
    if (tz_is_float(dtype))
        store_float(dtype, array, index,
                    dtype == TAZZA_FLOAT32 ? (double)(float)value : (double)value);
    else
        store_integer(dtype, array, index, value);
}
