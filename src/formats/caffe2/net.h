/* Caffe2's messages as plain structs in an arena. A text that the message lacks is NULL. */
#ifndef TZ_FORMATS_CAFFE2_NET_H
#define TZ_FORMATS_CAFFE2_NET_H

#include "base/arena.h"
#include "tensor/data.h"

typedef struct tz_c2_net tz_c2_net;
typedef TZ_LIST(const char *) tz_c2_names;

typedef struct tz_c2_device {
    bool has_type, has_id, has_random_seed;
    int32_t type, id; /* type 0 is the CPU */
    uint32_t random_seed;
} tz_c2_device;

/* The back end that a device option selects; NULL for none, and for the other types of device. */
static inline const char *tz_c2_backend_of(const tz_c2_device *device) {
    enum { CUDA = 1, OPENCL = 4 };
    return !device                  ? NULL
           : device->type == CUDA   ? "cuda"
           : device->type == OPENCL ? "opencl"
                                    : NULL;
}

/* Any of its fields may be set, whatever the others are. Strings also end in NUL. */
typedef struct tz_c2_arg {
    const char *name; /* never NULL */
    bool has_f, has_i;
    float f;
    int64_t i;
    tazza_string s; /* `data` is NULL if it has none */
    tazza_string t; /* an encoded TensorProto, likewise */
    const tz_c2_net *n;
    const tz_data *floats, *ints, *strings; /* 1-D float32, int64 and string; NULL if empty */
    TZ_LIST(const tz_c2_net *) nets;
    bool has_others; /* such as lists of tensors */
} tz_c2_arg;

typedef TZ_LIST(tz_c2_arg) tz_c2_args;

typedef struct tz_c2_op {
    const char *type; /* never NULL */
    const char *name, *engine;
    tz_c2_names inputs, outputs, control_inputs;
    tz_c2_args args;
    const tz_c2_device *device;
    tazza_string encoded; /* what it was decoded from, which is borrowed */
} tz_c2_op;

struct tz_c2_net {
    const char *name, *type;
    TZ_LIST(tz_c2_op) ops;
    tz_c2_args args;
    tz_c2_names external_inputs, external_outputs;
    const tz_c2_device *device;
    bool has_num_workers;
    int32_t num_workers;
};

/* From binary. Only `encoded` points into `bytes` afterwards. */
tazza_status tz_c2_decode_net(tz_arena *arena, tazza_string bytes, tz_c2_net *out,
                              tazza_error *err);
tazza_status tz_c2_decode_op(tz_arena *arena, tazza_string bytes, tz_c2_op *out, tazza_error *err);

/* NULL if there is none of that name. */
const tz_c2_arg *tz_c2_find_arg(const tz_c2_args *args, const char *name);

/* Between the numbers of TensorProto.DataType and ours; 0 where the other side has no such type. */
tazza_dtype tz_c2_dtype(int64_t number);
int tz_c2_dtype_number(tazza_dtype dtype);
/* The number of a type's name, such as "INT32", in either case; 0 if there is none. */
int tz_c2_dtype_named(const char *name);

#endif
