#include "ops/nn/patch.h"

#include "tensor/strides.h"

void tz_find_patch(const tz_window *w, const int64_t *at, tz_patch *p) {
    int64_t first[TZ_MAX_RANK], skipped[TZ_MAX_RANK];
    int64_t counts[TZ_MAX_RANK] = {0}, index[TZ_MAX_RANK] = {0};
    const bool lists_taps = (TZ_WITH(conv_grad_input) || TZ_WITH(conv_grad_weight)) && p->taps;
    bool empty = false;
    p->count = 0;
    p->padded_count = 1;
    for (int i = 0; i < w->rank; i++) {
        int64_t start = at[i] * w->stride[i] - w->pad_begin[i], step = w->dilation[i];
        tz_interval inside = tz_interval_inside(start, step, w->kernel[i], w->input[i]);
        tz_interval padded =
            tz_interval_inside(start, step, w->kernel[i], w->input[i] + w->pad_end[i]);
        first[i] = start + inside.begin * step;
        skipped[i] = inside.begin;
        counts[i] = inside.end - inside.begin;
        empty |= !counts[i];
        p->padded_count *= (double)padded.end;
    }
    if (empty) return;
    do {
        int64_t offset = 0;
        for (int i = 0; i < w->rank; i++)
            offset = offset * w->input[i] + first[i] + index[i] * w->dilation[i];
        if (lists_taps) p->taps[p->count] = 0;
        for (int i = 0; lists_taps && i < w->rank; i++)
            p->taps[p->count] = p->taps[p->count] * w->kernel[i] + skipped[i] + index[i];
        p->offsets[p->count++] = offset;
    } while (tz_next_index(w->rank, counts, index));
}
