/* The table of operators, and finding those of a model that it lacks. */
#include <string.h>

#include "formats/tflite/translations.h"
#include "graph/census.h"

#ifdef TZ_SMALL
#include "selected_tflite.h" /* makes NULL of the translations that are left out */
#endif

static const tz_tfl_operator builtins[] = {
    [0] = {"ADD", tz_tfl_add, 2, 1, .spelling = "Add"},
    [1] = {"AVERAGE_POOL_2D", tz_tfl_average_pool, 1, .outputs = 1},
    [2] = {"CONCATENATION", tz_tfl_concatenate, 1, .outputs = 1},
    [3] = {"CONV_2D", tz_tfl_conv, 2, .outputs = 1},
    [4] = {"DEPTHWISE_CONV_2D", tz_tfl_depthwise_conv, 2, .outputs = 1},
    [5] = {"DEPTH_TO_SPACE", tz_tfl_depth_to_space, 1, .outputs = 1},
    [6] = {"DEQUANTIZE", tz_tfl_dequantize, 1, .outputs = 1},
    [7] = {"EMBEDDING_LOOKUP", tz_tfl_embedding_lookup, 2, .outputs = 1},
    [8] = {"FLOOR", tz_tfl_on_reals, 1, 1, .spelling = "Floor"},
    [9] = {"FULLY_CONNECTED", tz_tfl_fully_connected, 2, .outputs = 1},
    [10] = {"HASHTABLE_LOOKUP", .translate = NULL},
    [11] = {"L2_NORMALIZATION", tz_tfl_l2_normalize, 1, .outputs = 1},
    [12] = {"L2_POOL_2D", tz_tfl_l2_pool, 1, .outputs = 1},
    [13] = {"LOCAL_RESPONSE_NORMALIZATION", tz_tfl_local_response, 1, .outputs = 1},
    [14] = {"LOGISTIC", tz_tfl_logistic, 1, 1, .spelling = "Sigmoid"},
    [15] = {"LSH_PROJECTION", .translate = NULL},
    [16] = {"LSTM", tz_tfl_lstm, 1, .outputs = 1},
    [17] = {"MAX_POOL_2D", tz_tfl_max_pool, 1, .outputs = 1},
    [18] = {"MUL", tz_tfl_mul, 2, 1, .spelling = "Mul"},
    [19] = {"RELU", tz_tfl_relu, 1, 1, .spelling = "0 inf"},
    [20] = {"RELU_N1_TO_1", tz_tfl_relu, 1, 1, .spelling = "-1 1"},
    [21] = {"RELU6", tz_tfl_relu, 1, 1, .spelling = "0 6"},
    [22] = {"RESHAPE", tz_tfl_reshape, 1, .outputs = 1},
    [23] = {"RESIZE_BILINEAR", tz_tfl_resize_bilinear, 2, .outputs = 1},
    [24] = {"RNN", tz_tfl_rnn, 5, .outputs = 1},
    [25] = {"SOFTMAX", tz_tfl_softmax, 1, .outputs = 1},
    [26] = {"SPACE_TO_DEPTH", tz_tfl_space_to_depth, 1, .outputs = 1},
    [27] = {"SVDF", tz_tfl_svdf, 3, .outputs = 1},
    [28] = {"TANH", tz_tfl_tanh, 1, 1, .spelling = "Tanh"},
    [29] = {"CONCAT_EMBEDDINGS", .translate = NULL},
    [30] = {"SKIP_GRAM", .translate = NULL},
    [31] = {"CALL", .translate = NULL},
    [32] = {"CUSTOM", .translate = NULL},
    [33] = {"EMBEDDING_LOOKUP_SPARSE", .translate = NULL},
    [34] = {"PAD", tz_tfl_pad, 2, .outputs = 1},
    [35] = {"UNIDIRECTIONAL_SEQUENCE_RNN", tz_tfl_sequence_rnn, 5, .outputs = 1},
    [36] = {"GATHER", tz_tfl_gather, 2, .outputs = 1},
    [37] = {"BATCH_TO_SPACE_ND", tz_tfl_batch_to_space, 3, .outputs = 1},
    [38] = {"SPACE_TO_BATCH_ND", tz_tfl_space_to_batch, 3, .outputs = 1},
    [39] = {"TRANSPOSE", tz_tfl_permute, 2, .outputs = 1},
    [40] = {"MEAN", tz_tfl_mean, 2, 1, .spelling = "ReduceMean"},
    [41] = {"SUB", tz_tfl_add, 2, 1, .spelling = "Sub"},
    [42] = {"DIV", tz_tfl_div, 2, 1, .spelling = "Div"},
    [43] = {"SQUEEZE", tz_tfl_squeeze, 1, .outputs = 1},
    [44] = {"UNIDIRECTIONAL_SEQUENCE_LSTM", tz_tfl_sequence_lstm, 1, .outputs = 1},
    [45] = {"STRIDED_SLICE", tz_tfl_strided_slice, 4, .outputs = 1},
    [46] = {"BIDIRECTIONAL_SEQUENCE_RNN", tz_tfl_bidirectional_rnn, 9, .outputs = 1},
    [47] = {"EXP", tz_tfl_exp, 1, 1, .spelling = "Exp"},
    [48] = {"TOPK_V2", tz_tfl_top_k, 2, .outputs = 2},
    [49] = {"SPLIT", tz_tfl_split, 2, .outputs = 1},
    [50] = {"LOG_SOFTMAX", tz_tfl_log_softmax, 1, 1, .spelling = "LogSoftmax"},
    [51] = {"DELEGATE", .translate = NULL},
    [52] = {"BIDIRECTIONAL_SEQUENCE_LSTM", tz_tfl_bidirectional_lstm, 1, .outputs = 1},
    [53] = {"CAST", tz_tfl_cast, 1, .outputs = 1},
    [54] = {"PRELU", tz_tfl_prelu, 2, .outputs = 1},
    [55] = {"MAXIMUM", tz_tfl_plain, 2, 1, .spelling = "Max"},
    [56] = {"ARG_MAX", tz_tfl_arg_extreme, 2, 1, .spelling = "ArgMax"},
    [57] = {"MINIMUM", tz_tfl_plain, 2, 1, .spelling = "Min"},
    [58] = {"LESS", tz_tfl_compare, 2, 1, .spelling = "Less"},
    [59] = {"NEG", tz_tfl_on_reals, 1, 1, .spelling = "Neg"},
    [60] = {"PADV2", tz_tfl_pad, 2, .outputs = 1},
    [61] = {"GREATER", tz_tfl_compare, 2, 1, .spelling = "Greater"},
    [62] = {"GREATER_EQUAL", tz_tfl_compare, 2, 1, .spelling = "GreaterOrEqual"},
    [63] = {"LESS_EQUAL", tz_tfl_compare, 2, 1, .spelling = "LessOrEqual"},
    [64] = {"SELECT", tz_tfl_select, 3, .outputs = 1},
    [65] = {"SLICE", tz_tfl_slice, 3, .outputs = 1},
    [66] = {"SIN", tz_tfl_sin, 1, 1, .spelling = "Sin"},
    [67] = {"TRANSPOSE_CONV", tz_tfl_transpose_conv, 3, .outputs = 1},
    [68] = {"SPARSE_TO_DENSE", tz_tfl_sparse_to_dense, 4, .outputs = 1},
    [69] = {"TILE", tz_tfl_with_sizes, 2, 1, .spelling = "Tile"},
    [70] = {"EXPAND_DIMS", tz_tfl_with_sizes, 2, 1, .spelling = "Unsqueeze"},
    [71] = {"EQUAL", tz_tfl_compare, 2, 1, .spelling = "Equal"},
    [72] = {"NOT_EQUAL", tz_tfl_compare, 2, 1, .spelling = "!Equal"},
    [73] = {"LOG", tz_tfl_log, 1, 1, .spelling = "Log"},
    [74] = {"SUM", tz_tfl_sum, 2, 1, .spelling = "ReduceSum"},
    [75] = {"SQRT", tz_tfl_sqrt, 1, 1, .spelling = "Sqrt"},
    [76] = {"RSQRT", tz_tfl_rsqrt, 1, .outputs = 1},
    [77] = {"SHAPE", tz_tfl_shape_of, 1, .outputs = 1},
    [78] = {"POW", tz_tfl_on_reals, 2, 1, .spelling = "Pow"},
    [79] = {"ARG_MIN", tz_tfl_arg_extreme, 2, 1, .spelling = "ArgMin"},
    [80] = {"FAKE_QUANT", tz_tfl_fake_quant, 1, .outputs = 1},
    [81] = {"REDUCE_PROD", tz_tfl_product, 2, 1, .spelling = "ReduceProd"},
    [82] = {"REDUCE_MAX", tz_tfl_reduce, 2, 1, .spelling = "ReduceMax"},
    [83] = {"PACK", tz_tfl_pack, 1, .outputs = 1},
    [84] = {"LOGICAL_OR", tz_tfl_plain, 2, 1, .spelling = "Or"},
    [85] = {"ONE_HOT", tz_tfl_one_hot, 4, .outputs = 1},
    [86] = {"LOGICAL_AND", tz_tfl_plain, 2, 1, .spelling = "And"},
    [87] = {"LOGICAL_NOT", tz_tfl_plain, 1, 1, .spelling = "Not"},
    [88] = {"UNPACK", tz_tfl_unpack, 1, .outputs = 1},
    [89] = {"REDUCE_MIN", tz_tfl_reduce, 2, 1, .spelling = "ReduceMin"},
    [90] = {"FLOOR_DIV", tz_tfl_floor_div, 2, .outputs = 1},
    [91] = {"REDUCE_ANY", tz_tfl_reduce, 2, 1, .spelling = "ReduceMax"},
    [92] = {"SQUARE", tz_tfl_square, 1, .outputs = 1},
    [93] = {"ZEROS_LIKE", tz_tfl_zeros_like, 1, .outputs = 1},
    [94] = {"FILL", tz_tfl_fill, 2, .outputs = 1},
    [95] = {"FLOOR_MOD", tz_tfl_floor_mod, 2, .outputs = 1},
    [96] = {"RANGE", tz_tfl_plain, 3, 1, .spelling = "Range"},
    [97] = {"RESIZE_NEAREST_NEIGHBOR", tz_tfl_resize_nearest, 2, .outputs = 1},
    [98] = {"LEAKY_RELU", tz_tfl_leaky_relu, 1, .outputs = 1},
    [99] = {"SQUARED_DIFFERENCE", tz_tfl_squared_difference, 2, .outputs = 1},
    [100] = {"MIRROR_PAD", tz_tfl_mirror_pad, 2, .outputs = 1},
    [101] = {"ABS", tz_tfl_abs, 1, 1, .spelling = "Abs"},
    [102] = {"SPLIT_V", tz_tfl_split_v, 3, .outputs = 1},
    [103] = {"UNIQUE", tz_tfl_unique, 1, .outputs = 2},
    [104] = {"CEIL", tz_tfl_on_reals, 1, 1, .spelling = "Ceil"},
    [105] = {"REVERSE_V2", tz_tfl_reverse, 2, .outputs = 1},
    [106] = {"ADD_N", tz_tfl_add_n, 1, .outputs = 1},
    [107] = {"GATHER_ND", tz_tfl_gather_nd, 2, .outputs = 1},
    [108] = {"COS", tz_tfl_cos, 1, 1, .spelling = "Cos"},
    [109] = {"WHERE", tz_tfl_where, 1, .outputs = 1},
    [110] = {"RANK", tz_tfl_rank_of, 1, .outputs = 1},
    [111] = {"ELU", tz_tfl_elu, 1, 1, .spelling = "Elu"},
    [112] = {"REVERSE_SEQUENCE", tz_tfl_reverse_sequence, 2, .outputs = 1},
    [113] = {"MATRIX_DIAG", tz_tfl_matrix_diag, 1, .outputs = 1},
    [114] = {"QUANTIZE", tz_tfl_requantize, 1, .outputs = 1},
    [115] = {"MATRIX_SET_DIAG", tz_tfl_matrix_set_diag, 2, .outputs = 1},
    [116] = {"ROUND", tz_tfl_on_reals, 1, 1, .spelling = "Round"},
    [117] = {"HARD_SWISH", tz_tfl_hard_swish, 1, 1, .spelling = "HardSwish"},
    [118] = {"IF", tz_tfl_if, 1, 0, .calls = 3},
    [119] = {"WHILE", tz_tfl_while, 0, 0, .calls = 3},
    [120] = {"NON_MAX_SUPPRESSION_V4", tz_tfl_suppression, 5, .outputs = 2},
    [121] = {"NON_MAX_SUPPRESSION_V5", tz_tfl_suppression, 6, .outputs = 3},
    [122] = {"SCATTER_ND", tz_tfl_scatter_nd, 3, .outputs = 1},
    [123] = {"SELECT_V2", tz_tfl_plain, 3, 1, .spelling = "Where"},
    [124] = {"DENSIFY", tz_tfl_identity, 1, .outputs = 1},
    [125] = {"SEGMENT_SUM", tz_tfl_segments, 2, 1, .spelling = "add"},
    [126] = {"BATCH_MATMUL", tz_tfl_batch_matmul, 2, .outputs = 1},
    [127] = {"PLACEHOLDER_FOR_GREATER_OP_CODES", .translate = NULL},
    [128] = {"CUMSUM", tz_tfl_cumsum, 2, .outputs = 1},
    [129] = {"CALL_ONCE", tz_tfl_call_once, 0, 0, .calls = 1},
    [130] = {"BROADCAST_TO", tz_tfl_with_sizes, 2, 1, .spelling = "Expand"},
    [131] = {"RFFT2D", tz_tfl_rfft_2d, 2, .outputs = 1},
    [132] = {"CONV_3D", tz_tfl_conv_3d, 2, .outputs = 1},
    [133] = {"IMAG", tz_tfl_imaginary_part, 1, .outputs = 1},
    [134] = {"REAL", tz_tfl_real_part, 1, .outputs = 1},
    [135] = {"COMPLEX_ABS", tz_tfl_complex_abs, 1, .outputs = 1},
    [136] = {"HASHTABLE", .translate = NULL},
    [137] = {"HASHTABLE_FIND", .translate = NULL},
    [138] = {"HASHTABLE_IMPORT", .translate = NULL},
    [139] = {"HASHTABLE_SIZE", .translate = NULL},
    [140] = {"REDUCE_ALL", tz_tfl_reduce, 2, 1, .spelling = "ReduceMin"},
    [141] = {"CONV_3D_TRANSPOSE", tz_tfl_transpose_conv_3d, 3, .outputs = 1},
    [142] = {"VAR_HANDLE", tz_tfl_var_handle, 0, .outputs = 1},
    [143] = {"READ_VARIABLE", tz_tfl_read_variable, 1, 1, .on_handle = true},
    [144] = {"ASSIGN_VARIABLE", tz_tfl_assign_variable, 2, 0, .on_handle = true},
    [145] = {"BROADCAST_ARGS", tz_tfl_broadcast_args, 2, .outputs = 1},
    [146] = {"RANDOM_STANDARD_NORMAL", tz_tfl_random, 1, 1, .spelling = "RandomNormalLike"},
    [147] = {"BUCKETIZE", tz_tfl_bucketize, 1, .outputs = 1},
    [148] = {"RANDOM_UNIFORM", tz_tfl_random, 1, 1, .spelling = "RandomUniformLike"},
    [149] = {"MULTINOMIAL", .translate = NULL},
    [150] = {"GELU", tz_tfl_gelu, 1, .outputs = 1},
    [151] = {"DYNAMIC_UPDATE_SLICE", tz_tfl_update_slice, 3, .outputs = 1},
    [152] = {"RELU_0_TO_1", tz_tfl_relu, 1, 1, .spelling = "0 1"},
    [153] = {"UNSORTED_SEGMENT_PROD", tz_tfl_segments, 3, 1, .spelling = "mul"},
    [154] = {"UNSORTED_SEGMENT_MAX", tz_tfl_segments, 3, 1, .spelling = "max"},
    [155] = {"UNSORTED_SEGMENT_SUM", tz_tfl_segments, 3, 1, .spelling = "add"},
    [156] = {"ATAN2", tz_tfl_atan2, 2, .outputs = 1},
    [157] = {"UNSORTED_SEGMENT_MIN", tz_tfl_segments, 3, 1, .spelling = "min"},
    [158] = {"SIGN", tz_tfl_on_reals, 1, 1, .spelling = "Sign"},
    [159] = {"BITCAST", tz_tfl_bitcast, 1, .outputs = 1},
    [160] = {"BITWISE_XOR", tz_tfl_plain, 2, 1, .spelling = "BitwiseXor"},
    [161] = {"RIGHT_SHIFT", tz_tfl_right_shift, 2, .outputs = 1},
    [162] = {"STABLEHLO_LOGISTIC", .translate = NULL},
    [163] = {"STABLEHLO_ADD", .translate = NULL},
    [164] = {"STABLEHLO_DIVIDE", .translate = NULL},
    [165] = {"STABLEHLO_MULTIPLY", .translate = NULL},
    [166] = {"STABLEHLO_MAXIMUM", .translate = NULL},
    [167] = {"STABLEHLO_RESHAPE", .translate = NULL},
    [168] = {"STABLEHLO_CLAMP", .translate = NULL},
    [169] = {"STABLEHLO_CONCATENATE", .translate = NULL},
    [170] = {"STABLEHLO_BROADCAST_IN_DIM", .translate = NULL},
    [171] = {"STABLEHLO_CONVOLUTION", .translate = NULL},
    [172] = {"STABLEHLO_SLICE", .translate = NULL},
    [173] = {"STABLEHLO_CUSTOM_CALL", .translate = NULL},
    [174] = {"STABLEHLO_REDUCE", .translate = NULL},
    [175] = {"STABLEHLO_ABS", .translate = NULL},
    [176] = {"STABLEHLO_AND", .translate = NULL},
    [177] = {"STABLEHLO_COSINE", .translate = NULL},
    [178] = {"STABLEHLO_EXPONENTIAL", .translate = NULL},
    [179] = {"STABLEHLO_FLOOR", .translate = NULL},
    [180] = {"STABLEHLO_LOG", .translate = NULL},
    [181] = {"STABLEHLO_MINIMUM", .translate = NULL},
    [182] = {"STABLEHLO_NEGATE", .translate = NULL},
    [183] = {"STABLEHLO_OR", .translate = NULL},
    [184] = {"STABLEHLO_POWER", .translate = NULL},
    [185] = {"STABLEHLO_REMAINDER", .translate = NULL},
    [186] = {"STABLEHLO_RSQRT", .translate = NULL},
    [187] = {"STABLEHLO_SELECT", .translate = NULL},
    [188] = {"STABLEHLO_SUBTRACT", .translate = NULL},
    [189] = {"STABLEHLO_TANH", .translate = NULL},
    [190] = {"STABLEHLO_SCATTER", .translate = NULL},
    [191] = {"STABLEHLO_COMPARE", .translate = NULL},
    [192] = {"STABLEHLO_CONVERT", .translate = NULL},
    [193] = {"STABLEHLO_DYNAMIC_SLICE", .translate = NULL},
    [194] = {"STABLEHLO_DYNAMIC_UPDATE_SLICE", .translate = NULL},
    [195] = {"STABLEHLO_PAD", .translate = NULL},
    [196] = {"STABLEHLO_IOTA", .translate = NULL},
    [197] = {"STABLEHLO_DOT_GENERAL", .translate = NULL},
    [198] = {"STABLEHLO_REDUCE_WINDOW", .translate = NULL},
    [199] = {"STABLEHLO_SORT", .translate = NULL},
    [200] = {"STABLEHLO_WHILE", .translate = NULL},
    [201] = {"STABLEHLO_GATHER", .translate = NULL},
    [202] = {"STABLEHLO_TRANSPOSE", .translate = NULL},
    [203] = {"DILATE", .translate = NULL},
    [204] = {"STABLEHLO_RNG_BIT_GENERATOR", .translate = NULL},
    [205] = {"REDUCE_WINDOW", .translate = NULL},
    [206] = {"STABLEHLO_COMPOSITE", tz_tfl_composite, 0, 0, .calls = 2},
    [207] = {"STABLEHLO_SHIFT_LEFT", .translate = NULL},
    [208] = {"STABLEHLO_CBRT", .translate = NULL},
    [209] = {"STABLEHLO_CASE", .translate = NULL},
};

static const tz_tfl_operator customs[] = {
    {"TFLite_Detection_PostProcess", tz_tfl_detections, .inputs = 3, .outputs = 4},
    {"AveragePool3D", tz_tfl_average_pool, 1, 1, .spelling = "NDHWC"},
    {"MaxPool3D", tz_tfl_max_pool, 1, 1, .spelling = "NDHWC"},
    {"Convolution2DTransposeBias", tz_tfl_transpose_conv_bias, .inputs = 3, .outputs = 1},
};

const tz_tfl_operator *tz_tfl_operator_of(tz_tfl_reader *r, tz_flat_table source) {
    const tz_flat_table code = tz_flat_item(tz_flat_children(r->model, MODEL_CODES),
                                            tz_flat_int(source, OPERATOR_CODE, TAZZA_UINT32, 0));
    /* Old files have only a byte for the number, and new ones cap that. */
    const int64_t number = tz_max(tz_flat_int(code, CODE_OLD_BUILTIN, TAZZA_INT8, 0),
                                  tz_flat_int(code, CODE_BUILTIN, TAZZA_INT32, 0));
    const bool is_custom = number == BUILTIN_CUSTOM;
    if (!is_custom && number >= 0 && number < (int64_t)TZ_COUNT(builtins)) return &builtins[number];
    const char *name = is_custom ? tz_tfl_text(r, tz_flat_string(code, CODE_CUSTOM))
                                 : tz_format(r->scratch, "builtin %d", (int)number);
    for (size_t i = 0; i < TZ_COUNT(customs); i++)
        if (!strcmp(name, customs[i].name)) return &customs[i];
    return tz_arena_copy(r->scratch, &(tz_tfl_operator){.name = name}, 1, sizeof(tz_tfl_operator));
}

tz_flat_table tz_tfl_options_of(tz_flat_table source) {
    const tz_flat_table options = tz_flat_child(source, OPERATOR_OPTIONS);
    return options.at ? options : tz_flat_child(source, OPERATOR_NEWER_OPTIONS);
}

/* ---- The survey ---- */

typedef struct lack {
    const char *name;
    int uses;
} lack;

typedef struct survey {
    tz_tfl_reader *reader;
    tz_flat_list subgraphs;
    bool *seen;
    TZ_LIST(int64_t) pending;
    TZ_LIST(lack *) lacks;
    tz_table by_name;
} survey;

static tazza_status reach(survey *s, int64_t subgraph) {
    if (subgraph < 0 || subgraph >= s->subgraphs.count)
        return tz_fail(s->reader->err, TAZZA_BAD_MODEL,
                       "subgraph %d is needed, but the file has %d", (int)subgraph,
                       (int)s->subgraphs.count);
    if (!s->seen[subgraph]) TZ_PUSH(s->reader->scratch, s->pending, subgraph);
    s->seen[subgraph] = true;
    return TAZZA_OK;
}

static tazza_status visit(survey *s, tz_flat_table source) {
    tz_tfl_reader *r = s->reader;
    const tz_tfl_operator *op = tz_tfl_operator_of(r, source);
    if (!tz_tfl_spend(r, 256))
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "the model is too large for a file of its size");
    for (int slot = 0; op->calls >> slot; slot++)
        if (op->calls >> slot & 1)
            TZ_TRY(reach(s, tz_flat_int(tz_tfl_options_of(source), slot, TAZZA_INT32, 0)));
    tz_census_note_tflite(op->name);
    if (op->translate) return TAZZA_OK;
    lack *entry = tz_table_get(&s->by_name, op->name, strlen(op->name));
    if (!entry) {
        entry = tz_arena_copy(r->scratch, &(lack){op->name, 0}, 1, sizeof *entry);
        tz_table_put(&s->by_name, op->name, strlen(op->name), entry);
        TZ_PUSH(r->scratch, s->lacks, entry);
    }
    entry->uses++;
    return TAZZA_OK;
}

tazza_status tz_tfl_survey(tz_tfl_reader *r, int64_t subgraph) {
    survey s = {r, tz_flat_children(r->model, MODEL_SUBGRAPHS), .by_name.arena = r->scratch};
    s.seen = TZ_NEW(r->scratch, bool, s.subgraphs.count);
    TZ_TRY(reach(&s, subgraph));
    for (size_t g = 0; g < s.pending.count; g++) {
        const tz_flat_list operators =
            tz_flat_children(tz_flat_item(s.subgraphs, s.pending.items[g]), SUBGRAPH_OPERATORS);
        for (int64_t i = 0; i < operators.count; i++) TZ_TRY(visit(&s, tz_flat_item(operators, i)));
    }
    if (!s.lacks.count) return TAZZA_OK;
    tz_fail(r->err, TAZZA_UNSUPPORTED, "%zu unsupported operator%s:", s.lacks.count,
            s.lacks.count > 1 ? "s" : "");
    for (size_t i = 0; i < s.lacks.count; i++) {
        const lack *entry = s.lacks.items[i];
        tz_explain(r->err, "%s %.100s (%d node%s)", i ? "," : "", entry->name, entry->uses,
                   entry->uses > 1 ? "s" : "");
    }
    tz_explain(r->err, "%s", TZ_IF_LEFT_OUT);
    return TAZZA_UNSUPPORTED;
}
