#include "backends/gpu/types.h"

static const tz_gpu_type types[TZ_DTYPE_COUNT] = {
    [TAZZA_FLOAT32] = {"float", "float", "", "", "", NULL},
    [TAZZA_FLOAT64] = {"double", "double", "", "", "", NULL},
    [TAZZA_FLOAT16] = {"u16", "float", "from_f16", "to_f16", "ROUND_F16", NULL},
    [TAZZA_BFLOAT16] = {"u16", "float", "from_bf16", "to_bf16", "ROUND_BF16", NULL},
    [TAZZA_BOOL] = {"u8", "u8", "TRUTH", "", "TRUTH", "u32"},
    [TAZZA_INT8] = {"i8", "i8", "", "", "", "u32"},
    [TAZZA_UINT8] = {"u8", "u8", "", "", "", "u32"},
    [TAZZA_INT16] = {"i16", "i16", "", "", "", "u32"},
    [TAZZA_UINT16] = {"u16", "u16", "", "", "", "u32"},
    [TAZZA_INT32] = {"i32", "i32", "", "", "", "u32"},
    [TAZZA_UINT32] = {"u32", "u32", "", "", "", "u32"},
    [TAZZA_INT64] = {"i64", "i64", "", "", "", "u64"},
    [TAZZA_UINT64] = {"u64", "u64", "", "", "", "u64"},
};

const tz_gpu_type *tz_gpu_type_of(tazza_dtype dtype) {
    return (size_t)dtype < TZ_COUNT(types) && types[dtype].value ? &types[dtype] : NULL;
}

tazza_dtype tz_gpu_summed(tazza_dtype dtype) {
    if (tz_is_float(dtype)) return dtype == TAZZA_FLOAT64 ? dtype : TAZZA_FLOAT32;
    return TAZZA_UINT64;
}

const char *tz_gpu_bits(size_t size) {
    return size == 1 ? "u8" : size == 2 ? "u16" : size == 4 ? "u32" : size == 8 ? "u64" : NULL;
}
