/* The pieces from which every attention operator is composed. */
#ifndef TZ_OPS_NN_ATTEND_H
#define TZ_OPS_NN_ATTEND_H

#include "ops/nn/compose.h"

/* [batch, length, heads * size] to [batch, heads, length, size], and back. */
tz_value *tz_emit_split_heads(tz_builder *b, tz_value *x, tz_value *heads);
tz_value *tz_emit_merge_heads(tz_builder *b, tz_value *x);

/* Numbered as Attention's qk_matmul_output_mode. */
typedef enum tz_score_stage {
    TZ_SCORES_SCALED,
    TZ_SCORES_CAPPED,
    TZ_SCORES_MASKED,
    TZ_SCORES_NORMALIZED,
} tz_score_stage;

typedef struct tz_attention {
    /* [batch, heads, length, size]. Neighbouring query heads may share a key and value head. */
    tz_value *query, *key, *value;
    tz_value *mask;        /* added to the scores [batch, heads, queries, keys]; or NULL */
    tz_value *sink;        /* one more score, with no value, for each head or for all; or NULL */
    const tz_attr *scale;  /* NULL for 1 / sqrt(size) */
    double softcap;        /* applied if positive */
    tazza_dtype precision; /* the scores are float64 if this or the query is, else float32 */
    bool zero_masked_rows; /* a query that the mask hides every key from gives zeros, not NaN */
    /* Sees the scores at each stage, and returns them or others. NULL lets back ends fuse it all.
     */
    tz_value *(*visit)(tz_builder *b, const tz_node *node, tz_score_stage stage, tz_value *scores);
    const tz_node *node;
} tz_attention;

/* [batch, heads, queries, value size], of the query's type. */
tz_value *tz_emit_attention(tz_builder *b, const tz_attention *attention);

/* Which keys a query may see, by position. */
typedef struct tz_visibility {
    tz_value *queries, *keys; /* how many there are */
    tz_value *offset;         /* the first query's position: int64 [1] or [batch], or NULL for 0 */
    tz_value *valid;       /* likewise the number of keys that are not padding, or NULL for all */
    int64_t before, after; /* how far a query sees each way; negative for no bound */
} tz_visibility;

/* `mask` (or zeros, if NULL) with -infinity where a key is out of sight; `mask` if none is. */
tz_value *tz_emit_hide(tz_builder *b, tz_value *mask, const tz_visibility *visibility);
/* Extends the last axis of a float mask to `keys` with -infinity, if it is shorter. */
tz_value *tz_emit_pad_mask(tz_builder *b, tz_value *mask, tz_value *keys);

/* offset + 0, 1, ... as [1 or batch, length], for an offset as in tz_visibility. */
tz_value *tz_emit_positions(tz_builder *b, tz_value *offset, tz_value *length);

/* Turns pairs of the first elements of each head by angles, given as [batch, length, pairs]. */
typedef struct tz_rotation {
    tz_value *cos, *sin;
    tz_value *pairs; /* a size; NULL for half of the head */
    bool interleaved;
} tz_rotation;

/* `x` is [batch, heads, length, size] if `heads` is NULL, else [batch, length, heads * size]. */
tz_value *tz_emit_rotation(tz_builder *b, tz_value *x, tz_value *heads,
                           const tz_rotation *rotation);

#endif
