/* Save, Checkpoint and Load. A blob is a record, or a record for each chunk of a tensor: "name#%0"
 * and on. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "workspace/database.h"
#include "workspace/operator.h"
#include "workspace/registry.h"
#include "workspace/serialize.h"

static const char chunk_mark[] = "#%";

typedef struct checkpoint {
    tz_arena *scratch; /* released after each run, which closes the files */
    const char *type, *strip_prefix, *add_prefix;
    tz_c2_names paths;
    tz_c2_names keys; /* of Save's inputs, or of Load's outputs */
    int64_t chunk_size, load_all, allow_incomplete;
    int64_t every; /* of a Checkpoint, whose path holds a place for the iteration; else 0 */
} checkpoint;

static const char *stripped(const checkpoint *c, const char *name) {
    const char *match = strstr(name, c->strip_prefix);
    return match ? match + strlen(c->strip_prefix) : name;
}

static tazza_status find_paths(tazza_operator *op, checkpoint *c, tazza_error *err) {
    tazza_string one = {"", 0};
    const tazza_string *names = NULL;
    size_t count = 0;
    int64_t absolute = 0;
    TZ_TRY(tazza_argument_string(op, "db", &one, err));
    TZ_TRY(tazza_argument_strings(op, "dbs", &names, &count, err));
    TZ_TRY(tazza_argument_int(op, "absolute_path", &absolute, err));
    if (!count && !one.size) return tz_fail(err, TAZZA_BAD_MODEL, "it needs the argument \"db\"");
    if (!count) names = &one, count = 1;
    const char *folder = op->workspace->engine->folder;
    for (size_t i = 0; i < count; i++)
        TZ_PUSH(op->arena, c->paths,
                absolute ? names[i].data : tz_format(op->arena, "%s/%s", folder, names[i].data));
    return TAZZA_OK;
}

/* The blobs' own names, unless the argument `renaming` lists others. */
static tazza_status find_keys(tazza_operator *op, checkpoint *c, const tz_c2_names *blobs,
                              const char *renaming, bool strip, tazza_error *err) {
    const tazza_string *others = NULL;
    size_t count = 0;
    TZ_TRY(tazza_argument_strings(op, renaming, &others, &count, err));
    if (count && count != blobs->count)
        return tz_fail(err, TAZZA_BAD_MODEL, "%s has %zu names for %zu blobs", renaming, count,
                       blobs->count);
    if (count && *c->strip_prefix)
        return tz_fail(err, TAZZA_BAD_MODEL, "it has both %s and strip_prefix", renaming);
    tz_table seen = {.arena = c->scratch};
    for (size_t i = 0; i < blobs->count; i++) {
        const char *key = count   ? others[i].data
                          : strip ? stripped(c, blobs->items[i])
                                  : blobs->items[i];
        if (tz_table_get(&seen, key, strlen(key)))
            return tz_fail(err, TAZZA_BAD_MODEL, "two blobs have the key \"%s\"", key);
        tz_table_put(&seen, key, strlen(key), c);
        TZ_PUSH(op->arena, c->keys, key);
    }
    return TAZZA_OK;
}

static tazza_status open_checkpoint(tazza_operator *op, checkpoint **out, tazza_error *err) {
    checkpoint *c = *out = TZ_NEW(op->arena, checkpoint, 1);
    *c = (checkpoint){tz_arena_child(op->arena), "", "", "", .chunk_size = -1};
    op->exclusive = true;
    TZ_TRY(tz_argument_text(op, "db_type", &c->type, err));
    return tz_argument_text(op, "strip_prefix", &c->strip_prefix, err);
}

typedef struct transfer {
    tazza_operator *op;
    const checkpoint *checkpoint;
    tazza_error *err;
} transfer;

static tazza_status perform(tazza_status (*body)(void *), transfer t) {
    tazza_status status = tz_guard(body, &t, t.err);
    tz_arena_release(t.checkpoint->scratch);
    return status;
}

/* ---- Save ---- */

static tazza_status create_save(tazza_operator *op, void **state, tazza_error *err) {
    enum { USUAL_CHUNK = 1000000 };
    checkpoint *c;
    TZ_TRY(open_checkpoint(op, &c, err));
    *state = c;
    if (strcasecmp(c->type, "minidb") != 0)
        return tz_fail(err, TAZZA_UNSUPPORTED, "db_type is \"%s\"; expected minidb", c->type);
    TZ_TRY(find_paths(op, c, err));
    TZ_TRY(tazza_argument_int(op, "chunk_size", &c->chunk_size, err));
    if (c->chunk_size < 0) c->chunk_size = USUAL_CHUNK;
    if (!c->chunk_size) c->chunk_size = INT64_MAX;
    return find_keys(op, c, &op->def->inputs, "blob_name_overrides", true, err);
}

static tazza_status save_blob(const transfer *t, tz_arena *room, tz_file *file, size_t index) {
    const tazza_blob *blob = t->op->info.inputs[index];
    const char *name = t->checkpoint->keys.items[index];
    const bool chunked = blob->kind == TAZZA_BLOB_TENSOR;
    const int64_t count = chunked ? blob->tensor.count : 0;
    int64_t begin = 0;
    for (int chunk = 0; !chunk || begin < count; chunk++) {
        if (tz_is_cancelled(t->op->stop)) return tz_fail_cancelled(t->err);
        const int64_t end = begin + tz_min(t->checkpoint->chunk_size, count - begin);
        tz_arena_reset(room);
        tz_encoder e = {.bytes.arena = room};
        TZ_TRY(tz_blob_encode(&e, blob, name, begin, end, t->err));
        const char *key = chunked ? tz_format(room, "%s%s%d", name, chunk_mark, chunk) : name;
        TZ_TRY(tz_minidb_write(file, key, &e, t->err));
        begin = end;
    }
    return TAZZA_OK;
}

/* The "%d" or "%05d" of a pattern, or NULL. */
static const char *find_number(const char *pattern) {
    const char *mark = strrchr(pattern, '%');
    const size_t digits = mark ? strspn(mark + 1, "0123456789") : 0;
    return mark && digits < 4 && mark[1 + digits] == 'd' ? mark : NULL;
}

static const char *path_to_write(const transfer *t) {
    const char *path = t->checkpoint->paths.items[0], *mark = find_number(path);
    if (!t->checkpoint->every || !mark) return path;
    char *end = NULL;
    const int width = (int)strtol(mark + 1, &end, 10);
    return tz_format(t->checkpoint->scratch, mark[1] == '0' ? "%.*s%0*lld%s" : "%.*s%*lld%s",
                     (int)(mark - path), path, width,
                     (long long)tz_get_i64(&t->op->info.inputs[0]->tensor, 0), end + 1);
}

static tazza_status save(void *argument) {
    const transfer *t = argument;
    tz_arena *scratch = t->checkpoint->scratch, *room = tz_arena_child(scratch);
    tz_file *file = NULL;
    TZ_TRY(tz_file_create(scratch, path_to_write(t), &file, t->err));
    for (size_t i = 0; i < t->op->info.input_count; i++) TZ_TRY(save_blob(t, room, file, i));
    return tz_file_commit(file, t->err);
}

static tazza_status run_save(tazza_operator *op, void *state, tazza_error *err) {
    return perform(save, (transfer){op, state, err});
}

static tazza_status create_checkpoint(tazza_operator *op, void **state, tazza_error *err) {
    TZ_TRY(create_save(op, state, err));
    checkpoint *c = *state;
    c->every = 1;
    TZ_TRY(tazza_argument_int(op, "every", &c->every, err));
    if (c->every > 0) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "every is %lld; expected 1 or more", (long long)c->every);
}

static tazza_status run_checkpoint(tazza_operator *op, void *state, tazza_error *err) {
    const tz_data *iteration;
    TZ_TRY(tz_input_tensor(op, 0, &iteration, err));
    if (iteration->dtype != TAZZA_INT64 || iteration->count != 1)
        return tz_fail(err, TAZZA_BAD_TYPE, "the iteration is %s; expected one int64",
                       tz_show_data(iteration).text);
    return tz_get_i64(iteration, 0) % ((checkpoint *)state)->every ? TAZZA_OK
                                                                   : run_save(op, state, err);
}

/* ---- Load ---- */

static tazza_status create_load(tazza_operator *op, void **state, tazza_error *err) {
    checkpoint *c;
    TZ_TRY(open_checkpoint(op, &c, err));
    *state = c;
    TZ_TRY(tz_argument_text(op, "add_prefix", &c->add_prefix, err));
    TZ_TRY(tazza_argument_int(op, "load_all", &c->load_all, err));
    TZ_TRY(tazza_argument_int(op, "allow_incomplete", &c->allow_incomplete, err));
    if (!op->info.input_count) TZ_TRY(find_paths(op, c, err));
    return find_keys(op, c, &op->def->outputs, "source_blob_names", false, err);
}

typedef struct entry {
    const char *name;
    const tz_reader *source;
    TZ_LIST(tazza_string) chunks;
} entry;

typedef struct catalogue {
    tz_table by_name;
    TZ_LIST(entry *) entries;
} catalogue;

static entry *entry_of(const checkpoint *c, catalogue *all, tazza_string key) {
    char *name = tz_strndup(c->scratch, key.data, key.size), *mark = strstr(name, chunk_mark);
    if (mark) *mark = 0;
    name = tz_format(c->scratch, "%s%s", c->add_prefix, stripped(c, name));
    entry *e = tz_table_get(&all->by_name, name, strlen(name));
    if (e) return e;
    e = TZ_NEW(c->scratch, entry, 1);
    e->name = name;
    tz_table_put(&all->by_name, name, strlen(name), e);
    TZ_PUSH(c->scratch, all->entries, e);
    return e;
}

static tazza_status list_records(const transfer *t, const char *type, const char *path,
                                 catalogue *all) {
    const checkpoint *c = t->checkpoint;
    tz_reader *reader = NULL;
    TZ_TRY(tz_reader_open(c->scratch, type, path, &reader, t->err));
    for (bool first = true;; first = false) {
        tz_record record;
        TZ_TRY(tz_blame(t->err, reader->driver->read(reader->cursor, first, &record, t->err), "%s",
                        path));
        if (!record.value.data) return TAZZA_OK;
        entry *e = entry_of(c, all, record.key);
        if (!e->source) e->source = reader;
        TZ_PUSH(c->scratch, e->chunks, record.value);
    }
}

static tazza_status list_sources(const transfer *t, catalogue *all) {
    const checkpoint *c = t->checkpoint;
    for (size_t i = 0; i < c->paths.count; i++)
        TZ_TRY(list_records(t, c->type, c->paths.items[i], all));
    for (size_t i = 0; i < t->op->info.input_count; i++) {
        void *object;
        TZ_TRY(tz_input_object(t->op, i, &tz_reader_type, &object, t->err));
        const tz_reader *reader = object;
        TZ_TRY(list_records(t, reader->type, reader->path, all));
    }
    return TAZZA_OK;
}

static tazza_status load_entry(const transfer *t, const entry *e, tazza_blob *blob) {
    if (tz_is_cancelled(t->op->stop)) return tz_fail_cancelled(t->err);
    tazza_status status =
        tz_blob_decode(t->checkpoint->scratch, blob, e->chunks.items, e->chunks.count, t->err);
    return tz_blame(t->err, status, "%s: \"%s\"", e->source->path, e->name);
}

static tazza_status load(void *argument) {
    const transfer *t = argument;
    const checkpoint *c = t->checkpoint;
    catalogue all = {.by_name.arena = c->scratch};
    TZ_TRY(list_sources(t, &all));
    for (size_t i = 0; i < c->keys.count && !c->allow_incomplete; i++)
        if (!tz_table_get(&all.by_name, c->keys.items[i], strlen(c->keys.items[i])))
            return tz_fail(t->err, TAZZA_BAD_DATA, "the database has %zu blobs, but no \"%s\"",
                           all.entries.count, c->keys.items[i]);
    for (size_t i = 0; i < c->keys.count && !c->load_all; i++) {
        const entry *e = tz_table_get(&all.by_name, c->keys.items[i], strlen(c->keys.items[i]));
        if (e) TZ_TRY(load_entry(t, e, t->op->info.outputs[i]));
    }
    for (size_t i = 0; i < all.entries.count && c->load_all; i++) {
        tazza_blob *blob;
        TZ_TRY(tazza_workspace_add(t->op->workspace, all.entries.items[i]->name, &blob, t->err));
        TZ_TRY(load_entry(t, all.entries.items[i], blob));
    }
    return TAZZA_OK;
}

static tazza_status run_load(tazza_operator *op, void *state, tazza_error *err) {
    return perform(load, (transfer){op, state, err});
}

const tazza_operator_type tz_save_kernel = {.name = "Save", .create = create_save, .run = run_save};
const tazza_operator_type tz_checkpoint_kernel = {
    .name = "Checkpoint", .create = create_checkpoint, .run = run_checkpoint};
const tazza_operator_type tz_load_kernel = {.name = "Load", .create = create_load, .run = run_load};
