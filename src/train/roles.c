/* Telling weights from the other floats of a model: by what reads them and, where that leaves it
 * open, by how the file has them. */
#include <math.h>
#include <string.h>

#include "ops/ops.h"
#include "train/stored.h"

/* How a value is read, directly or after it has only been moved about. */
enum {
    REACHES_OUTPUT = 1 << 0,
    AS_SETTING = 1 << 1,
    AS_STATISTIC = 1 << 2,
    AS_PARAMETER = 1 << 3, /* by a layer that exists to have one */
    AS_BOUND = 1 << 4,     /* a setting if it is one number */
    AS_STATE = 1 << 5,     /* a setting if it is all one number */
    AS_NOTHING = 1 << 6,   /* only for its type or shape */
};

#define FROM(input) (~0U << (input))

static const struct {
    const tz_op *op;
    unsigned use;
    uint32_t inputs;
} slots[] = {
    {&tz_op_batch_normalization, AS_STATISTIC, FROM(3)},

    {&tz_op_clip, AS_SETTING, FROM(1)},
    {&tz_op_dequantize_linear, AS_SETTING, FROM(1)},
    {&tz_op_dropout, AS_SETTING, FROM(1)},
    {&tz_op_group_query_attention, AS_SETTING, FROM(7)},
    {&tz_op_max_roi_pool, AS_SETTING, FROM(1)},
    {&tz_op_ms_dequantize_linear, AS_SETTING, FROM(1)},
    {&tz_op_ms_quantize_linear, AS_SETTING, FROM(1)},
    {&tz_op_ms_rotary_embedding, AS_SETTING, FROM(1)},
    {&tz_op_mat_mul_n_bits, AS_SETTING, TZ_INPUT(2) | TZ_INPUT(3)},
    {&tz_op_negative_log_likelihood_loss, AS_SETTING, FROM(1)},
    {&tz_op_one_hot, AS_SETTING, FROM(0)},
    {&tz_op_pad, AS_SETTING, FROM(1)},
    {&tz_op_quantize_linear, AS_SETTING, FROM(1)},
    {&tz_op_range, AS_SETTING, FROM(0)},
    {&tz_op_resize, AS_SETTING, FROM(1)},
    {&tz_op_roi_align, AS_SETTING, FROM(1)},
    {&tz_op_rotary_embedding, AS_SETTING, FROM(1)},
    {&tz_op_softmax_cross_entropy_loss, AS_SETTING, FROM(1)},
    {&tz_op_stft, AS_SETTING, FROM(1)},

    {&tz_op_batch_normalization, AS_PARAMETER, FROM(1)},
    {&tz_op_conv, AS_PARAMETER, FROM(1)},
    {&tz_op_conv_transpose, AS_PARAMETER, FROM(1)},
    {&tz_op_gemm, AS_PARAMETER, FROM(0)},
    {&tz_op_instance_normalization, AS_PARAMETER, FROM(1)},
    {&tz_op_matmul, AS_PARAMETER, FROM(0)},
    {&tz_op_prelu, AS_PARAMETER, FROM(1)},

    {&tz_op_max, AS_BOUND, FROM(0)},
    {&tz_op_min, AS_BOUND, FROM(0)},
    {&tz_op_pow, AS_BOUND, FROM(1)},
    {&tz_op_where, AS_BOUND, FROM(1)},

    {&tz_op_gru, AS_STATE, TZ_INPUT(5)},
    {&tz_op_lstm, AS_STATE, TZ_INPUT(5) | TZ_INPUT(6)},
    {&tz_op_rnn, AS_STATE, TZ_INPUT(5)},

    {&tz_op_cast_like, AS_NOTHING, FROM(1)},
    {&tz_op_eye_like, AS_NOTHING, FROM(0)},
    {&tz_op_random_normal_like, AS_NOTHING, FROM(0)},
    {&tz_op_random_uniform_like, AS_NOTHING, FROM(0)},
};

static bool is_bias(const tz_node *node, int input) {
    const tz_node *other = node->op == &tz_op_add ? node->inputs[!input]->producer : NULL;
    return other && (other->op == &tz_op_matmul || other->op == &tz_op_gemm ||
                     other->op == &tz_op_conv || other->op == &tz_op_conv_transpose);
}

/* `later` is how the node's outputs are read. */
static unsigned use_of(const tz_node *node, int input, unsigned later) {
    const tz_op *op = node->op;
    if (tz_mask_has(op->shape_inputs, input)) return AS_SETTING;
    if (op->flags & TZ_OP_SHAPE_ONLY) return 0;
    for (size_t i = 0; i < TZ_COUNT(slots); i++) {
        if (slots[i].op != op || !tz_mask_has(slots[i].inputs, input)) continue;
        return slots[i].use == AS_NOTHING ? 0 : slots[i].use | (later & REACHES_OUTPUT);
    }
    if (tz_mask_has(op->moved_inputs, input) || op->flags & TZ_OP_VIEW || op == &tz_op_cast ||
        op == &tz_op_cast_like)
        return later;
    return (later & REACHES_OUTPUT) | (is_bias(node, input) ? AS_PARAMETER : 0);
}

/* By the id of each value. */
static const unsigned *find_uses(tz_arena *arena, const tz_graph *graph) {
    unsigned *uses = TZ_NEW(arena, unsigned, graph->value_count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        uses[graph->outputs.items[i].value->id] = REACHES_OUTPUT;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tz_node *node = graph->nodes.items[n];
        const int own = node->input_count - node->capture_count;
        unsigned later = 0;
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i]) later |= uses[node->outputs[i]->id];
        for (int i = 0; i < own; i++)
            if (node->inputs[i]) uses[node->inputs[i]->id] |= use_of(node, i, later);
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++) {
            const unsigned *inside = find_uses(arena, inner);
            const tz_port *captures =
                inner->inputs.items + inner->inputs.count - node->capture_count;
            for (int i = 0; i < node->capture_count; i++)
                uses[node->inputs[own + i]->id] |= inside[captures[i].value->id];
        }
    }
    return uses;
}

static bool starts_with(const char *text, const char *start) {
    return !strncmp(text, start, strlen(start));
}

/* The names that PyTorch's newer exporter gives to what it has folded. */
static bool is_folded(const char *name) {
    static const char *const stems[] = {"val",           "zeros",
                                        "ones",          "full",
                                        "zeros_like",    "ones_like",
                                        "full_like",     "new_zeros",
                                        "new_ones",      "expand",
                                        "scalar_tensor", "scalar_tensor_default",
                                        "_to_copy",      "convert_element_type_default",
                                        "lifted_tensor"};
    for (size_t i = 0; i < TZ_COUNT(stems); i++) {
        const char *rest = starts_with(name, stems[i]) ? name + strlen(stems[i]) : NULL;
        if (rest && !rest[strspn(rest, "_0123456789")]) return true;
    }
    return false;
}

/* Exporters store the numbers of formulas as they store weights, under names that they make up. */
static bool is_made_up(const char *name) {
    return strpbrk(name, "/:") || !name[strspn(name, "0123456789")] || strcasestr(name, "const") ||
           starts_with(name, "tazza_") || !strcasecmp(name, "eps") || strcasestr(name, "epsilon");
}

/* Of attention, which has 0 where a position may be seen. */
static bool is_mask(const tz_data *data) {
    bool hides = false;
    for (int64_t i = 0; i < data->count; i++) {
        const double element = tz_get_f64(data, i);
        if (isfinite(element) && element != 0 && element > -1e4) return false;
        hides |= element != 0;
    }
    return hides;
}

/* As a variable is saved: an input with a default, and an output with its next value. */
static bool is_carried(const tz_graph *graph, const tz_value *value) {
    for (size_t i = 0; !value->constant && value->name && i < graph->outputs.count; i++) {
        const char *name = graph->outputs.items[i].name;
        if (starts_with(name, value->name) && !strcmp(name + strlen(value->name), ".next"))
            return true;
    }
    return false;
}

static tz_role role_of(const tz_document *document, const tz_stored *stored, unsigned use) {
    const tz_data *data = *stored->data;
    const char *name = stored->value->name;
    if (use & AS_STATISTIC) return TZ_ROLE_STATISTIC;
    if (!(use & REACHES_OUTPUT) || use & AS_SETTING || (use & AS_BOUND && data->count == 1) ||
        (use & AS_STATE && tz_is_uniform(data)) || is_mask(data) ||
        is_carried(document->graph, stored->value))
        return TZ_ROLE_SETTING;
    /* A reader's own constants have no names, and those of a built graph need none. */
    if (!name && *tz_document_property(document, "format")) return TZ_ROLE_LITERAL;
    if (name && tz_is_from_pytorch(document) && is_folded(name) && tz_is_uniform(data))
        return use & AS_PARAMETER && data->count == 1 ? TZ_ROLE_WEIGHT : TZ_ROLE_LITERAL;
    if (data->count == 1 && !(use & AS_PARAMETER && data->rank) && (!name || is_made_up(name)))
        return TZ_ROLE_LITERAL;
    return TZ_ROLE_WEIGHT;
}

void tz_find_roles(tz_arena *arena, const tz_document *document, const tz_stored_list *stored) {
    const unsigned *uses = find_uses(arena, document->graph);
    bool has_initializers = false;
    for (tz_stored *s = stored->items; s && s < stored->items + stored->count; s++) {
        s->role = role_of(document, s, uses[s->value->id]);
        has_initializers |= s->role == TZ_ROLE_WEIGHT && !s->value->is_literal;
    }
    /* Some exporters write every weight as a Constant node. */
    for (tz_stored *s = stored->items; s && s < stored->items + stored->count; s++) {
        const bool is_number = (*s->data)->count == 1 && !(uses[s->value->id] & AS_PARAMETER);
        if (s->role == TZ_ROLE_WEIGHT && s->value->is_literal && (has_initializers || is_number))
            s->role = TZ_ROLE_LITERAL;
    }
}
