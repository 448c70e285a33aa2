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

/* The same word of some filters that follow each other. */
typedef struct word_source {
    const uint8_t *elements[4]; /* of the first filter; those past `count` repeat the first */
    int count;
} word_source;

/* Steps through the elements of a run. */
typedef struct run_walk {
    const uint8_t *next;
    int64_t channel, left;
} run_walk;

static inline word_source take_word(const packing *p, run_walk *walk) {
    const tz_integer_weights *w = p->w;
    const int64_t step = w->kernel[0] * w->kernel[1] * p->element_step;
    word_source s = {.count = (int)tz_min(p->kernels->word, walk->left)};
    walk->left -= s.count;
    _Pragma("GCC unroll 4") for (int i = 0; i < 4; i++) {
        s.elements[i] = i < s.count ? walk->next + walk->channel * step : s.elements[0];
        if (i < s.count && ++walk->channel == w->channels) walk->channel = 0, walk->next++;
    }
    return s;
}

/* With `flip` inverted the codes are unsigned; each has its filter's zero taken out of `totals`. */
static inline __attribute__((always_inline)) void
pack_words(word_source s, int64_t filters, int64_t step, bool as_bytes, uint32_t flip,
           const uint32_t *zeros, uint32_t *restrict to, uint32_t *restrict totals) {
    const uint32_t mask = UINT32_MAX >> (32 - s.count * (as_bytes ? 8 : 16));
    for (int64_t j = 0; j < filters; j++) {
        const int64_t at = j * step;
        const uint32_t low = s.elements[0][at] | (uint32_t)s.elements[1][at] << (as_bytes ? 8 : 16);
        if (as_bytes) {
            const uint32_t codes =
                ((low | (uint32_t)s.elements[2][at] << 16 | (uint32_t)s.elements[3][at] << 24) ^
                 flip * 0x01010101U) &
                mask;
            const uint32_t pairs = (codes & 0xFF00FFU) + (codes >> 8 & 0xFF00FFU);
            to[j] = (codes ^ 0x80808080U) & mask;
            totals[j] += (pairs & 0xFFFF) + (pairs >> 16);
        } else {
            const uint32_t codes = (low ^ flip * 0x10001U) & mask;
            to[j] = (((codes - zeros[j]) & 0xFFFF) | ((codes >> 16) - zeros[j]) << 16) & mask;
            totals[j] += (codes & 0xFFFF) + (codes >> 16);
        }
    }
}

/* As many filters as can be read side by side without crowding a set of the cache. */
enum { NEAR_FILTERS = 64, FAR_FILTERS = 8 };

static void pack_filters(const packing *p, int64_t first, int64_t count, int64_t width,
                         uint32_t *to) {
    const tz_integer_weights *w = p->w;
    const uint32_t flip = p->inputs[TZ_WEIGHTS]->constant->dtype == TAZZA_INT8 ? 128 : 0;
    const bool as_bytes = p->kernels->word == 4 && !w->depthwise;
    const uint8_t *codes =
        (const uint8_t *)p->inputs[TZ_WEIGHTS]->constant->data + first * p->filter_step;
    const int64_t joined = w->joins_taps ? w->kernel[1] : 1;
    const bool adjacent = w->kernel[0] * w->kernel[1] * p->element_step == 1; /* one load will do */
    uint32_t zeros[NEAR_FILTERS], totals[NEAR_FILTERS] = {0};
    for (int64_t j = 0; j < count; j++)
        zeros[j] = flip + (uint32_t)of_column(p->inputs[TZ_WEIGHT_ZERO], first + j);
    for (int64_t run = 0; run < w->tap_count; run++) {
        run_walk walk = {codes + run * joined, .left = joined * w->channels};
        for (int64_t word = 0; word < w->depth; word++, to += width) {
            const word_source s = take_word(p, &walk);
            if (as_bytes && count == NEAR_FILTERS) /* which becomes vector code */
                pack_words(s, NEAR_FILTERS, 1, true, flip, zeros, to, totals);
            else if (as_bytes && s.count == 4 && adjacent)
                pack_words((word_source){{s.elements[0], s.elements[0] + 1, s.elements[0] + 2,
                                          s.elements[0] + 3},
                                         4},
                           count, p->filter_step, true, flip, zeros, to, totals);
            else if (as_bytes)
                pack_words(s, count, p->filter_step, true, flip, zeros, to, totals);
            else
                pack_words(s, count, p->filter_step, false, flip, zeros, to, totals);
        }
    }
    const uint32_t size = (uint32_t)(w->channels * w->kernel[0] * w->kernel[1]);
    for (int64_t j = 0; j < count; j++) {
        p->totals[first + j] = (int32_t)(totals[j] - zeros[j] * size);
        w->terms.weight_zero[first + j] = as_bytes ? (int32_t)zeros[j] - 128 : 0;
    }
}

static void pack_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const packing *p = argument;
    const tz_integer_weights *w = p->w;
    const int64_t panel = p->kernels->panel, panels = tz_ceil_div(w->columns, panel);
    const int64_t together = p->filter_step == 1 ? NEAR_FILTERS : FAR_FILTERS;
    for (int64_t item = begin; item < end; item++) {
        const int64_t group = item / panels, first = item % panels * panel;
        const int64_t columns = tz_min(panel, w->columns - first),
                      width = tz_integer_width(p->kernels, columns);
        int32_t *to = p->packed + (group * tz_integer_width(p->kernels, w->columns) + first) *
                                      w->tap_count * w->depth;
        const size_t size = (size_t)(width * w->tap_count * w->depth) * sizeof *to;
        tz_fetch_pages(to, size);
        if (columns < width) memset(to, 0, size);
        for (int64_t j = 0; j < columns; j += together)
            pack_filters(p, group * w->columns + first + j, tz_min(together, columns - j), width,
                         (uint32_t *)to + j);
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
                 tz_arena_take(arena, (size_t)tz_max(words, 64), sizeof(int32_t)),
                 TZ_NEW(arena, int32_t, filters)};
    if (anchor->op == &tz_cpu_integer_matmul) p.filter_step = 1, p.element_step = filters;
    tz_split(host, w.groups * tz_ceil_div(w.columns, kernels->panel), filter_size * kernels->panel,
             pack_panels, &p);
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
    if (anchor->input_count > TZ_SUMMING) {
        memcpy(&w.summing, inputs[TZ_SUMMING]->constant->data, sizeof w.summing);
        w.outcome = TZ_SUMMED;
    }
    return w;
}
