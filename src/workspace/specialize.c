/* Operators that differ only in names share a compiled form. It is made for exact sizes, and for
 * any size once several have been seen. One whose weights stay as they are gets a form of its own,
 * in which they are packed or folded once. */
#include "workspace/specialize.h"

#include <string.h>

#include "formats/caffe2/fields.h"
#include "formats/caffe2/gradient/gradient.h"
#include "formats/protobuf.h"
#include "workspace/devices.h"

enum {
    MOST_EXACT_FORMS = 4,
    MOST_KEYED_BYTES = 16 << 10, /* larger definitions hold weights, which are filled once */
    TYPE_WORDS = 2,
};

/* ---- Keys ---- */

static size_t operand_count(const tazza_operator *op) {
    return op->info.input_count + op->info.output_count;
}

static const char *operand_name(const tz_c2_op *def, size_t i) {
    return i < def->inputs.count ? def->inputs.items[i] : def->outputs.items[i - def->inputs.count];
}

/* The first of the inputs and outputs that has the name of this one. */
static size_t namesake(const tz_c2_op *def, size_t operand) {
    size_t first = 0;
    while (strcmp(operand_name(def, first), operand_name(def, operand)) != 0) first++;
    return first;
}

static size_t key_definition(const tazza_operator *op, uint64_t *key) {
    size_t at = 0;
    key[at++] = op->info.input_count | (uint64_t)op->info.output_count << 32;
    key[at++] = (uintptr_t)op->backend;
    key[at++] = (uint64_t)op->info.random_seed;
    for (size_t i = 0; i < operand_count(op); i++) key[at++] = namesake(op->def, i);
    uint64_t *size = &key[at++];
    tz_decoder decoder = {.file = op->def->encoded};
    for (tz_field f = tz_fields(&decoder, decoder.file); tz_next_field(&f);) {
        if (f.number != C2_OP_TYPE && f.number != C2_OP_ARG) continue;
        memcpy((char *)&key[at] + *size, f.start, (size_t)(f.rest.data - f.start));
        *size += (size_t)(f.rest.data - f.start);
    }
    return at + (*size + 7) / 8;
}

static void forget(void *s) { tz_specializer_forget(s); }

tz_specializer *tz_specializer_create(const tazza_operator *op) {
    const size_t inputs = op->info.input_count, bytes = op->def->encoded.size;
    tz_specializer *s = TZ_NEW(op->arena, tz_specializer, 1);
    s->op = op;
    s->schema = tz_c2_schema_find(op->def->type);
    s->cacheable = bytes <= MOST_KEYED_BYTES;
    s->constant = TZ_NEW(op->arena, bool, inputs);
    s->stamps = TZ_NEW(op->arena, uint64_t, inputs);
    const size_t definition_words = s->cacheable ? 5 + operand_count(op) + bytes / 8 : 0;
    s->key = TZ_NEW(op->arena, uint64_t, definition_words + inputs * (TYPE_WORDS + TZ_MAX_RANK));
    s->definition_end = s->cacheable ? key_definition(op, s->key) : 0;
    s->types_end = s->definition_end + inputs * TYPE_WORDS;
    tz_arena_defer(op->arena, forget, s);
    return s;
}

typedef enum change { NO_CHANGE, NEW_SIZES, NEW_TYPES } change;

static bool renew(uint64_t *word, uint64_t value) {
    bool changed = *word != value;
    *word = value;
    return changed;
}

static change key_inputs(tz_specializer *s) {
    bool types = false, sizes = false;
    uint64_t *type = s->key + s->definition_end, *size = s->key + s->types_end;
    for (size_t i = 0; i < s->op->info.input_count; i++) {
        const tazza_blob *blob = s->op->info.inputs[i];
        const tz_data *tensor = &blob->tensor;
        uint32_t scale;
        memcpy(&scale, &blob->int8.scale, sizeof scale);
        types |= renew(type++, tensor->dtype | (unsigned)tensor->rank << 8 | blob->kind << 16);
        types |= renew(type++, (uint64_t)scale << 32 | (uint32_t)blob->int8.zero_point);
        for (int axis = 0; axis < tensor->rank; axis++)
            sizes |= renew(size++, (uint64_t)tensor->dims[axis]);
    }
    s->sizes_end = (size_t)(size - s->key);
    return types ? NEW_TYPES : sizes ? NEW_SIZES : NO_CHANGE;
}

static tazza_string key_of(const tz_specializer *s, bool any_size) {
    return (tazza_string){(const char *)s->key,
                          (any_size ? s->types_end : s->sizes_end) * sizeof *s->key};
}

/* ---- Compiling ---- */

typedef struct attempt {
    const tz_specializer *s;
    bool any_size, shared;
    tz_arena scratch;
    tz_compiled **out;
    tazza_error *err;
} attempt;

/* So that messages hold for every operator that shares the form. */
static tz_c2_op anonymous(tz_arena *arena, const tz_c2_op *def) {
    const size_t inputs = def->inputs.count, all = inputs + def->outputs.count;
    const char **names = TZ_NEW(arena, const char *, all);
    for (size_t i = 0; i < all; i++) {
        const size_t first = namesake(def, i);
        names[i] = first < inputs ? tz_format(arena, "input %zu", first)
                                  : tz_format(arena, "output %zu", first - inputs);
    }
    tz_c2_op copy = *def;
    copy.name = NULL;
    copy.inputs.items = names;
    copy.outputs.items = names + inputs;
    return copy;
}

static tazza_status compile_guarded(void *argument) {
    attempt *a = argument;
    const tazza_operator *op = a->s->op;
    tz_engine *engine = op->workspace->engine;
    const tz_c2_op def = anonymous(&a->scratch, op->def);
    tz_operand *operands = TZ_NEW(&a->scratch, tz_operand, def.inputs.count);
    for (size_t i = 0; i < def.inputs.count; i++) {
        const tazza_blob *blob = op->info.inputs[i];
        operands[i] =
            (tz_operand){def.inputs.items[i], &blob->tensor, blob->int8, a->s->constant[i]};
    }
    tazza_session like = engine->model;
    if (op->backend) like.backends.count = 0;
    for (const tz_backend *b = op->backend; b; b = b->fallback)
        like.backends.items[like.backends.count++] = b;
    if (op->is_on_device) like.backends = tz_backends_after(engine, op->backend);
    const tz_recipe recipe = {
        .like = &like,
        .allocator = a->shared ? &engine->counted : tz_engine_allocator(engine),
        .ops = &def,
        .op_count = 1,
        .device = op->device,
        .operands = operands,
        .operand_count = def.inputs.count,
        .outputs = def.outputs.items,
        .output_count = def.outputs.count,
        .any_size = a->any_size,
        .updates = a->s->schema->updates,
        .key = key_of(a->s, a->any_size),
    };
    TZ_TRY(tz_compile_recipe(&recipe, a->out, a->err));
    if (a->shared) tz_cache_add(engine->cache, *a->out);
    return TAZZA_OK;
}

static tazza_status compile(const tz_specializer *s, bool any_size, bool shared, tz_compiled **out,
                            tazza_error *err) {
    const tazza_allocator *allocator = tz_engine_allocator(s->op->workspace->engine);
    attempt a = {s, any_size, shared, tz_arena_make(allocator), out, err};
    tazza_status status = tz_guard(compile_guarded, &a, err);
    tz_arena_release(&a.scratch);
    return status;
}

/* A form for any size may be beyond the translation, and is then done without. */
static tazza_status find_shared(tz_specializer *s, bool exactly, tazza_error *err) {
    tz_engine *engine = s->op->workspace->engine;
    if (!s->cacheable) return compile(s, false, false, &s->compiled, err);
    if ((s->compiled = tz_cache_find(engine->cache, key_of(s, false)))) return TAZZA_OK;
    const tazza_string general = key_of(s, true);
    atomic_uint *misses =
        &engine->misses[tz_hash(0, general.data, general.size) % TZ_MISS_COUNTERS];
    if (!exactly && *misses >= MOST_EXACT_FORMS) {
        if ((s->compiled = tz_cache_find(engine->cache, general))) return TAZZA_OK;
        if (!compile(s, true, true, &s->compiled, err)) return TAZZA_OK;
    }
    ++*misses;
    tz_engine_trim(engine);
    return compile(s, false, true, &s->compiled, err);
}

/* ---- Weights ---- */

static bool is_unchanged(const tz_specializer *s, size_t input) {
    return !s->stamps[input] || s->stamps[input] == tz_blob_stamp(s->op->info.inputs[input]);
}

static bool constants_hold(const tz_specializer *s) {
    for (size_t i = 1; i < s->op->info.input_count; i++)
        if (s->constant[i] && !is_unchanged(s, i)) return false;
    return true;
}

/* Input 0 is the data. The shared form goes on serving if this fails. */
static void freeze(tz_specializer *s, tazza_error *err) {
    const size_t count = s->op->info.input_count;
    for (size_t i = 1; i < count; i++)
        s->constant[i] = is_unchanged(s, i) && s->op->info.inputs[i] != s->op->info.inputs[0];
    tz_compiled *own = NULL;
    if (!s->sizes_vary || compile(s, true, false, &own, err)) compile(s, false, false, &own, err);
    s->patience = 4 * s->patience + 1;
    s->steady_runs = 0;
    s->frozen = own;
    if (own) {
        tz_compiled_drop(s->compiled);
        s->compiled = own;
    } else {
        memset(s->constant, 0, count * sizeof(bool));
    }
}

void tz_specializer_forget(tz_specializer *s) {
    tz_compiled_drop(s->compiled);
    s->compiled = NULL;
    s->frozen = false;
    memset(s->constant, 0, s->op->info.input_count * sizeof(bool));
}

tazza_status tz_specialize(tz_specializer *s, bool exactly, tazza_error *err) {
    const tazza_operator *op = s->op;
    const change news = key_inputs(s);
    s->sizes_vary |= s->compiled && news == NEW_SIZES;
    if (s->compiled && (exactly || news > (s->compiled->any_size ? NEW_SIZES : NO_CHANGE) ||
                        (s->frozen && !constants_hold(s))))
        tz_specializer_forget(s);
    if (!s->compiled) TZ_TRY(find_shared(s, exactly, err));
    if (s->frozen || !s->compiled->has_weights || op->info.input_count < 2 ||
        op->usage == TZ_USED_ONCE || exactly || s->schema->translate == tz_c2_translate_gradient)
        return TAZZA_OK;
    if (!is_unchanged(s, 1))
        s->steady_runs = 0;
    else if (s->steady_runs++ >= s->patience)
        freeze(s, err);
    for (size_t i = 1; i < op->info.input_count; i++)
        s->stamps[i] = tz_blob_stamp(op->info.inputs[i]);
    return TAZZA_OK;
}
