/* The field numbers of caffe2.proto. */
#ifndef TZ_FORMATS_CAFFE2_FIELDS_H
#define TZ_FORMATS_CAFFE2_FIELDS_H

enum {
    C2_NET_NAME = 1,
    C2_NET_OP = 2,
    C2_NET_TYPE = 3,
    C2_NET_NUM_WORKERS = 4,
    C2_NET_DEVICE = 5,
    C2_NET_ARG = 6,
    C2_NET_EXTERNAL_INPUT = 7,
    C2_NET_EXTERNAL_OUTPUT = 8,
    C2_NET_PARTITION = 9,

    C2_OP_INPUT = 1,
    C2_OP_OUTPUT = 2,
    C2_OP_NAME = 3,
    C2_OP_TYPE = 4,
    C2_OP_ARG = 5,
    C2_OP_DEVICE = 6,
    C2_OP_ENGINE = 7,
    C2_OP_CONTROL_INPUT = 8,

    C2_ARG_NAME = 1,
    C2_ARG_F = 2,
    C2_ARG_I = 3,
    C2_ARG_S = 4,
    C2_ARG_FLOATS = 5,
    C2_ARG_INTS = 6,
    C2_ARG_STRINGS = 7,
    C2_ARG_N = 8,
    C2_ARG_NETS = 9,
    C2_ARG_T = 10,

    C2_DEVICE_TYPE = 1,
    C2_DEVICE_ID = 2,
    C2_DEVICE_RANDOM_SEED = 3,
};

#endif
