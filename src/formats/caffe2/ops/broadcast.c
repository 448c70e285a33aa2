#include "formats/caffe2/ops/broadcast.h"

#include <string.h>

static bool overwrites(const tz_c2_context *c, int input) {
    return !strcmp(c->op->outputs.items[0], c->op->inputs.items[input]);
}

static int64_t first_axis(tz_c2_context *c) {
    int64_t axis = tz_c2_int(c, "axis", -1);
    const char *letter = tz_c2_string(c, "axis_str", ""), *order = tz_c2_string(c, "order", "NCHW");
    if (!*letter) return axis;
    const char *found = letter[1] ? NULL : strchr(order, *letter);
    tz_c2_expect(c, axis == -1, "it has both axis and axis_str");
    tz_c2_expect(c, found, "axis_str is \"%s\"; expected a letter of %s", letter, order);
    return found ? found - order : -1;
}

/* Gives `b` the rank at which NumPy's rules put it in its place. */
static tz_value *align(tz_c2_context *c, const tz_value *a, tz_value *b) {
    int64_t axis = first_axis(c), axes[TZ_MAX_RANK], count = 0;
    tz_c2_expect(c, !overwrites(c, 1) || overwrites(c, 0),
                 "with broadcast=1 it cannot work in place on B");
    if (!tz_c2_expect_rank(c, 0, 0, TZ_MAX_RANK) || !tz_c2_expect_rank(c, 1, 0, TZ_MAX_RANK))
        return b;
    int rank = tz_c2_rank(a), own = tz_c2_rank(b);
    if (axis == -1 && own <= rank) return b;
    /* One element goes with anything. */
    if (own > rank || axis < 0 || axis > rank) return tz_c2_only_element(c, 1);
    int room = rank - (int)axis;
    for (int i = (int)tz_min(own, room); i < tz_max(own, room); i++) axes[count++] = i;
    if (!count) return b;
    return tz_emit(c->b, TZ_IN(b, tz_emit_ints(c->b, axes, count)), "%s",
                   own < room ? "Unsqueeze" : "Squeeze");
}

tz_value *tz_c2_broadcast(tz_c2_context *c, tz_value *a, tz_value *b, const char *op) {
    bool legacy = tz_c2_bool(c, "broadcast", false);
    tz_value *y = tz_emit(c->b, TZ_IN(a, legacy ? align(c, a, b) : b), "%s", op);
    tz_value *like = legacy || overwrites(c, 0) ? a : overwrites(c, 1) ? b : NULL;
    if (like)
        tz_c2_expect_equal(c, tz_emit(c->b, TZ_IN(y), "Shape"), tz_emit(c->b, TZ_IN(like), "Shape"),
                           "the shape that the inputs broadcast to");
    return y;
}
