/* Common subexpressions: a node that repeats an earlier one gives way to it. */
#include <string.h>

#include "passes/rules.h"

enum { SMALL_BYTES = 512 };

static void add_number(tz_text *key, int64_t number) {
    tz_text_add_bytes(key, &number, sizeof number);
}

static void add_block(tz_text *key, const void *bytes, size_t size) {
    add_number(key, (int64_t)size);
    tz_text_add_bytes(key, bytes, size);
}

/* Exporters repeat small constants for each use, so those go by their content. */
static void add_tensor(tz_text *key, const tz_data *data) {
    bool by_content = data->dtype != TAZZA_STRING && tz_bytes(data) <= SMALL_BYTES;
    add_number(key, data->dtype);
    add_block(key, data->dims, (size_t)data->rank * sizeof *data->dims);
    if (by_content)
        add_block(key, data->data, tz_bytes(data));
    else
        add_number(key, (int64_t)(intptr_t)data->data);
}

static bool add_attr(tz_text *key, const tz_attr *attr) {
    size_t count = (size_t)attr->count;
    if (count > SMALL_BYTES) return false;
    add_block(key, attr->name, strlen(attr->name));
    switch (attr->type) {
    case TZ_ATTR_INT: add_number(key, attr->i); return true;
    case TZ_ATTR_FLOAT: add_block(key, &attr->f, sizeof attr->f); return true;
    case TZ_ATTR_STRING: add_block(key, attr->s.data, attr->s.size); return true;
    case TZ_ATTR_INTS: add_block(key, attr->ints, count * sizeof(int64_t)); return true;
    case TZ_ATTR_FLOATS: add_block(key, attr->floats, count * sizeof(float)); return true;
    case TZ_ATTR_TENSOR: add_tensor(key, attr->tensor); return true;
    default: return false;
    }
}

/* Equal keys mean equal results. False for a node that is not worth comparing. */
static bool make_key(tz_text *key, const tz_node *node) {
    key->size = 0;
    add_number(key, (int64_t)(intptr_t)node->op);
    add_number(key, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        const tz_data *data = tz_constant_of(node->inputs[i]);
        add_number(key, data ? -2 : node->inputs[i] ? node->inputs[i]->id : -1);
        if (data) add_tensor(key, data);
    }
    add_number(key, node->output_count);
    for (int i = 0; i < node->output_count; i++)
        tz_text_add_bytes(key, node->outputs[i] ? "+" : "-", 1);
    for (size_t i = 0; i < node->attrs.count; i++)
        if (!add_attr(key, &node->attrs.items[i])) return false;
    return true;
}

/* The same sizes, read from another tensor or by other steps. Taking the first frees the rest, and
 * the tensors that they measure lose a reader that would keep them from being fused. */
static bool merge_sizes(tz_pass *pass, const tz_node *node) {
    tz_value *value = node->output_count == 1 ? node->outputs[0] : NULL;
    if (!value || value->fact->kind != TZ_FACT_TENSOR || !value->fact->elements) return false;
    for (int64_t i = 0, count = tz_fact_count(value->fact); i < count; i++)
        if (tz_dim_is_unknown(value->fact->elements[i])) return false;
    uint64_t hash = tz_fact_hash(value->fact); /* shorter than the key of any node */
    tz_value *earlier = tz_value_resolve(tz_table_get(&pass->seen, &hash, sizeof hash));
    if (!earlier) tz_table_put(&pass->seen, &hash, sizeof hash, value);
    return earlier && tz_fact_equal(earlier->fact, value->fact) && tz_become(node, earlier);
}

bool tz_merge_duplicate(tz_builder *b, tz_node *node, void *argument) {
    (void)b;
    tz_pass *pass = argument;
    if (tz_node_has_flag(node, TZ_OP_RANDOM | TZ_OP_EFFECT)) return false;
    if (merge_sizes(pass, node)) return true;
    if (!make_key(&pass->key, node)) return false;
    const tz_node *earlier = tz_table_get(&pass->seen, pass->key.data, pass->key.size);
    if (!earlier) tz_table_put(&pass->seen, pass->key.data, pass->key.size, node);
    for (int i = 0; earlier && i < node->output_count; i++)
        if (node->outputs[i] && !node->outputs[i]->replacement)
            tz_replace(node->outputs[i], earlier->outputs[i]);
    return earlier != NULL;
}
