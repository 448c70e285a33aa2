#include "ops/sequence/gradient.h"

#include "ops/derivatives.h"
#include "ops/sequence/containers.h"

static const char unknown_items[] = "of a list whose items only a run knows";

static int64_t length_of(const tz_value *list) {
    return list->fact->kind == TZ_FACT_LIST ? list->fact->length : TZ_UNKNOWN;
}

/* Counted from the front; negative unless it is known. */
static int64_t position_in(const tz_value *list, const tz_value *position) {
    const tz_dim given = tz_only_element(position->fact);
    if (!tz_dim_is_const(given)) return -1;
    return given.value < 0 ? given.value + length_of(list) : given.value;
}

static tz_value *emit_piece(tz_grad *g, const tz_node *split, int64_t index) {
    tz_builder *b = g->b;
    tz_value *x = split->inputs[0], *sizes = tz_emit_as(b, tz_input(split, 1), TAZZA_INT64);
    const int axis = (int)tz_attr_int(split, "axis");
    if (x->fact->rank == TZ_UNKNOWN || (sizes && sizes->fact->rank == TZ_UNKNOWN)) return NULL;
    tz_value *bounds[2];
    for (int i = 0; i < 2; i++) {
        bounds[i] = TZ_INTS(b, index + i);
        if (sizes && sizes->fact->rank)
            bounds[i] =
                tz_unary(g, "ReduceSum", tz_emit_slice(b, sizes, 0, TZ_INTS(b, 0), bounds[i]));
        else if (sizes)
            bounds[i] = tz_mul(g, bounds[i], sizes);
    }
    tz_value *piece = tz_emit_slice(b, x, axis, bounds[0], bounds[1]);
    if (sizes || tz_attr_int(split, "keepdims")) return piece;
    return tz_binary(g, "Squeeze", piece, TZ_INTS(b, axis));
}

/* NULL if it cannot be told. */
static tz_value *find_item(tz_grad *g, const tz_value *list, int64_t index) {
    for (const tz_node *node; index >= 0 && (node = list->producer); list = node->inputs[0]) {
        if (node->op == &tz_op_sequence_construct)
            return index < node->input_count ? node->inputs[index] : NULL;
        if (node->op == &tz_op_split_to_sequence) return emit_piece(g, node, index);
        if (node->op == &tz_op_identity) continue;
        const bool inserts = node->op == &tz_op_sequence_insert;
        if (!inserts && node->op != &tz_op_sequence_erase) break;
        const tz_value *position = tz_input(node, 1 + inserts);
        const int64_t place = position ? position_in(node->inputs[0], position)
                                       : length_of(node->inputs[0]) - !inserts;
        if (place < 0) break;
        if (inserts && index == place) return node->inputs[1];
        if (index >= place) index += inserts ? -1 : 1;
    }
    return NULL;
}

void tz_sequence_at_gradient(tz_grad *g) {
    tz_value *item = find_item(g, g->in[0], position_in(g->in[0], g->in[1]));
    if (item)
        g->add(g, item, tz_reshaped(g, g->dout[0], item));
    else
        g->refuse(g, unknown_items);
}

void tz_concat_from_sequence_gradient(tz_grad *g) {
    const int count = (int)tz_max(length_of(g->in[0]), 0);
    tz_value **items = TZ_NEW(g->b->arena, tz_value *, count);
    bool known = count > 0;
    for (int i = 0; known && i < count; i++) {
        known = (items[i] = find_item(g, g->in[0], i)) != NULL;
        if (known && tz_attr_int(g->node, "new_axis"))
            items[i] =
                tz_binary(g, "Unsqueeze", items[i], TZ_INTS(g->b, tz_attr_int(g->node, "axis")));
    }
    if (known)
        tz_grad_as(g,
                   tz_emit_with(g->b, &tz_op_concat, (tz_inputs){items, count}, g->node, "axis"));
    else
        g->refuse(g, unknown_items);
}

void tz_list_gradient(tz_grad *g) { g->refuse(g, unknown_items); }
