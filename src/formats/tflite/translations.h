/* The translations that the table of operators names, by the file that has them. */
#ifndef TZ_FORMATS_TFLITE_TRANSLATIONS_H
#define TZ_FORMATS_TFLITE_TRANSLATIONS_H

#include "formats/tflite/emit.h"

/* arithmetic.c */
tz_tfl_translation tz_tfl_plain, tz_tfl_add, tz_tfl_mul, tz_tfl_div, tz_tfl_squared_difference,
    tz_tfl_prelu, tz_tfl_compare, tz_tfl_floor_div, tz_tfl_floor_mod, tz_tfl_atan2,
    tz_tfl_right_shift, tz_tfl_add_n, tz_tfl_select;
/* control.c */
tz_tfl_translation tz_tfl_composite, tz_tfl_if, tz_tfl_while;
/* conversions.c */
tz_tfl_translation tz_tfl_dequantize, tz_tfl_requantize, tz_tfl_fake_quant, tz_tfl_bitcast,
    tz_tfl_real_part, tz_tfl_imaginary_part, tz_tfl_complex_abs, tz_tfl_rfft_2d, tz_tfl_cast;
/* detection.c */
tz_tfl_translation tz_tfl_suppression, tz_tfl_detections;
/* functions.c */
tz_tfl_translation tz_tfl_exp, tz_tfl_log, tz_tfl_sin, tz_tfl_cos, tz_tfl_elu, tz_tfl_gelu,
    tz_tfl_logistic, tz_tfl_tanh, tz_tfl_leaky_relu, tz_tfl_abs, tz_tfl_sqrt, tz_tfl_rsqrt,
    tz_tfl_hard_swish, tz_tfl_relu, tz_tfl_on_reals, tz_tfl_square;
/* image.c */
tz_tfl_translation tz_tfl_resize_bilinear, tz_tfl_resize_nearest, tz_tfl_depth_to_space,
    tz_tfl_space_to_depth, tz_tfl_space_to_batch, tz_tfl_batch_to_space;
/* indexing.c */
tz_tfl_translation tz_tfl_slice, tz_tfl_strided_slice, tz_tfl_reverse, tz_tfl_reverse_sequence,
    tz_tfl_embedding_lookup, tz_tfl_gather, tz_tfl_gather_nd, tz_tfl_where, tz_tfl_unique,
    tz_tfl_bucketize, tz_tfl_scatter_nd, tz_tfl_sparse_to_dense, tz_tfl_segments,
    tz_tfl_update_slice, tz_tfl_matrix_diag, tz_tfl_matrix_set_diag;
/* lstm.c */
tz_tfl_translation tz_tfl_lstm, tz_tfl_sequence_lstm, tz_tfl_bidirectional_lstm;
/* pools.c */
tz_tfl_translation tz_tfl_max_pool, tz_tfl_average_pool, tz_tfl_l2_pool;
/* products.c */
tz_tfl_translation tz_tfl_conv, tz_tfl_depthwise_conv, tz_tfl_conv_3d, tz_tfl_transpose_conv,
    tz_tfl_transpose_conv_3d, tz_tfl_transpose_conv_bias, tz_tfl_fully_connected,
    tz_tfl_batch_matmul;
/* recurrence.c */
tz_tfl_translation tz_tfl_rnn, tz_tfl_sequence_rnn, tz_tfl_bidirectional_rnn, tz_tfl_svdf;
/* reductions.c */
tz_tfl_translation tz_tfl_reduce, tz_tfl_product, tz_tfl_sum, tz_tfl_mean, tz_tfl_arg_extreme,
    tz_tfl_top_k, tz_tfl_cumsum, tz_tfl_softmax, tz_tfl_log_softmax, tz_tfl_l2_normalize,
    tz_tfl_local_response;
/* shapes.c */
tz_tfl_translation tz_tfl_with_sizes, tz_tfl_identity, tz_tfl_shape_of, tz_tfl_rank_of,
    tz_tfl_broadcast_args, tz_tfl_reshape, tz_tfl_squeeze, tz_tfl_permute, tz_tfl_concatenate,
    tz_tfl_pack, tz_tfl_split, tz_tfl_split_v, tz_tfl_unpack, tz_tfl_pad, tz_tfl_mirror_pad,
    tz_tfl_fill, tz_tfl_zeros_like, tz_tfl_one_hot, tz_tfl_random;
/* variables.c */
tz_tfl_translation tz_tfl_var_handle, tz_tfl_read_variable, tz_tfl_assign_variable,
    tz_tfl_call_once;

#endif
