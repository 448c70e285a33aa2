#include "ops/nn/expect.h"
#include "ops/nn/gradients.h"

#include <math.h>
#include <string.h>

enum { IN_QUERY, IN_KEY, IN_VALUE, IN_PAST, IN_DECAY, IN_BETA };

typedef struct heads {
    int64_t query, key, state, output;
} heads;

static heads count_heads(const tz_node *node) {
    int64_t query = tz_attr_int(node, "q_num_heads"), key = tz_attr_int(node, "kv_num_heads");
    int64_t value = tz_attr_int(node, "v_num_heads");
    return (heads){query, key, value ? value : key, value ? value : query};
}

static tazza_status check_attributes(tz_infer *cx) {
    int64_t query = 1, key = 1, value = 0;
    TZ_TRY(tz_expect_count(cx, "q_num_heads", 1, &query));
    TZ_TRY(tz_expect_count(cx, "kv_num_heads", 1, &key));
    TZ_TRY(tz_expect_count(cx, "v_num_heads", 0, &value));
    if (query % key || value % key || (value && query != key))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "%lld key heads cannot serve %lld query heads with v_num_heads=%lld",
                             (long long)key, (long long)query, (long long)value);
    const char *rule = tz_attr_string(cx->node, "update_rule");
    bool gated = strstr(rule, "gated"), delta = strstr(rule, "delta");
    if (gated != (cx->in[IN_DECAY] != NULL) || delta != (cx->in[IN_BETA] != NULL))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL, "update_rule %s takes %s decay and %s beta", rule,
                             gated ? "a" : "no", delta ? "a" : "no");
    return TAZZA_OK;
}

/* Checks an input of [batch, steps, count * size], and gives the size. */
static tazza_status infer_head_size(tz_infer *cx, int input, const char *name, tz_dim *dims,
                                    int64_t count, tz_dim *size) {
    dims[2] = tz_dim_unknown();
    TZ_TRY(tz_expect_shape(cx, cx->in[input], name, 3, dims));
    if (tz_dim_is_const(dims[2]) && (!dims[2].value || dims[2].value % count))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "cannot divide the %s %s into %lld heads", name,
                             tz_show(cx->in[input]).text, (long long)count);
    *size = tz_dim_floor_div(cx->arena, dims[2], tz_dim_of(count));
    return TAZZA_OK;
}

/* Checks an input of [batch, steps, one] or [batch, steps, other]. */
static tazza_status check_either(tz_infer *cx, int input, const char *name, tz_dim *dims,
                                 tz_dim one, tz_dim other) {
    dims[2] = tz_dim_unknown();
    TZ_TRY(tz_expect_shape(cx, cx->in[input], name, 3, dims));
    if (tz_dim_conflicts(cx->arena, dims[2], one) && tz_dim_conflicts(cx->arena, dims[2], other))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is %s, expected a last size of %s or %s",
                             name, tz_show(cx->in[input]).text, tz_show_dim(one).text,
                             tz_show_dim(other).text);
    return TAZZA_OK;
}

static tazza_status linear_attention_infer(tz_infer *cx) {
    TZ_TRY(check_attributes(cx));
    tz_arena *arena = cx->arena;
    heads h = count_heads(cx->node);
    tz_dim dims[3] = {tz_dim_unknown(), tz_dim_unknown()}, count = tz_dim_of(h.state);
    tz_dim key_size = {0}, value_size = {0};
    TZ_TRY(infer_head_size(cx, IN_QUERY, "query", dims, h.query, &key_size));
    dims[2] = tz_dim_mul(arena, key_size, tz_dim_of(h.key));
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_KEY], "key", 3, dims));
    TZ_TRY(infer_head_size(cx, IN_VALUE, "value", dims, h.state, &value_size));
    TZ_TRY(check_either(cx, IN_DECAY, "decay", dims, count, tz_dim_mul(arena, count, key_size)));
    TZ_TRY(check_either(cx, IN_BETA, "beta", dims, count, tz_dim_of(1)));
    tz_dim state[] = {dims[0], count, key_size, value_size};
    TZ_TRY(tz_expect_shape(cx, cx->in[IN_PAST], "past_state", 4, state));

    tazza_dtype state_type = cx->in[cx->in[IN_PAST] ? IN_PAST : IN_QUERY]->dtype;
    dims[2] = tz_dim_mul(arena, state[3], tz_dim_of(h.output));
    TZ_TRY(tz_infer_tensor(cx, 0, cx->in[IN_QUERY]->dtype, 3, dims));
    TZ_TRY(tz_infer_tensor(cx, 1, state_type, 4, state));
    if (!tz_output(cx->node, 2)) return TAZZA_OK;
    return tz_infer_tensor(cx, 2, state_type, 5,
                           (tz_dim[]){dims[0], dims[1], count, state[2], state[3]});
}

/* One head's matrix, with a row for each element of a key. */
typedef struct memory {
    const tz_call *call;
    heads heads;
    int64_t rows, columns;
    double scale, *state, *line;
} memory;

/* line = vector * state, where the vector is head `index` of all those in `vectors`. */
static void recall(const memory *m, const tz_data *vectors, int64_t index) {
    memset(m->line, 0, (size_t)m->columns * sizeof(double));
    for (int64_t i = 0; i < m->rows; i++) {
        double weight = tz_get_f64(vectors, index * m->rows + i);
        for (int64_t j = 0; j < m->columns; j++)
            m->line[j] += weight * m->state[i * m->columns + j];
    }
}

static void update(const memory *m, int64_t token, int64_t head) {
    const tz_data *const *in = m->call->in;
    const tz_data *decay = in[IN_DECAY], *beta = in[IN_BETA];
    int64_t index = token * m->heads.state + head, key = index / (m->heads.state / m->heads.key);
    for (int64_t i = 0; decay && i < m->rows; i++) {
        bool per_head = decay->dims[2] == m->heads.state;
        double kept = exp(tz_get_f64(decay, per_head ? index : index * m->rows + i));
        for (int64_t j = 0; j < m->columns; j++) m->state[i * m->columns + j] *= kept;
    }
    if (beta) recall(m, in[IN_KEY], key);
    double rate = beta ? tz_get_f64(beta, beta->dims[2] == 1 ? token : index) : 1;
    for (int64_t j = 0; j < m->columns; j++)
        m->line[j] =
            rate * (tz_get_f64(in[IN_VALUE], index * m->columns + j) - (beta ? m->line[j] : 0));
    for (int64_t i = 0; i < m->rows; i++) {
        double weight = tz_get_f64(in[IN_KEY], key * m->rows + i);
        for (int64_t j = 0; j < m->columns; j++)
            m->state[i * m->columns + j] += weight * m->line[j];
    }
}

static void answer(const memory *m, int64_t token, int64_t head) {
    int64_t readers = m->heads.output / m->heads.state;
    int64_t first = (token * m->heads.state + head) * readers;
    for (int64_t index = first; index < first + readers; index++) {
        recall(m, m->call->in[IN_QUERY], index / (m->heads.output / m->heads.query));
        for (int64_t j = 0; j < m->columns; j++)
            tz_set_f64(m->call->out[0], index * m->columns + j, m->scale * m->line[j]);
    }
}

static void store(const memory *m, const tz_data *states, int64_t index) {
    int64_t size = m->rows * m->columns;
    for (int64_t i = 0; states && i < size; i++) tz_set_f64(states, index * size + i, m->state[i]);
}

static tazza_status linear_attention_reference(const tz_call *call) {
    const tz_data *query = call->in[IN_QUERY], *past = call->in[IN_PAST];
    memory m = {call, count_heads(call->node), .scale = tz_attr_float(call->node, "scale")};
    m.rows = query->dims[2] / m.heads.query;
    m.columns = call->in[IN_VALUE]->dims[2] / m.heads.state;
    int64_t size = m.rows * m.columns, steps = query->dims[1];
    if (m.scale == 0) m.scale = 1 / sqrt((double)m.rows);
    m.state = TZ_NEW(call->scratch, double, size);
    m.line = TZ_NEW(call->scratch, double, m.columns);
    for (int64_t index = 0; index < query->dims[0] * m.heads.state; index++) {
        int64_t first = index / m.heads.state * steps, head = index % m.heads.state;
        for (int64_t i = 0; i < size; i++)
            m.state[i] = past ? tz_get_f64(past, index * size + i) : 0;
        for (int64_t token = first; token < first + steps; token++) {
            update(&m, token, head);
            answer(&m, token, head);
            store(&m, call->out[2], token * m.heads.state + head);
        }
        store(&m, call->out[1], index);
    }
    return TAZZA_OK;
}

/* Each product with a state takes the key size for every element of a value or an output. */
static tz_dim linear_attention_multiply_adds(tz_arena *arena, const tz_node *node) {
    tz_dim values = tz_dim_product(arena, node->inputs[IN_VALUE]->fact->dims, 3);
    tz_dim count =
        tz_dim_add(arena, tz_dim_product(arena, node->outputs[0]->fact->dims, 3), values);
    if (tz_input(node, IN_BETA)) count = tz_dim_add(arena, count, values);
    return tz_dim_mul(arena, count, node->outputs[1]->fact->dims[2]);
}

const tz_op tz_op_linear_attention = {
    .name = "LinearAttention",
    .schema = "(query: T, key: T, value: T, past_state?: S, decay?: T, beta?: T) -> "
              "(output: T, present_state: S, states?: S); T: float; S: float",
    .attributes = "q_num_heads: int, kv_num_heads: int, v_num_heads: int = 0, scale: float = 0, "
                  "update_rule: string = gated_delta (linear|gated|delta|gated_delta), "
                  "chunk_size: int = 64",
    .doc =
        "Attention as a recurrence over inputs of [batch, steps, heads * size]. Each head keeps "
        "a matrix S. A step scales it by exp(decay) (the gated rules), adds the outer product "
        "of k with v, or with beta * (v - k S) (the delta rules), and gives scale * q S. A scale "
        "of 0 means 1 / sqrt(key size). `states` holds S after every step.",
    .flags = TZ_OP_ANY_RANK,
    .infer = linear_attention_infer,
    .reference = linear_attention_reference,
    .multiply_adds = linear_attention_multiply_adds,
    .gradient = TZ_GRADIENT(tz_linear_attention_gradient),
};
