#include "formats/caffe2/net.h"

#include <string.h>
#include <strings.h>

const tz_c2_arg *tz_c2_find_arg(const tz_c2_args *args, const char *name) {
    for (size_t i = 0; i < args->count; i++)
        if (!strcmp(args->items[i].name, name)) return &args->items[i];
    return NULL;
}

static const struct {
    const char *name;
    tazza_dtype dtype;
} types[] = {
    [1] = {"FLOAT", TAZZA_FLOAT32},    [2] = {"INT32", TAZZA_INT32},
    [3] = {"BYTE", TAZZA_UNDEFINED},   [4] = {"STRING", TAZZA_STRING},
    [5] = {"BOOL", TAZZA_BOOL},        [6] = {"UINT8", TAZZA_UINT8},
    [7] = {"INT8", TAZZA_INT8},        [8] = {"UINT16", TAZZA_UINT16},
    [9] = {"INT16", TAZZA_INT16},      [10] = {"INT64", TAZZA_INT64},
    [12] = {"FLOAT16", TAZZA_FLOAT16}, [13] = {"DOUBLE", TAZZA_FLOAT64},
};

tazza_dtype tz_c2_dtype(int64_t number) {
    return (uint64_t)number < TZ_COUNT(types) ? types[number].dtype : TAZZA_UNDEFINED;
}

int tz_c2_dtype_number(tazza_dtype dtype) {
    for (int i = 0; i < (int)TZ_COUNT(types); i++)
        if (types[i].dtype == dtype) return i;
    return 0;
}

int tz_c2_dtype_named(const char *name) {
    for (int i = 0; i < (int)TZ_COUNT(types); i++)
        if (types[i].name && !strcasecmp(types[i].name, name)) return i;
    return 0;
}
