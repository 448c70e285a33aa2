/* The numbers of the fields in ONNX's messages. */
#ifndef TZ_FORMATS_ONNX_FIELDS_H
#define TZ_FORMATS_ONNX_FIELDS_H

enum { TZ_ONNX_OPSET = 29, TZ_ONNX_ML_OPSET = 5 }; /* the newest that are known */

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER_NAME = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_NODE = 7,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_OVERLOAD = 13,
};
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_DOC = 10,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_SPARSE_INITIALIZER = 15,
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_OP_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
};
enum {
    ATTR_NAME = 1,
    ATTR_FLOAT = 2,
    ATTR_INT = 3,
    ATTR_STRING = 4,
    ATTR_TENSOR = 5,
    ATTR_GRAPH = 6,
    ATTR_FLOATS = 7,
    ATTR_INTS = 8,
    ATTR_STRINGS = 9,
    ATTR_TENSORS = 10,
    ATTR_GRAPHS = 11,
    ATTR_TYPE = 14,
    ATTR_TYPES = 15,
    ATTR_KIND = 20,
    ATTR_REFERENCE = 21,
    ATTR_SPARSE_TENSOR = 22,
    ATTR_SPARSE_TENSORS = 23,
};
enum { PORT_NAME = 1, PORT_TYPE = 2 };
enum {
    TYPE_TENSOR = 1,
    TYPE_SEQUENCE = 4,
    TYPE_MAP = 5,
    TYPE_OPAQUE = 7,
    TYPE_SPARSE_TENSOR = 8,
    TYPE_OPTIONAL = 9,
};
enum { TYPE_ELEMENT = 1, TYPE_SHAPE = 2, TYPE_MAP_KEY = 1, TYPE_MAP_VALUE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_NAME = 2 };
enum {
    TENSOR_DIMS = 1,
    TENSOR_DTYPE = 2,
    TENSOR_SEGMENT = 3,
    TENSOR_FLOATS = 4,
    TENSOR_INT32S = 5,
    TENSOR_STRINGS = 6,
    TENSOR_INT64S = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW = 9,
    TENSOR_DOUBLES = 10,
    TENSOR_UINT64S = 11,
    TENSOR_EXTERNAL = 13,
    TENSOR_LOCATION = 14,
};
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

/* The field that holds an attribute's value, by the number in its ATTR_KIND; 0 if there is none. */
static inline int tz_onnx_attr_field(long long kind) {
    static const unsigned char fields[] = {
        0,
        ATTR_FLOAT,
        ATTR_INT,
        ATTR_STRING,
        ATTR_TENSOR,
        ATTR_GRAPH,
        ATTR_FLOATS,
        ATTR_INTS,
        ATTR_STRINGS,
        ATTR_TENSORS,
        ATTR_GRAPHS,
        ATTR_SPARSE_TENSOR,
        ATTR_SPARSE_TENSORS,
        ATTR_TYPE,
        ATTR_TYPES,
    };
    return kind > 0 && kind < (long long)sizeof fields ? fields[kind] : 0;
}

#endif
