#include "workspace/registry.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "formats/caffe2/gradient/gradient.h"
#include "ops/ops.h"

static const tazza_operator_type *const special[] = {
    &tz_alias_kernel,          &tz_create_mutex_kernel,
    &tz_atomic_iter_kernel,    &tz_if_kernel,
    &tz_while_kernel,          &tz_do_kernel,
    &tz_save_kernel,           &tz_load_kernel,
    &tz_create_scope_kernel,   &tz_create_db_kernel,
    &tz_db_input_kernel,       &tz_mpi_world_kernel,
    &tz_mpi_broadcast_kernel,  &tz_mpi_all_reduce_kernel,
    &tz_mpi_all_gather_kernel, &tz_checkpoint_kernel,
    &tz_free_kernel,
};

/* The list only grows, so readers take no lock. */
static struct {
    pthread_mutex_t lock;
    tz_arena arena;
    _Atomic(tz_registered *) first;
} registry = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* ---- Finding ---- */

const tz_c2_schema *tz_schema_named(const char *name) {
    const tz_c2_schema *schema = tz_c2_schema_find(name);
    for (const tz_registered *r = registry.first; r && !schema; r = r->next)
        if (!strcmp(r->type.name, name)) schema = &r->schema;
    return schema;
}

const tazza_operator_type *tz_registered_kernel(const char *name, const char *engine) {
    for (const tz_registered *r = registry.first; r; r = r->next) {
        const char *own = r->type.engine;
        if (!strcmp(r->type.name, name) && (own && engine ? !strcmp(own, engine) : own == engine))
            return &r->type;
    }
    return NULL;
}

bool tz_has_engines(const char *name) {
    for (const tz_registered *r = registry.first; r; r = r->next)
        if (r->type.engine && !strcmp(r->type.name, name)) return true;
    return false;
}

const tazza_operator_type *tz_default_kernel(const tz_c2_schema *schema) {
    for (size_t i = 0; i < TZ_COUNT(special); i++)
        if (!strcmp(special[i]->name, schema->name)) return special[i];
    return schema->translate ? &tz_compiled_kernel : tz_registered_kernel(schema->name, NULL);
}

const char *tazza_operator_type_name(size_t index) {
    const tz_c2_family *family;
    for (size_t f = 0; (family = tz_c2_family_at(f)); f++) {
        if (index < family->count) return family->schemas[index].name;
        index -= family->count;
    }
    const tz_c2_schema *gradient;
    for (size_t i = 0; (gradient = tz_c2_gradient_at(i)); i++)
        if (!index--) return gradient->name;
    for (const tz_registered *r = registry.first; r; r = r->next)
        if (r->introduces && !index--) return r->type.name;
    return NULL;
}

bool tazza_operator_type_find(const char *name, tazza_operator_type *out) {
    const tz_c2_schema *schema = name && out ? tz_schema_named(name) : NULL;
    if (!schema || out->size < offsetof(tazza_operator_type, asynchronous)) return false;
    const tz_c2_counts counts = tz_c2_schema_counts(schema);
    out->name = schema->name;
    out->doc = schema->doc;
    out->min_inputs = counts.min_inputs;
    out->max_inputs = counts.max_inputs;
    out->min_outputs = counts.min_outputs;
    out->max_outputs = counts.max_outputs;
    out->in_place = schema->in_place;
    return true;
}

typedef struct manual {
    const tz_c2_schema *schema;
    tz_text text;
} manual;

static tazza_status write_manual(void *argument) {
    manual *m = argument;
    tz_c2_schema_describe(&m->text, m->schema);
    return TAZZA_OK;
}

size_t tazza_operator_type_manual(const char *name, char *buffer, size_t capacity) {
    tz_arena arena = tz_arena_make(NULL);
    manual m = {name ? tz_schema_named(name) : NULL, {.arena = &arena}};
    bool written = m.schema && !tz_guard(write_manual, &m, NULL);
    size_t size = (size_t)snprintf(buffer, capacity, "%s", written ? m.text.data : "");
    tz_arena_release(&arena);
    return size;
}

/* ---- Adding ---- */

static void spell_operands(tz_text *text, char letter, int least, int most) {
    const bool open = most == TAZZA_ANY_COUNT;
    tz_text_add(text, "(");
    for (int i = 0; i < (open ? least + 1 : most); i++)
        tz_text_add(text, "%s%c%d%s: value", i ? ", " : "", letter, i,
                    i < least ? ""
                    : open    ? "?..."
                              : "?");
    tz_text_add(text, ")");
}

static tz_c2_schema schema_of(tz_arena *arena, const tazza_operator_type *type) {
    tz_text signature = {.arena = arena};
    spell_operands(&signature, 'X', type->min_inputs, type->max_inputs);
    tz_text_add(&signature, " -> ");
    spell_operands(&signature, 'Y', type->min_outputs, type->max_outputs);
    return (tz_c2_schema){.name = type->name,
                          .signature = signature.data,
                          .in_place = type->in_place ? "*>*" : NULL,
                          .doc = type->doc};
}

typedef struct registration {
    const tazza_operator_type *type;
    const tz_op *as_node;
    tazza_error *err;
} registration;

static tazza_status add(void *argument) {
    const registration *request = argument;
    const char *name = request->type->name, *engine = request->type->engine;
    const tz_c2_schema *known = tz_schema_named(name);
    const bool for_models = !engine && strchr(name, '.');
    if (engine ? tz_registered_kernel(name, engine) : known ? tz_default_kernel(known) : NULL)
        return tz_fail(request->err, TAZZA_BAD_ARGUMENT, "%s has a kernel of the %s engine already",
                       name, engine ? engine : "default");
    if (for_models && tz_op_find(name))
        return tz_fail(request->err, TAZZA_BAD_ARGUMENT, "%s is a built-in operator", name);

    tz_arena *arena = &registry.arena;
    if (!arena->allocator.allocate) *arena = tz_arena_make(NULL);
    tz_registered *added = TZ_NEW(arena, tz_registered, 1);
    tazza_operator_type *type = &added->type;
    *type = *request->type;
    type->name = tz_strdup(arena, name);
    type->engine = tz_strdup(arena, engine);
    type->doc = tz_strdup(arena, type->doc ? type->doc : "");
    added->introduces = !known;
    added->schema = known ? *known : schema_of(arena, type);
    added->op = *request->as_node;
    added->op.name = type->name;
    added->op.schema = added->schema.signature;
    added->op.doc = type->doc;
    if (for_models) tz_op_register(arena, &added->op);
    _Atomic(tz_registered *) *end = &registry.first;
    while (*end) end = &(*end)->next;
    *end = added;
    return TAZZA_OK;
}

tazza_status tz_register(const tazza_operator_type *type, const tz_op *as_node, tazza_error *err) {
    pthread_mutex_lock(&registry.lock);
    tazza_status status = tz_guard(add, &(registration){type, as_node, err}, err);
    pthread_mutex_unlock(&registry.lock);
    return status;
}
