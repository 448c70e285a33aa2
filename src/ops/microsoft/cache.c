#include "ops/derivatives.h"
#include "ops/nn/expect.h"

#include <string.h>

enum { IN_PAST, IN_UPDATE, IN_STARTS, IN_LENGTH };

static tazza_status append_infer(tz_infer *cx) {
    const tz_fact *past = cx->in[IN_PAST], *update = cx->in[IN_UPDATE], *starts = cx->in[IN_STARTS];
    tz_dim dims[] = {tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown(), tz_dim_unknown()};
    TZ_TRY(tz_expect_shape(cx, update, "the update", 4, dims));
    dims[2] = past ? tz_dim_unknown() : tz_dim_of(0);
    TZ_TRY(tz_expect_shape(cx, past, "the past", 4, dims));
    TZ_TRY(tz_infer_single(cx, IN_LENGTH));
    int64_t count = tz_fact_count(starts);
    if (count != TZ_UNKNOWN && count != 1)
        TZ_TRY(tz_expect_shape(cx, starts, "the lengths", 1, dims));
    dims[2] = tz_dim_max(cx->arena, dims[2], tz_fact_element(cx->in[IN_LENGTH], 0));
    return tz_infer_tensor(cx, 0, update->dtype, 4, dims);
}

static tazza_status append_reference(const tz_call *call) {
    const tz_data *past = call->in[IN_PAST], *update = call->in[IN_UPDATE], *y = call->out[0];
    const tz_data *starts = call->in[IN_STARTS];
    int64_t kept = past ? past->dims[2] : 0, added = update->dims[2], length = y->dims[2];
    size_t row = (size_t)y->dims[3] * tazza_dtype_size(y->dtype);
    for (int64_t head = 0; head < y->dims[0] * y->dims[1]; head++) {
        int64_t start = tz_get_i64(starts, starts->count > 1 ? head / y->dims[1] : 0);
        if (start < 0 || start > kept || start + added > length)
            return tz_call_fail(call, TAZZA_BAD_DATA,
                                "cannot put %lld new positions after %lld, with a past of %lld and "
                                "a total length of %lld",
                                (long long)added, (long long)start, (long long)kept,
                                (long long)length);
        char *to = tz_element(y, head * length * y->dims[3]);
        if (past) memcpy(to, tz_element(past, head * kept * y->dims[3]), (size_t)start * row);
        to += (size_t)start * row;
        memcpy(to, tz_element(update, head * added * y->dims[3]), (size_t)added * row);
        memset(to + (size_t)added * row, 0, (size_t)(length - start - added) * row);
    }
    return TAZZA_OK;
}

static void append_to_cache_gradient(tz_grad *g) {
    tz_gradient_of_move(g, TZ_INPUT(0) | TZ_INPUT(1));
}

const tz_op tz_op_append_to_cache = {
    .name = "tazza.AppendToCache",
    .schema = "(past?: T, update: T, starts: index, length: index) -> (present: T); T: float",
    .doc = "Along axis 2 of [batch, heads, positions, size]: the first `starts` positions of the "
           "past (one count, or one for each item), then the update, then zeros up to `length` or "
           "the length of the past, whichever is more.",
    .flags = TZ_OP_ANY_RANK,
    .shape_inputs = TZ_INPUT(IN_LENGTH),
    .infer = append_infer,
    .reference = append_reference,
    .gradient = TZ_GRADIENT(append_to_cache_gradient),
};
