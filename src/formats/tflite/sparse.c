/* Sparse weights. Their elements are stored as a tree with a level for each axis, in a given order,
 * and one more for each axis that is cut into blocks. A level lists all of its positions, or those
 * that its segments and indices name. */
#include <string.h>

#include "formats/tflite/reader.h"

typedef struct level {
    bool is_sparse;
    int64_t size, stride; /* of its positions, and between them in the dense tensor */
    tz_data segments, indices;
} level;

typedef struct tree {
    level levels[2 * TZ_MAX_RANK];
    int depth;
    const tz_data *values, *dense;
    int64_t steps_left;
} tree;

static tz_data read_indices(tz_flat_table source, int slot) {
    const int64_t kind = tz_flat_int(source, slot, TAZZA_UINT8, 0);
    return tz_flat_array(tz_flat_child(source, slot + 1), 0,
                         kind == 3   ? TAZZA_UINT8
                         : kind == 2 ? TAZZA_UINT16
                                     : TAZZA_UINT32);
}

/* `node` counts the nodes of this depth. */
static bool spread(tree *t, int depth, int64_t node, int64_t offset) {
    if (t->steps_left-- <= 0) return false;
    if (depth == t->depth) {
        if (node >= t->values->count) return false;
        memcpy(tz_element(t->dense, offset), tz_element(t->values, node),
               tazza_dtype_size(t->dense->dtype));
        return true;
    }
    const level *l = &t->levels[depth];
    if (node > UINT32_MAX || (l->is_sparse && node + 1 >= l->segments.count)) return false;
    const int64_t begin = l->is_sparse ? tz_get_i64(&l->segments, node) : node * l->size;
    const int64_t end = l->is_sparse ? tz_get_i64(&l->segments, node + 1) : begin + l->size;
    if (l->is_sparse && end > l->indices.count) return false;
    for (int64_t child = begin; child < end; child++) {
        const int64_t position = l->is_sparse ? tz_get_i64(&l->indices, child) : child - begin;
        if (position >= l->size || !spread(t, depth + 1, child, offset + position * l->stride))
            return false;
    }
    return true;
}

bool tz_tfl_densify(tz_flat_table sparsity, const tz_data *values, const tz_data *dense) {
    const tz_data order = tz_flat_array(sparsity, SPARSITY_ORDER, TAZZA_UINT32);
    const tz_data blocked = tz_flat_array(sparsity, SPARSITY_BLOCKED_AXES, TAZZA_UINT32);
    const tz_flat_list sources = tz_flat_children(sparsity, SPARSITY_LEVELS);
    const int rank = dense->rank;
    if (blocked.count > rank || order.count != rank + blocked.count || sources.count != order.count)
        return false;
    tree t = {.depth = (int)order.count, .values = values, .dense = dense};
    t.steps_left = (t.depth + 1) * (dense->count + 1);
    level *of_axis[2 * TZ_MAX_RANK] = {0};
    for (int depth = 0; depth < t.depth; depth++) {
        const tz_flat_table source = tz_flat_item(sources, depth);
        const int64_t axis = tz_get_i64(&order, depth);
        if (axis >= t.depth || of_axis[axis]) return false;
        level *l = of_axis[axis] = &t.levels[depth];
        l->is_sparse = tz_flat_int(source, LEVEL_IS_SPARSE, TAZZA_INT8, 0) != 0;
        l->size = axis < rank ? dense->dims[axis] : tz_flat_int(source, LEVEL_SIZE, TAZZA_INT32, 0);
        l->stride = axis < rank ? tz_dims_product(dense->dims, (int)axis + 1, rank) : 0;
        l->segments = read_indices(source, LEVEL_SEGMENTS);
        l->indices = read_indices(source, LEVEL_INDICES);
    }
    for (int i = 0; i < blocked.count; i++) {
        const int64_t axis = tz_get_i64(&blocked, i);
        level *inner = of_axis[rank + i], *outer = axis < rank ? of_axis[axis] : NULL;
        if (!inner || !outer || inner->size < 1 || !outer->size || outer->size % inner->size)
            return false;
        inner->stride = outer->stride;
        outer->stride *= inner->size;
        outer->size /= inner->size;
    }
    return spread(&t, 0, 0, 0);
}
