/* TfIdfVectorizer. */
#include "base/table.h"
#include "ops/shape/common.h"

/* The n-grams of the attributes: all those of one token, then those of two, and so on. */
typedef struct pool {
    const tz_attr *tokens, *weights;
    const int64_t *starts, *columns;
    int64_t lengths, count; /* of `starts` and of `columns` */
} pool;

static pool pool_of(const tz_node *node, tazza_dtype dtype) {
    pool p = {.tokens = tz_attr_find(node, dtype == TAZZA_STRING ? "pool_strings" : "pool_int64s"),
              .weights = tz_attr_find(node, "weights")};
    if (p.weights && !p.weights->count) p.weights = NULL;
    p.starts = tz_attr_ints(node, "ngram_counts", &p.lengths);
    p.columns = tz_attr_ints(node, "ngram_indexes", &p.count);
    return p;
}

/* Where the n-grams of `length` tokens end. */
static int64_t end_of(const pool *p, int64_t length) {
    return length < p->lengths ? p->starts[length] : p->tokens->count;
}

static tazza_status check_pool(tz_infer *cx, const pool *p) {
    if (!p->tokens)
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "the input is %s, but there is no pool of those",
                             tz_show(cx->in[0]).text);
    int64_t count = 0;
    for (int64_t length = 1; length <= p->lengths; length++) {
        const int64_t begin = p->starts[length - 1], end = end_of(p, length);
        if (begin < 0 || begin > end || end > p->tokens->count || (end - begin) % length)
            return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                                 "ngram_counts does not mark out whole %" PRId64
                                 "-grams in a pool of %" PRId64 " tokens",
                                 length, p->tokens->count);
        count += (end - begin) / length;
    }
    if (count <= p->count && (!p->weights || p->weights->count == p->count)) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                         "ngram_indexes, and weights if given, need an entry for each of %" PRId64
                         " n-grams",
                         count);
}

static tazza_status tf_idf_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    const pool p = pool_of(cx->node, x->dtype);
    TZ_TRY(tz_infer_rank(cx, 0, 0, 2));
    TZ_TRY(check_pool(cx, &p));
    const int64_t shortest = tz_attr_int(cx->node, "min_gram_length");
    if (shortest < 1 || shortest > tz_attr_int(cx->node, "max_gram_length") ||
        tz_attr_int(cx->node, "max_skip_count") < 0)
        return tz_infer_fail(
            cx, TAZZA_BAD_MODEL,
            "expected 1 <= min_gram_length <= max_gram_length, and 0 <= max_skip_count");
    int64_t width = 0;
    for (int64_t i = 0; i < p.count; i++) {
        if (p.columns[i] < 0 || p.columns[i] >= TZ_MAX_BYTES)
            return tz_infer_fail(cx, TAZZA_BAD_MODEL, "ngram_indexes holds %" PRId64, p.columns[i]);
        width = tz_max(width, p.columns[i] + 1);
    }
    const tz_dim dims[] = {x->rank == 2 ? x->dims[0] : tz_dim_of(1), tz_dim_of(width)};
    return tz_infer_tensor(cx, 0, TAZZA_FLOAT32, x->rank == 2 ? 2 : 1, dims + (x->rank != 2));
}

/* A sequence of tokens that starts some n-gram of the pool. */
typedef struct prefix {
    const int64_t *column; /* if it is a whole n-gram */
} prefix;

/* Its table takes a prefix and a token to the longer prefix. */
typedef struct trie {
    tz_table table;
    tz_text key;
} trie;

/* NULL `from` is the empty prefix. `token` is a tazza_string or an int64_t. */
static prefix *extend(trie *t, const prefix *from, const void *token, bool is_string, bool adding) {
    const tazza_string bytes =
        is_string ? *(const tazza_string *)token : (tazza_string){token, sizeof(int64_t)};
    const uintptr_t parent = (uintptr_t)from;
    t->key.size = 0;
    tz_text_add_bytes(&t->key, &parent, sizeof parent);
    if (bytes.size) tz_text_add_bytes(&t->key, bytes.data, bytes.size);
    prefix *found = tz_table_get(&t->table, t->key.data, t->key.size);
    if (found || !adding) return found;
    found = TZ_NEW(t->table.arena, prefix, 1);
    tz_table_put(&t->table, t->key.data, t->key.size, found);
    return found;
}

static trie make_trie(const tz_call *call, const pool *p) {
    const bool is_string = p->tokens->type == TZ_ATTR_STRINGS;
    const int64_t shortest = tz_attr_int(call->node, "min_gram_length");
    const int64_t longest = tz_min(tz_attr_int(call->node, "max_gram_length"), p->lengths);
    trie t = {.table.arena = call->scratch, .key.arena = call->scratch};
    const int64_t *column = p->columns;
    for (int64_t length = 1; length <= longest; length++) {
        for (int64_t at = p->starts[length - 1]; at < end_of(p, length); at += length, column++) {
            prefix *gram = NULL;
            for (int64_t i = at; length >= shortest && i < at + length; i++) {
                const void *token = &p->tokens->ints[i];
                if (is_string) token = &p->tokens->strings[i];
                gram = extend(&t, gram, token, is_string, true);
            }
            if (gram) gram->column = column;
        }
    }
    return t;
}

/* Counts the n-grams whose tokens lie `step` apart in a row. */
static void count_grams(trie *t, const tz_data *row, int64_t step, float *counts) {
    for (int64_t first = 0; first < row->count; first++) {
        const prefix *gram = NULL;
        for (int64_t i = first; i < row->count; i += step) {
            gram = extend(t, gram, tz_element(row, i), row->dtype == TAZZA_STRING, false);
            if (!gram) break;
            /* A single token is the same at every step, and counts once. */
            if (gram->column && (step == 1 || i > first)) counts[*gram->column]++;
        }
    }
}

static void weigh(const tz_call *call, const pool *p, int64_t width) {
    if (tz_attr_is(call->node, "mode", "TF")) return;
    const bool presence = tz_attr_is(call->node, "mode", "IDF");
    float *weights = TZ_NEW(call->scratch, float, width), *y = call->out[0]->data;
    for (int64_t i = 0; i < p->count; i++)
        weights[p->columns[i]] = p->weights ? p->weights->floats[i] : 1;
    for (int64_t i = 0; i < call->out[0]->count; i++)
        if (y[i] > 0) y[i] = (presence ? 1 : y[i]) * weights[i % width];
}

static tazza_status tf_idf_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    const pool p = pool_of(call->node, x->dtype);
    const int64_t width = y->dims[y->rank - 1], rows = y->count / width, length = x->count / rows;
    const int64_t skips = tz_min(tz_attr_int(call->node, "max_skip_count"), length);
    tz_data tokens = *x;
    if (x->dtype == TAZZA_INT32)
        tokens = tz_tensor_view(TAZZA_INT64, x->rank, x->dims, tz_widen_i64(call->scratch, x));
    trie t = make_trie(call, &p);
    memset(y->data, 0, tz_bytes(y));
    for (int64_t r = 0; r < rows; r++) {
        const tz_data row =
            tz_tensor_view(tokens.dtype, 1, &length, tz_element(&tokens, r * length));
        for (int64_t skip = 0; skip <= skips; skip++)
            count_grams(&t, &row, skip + 1, tz_element(y, r * width));
    }
    weigh(call, &p, width);
    return TAZZA_OK;
}

const tz_op tz_op_tf_idf_vectorizer = {
    .name = "TfIdfVectorizer",
    .schema = "(X: string|int32|int64) -> (Y: float32)",
    .attributes = "max_gram_length: int, max_skip_count: int, min_gram_length: int, "
                  "mode: string (TF|IDF|TFIDF), ngram_counts: ints, ngram_indexes: ints, "
                  "pool_int64s?: ints, pool_strings?: strings, weights?: floats",
    .doc = "Counts the pool's n-grams in each row of tokens, with up to max_skip_count tokens "
           "skipped evenly, in the columns that ngram_indexes gives. Mode TF gives the counts, IDF "
           "the weights of those found, and TFIDF the products.",
    .infer = tf_idf_infer,
    .reference = tf_idf_reference,
};
