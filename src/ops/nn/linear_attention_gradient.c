/* LinearAttention's gradient is that of the Scan which it comes to. */
#include "ops/control/nest.h"
#include "ops/nn/gradients.h"

enum { QUERY, KEY, VALUE, PAST, DECAY, BETA };

/* An input of [batch, steps, heads * size] as [batch, steps, states, rows, size], where each head
 * is repeated as often as it takes to give each state its rows. */
static tz_value *emit_heads(tz_grad *g, int input, int64_t heads, int64_t states, int64_t rows) {
    tz_builder *b = g->b;
    if (!g->in[input]) return NULL;
    tz_value *x = tz_emit_as(b, g->in[input], tz_working_type(g->in[QUERY]->fact->dtype));
    tz_value *leading = tz_sizes_of(g, x, tz_axes_between(0, 2));
    tz_value *size = tz_with(g, "Div", g->size(g, x, 2), (double)heads);
    x = tz_emit_reshape(b, x, TZ_IN(leading, TZ_INTS(b, heads, 1), size));
    x = tz_binary(g, "Expand", x, TZ_INTS(b, states * rows / heads, 1));
    return tz_emit_reshape(b, x, TZ_IN(leading, TZ_INTS(b, states, rows), size));
}

static tz_value *transposed(tz_grad *g, tz_value *x) {
    return tz_unary(g, "Transpose perm=[0,1,3,2]", x);
}

static tz_value *emit_update(tz_nest *nest, tz_value *state, int64_t keys, int64_t states) {
    tz_grad *outer = nest->outer, *g = nest->g;
    tz_value *key = tz_nest_scan(nest, emit_heads(outer, KEY, keys, states, 1), 1, false);
    tz_value *line = tz_nest_scan(nest, emit_heads(outer, VALUE, states, states, 1), 1, false);
    tz_value *decay = tz_nest_scan(nest, emit_heads(outer, DECAY, states, states, 1), 1, false);
    tz_value *beta = tz_nest_scan(nest, emit_heads(outer, BETA, 1, 1, 1), 1, false);
    if (decay) state = tz_mul(g, state, transposed(g, tz_unary(g, "Exp", decay)));
    if (beta)
        line = tz_mul(g, tz_unary(g, "Transpose perm=[0,3,1,2]", beta),
                      tz_sub(g, line, tz_binary(g, "MatMul", key, state)));
    return tz_add(g, state, tz_mul(g, transposed(g, key), line));
}

void tz_linear_attention_gradient(tz_grad *g) {
    tz_builder *b = g->b;
    const int64_t queries = tz_attr_int(g->node, "q_num_heads"),
                  keys = tz_attr_int(g->node, "kv_num_heads");
    const int64_t values = tz_attr_int(g->node, "v_num_heads"), states = values ? values : keys;
    const tazza_dtype dtype = tz_working_type(g->in[QUERY]->fact->dtype);
    tz_value *query = emit_heads(g, QUERY, queries, states, values ? 1 : queries / keys);
    const double scale = tz_attr_float(g->node, "scale");
    query = scale != 0
                ? tz_emit_scaled(b, query, scale)
                : tz_div(g, query, tz_unary(g, "Sqrt", tz_count_of(g, g->out[1], 1U << 2, dtype)));

    tz_nest nest = tz_nest_start(g);
    tz_value *past = tz_emit_as(b, g->in[PAST] ? g->in[PAST] : tz_zeros_like(g, g->out[1]), dtype);
    tz_value *state = emit_update(&nest, tz_nest_carry(&nest, past), keys, states);
    tz_nest_next(&nest, state);
    tz_nest_stack(&nest, tz_binary(nest.g, "MatMul", tz_nest_scan(&nest, query, 1, false), state),
                  1, false);
    tz_nest_stack(&nest, g->dout[2] ? state : NULL, 1, false);
    tz_value **results = tz_nest_emit_scan(&nest);
    for (int i = 0; i < 3; i++) {
        if (!g->dout[i]) continue;
        tz_value *same = results[i < 2 ? 1 - i : i];
        g->add(g, tz_reshaped(g, same, g->out[i]), g->dout[i]);
    }
}
