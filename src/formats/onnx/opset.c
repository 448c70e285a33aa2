#include "formats/onnx/opset.h"

#include <string.h>

#include "graph/schema.h"

enum { OLDEST_WRITTEN = 13, HAMMING_COEFFICIENTS = 29 };

#define T(name) (1U << TAZZA_##name)
#define LIST (1U << 30)
#define OPTIONAL (1U << 31)
#define HALVES (T(FLOAT16) | T(BFLOAT16))
#define SIGNED (T(INT8) | T(INT16) | T(INT32) | T(INT64))
#define FLOAT8 (T(FLOAT8_E4M3FN) | T(FLOAT8_E4M3FNUZ) | T(FLOAT8_E5M2) | T(FLOAT8_E5M2FNUZ))
#define NARROW (LIST - T(FLOAT8_E4M3FN))
#define REDUCTIONS                                                                   \
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin " \
    "ReduceProd ReduceSumSquare"

/* A node of one of `ops` needs `opset` if it meets each of the other fields that is set. */
typedef struct need {
    int opset;
    const char *ops;   /* NULL for all */
    const char *attrs; /* one of these, each "name" or "name=text", is not at its default */
    uint32_t types;    /* one of these is among its inputs and outputs, or is that of `input` */
    int input;         /* this one is present */
    bool (*test)(const tz_node *node);
} need;

static tazza_dtype input_dtype(const tz_node *node, int index) {
    const tz_value *input = tz_input(node, index);
    return input && input->fact ? input->fact->dtype : TAZZA_UNDEFINED;
}

static bool mixes_types(const tz_node *node) {
    bool quantizes = !strcmp(node->op->name, "QuantizeLinear");
    for (int i = 1; i < (quantizes ? 2 : node->input_count); i++)
        if (input_dtype(node, i) != input_dtype(node, 0)) return true;
    return false;
}

static bool floors_floats(const tz_node *node) {
    return !tz_attr_int(node, "fmod") && tz_is_float(input_dtype(node, 0));
}

static bool has_batches(const tz_node *node) {
    const tz_fact *a = node->inputs[0]->fact;
    return a && a->kind == TZ_FACT_TENSOR && a->rank != TZ_UNKNOWN && a->rank != 2;
}

static bool has_third_output(const tz_node *node) { return tz_output(node, 2); }

static bool has_new_coefficients(const tz_node *node) {
    return (float)tz_attr_float(node, "alpha") != 25.0F / 46 ||
           (float)tz_attr_float(node, "beta") != 21.0F / 46;
}

/* Older shape inference counts a last window that starts past the input. */
static bool may_drop_window(const tz_node *node) {
    int64_t axes = 0, stride_count = 0, pad_count = 0;
    const int64_t *kernel = tz_attr_ints(node, "kernel_shape", &axes);
    const int64_t *strides = tz_attr_ints(node, "strides", &stride_count);
    const int64_t *pads = tz_attr_ints(node, "pads", &pad_count);
    for (int64_t i = 0; i < axes && i < stride_count; i++)
        if ((double)strides[i] + (double)(axes + i < pad_count ? pads[axes + i] : 0) >
            (double)kernel[i])
            return true;
    return false;
}

static const need needs[] = {
    {14, .ops = "HardSwish Trilu"},
    {14, "BatchNormalization GRU LSTM RNN Reshape", .attrs = "training_mode layout allowzero"},
    {14, "Add Div Mul Sub", .types = T(INT8) | T(INT16) | T(UINT8) | T(UINT16)},
    {14, "BatchNormalization", .types = T(BFLOAT16)},
    {14, "CumSum", .types = HALVES},
    {14, "Identity", .types = LIST},
    {14, "Relu", .types = SIGNED},
    {15, .ops = "Bernoulli CastLike Optional"},
    {15, "BatchNormalization", .test = mixes_types},
    {15, "Pow", .types = T(BFLOAT16)},
    {15, "Shape", .attrs = "start end"},
    {16, .ops = "RoiAlign"},
    {16, "GreaterOrEqual If LeakyRelu LessOrEqual Loop PRelu Scan Where", .types = T(BFLOAT16)},
    {16, "ScatterElements ScatterND", .attrs = "reduction"},
    {16, .types = OPTIONAL},
    {17, .ops = "BlackmanWindow HammingWindow HannWindow LayerNormalization MelWeightMatrix STFT "
                "SequenceMap"},
    {18, .ops = "BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad Col2Im Mish "
                "OptionalGetElement OptionalHasElement"},
    {18, REDUCTIONS, .input = 1},
    {18, REDUCTIONS, .attrs = "noop_with_empty_axes"},
    {18, "LpPool Split", .attrs = "ceil_mode dilations num_outputs"},
    {18, "Pad", .input = 3},
    {18, "Resize", .attrs = "antialias axes keep_aspect_ratio_policy"},
    {18, "ScatterElements ScatterND", .attrs = "reduction=max reduction=min"},
    {19, .ops = "DeformConv"},
    {19, "AveragePool Cast CastLike Pad QuantizeLinear", .attrs = "dilations saturate mode=wrap"},
    {19, "DequantizeLinear QuantizeLinear", .types = HALVES},
    {19, "Equal", .types = T(STRING)},
    {19, "QuantizeLinear", .types = T(INT32), .input = 1},
    {19, "Resize", .attrs = "coordinate_transformation_mode=half_pixel_symmetric"},
    {20,
     .ops = "AffineGrid DFT Gelu GridSample ImageDecoder RegexFullMatch StringConcat StringSplit"},
    {20, "ConstantOfShape", .types = T(BFLOAT16)},
    {20, "IsInf", .types = HALVES},
    {20, "ReduceMax ReduceMin", .types = T(BOOL)},
    {21, .ops = "GroupNormalization"},
    {21, "DequantizeLinear QuantizeLinear", .attrs = "block_size output_dtype"},
    {21, "DequantizeLinear QuantizeLinear", .types = T(INT16) | T(UINT16)},
    {21, "QLinearMatMul", .types = HALVES},
    {21, .types = NARROW},
    {22,
     "Acos Acosh Asin Asinh Atan Atanh AveragePool Bernoulli Conv ConvTranspose Cos Cosh "
     "DeformConv Det Dropout Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool "
     "GridSample HardSigmoid HardSwish InstanceNormalization LSTM LpNormalization LpPool MaxPool "
     "MaxRoiPool MaxUnpool Mish Multinomial NegativeLogLikelihoodLoss RNN RandomNormal "
     "RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round Selu Sin Sinh Softplus "
     "Softsign Tan ThresholdedRelu",
     .types = T(BFLOAT16) | FLOAT8},
    {22, "AveragePool LpPool MaxPool", .attrs = "ceil_mode", .test = may_drop_window},
    {23, .ops = "Attention RMSNormalization RotaryEmbedding"},
    {23, "DequantizeLinear", .attrs = "output_dtype"},
    {23, "QuantizeLinear", .attrs = "precision"},
    {23, "QuantizeLinear", .test = mixes_types},
    {23, .types = T(FLOAT4_E2M1FN)},
    {24, .ops = "Swish TensorScatter"},
    {24, "Attention", .input = 6},
    {24, "Cast CastLike", .attrs = "round_mode"},
    {24, "SplitToSequence TopK", .types = T(BFLOAT16)},
    {24, .types = T(FLOAT8_E8M0FNU)},
    {25, "Attention", .attrs = "left_window_size right_window_size"},
    {25, .types = T(INT2) | T(UINT2)},
    {26, .ops = "BitCast CumProd"},
    {27, .ops = "CausalConvWithState LinearAttention"},
    {27, "Range", .attrs = "stash_type"},
    {27, "Range", .types = HALVES},
    {28, .ops = "SwiGLU"},
    {28, "BitShift", .types = SIGNED},
    {28, "Celu", .types = HALVES | T(FLOAT64)},
    {28, "Compress Einsum OneHot ReverseSequence Unique", .types = T(BFLOAT16)},
    {28, "Mod", .test = floors_floats},
    {28, "Optional OptionalGetElement OptionalHasElement", .types = T(BFLOAT16) | NARROW},
    {28, "SpaceToDepth", .attrs = "mode"},
    {28, .types = T(FLOAT6_E2M3FN) | T(FLOAT6_E3M2FN)},
    {29, .ops = "DequantizePacked Expm1 GeGLU GroupedMatMul Log1p LogCumSumExp Pack Unpack"},
    {29, "CausalConvWithState LinearAttention MeanVarianceNormalization",
     .attrs = "dilation v_num_heads"},
    {29, "GatherND ScatterND", .types = T(INT32), .input = 1},
    {29, "Gemm", .test = has_batches},
    {29, "LinearAttention", .test = has_third_output},
    {29, "MeanVarianceNormalization", .attrs = "epsilon"},
    {29, "ScatterElements ScatterND", .attrs = "reduction=mean"},
    {HAMMING_COEFFICIENTS, "HammingWindow", .test = has_new_coefficients},
};

static const need ml_needs[] = {
    {2, .ops = "LabelEncoder"},
    {3, .attrs = "base_values_as_tensor class_weights_as_tensor nodes_hitrates_as_tensor "
                 "nodes_values_as_tensor target_weights_as_tensor"},
    {4, "LabelEncoder", .attrs = "default_tensor keys_tensor values_tensor"},
    {4, "LabelEncoder", .types = T(FLOAT64) | T(INT16) | T(INT32)},
    {5, .ops = "TreeEnsemble"},
};

static bool has_word(const char *words, const char *word) {
    size_t size = strlen(word);
    for (const char *at = words; size && (at = strstr(at, word)); at += size)
        if ((at == words || at[-1] == ' ') && (!at[size] || at[size] == ' ')) return true;
    return false;
}

static bool attrs_equal(const tz_attr *a, const tz_attr *b) {
    switch (a->type) {
    case TZ_ATTR_INT:
    case TZ_ATTR_FLOAT: return a->i == b->i; /* bit for bit, as -0.0 is a default */
    case TZ_ATTR_STRING: return a->s.size == b->s.size && !strcmp(a->s.data, b->s.data);
    case TZ_ATTR_INTS:
        return a->count == b->count &&
               !memcmp(a->ints, b->ints, (size_t)a->count * sizeof *a->ints);
    default: return false;
    }
}

bool tz_attr_is_needed(tz_opsets *opsets, const tz_node *node, const tz_attr *attr) {
    const char *name = node->op->name;
    if (opsets->standard < HAMMING_COEFFICIENTS && !strcmp(name, "HammingWindow") &&
        has_word("alpha beta", attr->name))
        return false;
    /* ONNX's checker expands this operator, and does not supply the default as it does. */
    if (!strcmp(name, "MeanVarianceNormalization") && !strcmp(attr->name, "axes")) return true;
    tz_node *plain = tz_table_get(&opsets->defaults, name, strlen(name));
    if (!plain) {
        plain = tz_arena_copy(opsets->defaults.arena, node, 1, sizeof *node);
        plain->attrs = (tz_node){0}.attrs;
        (void)tz_node_check(opsets->defaults.arena, plain, NULL); /* lacks the required ones */
        tz_table_put(&opsets->defaults, name, strlen(name), plain);
    }
    const tz_attr *fallback = tz_attr_find(plain, attr->name);
    return !fallback || !attrs_equal(attr, fallback);
}

static bool has_any_attr(tz_opsets *opsets, const tz_node *node, const char *words) {
    for (size_t i = 0; i < node->attrs.count; i++) {
        const tz_attr *attr = &node->attrs.items[i];
        tz_label pair = {0};
        if (attr->type == TZ_ATTR_STRING) tz_label_add(&pair, "%s=%s", attr->name, attr->s.data);
        if ((has_word(words, attr->name) || has_word(words, pair.text)) &&
            tz_attr_is_needed(opsets, node, attr))
            return true;
    }
    return false;
}

static uint32_t types_of(const tz_value *value) {
    const tz_fact *fact = value ? value->fact : NULL;
    uint32_t types = 0;
    if (fact && (fact->kind == TZ_FACT_OPTIONAL || fact->kind == TZ_FACT_NONE)) types = OPTIONAL;
    if (fact && fact->kind == TZ_FACT_OPTIONAL) fact = fact->items[0];
    return fact ? types | 1U << fact->dtype | (fact->kind == TZ_FACT_LIST ? LIST : 0) : 0;
}

static void meet_needs(tz_opsets *opsets, const tz_node *node, const char *type, const need *rows,
                       size_t count, int *opset) {
    uint32_t types = 0;
    for (int i = 0; i < node->input_count; i++) types |= types_of(node->inputs[i]);
    for (int i = 0; i < node->output_count; i++) types |= types_of(node->outputs[i]);
    for (const need *row = rows; row < rows + count; row++) {
        const tz_value *input = row->input ? tz_input(node, row->input) : NULL;
        if (row->opset <= *opset || (row->input && !input)) continue;
        if (row->types && !(row->types & (input ? types_of(input) : types))) continue;
        if (row->ops && !has_word(row->ops, type)) continue;
        if (row->attrs && !has_any_attr(opsets, node, row->attrs)) continue;
        if (!row->test || row->test(node)) *opset = row->opset;
    }
}

static void add_node(tz_opsets *opsets, const tz_node *node) {
    static const char ml[] = "ai.onnx.ml.";
    const char *name = node->op->name, *dot = strrchr(name, '.');
    /* An operator of another domain matches no name here, and only brings its types. */
    meet_needs(opsets, node, name, needs, TZ_COUNT(needs), &opsets->standard);
    if (!dot) return;
    if (!strncmp(name, ml, sizeof ml - 1)) {
        opsets->ml += !opsets->ml;
        meet_needs(opsets, node, dot + 1, ml_needs, TZ_COUNT(ml_needs), &opsets->ml);
        return;
    }
    const char *domain = tz_strndup(opsets->defaults.arena, name, (size_t)(dot - name));
    for (size_t i = 0; i < opsets->others.count; i++)
        if (!strcmp(opsets->others.items[i], domain)) return;
    TZ_PUSH(opsets->defaults.arena, opsets->others, domain);
}

static void add_graph(tz_opsets *opsets, const tz_graph *graph) {
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const tz_node *node = graph->nodes.items[i];
        add_node(opsets, node);
        const tz_graph *subgraph = NULL;
        for (int k = 0; (subgraph = tz_node_subgraph(node, k)); k++) add_graph(opsets, subgraph);
    }
}

tz_opsets tz_choose_opsets(tz_arena *arena, const tz_graph *graph) {
    tz_opsets opsets = {.standard = OLDEST_WRITTEN, .defaults.arena = arena};
    add_graph(&opsets, graph);
    return opsets;
}

int tz_ir_version(const tz_opsets *opsets) {
    static const int first_opsets[] = {15, 19, 21, 23, 24, 25, 28}; /* of IR versions 8 and up */
    int version = 7;
    for (size_t i = 0; i < TZ_COUNT(first_opsets); i++)
        version += opsets->standard >= first_opsets[i];
    return (int)tz_max(version, opsets->ml >= 3 ? opsets->ml + 5 : 0);
}
