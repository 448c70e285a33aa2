#include "workspace/workspace.h"

#include <stdalign.h>
#include <string.h>

#include "formats/caffe2/text.h"

/* ---- Lifetime ---- */

tazza_status tz_workspace_create(tz_engine *engine, tazza_workspace *parent, tazza_workspace **out,
                                 tazza_error *err) {
    const tazza_allocator *allocator = tz_engine_allocator(engine);
    tazza_workspace *workspace = *out = tz_try_allocate(allocator, sizeof *workspace);
    if (!workspace) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot make a workspace");
    *workspace = (tazza_workspace){.holders = 1,
                                   .engine = engine,
                                   .parent = parent,
                                   .failed_position = -1,
                                   .arena = tz_arena_make(allocator),
                                   .by_name.arena = &workspace->arena};
    tz_monitor_open(&workspace->monitor);
    engine->holders++;
    if (parent) parent->holders++;
    return TAZZA_OK;
}

tazza_status tazza_workspace_create_child(tazza_workspace *parent, tazza_workspace **out,
                                          tazza_error *err) {
    if (out) *out = NULL;
    if (!parent || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s is NULL", parent ? "out" : "the parent");
    return tz_workspace_create(parent->engine, parent, out, err);
}

void tazza_workspace_free(tazza_workspace *workspace) {
    while (workspace && !--workspace->holders) {
        tz_engine *engine = workspace->engine;
        tazza_workspace *parent = workspace->parent;
        for (size_t i = workspace->own.count; i-- > 0;) tz_blob_clear(workspace->own.items[i]);
        tz_arena_release(&workspace->arena);
        tz_monitor_close(&workspace->monitor);
        tz_release(tz_engine_allocator(engine), workspace, sizeof *workspace);
        tz_engine_drop(engine);
        workspace = parent;
    }
}

static void free_held(void *slot) { tazza_workspace_free(*(tazza_workspace **)slot); }

static tazza_workspace **slot_in(tz_arena *arena) {
    tazza_workspace **slot = TZ_NEW(arena, tazza_workspace *, 1);
    tz_arena_defer(arena, free_held, (void *)slot);
    return slot;
}

tazza_status tz_workspace_nest(tz_arena *arena, tz_engine *engine, tazza_workspace *parent,
                               tazza_workspace **out, tazza_error *err) {
    tazza_workspace **slot = slot_in(arena);
    TZ_TRY(tz_workspace_create(engine, parent, slot, err));
    *out = *slot;
    return TAZZA_OK;
}

int tazza_workspace_failed_position(const tazza_workspace *workspace) {
    return workspace ? workspace->failed_position : -1;
}

/* ---- Names ---- */

static tazza_blob *find_own(tazza_workspace *workspace, const char *name) {
    tz_enter(&workspace->monitor);
    tazza_blob *blob = tz_table_get(&workspace->by_name, name, strlen(name));
    tz_leave(&workspace->monitor);
    return blob && !blob->removed ? blob : NULL;
}

tazza_blob *tazza_workspace_find(tazza_workspace *workspace, const char *name) {
    tazza_blob *blob = NULL;
    for (; workspace && name && !blob; workspace = workspace->parent)
        blob = find_own(workspace, name);
    return blob;
}

typedef struct binding {
    tazza_workspace *workspace;
    const char *name;
    tazza_blob *blob;
} binding;

static tazza_status bind_name(void *argument) {
    binding *b = argument;
    tazza_workspace *workspace = b->workspace;
    const size_t size = strlen(b->name);
    if (!b->blob) b->blob = tz_table_get(&workspace->by_name, b->name, size);
    if (!b->blob) {
        b->blob = TZ_NEW(&workspace->arena, tazza_blob, 1);
        b->blob->name = tz_strdup(&workspace->arena, b->name);
        b->blob->allocator = tz_engine_allocator(workspace->engine);
        b->blob->removed = true; /* until nothing more can fail */
        TZ_PUSH(&workspace->arena, workspace->own, b->blob);
    }
    tz_table_put(&workspace->by_name, b->name, size, b->blob);
    b->blob->removed = false;
    return TAZZA_OK;
}

tazza_status tz_workspace_bind(tazza_workspace *workspace, const char *name, tazza_blob *foreign,
                               tazza_blob **out, tazza_error *err) {
    binding b = {workspace, name, foreign};
    tz_enter(&workspace->monitor);
    tazza_status status = tz_guard(bind_name, &b, err);
    tz_leave(&workspace->monitor);
    if (out) *out = status ? NULL : b.blob;
    return status;
}

tazza_status tazza_workspace_add(tazza_workspace *workspace, const char *name, tazza_blob **out,
                                 tazza_error *err) {
    if (out) *out = NULL;
    if (!workspace || !name || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the workspace, the name or out is NULL");
    *out = tazza_workspace_find(workspace, name);
    return *out ? TAZZA_OK : tz_workspace_bind(workspace, name, NULL, out, err);
}

bool tazza_workspace_remove(tazza_workspace *workspace, const char *name) {
    tazza_blob *blob = workspace && name ? find_own(workspace, name) : NULL;
    if (!blob) return false;
    blob->removed = true;
    tz_blob_clear(blob);
    return true;
}

static tazza_blob *own_at(tazza_workspace *workspace, size_t index) {
    tz_enter(&workspace->monitor);
    tazza_blob *blob = index < workspace->own.count ? workspace->own.items[index] : NULL;
    tz_leave(&workspace->monitor);
    return blob;
}

size_t tazza_workspace_blobs(tazza_workspace *workspace, bool with_ancestors, tazza_blob **blobs,
                             size_t capacity) {
    size_t count = 0;
    for (tazza_workspace *at = workspace; at; at = with_ancestors ? at->parent : NULL) {
        tazza_blob *blob;
        for (size_t i = 0; (blob = own_at(at, i)); i++) {
            if (tazza_workspace_find(workspace, blob->name) != blob) continue;
            if (count < capacity) blobs[count] = blob;
            count++;
        }
    }
    return count;
}

/* ---- Definitions ---- */

tazza_status tz_read_net_def(tz_arena *arena, tazza_string bytes, tz_c2_net **out,
                             tazza_error *err) {
    *out = TZ_NEW(arena, tz_c2_net, 1);
    tazza_status status = tz_c2_to_binary(arena, bytes, &bytes, err);
    if (!status) status = tz_c2_decode_net(arena, bytes, *out, err);
    return tz_blame(err, status, "not a NetDef");
}

tazza_status tz_read_op_def(tz_arena *arena, tazza_string bytes, tz_c2_op **out, tazza_error *err) {
    *out = TZ_NEW(arena, tz_c2_op, 1);
    /* Binary first: it is the usual form, and can start like text if its input is "input:0". */
    if (!tz_c2_decode_op(arena, bytes, *out, err) && *(*out)->type) return TAZZA_OK;
    tazza_status status = tz_c2_op_to_binary(arena, bytes, &bytes, err);
    if (!status) status = tz_c2_decode_op(arena, bytes, *out, err);
    return tz_blame(err, status, "not an OperatorDef");
}

typedef struct order {
    tz_making making;
    tazza_status (*make)(tz_making *m);
    bool lasting;
} order;

static tazza_status fulfil(void *argument) {
    order *o = argument;
    tz_making *m = &o->making;
    if (!m->workspace || (!m->definition.data && m->definition.size))
        return tz_fail(m->err, TAZZA_BAD_ARGUMENT, "the workspace or the definition is NULL");
    if (!m->definition.data) m->definition.data = "";
    if (o->lasting) {
        m->arena = tz_handle_arena(tz_engine_allocator(m->workspace->engine));
        *slot_in(m->arena) = m->workspace;
        m->workspace->holders++;
        m->definition.data = tz_arena_copy(m->arena, m->definition.data, m->definition.size, 1);
    } else {
        m->arena->allocator = *tz_engine_allocator(m->workspace->engine);
    }
    return o->make(m);
}

tazza_status tz_make_for_once(tazza_workspace *workspace, const void *definition, size_t size,
                              tazza_status (*make)(tz_making *m), tazza_error *err) {
    alignas(TZ_ALIGNMENT) char room[4096];
    tz_arena arena = tz_arena_over(room, sizeof room);
    tazza_error ignored;
    order o = {{workspace, {definition, size}, err ? err : &ignored, .arena = &arena}, make, false};
    tazza_status status = tz_guard(fulfil, &o, err);
    tz_arena_release(&arena);
    return status;
}

void *tz_make_handle(tazza_workspace *workspace, const void *definition, size_t size,
                     tazza_status (*make)(tz_making *m), tazza_status *status, tazza_error *err) {
    tazza_error ignored;
    order o = {{workspace, {definition, size}, .err = err ? err : &ignored}, make, true};
    *status = tz_guard(fulfil, &o, err);
    if (*status) tz_handle_free(o.making.arena);
    return *status ? NULL : o.making.made;
}

tz_arena *tz_handle_arena(const tazza_allocator *allocator) {
    tz_arena *arena = tz_allocate(allocator, sizeof *arena);
    *arena = tz_arena_make(allocator);
    return arena;
}

void tz_handle_free(tz_arena *arena) {
    if (!arena) return;
    const tazza_allocator allocator = arena->allocator;
    tz_arena_release(arena);
    tz_release(&allocator, arena, sizeof *arena);
}
