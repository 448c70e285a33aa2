#include "formats/caffe2/fields.h"
#include "formats/caffe2/text.h"

static const tz_c2_field device[] = {
    {"device_type", C2_DEVICE_TYPE, TZ_C2_INT, NULL},
    {"device_id", C2_DEVICE_ID, TZ_C2_INT, NULL},
    {"cuda_gpu_id", C2_DEVICE_ID, TZ_C2_INT, NULL}, /* its name in older files */
    {"random_seed", C2_DEVICE_RANDOM_SEED, TZ_C2_INT, NULL},
    {"node_name", 4, TZ_C2_BYTES, NULL},
    {"numa_node_id", 5, TZ_C2_INT, NULL},
    {"extra_info", 6, TZ_C2_BYTES, NULL},
    {0},
};

static const tz_c2_field segment[] = {
    {"begin", 1, TZ_C2_INT, NULL}, {"end", 2, TZ_C2_INT, NULL}, {0}};

static const tz_c2_field tensor[] = {
    {"dims", 1, TZ_C2_INT, NULL},
    {"data_type", 2, TZ_C2_DTYPE, NULL},
    {"float_data", 3, TZ_C2_FLOAT, NULL},
    {"int32_data", 4, TZ_C2_INT, NULL},
    {"byte_data", 5, TZ_C2_BYTES, NULL},
    {"string_data", 6, TZ_C2_BYTES, NULL},
    {"name", 7, TZ_C2_BYTES, NULL},
    {"device_detail", 8, TZ_C2_MESSAGE, device},
    {"double_data", 9, TZ_C2_DOUBLE, NULL},
    {"int64_data", 10, TZ_C2_INT, NULL},
    {"segment", 11, TZ_C2_MESSAGE, segment},
    {"raw_data", 13, TZ_C2_BYTES, NULL},
    {"data_format", 15, TZ_C2_INT, NULL},
    {0},
};

static const tz_c2_field quantized_tensor[] = {
    {"dims", 1, TZ_C2_INT, NULL},
    {"precision", 2, TZ_C2_INT, NULL},
    {"scale", 3, TZ_C2_DOUBLE, NULL},
    {"bias", 4, TZ_C2_DOUBLE, NULL},
    {"is_signed", 5, TZ_C2_BOOL, NULL},
    {"data", 6, TZ_C2_INT, NULL},
    {"name", 7, TZ_C2_BYTES, NULL},
    {"data_type", 8, TZ_C2_DTYPE, NULL},
    {"scales", 9, TZ_C2_DOUBLE, NULL},
    {"biases", 10, TZ_C2_DOUBLE, NULL},
    {"axis", 11, TZ_C2_INT, NULL},
    {"is_multiparam", 12, TZ_C2_BOOL, NULL},
    {0},
};

static const tz_c2_field argument[] = {
    {"name", C2_ARG_NAME, TZ_C2_BYTES, NULL},
    {"f", C2_ARG_F, TZ_C2_FLOAT, NULL},
    {"i", C2_ARG_I, TZ_C2_INT, NULL},
    {"s", C2_ARG_S, TZ_C2_BYTES, NULL},
    {"floats", C2_ARG_FLOATS, TZ_C2_FLOAT, NULL},
    {"ints", C2_ARG_INTS, TZ_C2_INT, NULL},
    {"strings", C2_ARG_STRINGS, TZ_C2_BYTES, NULL},
    {"n", C2_ARG_N, TZ_C2_MESSAGE, tz_c2_net_fields},
    {"nets", C2_ARG_NETS, TZ_C2_MESSAGE, tz_c2_net_fields},
    {"t", C2_ARG_T, TZ_C2_MESSAGE, tensor},
    {"tensors", 11, TZ_C2_MESSAGE, tensor},
    {"qtensors", 12, TZ_C2_MESSAGE, quantized_tensor},
    {0},
};

static const tz_c2_field op[] = {
    {"input", C2_OP_INPUT, TZ_C2_BYTES, NULL},
    {"output", C2_OP_OUTPUT, TZ_C2_BYTES, NULL},
    {"name", C2_OP_NAME, TZ_C2_BYTES, NULL},
    {"type", C2_OP_TYPE, TZ_C2_BYTES, NULL},
    {"arg", C2_OP_ARG, TZ_C2_MESSAGE, argument},
    {"device_option", C2_OP_DEVICE, TZ_C2_MESSAGE, device},
    {"engine", C2_OP_ENGINE, TZ_C2_BYTES, NULL},
    {"control_input", C2_OP_CONTROL_INPUT, TZ_C2_BYTES, NULL},
    {"is_gradient_op", 9, TZ_C2_BOOL, NULL},
    {"debug_info", 10, TZ_C2_BYTES, NULL},
    {"domain", 11, TZ_C2_BYTES, NULL},
    {"op_version", 12, TZ_C2_INT, NULL},
    {0},
};

static const tz_c2_field entry[] = {
    {"key", 1, TZ_C2_BYTES, NULL}, {"val", 2, TZ_C2_BYTES, NULL}, {0}};

static const tz_c2_field backend[] = {
    {"backend_name", 1, TZ_C2_BYTES, NULL}, {"option", 2, TZ_C2_MESSAGE, entry}, {0}};

static const tz_c2_field partition[] = {
    {"name", 1, TZ_C2_BYTES, NULL},
    {"device_id", 2, TZ_C2_INT, NULL},
    {"extra_info", 3, TZ_C2_BYTES, NULL},
    {"backend_options", 4, TZ_C2_MESSAGE, backend},
    {0},
};

const tz_c2_field tz_c2_net_fields[] = {
    {"name", C2_NET_NAME, TZ_C2_BYTES, NULL},
    {"op", C2_NET_OP, TZ_C2_MESSAGE, op},
    {"type", C2_NET_TYPE, TZ_C2_BYTES, NULL},
    {"num_workers", C2_NET_NUM_WORKERS, TZ_C2_INT, NULL},
    {"device_option", C2_NET_DEVICE, TZ_C2_MESSAGE, device},
    {"arg", C2_NET_ARG, TZ_C2_MESSAGE, argument},
    {"external_input", C2_NET_EXTERNAL_INPUT, TZ_C2_BYTES, NULL},
    {"external_output", C2_NET_EXTERNAL_OUTPUT, TZ_C2_BYTES, NULL},
    {"partition_info", C2_NET_PARTITION, TZ_C2_MESSAGE, partition},
    {0},
};
