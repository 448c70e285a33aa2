#include "formats/caffe2/context.h"

static void is_empty(tz_c2_context *c) {
    tz_value *size = tz_emit(c->b, TZ_IN(c->in[0]), "Size");
    c->out[0] = tz_emit(c->b, TZ_IN(size, tz_c2_scalar(c, size, 0)), "Equal");
}

static const tz_c2_schema schemas[] = {
    {
        .name = "IsEmpty",
        .signature = "(X: any) -> (empty: bool)",
        .doc = "Whether a tensor has no elements.",
        .operands = "empty: a scalar, true exactly when some axis of X has size 0\n",
        .example = "X = zeros((2, 0), float32)\n"
                   "empty = IsEmpty(X)\n"
                   "empty == array(True)\n",
        .translate = is_empty,
        .any_rank = true,
    },
};

TZ_C2_FAMILY(utility, "Utility", schemas);
