#include "train/checkpoint.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"

#define OURS "tazza."

enum { VERSION = 1 };

static const char version_key[] = OURS "version", optimizer_key[] = OURS "optimizer",
                  steps_key[] = OURS "steps", seed_key[] = OURS "seed",
                  rate_key[] = OURS "learning_rate";

static bool is_ours(const char *name) { return !strncmp(name, OURS, sizeof OURS - 1); }

/* The weights and moments, in the trainer's own memory. */
static tz_tensor_set list_state(tz_arena *arena, const tz_training *t) {
    tz_tensor_set set = {0};
    for (size_t i = 0; i < t->weight_count; i++)
        TZ_PUSH(arena, set.tensors, (tz_named_tensor){t->weights[i].name, t->weights[i].data});
    for (int m = 0; m < tz_moment_count(&t->settings); m++) {
        for (size_t i = 0; i < t->trained_count; i++) {
            const tz_weight *weight = &t->weights[i];
            tz_data *moment = tz_arena_copy(arena, weight->data, 1, sizeof *moment);
            moment->data = weight->moments[m];
            const char *name =
                tz_format(arena, OURS "%s.%s", tz_moment_name(&t->settings, m), weight->name);
            TZ_PUSH(arena, set.tensors, (tz_named_tensor){name, moment});
        }
    }
    return set;
}

tazza_status tz_write_checkpoint(tz_arena *arena, const tz_training *t, const char *path,
                                 const char *const *metadata, tazza_error *err) {
    const tazza_train_options *how = &t->settings.how;
    tz_tensor_set set = list_state(arena, t);
    if (t->rate_was_set)
        TZ_PUSH(arena, set.tensors,
                (tz_named_tensor){rate_key,
                                  tz_tensor_scalar(arena, TAZZA_FLOAT64, how->learning_rate)});
    TZ_PUSH(arena, set.metadata, (tz_entry){version_key, tz_format(arena, "%d", VERSION)});
    TZ_PUSH(arena, set.metadata, (tz_entry){optimizer_key, how->optimizer});
    TZ_PUSH(arena, set.metadata, (tz_entry){steps_key, tz_format(arena, "%" PRId64, t->steps)});
    TZ_PUSH(arena, set.metadata, (tz_entry){seed_key, tz_format(arena, "%" PRIu64, how->seed)});
    tz_table seen = {.arena = arena};
    for (; metadata && *metadata; metadata += 2) {
        const char *key = metadata[0];
        const char *fault = !metadata[1]   ? "has no value"
                            : is_ours(key) ? "starts with \"" OURS "\", which is reserved"
                            : tz_table_get(&seen, key, strlen(key)) ? "is given twice"
                                                                    : NULL;
        if (fault)
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "the metadata key \"%s\" %s", key, fault);
        tz_table_put(&seen, key, strlen(key), &seen);
        TZ_PUSH(arena, set.metadata, (tz_entry){key, metadata[1]});
    }
    return tz_write_safetensors(arena, &set, path, err);
}

/* ---- Reading ---- */

static const char *entry_of(const tz_tensor_set *set, const char *key) {
    for (size_t i = 0; i < set->metadata.count; i++)
        if (!strcmp(set->metadata.items[i].key, key)) return set->metadata.items[i].value;
    return NULL;
}

static tazza_status read_number(const tz_tensor_set *set, const char *key, uint64_t most,
                                uint64_t *out, tazza_error *err) {
    const char *text = entry_of(set, key);
    errno = 0;
    if (text && *text && !text[strspn(text, "0123456789")] &&
        (*out = strtoull(text, NULL, 10)) <= most && !errno)
        return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "its %s is \"%s\"; expected a count", key,
                   text ? text : "");
}

static tazza_status read_set(tz_arena *arena, tazza_string file, tz_storage *storage,
                             tz_tensor_set *set, tazza_error *err) {
    TZ_TRY(tz_read_safetensors(arena, file, storage, set, err));
    uint64_t version = VERSION;
    if (entry_of(set, version_key))
        TZ_TRY(read_number(set, version_key, UINT64_MAX, &version, err));
    if (version == VERSION) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "this checkpoint is of version %" PRIu64 ", and Tazza %s reads version %d",
                   version, TAZZA_VERSION, VERSION);
}

static tazza_status check_tensor(const char *name, const tz_data *found, const tz_data *wanted,
                                 tazza_error *err) {
    if (tz_is_float(found->dtype) && tz_same_shape(found, wanted)) return TAZZA_OK;
    return tz_fail(err, tz_is_float(found->dtype) ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                   "\"%s\" is %s in this file, but %s in the model", name, tz_show_data(found).text,
                   tz_show_data(wanted).text);
}

static tazza_status refuse_stranger(const char *name, tazza_error *err) {
    return tz_fail(err, TAZZA_BAD_MODEL,
                   "it holds \"%s\", and the model has no such weight; is it another model's?",
                   name);
}

/* Finds in the file each tensor of `state`. */
static tazza_status match_state(tz_arena *arena, const tz_tensor_set *state,
                                const tz_tensor_set *set, const tz_data **found,
                                const tz_data **rate, tazza_error *err) {
    static const char advice[] = "to resume, keep the optimizer and the choice of weights, or else "
                                 "start afresh with this file as the weights";
    tz_table wanted = {.arena = arena};
    for (size_t i = 0; i < state->tensors.count; i++)
        tz_table_put(&wanted, state->tensors.items[i].name, strlen(state->tensors.items[i].name),
                     &found[i]);
    tz_table_put(&wanted, rate_key, strlen(rate_key), rate);
    for (size_t i = 0; i < set->tensors.count; i++) {
        const char *name = set->tensors.items[i].name;
        const tz_data **place = tz_table_get(&wanted, name, strlen(name));
        if (!place && !is_ours(name)) return refuse_stranger(name, err);
        if (!place)
            return tz_fail(err, TAZZA_BAD_ARGUMENT,
                           "it holds \"%s\", which this trainer has not; %s", name, advice);
        *place = set->tensors.items[i].data;
    }
    for (size_t i = 0; i < state->tensors.count; i++) {
        const tz_named_tensor *own = &state->tensors.items[i];
        if (!found[i])
            return tz_fail(err, TAZZA_BAD_ARGUMENT, "it lacks \"%s\"; %s", own->name, advice);
        TZ_TRY(check_tensor(own->name, found[i], own->data, err));
    }
    if (*rate &&
        !((*rate)->count == 1 && tz_get_f64(*rate, 0) >= 0 && isfinite(tz_get_f64(*rate, 0))))
        return tz_fail(err, TAZZA_BAD_MODEL, "its %s is no rate", rate_key);
    return TAZZA_OK;
}

/* Swaps arenas, so that running out of memory leaves the old entries. */
static void keep_metadata(tz_arena *scratch, tz_training *t, const tz_tensor_set *set) {
    tz_arena *fresh = tz_arena_child(scratch);
    tz_tensor_set kept = {0};
    for (size_t i = 0; i < set->metadata.count; i++) {
        const tz_entry *entry = &set->metadata.items[i];
        if (is_ours(entry->key)) continue;
        const tz_entry copy = {tz_strdup(fresh, entry->key), tz_strdup(fresh, entry->value)};
        TZ_PUSH(fresh, kept.metadata, copy);
    }
    const tz_arena old = *t->resumed;
    *t->resumed = *fresh;
    *fresh = old;
    t->metadata = kept.metadata.items;
    t->metadata_count = kept.metadata.count;
}

static tazza_status resume(tz_arena *arena, tz_training *t, tz_storage *file, tazza_error *err) {
    tazza_train_options *how = &t->settings.how;
    tz_tensor_set set;
    TZ_TRY(read_set(arena, (tazza_string){file->data, file->size}, file, &set, err));
    const char *optimizer = entry_of(&set, optimizer_key);
    if (!optimizer || !entry_of(&set, version_key))
        return tz_fail(
            err, TAZZA_BAD_MODEL,
            "this is no checkpoint, since it has no optimizer's state; to start from it, "
            "give it as the weights");
    if (strcmp(optimizer, how->optimizer) != 0)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "it was made with the optimizer \"%s\", and this trainer has \"%s\"",
                       optimizer, how->optimizer);
    uint64_t steps = 0, seed = 0;
    TZ_TRY(read_number(&set, steps_key, INT64_MAX / 2, &steps, err));
    TZ_TRY(read_number(&set, seed_key, UINT64_MAX, &seed, err));
    const tz_tensor_set state = list_state(arena, t);
    const tz_data **found = TZ_NEW(arena, const tz_data *, state.tensors.count), *rate = NULL;
    TZ_TRY(match_state(arena, &state, &set, found, &rate, err));

    keep_metadata(arena, t, &set);
    t->steps = (int64_t)steps;
    how->seed = seed;
    if (rate) how->learning_rate = tz_get_f64(rate, 0);
    t->rate_was_set |= rate != NULL;
    for (size_t i = 0; i < state.tensors.count; i++)
        tz_copy_floats(state.tensors.items[i].data, found[i]);
    return TAZZA_OK;
}

tazza_status tz_resume(tz_arena *arena, tz_training *t, const char *path, tazza_error *err) {
    tz_storage *file = NULL;
    TZ_TRY(tz_storage_open(arena, path, &file, err));
    return tz_blame(err, resume(arena, t, file, err), "%s", path);
}

bool tz_is_own_checkpoint(tazza_string file) {
    uint64_t header = 0;
    memcpy(&header, file.data, sizeof header);
    const size_t size = header < file.size - sizeof header ? header : file.size - sizeof header;
    return memmem(file.data + sizeof header, size, version_key, sizeof version_key - 1);
}

static tazza_status restore(tz_arena *arena, const tz_document *document, tazza_string file,
                            tz_storage *storage, tazza_error *err) {
    tz_tensor_set set;
    TZ_TRY(read_set(arena, file, storage, &set, err));
    const tz_stored_list stored = tz_survey_stored(arena, document);
    const tz_table by_name = tz_index_stored(arena, &stored);
    size_t restored = 0;
    for (size_t i = 0; i < set.tensors.count; i++) {
        const char *name = set.tensors.items[i].name;
        const tz_data *data = set.tensors.items[i].data;
        const tz_stored *own = tz_table_get(&by_name, name, strlen(name));
        if (!own && (is_ours(name) || !tz_is_float(data->dtype))) continue;
        if (!own) return refuse_stranger(name, err);
        TZ_TRY(check_tensor(name, data, *own->data, err));
        if (!storage || data->dtype != (*own->data)->dtype || data->count <= TZ_MAX_ELEMENTS) {
            const tz_data *given = data;
            tz_copy_floats(
                data = tz_tensor_create(arena, (*own->data)->dtype, data->rank, data->dims), given);
        }
        *own->data = data;
        if (own->value->constant) own->value->fact = tz_fact_of(arena, data, true);
        restored++;
    }
    return restored ? TAZZA_OK : tz_fail(err, TAZZA_BAD_MODEL, "it holds no weights");
}

tazza_status tz_restore_weights(tz_arena *arena, const tz_document *document, tazza_string file,
                                tz_storage *storage, const char *path, tazza_error *err) {
    return tz_blame(err, restore(arena, document, file, storage, err), "%s",
                    path ? path : "the weights");
}
