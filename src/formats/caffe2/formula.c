#include "formats/caffe2/formula.h"

#include <string.h>

#include "ops/segment/check.h"

tz_value *tz_c2_with(tz_c2_context *c, const char *op, tz_value *x, double number) {
    const bool adds = !strcmp(op, "Add") || !strcmp(op, "Sub");
    if (tz_c2_failed(c) || (adds && number == 0) || (!strcmp(op, "Mul") && number == 1)) return x;
    return tz_c2_binary(c, op, x, tz_c2_scalar(c, x, number));
}

tz_value *tz_c2_blend(tz_c2_context *c, tz_value *x, double x_weight, tz_value *y,
                      double y_weight) {
    x = tz_c2_with(c, "Mul", x, x_weight);
    return tz_c2_binary(c, "Add", x, tz_c2_with(c, "Mul", y, y_weight));
}

tz_value *tz_c2_where(tz_c2_context *c, tz_value *condition, tz_value *yes, tz_value *no) {
    return tz_emit(c->b, TZ_IN(condition, yes, no), "Where");
}

tz_value *tz_c2_count(tz_c2_context *c, tz_value *x, int begin, int end) {
    tz_value *count = begin < end ? tz_c2_sizes(c, x, begin, begin + 1) : TZ_INTS(c->b, 1);
    for (int axis = begin + 1; axis < end; axis++)
        count = tz_c2_binary(c, "Mul", count, tz_c2_sizes(c, x, axis, axis + 1));
    return count;
}

tz_value *tz_c2_join(tz_c2_context *c, tz_inputs parts) {
    return tz_emit(c->b, parts, "Concat axis=0");
}

tz_value *tz_c2_input_as(tz_c2_context *c, int input, tz_value *shape) {
    tz_arena *arena = c->b->arena;
    tz_value *x = c->in[input];
    if (tz_c2_failed(c)) return x;
    const int64_t rank = tz_fact_count(shape->fact);
    bool same = rank == tz_c2_rank(x);
    tz_dim wanted = tz_dim_of(1);
    for (int axis = 0; axis < rank; axis++) {
        const tz_dim size = tz_fact_element(shape->fact, axis);
        same = same && tz_dim_equal(size, x->fact->dims[axis]);
        wanted = tz_dim_mul(arena, wanted, size);
    }
    if (tz_dim_conflicts(arena, wanted, tz_dim_product(arena, x->fact->dims, tz_c2_rank(x))))
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "input %d (\"%s\") is %s; expected %s element%s",
                        input, c->op->inputs.items[input], tz_show(x->fact).text,
                        tz_show_dim(wanted).text, tz_dim_is(wanted, 1) ? "" : "s");
    return same ? x : tz_c2_reshape(c, x, shape);
}

tz_value *tz_c2_indices(tz_c2_context *c, tz_value *indices, tz_value *size, const char *what) {
    return tz_emit_checked(c->b, tz_c2_cast(c, indices, TAZZA_INT64), TZ_INTS(c->b, 0),
                           tz_c2_with(c, "Sub", size, 1), what);
}
