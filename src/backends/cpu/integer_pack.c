/* From 8-bit weights, their zeros, biases and factors to what the integer kernels read. */
#include <string.h>

#include "backends/cpu/integer.h"
#include "ops/quant/rescale.h"

static int64_t of_column(const tz_value *parameter, int64_t column) {
    return tz_get_i64(parameter->constant, parameter->constant->count == 1 ? 0 : column);
}

static void choose_layout(tz_integer_weights *w, const tz_integer_kernels *kernels,
                          const tz_node *anchor, tz_value *const *inputs) {
    const tz_data *codes = inputs[TZ_WEIGHTS]->constant;
    const bool is_conv = anchor->op == &tz_cpu_integer_conv;
    int64_t dilation_count = 0;
    const int64_t *dilations = tz_attr_ints(anchor, "dilations", &dilation_count);
    w->groups = is_conv ? tz_attr_int(anchor, "group") : 1;
    w->columns = codes->dims[!is_conv] / w->groups;
    w->channels = codes->dims[is_conv];
    w->kernel[0] = codes->rank == 4 ? codes->dims[2] : 1;
    w->kernel[1] = is_conv ? codes->dims[codes->rank - 1] : 1;
    w->depthwise = w->groups > 1 && w->columns == 1 && w->channels == 1;
    w->joins_taps = w->groups == 1 && (!dilation_count || dilations[dilation_count - 1] == 1);
    if (w->depthwise) w->columns = w->groups, w->groups = 1;
    w->tap_count = w->kernel[0] * (w->joins_taps ? 1 : w->kernel[1]);
    w->depth = tz_ceil_div(w->channels * (w->joins_taps ? w->kernel[1] : 1), kernels->word);
    w->element_size = w->depthwise ? 1 : (int)sizeof(int32_t) / kernels->word;
    const bool is_signed = inputs[TZ_IMAGE]->fact->dtype == TAZZA_INT8;
    w->image_shift = 128 * (is_signed - (kernels->signed_image && !w->depthwise));
    w->flip = w->image_shift ? 128 : 0;
}

/* Where element `i` of a run lies in a panel of this width, in bytes from its column's first. */
static int64_t place_of(const tz_integer_kernels *kernels, int64_t width, int64_t i) {
    return (kernels->word == 4 ? (i >> 2) * width * 4 + (i & 3)
                               : (i >> 1) * width * 4 + (i & 1) * 2);
}

typedef struct packing {
    const tz_integer_weights *w;
    const tz_integer_kernels *kernels;
    tz_value *const *inputs;
    int64_t filter_step, element_step;
    int32_t *packed, *totals;
} packing;

static void pack_filter(const packing *p, int64_t filter, int64_t width, char *to) {
    const tz_integer_weights *w = p->w;
    const tz_data *codes = p->inputs[TZ_WEIGHTS]->constant;
    const uint8_t *from = (const uint8_t *)codes->data + filter * p->filter_step;
    const int64_t taps = w->kernel[0] * w->kernel[1], step = p->element_step;
    const int64_t joined = w->joins_taps ? w->kernel[1] : 1;
    /* On this scale the weights are unsigned. */
    const int flip = codes->dtype == TAZZA_INT8 ? 128 : 0;
    const int zero = flip + (int)of_column(p->inputs[TZ_WEIGHT_ZERO], filter);
    const bool as_bytes = p->kernels->word == 4 && !w->depthwise;
    uint32_t total = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        char *run = to + tap / joined * w->depth * width * (int64_t)sizeof(int32_t);
        for (int64_t c = 0, first = tap % joined * w->channels; c < w->channels; c++) {
            const int code = from[(c * taps + tap) * step] ^ flip;
            char *place = run + place_of(p->kernels, width, first + c);
            if (as_bytes)
                *place = (char)(code - 128);
            else
                memcpy(place, &(int16_t){(int16_t)(code - zero)}, sizeof(int16_t));
            total += (uint32_t)(code - zero);
        }
    }
    p->totals[filter] = (int32_t)total;
    w->terms.weight_zero[filter] = as_bytes ? zero - 128 : 0;
}

static void pack_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const packing *p = argument;
    const tz_integer_weights *w = p->w;
    const int64_t panel = p->kernels->panel, panels = tz_ceil_div(w->columns, panel);
    for (int64_t item = begin; item < end; item++) {
        const int64_t group = item / panels, first = item % panels * panel;
        const int64_t columns = tz_min(panel, w->columns - first);
        int32_t *to = p->packed + (group * tz_integer_width(p->kernels, w->columns) + first) *
                                      w->tap_count * w->depth;
        for (int64_t j = 0; j < columns; j++)
            pack_filter(p, group * w->columns + first + j, tz_integer_width(p->kernels, columns),
                        (char *)(to + j));
    }
}

static const int32_t *pack_ones(tz_arena *arena, const tz_integer_kernels *kernels,
                                const tz_integer_weights *w) {
    const int64_t run = w->depth * kernels->lanes;
    int32_t *ones = TZ_NEW(arena, int32_t, w->tap_count * run);
    for (int64_t tap = 0; tap < w->tap_count; tap++)
        for (int64_t i = 0; i < w->channels * (w->joins_taps ? w->kernel[1] : 1); i++)
            ((char *)(ones + tap * run))[place_of(kernels, kernels->lanes, i)] = 1;
    return ones;
}

static void set_factors(tz_integer_weights *w, const tz_data *factors) {
    const int64_t count = w->groups * w->columns, step = factors->count > 1;
    const tz_terms *t = &w->terms;
    if (factors->dtype == TAZZA_FLOAT32) {
        w->outcome = TZ_SCALED;
        for (int64_t j = 0; j < count; j++)
            memcpy(&t->factor[j], tz_element(factors, j * step), sizeof(float));
        return;
    }
    /* With two bits or more to shift out, one of them can go with the product's low word. */
    bool upper = w->low >= 0;
    for (int64_t j = 0; j < factors->count; j++) upper &= tz_get_f64(factors, j) < 0.249;
    w->outcome = upper ? TZ_RESCALED_UPPER : TZ_RESCALED;
    for (int64_t j = 0; j < count; j++) {
        const tz_fixed factor = tz_fixed_of(tz_get_f64(factors, j * step));
        t->factor[j] = factor.mantissa;
        t->left[j] = (int32_t)tz_max(factor.exponent, 0);
        t->right[j] = (int32_t)tz_max(-factor.exponent - upper, 0);
        t->half[j] = (int32_t)(1U << t->right[j] >> 1);
        t->ties[j] = -(t->right[j] > 0);
    }
}

void tz_remove_image_zero(const tz_integer_weights *w, int32_t zero, int32_t *offsets) {
    for (int64_t j = 0; j < w->groups * w->columns; j++)
        offsets[j] =
            (int32_t)((uint32_t)w->terms.offset[j] - (uint32_t)zero * (uint32_t)w->totals[j]);
}

tz_integer_weights tz_pack_integers(tz_arena *arena, const tz_host *host, const tz_node *anchor,
                                    tz_value *const *inputs) {
    const tz_integer_kernels *kernels = tz_integer_kernels_for(host->isa);
    tz_integer_weights w = {.zero = (int32_t)tz_attr_int(anchor, "zero")};
    w.low = (int32_t)tz_attr_int(anchor, "low") - w.zero;
    w.high = (int32_t)tz_attr_int(anchor, "high") - w.zero;
    choose_layout(&w, kernels, anchor, inputs);
    const int64_t filters = w.groups * w.columns, room = tz_integer_width(kernels, filters);
    int32_t *terms = TZ_NEW(arena, int32_t, 7 * room + TZ_OVERREAD / (int64_t)sizeof(int32_t));
    w.terms = (tz_terms){terms,
                         terms + room,
                         terms + 2 * room,
                         terms + 3 * room,
                         terms + 4 * room,
                         terms + 5 * room,
                         terms + 6 * room};

    const int64_t filter_size = inputs[TZ_WEIGHTS]->constant->count / filters;
    const int64_t words = w.groups * tz_integer_width(kernels, w.columns) * w.tap_count * w.depth;
    packing p = {&w,
                 kernels,
                 inputs,
                 filter_size,
                 1,
                 TZ_NEW(arena, int32_t, tz_max(words, 64)),
                 TZ_NEW(arena, int32_t, filters)};
    if (anchor->op == &tz_cpu_integer_matmul) p.filter_step = 1, p.element_step = filters;
    tz_split(host, w.groups * tz_ceil_div(w.columns, kernels->panel),
             filter_size * kernels->panel * 4, pack_panels, &p);
    w.packed = p.packed;
    w.totals = p.totals;
    for (int64_t j = 0; j < filters; j++) {
        w.terms.offset[j] = (int32_t)of_column(inputs[TZ_BIAS], j);
        if (w.terms.weight_zero[j] && !w.ones) w.ones = pack_ones(arena, kernels, &w);
    }
    if (inputs[TZ_IMAGE_ZERO]->constant) {
        tz_remove_image_zero(&w, (int32_t)of_column(inputs[TZ_IMAGE_ZERO], 0) + w.image_shift,
                             w.terms.offset);
        w.totals = NULL;
    }
    const tazza_dtype result = anchor->outputs[0]->fact->dtype;
    w.outcome = result == TAZZA_FLOAT32 ? TZ_AS_FLOAT32 : TZ_AS_INT32;
    if (tazza_dtype_size(result) == 1) set_factors(&w, inputs[TZ_FACTOR]->constant);
    return w;
}
