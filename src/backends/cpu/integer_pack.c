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
    const tz_kernels *floats; /* whose transposition moves any words */
} packing;

enum {
    WIDEST_PANEL = 64,
    TOGETHER = 4,    /* words in a loop that becomes vector code; a panel has whole ones */
    FAR_FILTERS = 8, /* that can be read side by side without crowding a set of the cache */
};

static bool holds_bytes(const packing *p) { return p->kernels->word == 4 && !p->w->depthwise; }

static int64_t run_length(const tz_integer_weights *w) {
    return w->channels * (w->joins_taps ? w->kernel[1] : 1);
}

/* One word for each of `count` filters, from the elements of the first. */
static inline void gather_words(const uint8_t *const *from, int64_t count, int64_t step,
                                bool as_bytes, uint32_t *restrict to) {
    for (int64_t j = 0, at = 0; j < count; j++, at += step)
        to[j] = as_bytes ? from[0][at] | from[1][at] << 8 | from[2][at] << 16 |
                               (uint32_t)from[3][at] << 24
                         : from[0][at] | (uint32_t)from[1][at] << 16;
}

/* Past the end of a run, a word repeats the run's first element. */
static void gather_filters(const packing *p, const uint8_t *codes, int64_t count, int64_t width,
                           uint32_t *to) {
    const tz_integer_weights *w = p->w;
    const int64_t step = w->kernel[0] * w->kernel[1] * p->element_step, channels = w->channels;
    const int64_t length = run_length(w), word = p->kernels->word;
    const bool as_bytes = holds_bytes(p);
    for (int64_t run = 0; run < w->tap_count; run++, codes += length / channels) {
        for (int64_t i = 0, tap = 0, channel = 0; i < length; to += width) {
            const uint8_t *from[] = {codes, codes, codes, codes};
            for (int64_t n = 0; n < word && i < length; n++, i++) {
                from[n] = codes + channel * step + tap;
                if (++channel == channels) channel = 0, tap++;
            }
            if (as_bytes && count == WIDEST_PANEL)
                gather_words(from, WIDEST_PANEL, 1, true, to);
            else if (as_bytes)
                gather_words(from, count, p->filter_step, true, to);
            else
                gather_words(from, count, p->filter_step, false, to);
        }
    }
}

static void gather_panel(const packing *p, int64_t first, int64_t columns, int64_t width,
                         uint32_t *to) {
    const tz_integer_weights *w = p->w;
    const uint8_t *codes =
        (const uint8_t *)p->inputs[TZ_WEIGHTS]->constant->data + first * p->filter_step;
    if (holds_bytes(p) && p->filter_step == w->channels && p->element_step == 1 &&
        w->channels % 4 == 0) {
        p->floats->transpose(columns, w->depth, (const float *)codes, w->depth, (float *)to, width);
        return;
    }
    const int64_t together = p->filter_step == 1 ? WIDEST_PANEL : FAR_FILTERS;
    for (int64_t j = 0; j < columns; j += together)
        gather_filters(p, codes + j * p->filter_step, tz_min(together, columns - j), width, to + j);
}

/* With `flip` inverted the codes are unsigned. Adds those to the totals, and leaves signed bytes,
 * or else 16-bit differences from the zeros. */
static inline void centre_row(uint32_t *restrict words, int64_t width, bool as_bytes, uint32_t flip,
                              uint32_t mask, const uint32_t *restrict zeros,
                              uint32_t *restrict totals) {
    for (; width > 0; width -= TOGETHER, words += TOGETHER, zeros += TOGETHER, totals += TOGETHER) {
        for (int j = 0; j < TOGETHER; j++) {
            const uint32_t codes = (words[j] ^ flip) & mask;
            const uint32_t pairs = (codes & 0xFF00FFU) + (codes >> 8 & 0xFF00FFU);
            totals[j] += (pairs & 0xFFFF) + (pairs >> 16);
            words[j] = mask & (as_bytes ? codes ^ 0x80808080U
                                        : ((codes - zeros[j]) & 0xFFFF) | ((codes >> 16) - zeros[j])
                                                                              << 16);
        }
    }
}

static void centre_panel(const packing *p, int64_t first, int64_t columns, int64_t width,
                         uint32_t *words) {
    const tz_integer_weights *w = p->w;
    const uint32_t flip = p->inputs[TZ_WEIGHTS]->constant->dtype == TAZZA_INT8 ? 128 : 0;
    const bool as_bytes = holds_bytes(p);
    const int64_t length = run_length(w), last = length - (w->depth - 1) * p->kernels->word;
    uint32_t zeros[WIDEST_PANEL] = {0}, totals[WIDEST_PANEL] = {0};
    for (int64_t j = 0; j < columns; j++)
        zeros[j] = flip + (uint32_t)of_column(p->inputs[TZ_WEIGHT_ZERO], first + j);
    for (int64_t run = 0; run < w->tap_count; run++) {
        for (int64_t word = 1; word <= w->depth; word++, words += width) {
            const uint32_t mask =
                UINT32_MAX >> (word < w->depth ? 0 : 32 - last * (as_bytes ? 8 : 16));
            if (as_bytes)
                centre_row(words, width, true, flip * 0x01010101U, mask, zeros, totals);
            else
                centre_row(words, width, false, flip * 0x10001U, mask, zeros, totals);
        }
    }
    for (int64_t j = 0; j < columns; j++) {
        p->totals[first + j] = (int32_t)(totals[j] - zeros[j] * (uint32_t)(w->tap_count * length));
        w->terms.weight_zero[first + j] = as_bytes ? (int32_t)zeros[j] - 128 : 0;
    }
}

static void pack_panels(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    const packing *p = argument;
    const tz_integer_weights *w = p->w;
    const int64_t panel = p->kernels->panel, panels = tz_ceil_div(w->columns, panel);
    for (int64_t item = begin; item < end; item++) {
        const int64_t group = item / panels, column = item % panels * panel;
        const int64_t columns = tz_min(panel, w->columns - column),
                      width = tz_integer_width(p->kernels, columns);
        uint32_t *to =
            (uint32_t *)p->packed +
            (group * tz_integer_width(p->kernels, w->columns) + column) * w->tap_count * w->depth;
        const size_t size = (size_t)(width * w->tap_count * w->depth) * sizeof *to;
        tz_fetch_pages(to, size);
        if (columns < width) memset(to, 0, size);
        gather_panel(p, group * w->columns + column, columns, width, to);
        centre_panel(p, group * w->columns + column, columns, width, to);
    }
}

static const int32_t *pack_ones(tz_arena *arena, const tz_integer_kernels *kernels,
                                const tz_integer_weights *w) {
    const int64_t run = w->depth * kernels->lanes;
    int32_t *ones = TZ_NEW(arena, int32_t, w->tap_count * run);
    for (int64_t tap = 0; tap < w->tap_count; tap++)
        for (int64_t i = 0; i < run_length(w); i++)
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
                 TZ_NEW(arena, int32_t, filters),
                 tz_kernels_for(host->isa)};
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
