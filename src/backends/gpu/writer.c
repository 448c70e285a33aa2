#include "backends/gpu/writer.h"

tz_gpu_writer *tz_gpu_write(tz_gpu_planner *p) {
    tz_gpu_writer *w = TZ_NEW(p->arena, tz_gpu_writer, 1);
    *w = (tz_gpu_writer){.planner = p, .arena = p->arena, .text.arena = p->arena};
    return w;
}

/* ---- Arguments ---- */

const char *tz_gpu_word(tz_gpu_writer *w, int64_t value) {
    TZ_PUSH(w->arena, w->words, (uint32_t)value);
    return TZ_GPU_TEXT(w, "WORD(%zu)", w->words.count - 1);
}

void tz_gpu_size(tz_gpu_writer *w, const char *name, int64_t value) {
    tz_text_add(&w->text, "const u32 %s = %s;\n", name, tz_gpu_word(w, value));
}

/* Granlund and Montgomery's division by multiplication. No element of an empty axis is asked for,
 * so 0 may stand as 1. */
void tz_gpu_divisor(tz_gpu_writer *w, const char *name, int64_t value) {
    const uint64_t d = (uint64_t)tz_min(tz_max(value, 1), TZ_GPU_MAX_ELEMENTS);
    int shift = 0;
    while ((uint64_t)1 << shift < d) shift++;
    const char *size = tz_gpu_word(w, (int64_t)d);
    const char *magic = tz_gpu_word(w, (int64_t)(((((uint64_t)1 << shift) - d) << 32) / d + 1));
    tz_text_add(&w->text, "const divisor %s = {%s, %s, %s};\n", name, size, magic,
                tz_gpu_word(w, shift));
}

void tz_gpu_set_real(tz_gpu_writer *w, tazza_dtype dtype) {
    tz_text_add(&w->text, "typedef %s real;\n", tz_gpu_type_of(dtype)->value);
}

static const char *two_words(tz_gpu_writer *w, uint64_t bits) {
    const char *low = tz_gpu_word(w, (uint32_t)bits);
    return TZ_GPU_TEXT(w, "((u64)%s << 32 | %s)", tz_gpu_word(w, (int64_t)(bits >> 32)), low);
}

const char *tz_gpu_number(tz_gpu_writer *w, tazza_dtype dtype, double value) {
    const union {
        double wide;
        uint64_t bits;
    } wide = {value};
    const union {
        float narrow;
        uint32_t bits;
    } narrow = {(float)value};
    if (dtype == TAZZA_FLOAT64) return TZ_GPU_TEXT(w, "AS_DOUBLE(%s)", two_words(w, wide.bits));
    return TZ_GPU_TEXT(w, "AS_FLOAT(%s)", tz_gpu_word(w, narrow.bits));
}

const char *tz_gpu_element(tz_gpu_writer *w, tazza_dtype dtype, const void *element) {
    if (tz_is_float(dtype)) return tz_gpu_number(w, dtype, tz_load_f64(dtype, element, 0));
    const int64_t value = tz_load_i64(dtype, element, 0);
    return TZ_GPU_TEXT(w, "(%s)%s", tz_gpu_type_of(dtype)->value,
                       tazza_dtype_size(dtype) == sizeof value ? two_words(w, (uint64_t)value)
                                                               : tz_gpu_word(w, value));
}

static size_t add_place(tz_gpu_writer *w, tz_gpu_place place) {
    for (size_t i = 0; i < w->places.count; i++)
        if (w->places.items[i].source == place.source && w->places.items[i].offset == place.offset)
            return i;
    TZ_PUSH(w->arena, w->places, place);
    return w->places.count - 1;
}

const char *tz_gpu_pointer(tz_gpu_writer *w, tz_gpu_place place, const char *type) {
    return TZ_GPU_TEXT(w, "POINTER(%s, %zu)", type, add_place(w, place));
}

static const char *new_divisor(tz_gpu_writer *w, int64_t value) {
    const char *name = TZ_GPU_TEXT(w, "d%d", w->names++);
    tz_gpu_divisor(w, name, value);
    return name;
}

static void add_term(tz_gpu_writer *w, tz_text *sum, const char *index, int64_t inner, int64_t size,
                     int64_t stride) {
    const char *below = new_divisor(w, inner), *own = new_divisor(w, size);
    tz_text_add(sum, " + rest(quot(%s, %s), %s) * %s", index, below, own, tz_gpu_word(w, stride));
}

const char *tz_gpu_offset(tz_gpu_writer *w, const tz_gpu_layout *layout, const char *index,
                          int terms) {
    tz_text sum = {.arena = w->arena};
    tz_text_add(&sum, "%s", tz_gpu_word(w, layout->base));
    int64_t inner = 1;
    for (int axis = layout->rank - 1; axis >= 0; inner *= layout->dims[axis--]) {
        if (!layout->strides[axis]) continue;
        add_term(w, &sum, index, inner, layout->dims[axis], layout->strides[axis]);
        terms--;
    }
    for (; terms > 0; terms--) add_term(w, &sum, index, 1, 1, 0);
    return TZ_GPU_TEXT(w, "(%s)", sum.data);
}

void tz_gpu_define_offset(tz_gpu_writer *w, const char *name, const tz_gpu_layout *layout,
                          int terms) {
    TZ_GPU_DEFINE(w, "%s(i) %s", name, tz_gpu_offset(w, layout, "i", terms));
}

void tz_gpu_check(tz_gpu_writer *w, const tz_gpu_node *node) {
    tz_gpu_plan *plan = w->planner->plan;
    if (w->checks) return;
    w->checks = true;
    plan->suspect.number = (uint32_t)(plan->serial % UINT32_MAX) + 1;
    plan->suspect.label = node->name && *node->name
                              ? tz_format(&plan->arena, "%s \"%s\"", node->op, node->name)
                              : tz_strdup(&plan->arena, node->op);
    const char *fault = tz_gpu_pointer(w, (tz_gpu_place){TZ_GPU_FAULT, 0}, "i64");
    TZ_GPU_DEFINE(w, "FAULT(index, size) report(%s, %s, index, size)", fault,
                  tz_gpu_word(w, plan->suspect.number));
}

/* ---- Launches ---- */

/* Words that do not fit among the arguments go to the table. An even count leaves no padding. */
static const char *place_words(tz_gpu_writer *w) {
    const size_t place_size = sizeof(uint64_t) + sizeof(uint64_t); /* a pointer and an offset */
    const char *macro = "sizes.words[n]";
    if (w->places.count * place_size + (w->words.count + 2) * sizeof(uint32_t) > TZ_GPU_MAX_SIZES) {
        const int64_t start = tz_gpu_tabulate(w->planner, w->words.items, w->words.count);
        const tz_gpu_place place = {TZ_GPU_TABLE, (size_t)start * sizeof(uint32_t)};
        macro = TZ_GPU_TEXT(w, "%s[n]", tz_gpu_pointer(w, place, "u32"));
        w->words.count = 0;
    }
    while (!w->words.count || w->words.count % 2) tz_gpu_word(w, 0);
    return macro;
}

static const char *whole_source(tz_gpu_writer *w, const char *body) {
    const char *word = place_words(w);
    tz_text source = {.arena = w->arena};
    tz_text_add(&source,
                "#define THREADS %d\n#define WORD(n) %s\n"
                "typedef struct { u64 offsets[%zu]; u32 words[%zu]; } arguments;\n"
                "KERNEL " TZ_GPU_KERNEL_NAME "(",
                w->planner->threads, word, w->places.count, w->words.count);
    for (size_t i = 0; i < w->places.count; i++) tz_text_add(&source, "GLOBAL u8 *buffer%zu, ", i);
    tz_text_add(&source, "const arguments sizes) {\n%s%s}\n", w->text.data, body);
    return source.data;
}

void tz_gpu_launch_groups(tz_gpu_writer *w, const char *body, int64_t groups) {
    tz_gpu_planner *p = w->planner;
    tz_arena *arena = &p->plan->arena;
    if (p->status || !groups) return;
    tz_gpu_kernel kernel;
    p->status = tz_gpu_find_kernel(p->plan->device, whole_source(w, body), &kernel, p->err);
    if (p->status) return;
    if (kernel.threads < p->threads) {
        p->too_wide = true;
        p->status =
            tz_fail(p->err, TAZZA_UNSUPPORTED, "%s cannot run one of its kernels", p->limits->name);
        return;
    }
    const tz_gpu_launch launch = {
        .kernel = kernel.handle, .groups = (uint32_t)groups, .threads = (uint32_t)p->threads};
    TZ_PUSH(
        arena, p->plan->tasks,
        (tz_gpu_task){
            .command.launch = launch,
            .places = tz_arena_copy(arena, w->places.items, w->places.count, sizeof(tz_gpu_place)),
            .place_count = w->places.count,
            .words = tz_arena_copy(arena, w->words.items, w->words.count, sizeof(uint32_t)),
            .word_count = w->words.count});
}

void tz_gpu_launch_threads(tz_gpu_writer *w, const char *body, int64_t count) {
    tz_gpu_size(w, "count", count);
    tz_gpu_launch_groups(w, body, tz_ceil_div(count, w->planner->threads));
}
