#include "ops/nn/expect.h"

tazza_status tz_expect_shape(tz_infer *cx, const tz_fact *input, const char *name, int rank,
                             tz_dim *dims) {
    if (!input || input->rank == TZ_UNKNOWN) return TAZZA_OK;
    bool fits = input->rank == rank;
    for (int i = 0; fits && i < rank; i++) fits = tz_unify(cx, &dims[i], input->dims[i]);
    if (fits) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s is %s, expected %s", name, tz_show(input).text,
                         tz_show(tz_fact_tensor(cx->arena, input->dtype, rank, dims)).text);
}

tazza_status tz_expect_count(tz_infer *cx, const char *name, int64_t least, int64_t *count) {
    *count = tz_attr_int(cx->node, name);
    if (*count >= least && *count <= INT32_MAX) return TAZZA_OK;
    return tz_infer_fail(cx, TAZZA_BAD_MODEL, "%s is %lld, expected %lld to %d", name,
                         (long long)*count, (long long)least, INT32_MAX);
}
