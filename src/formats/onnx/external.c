/* Weights in other files, which a model may name only inside its own folder. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "formats/identify.h"
#include "formats/onnx/decode.h"

static bool climbs(const char *location) {
    int64_t depth = 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, "/")) {
        size_t size = strcspn(part, "/");
        if (size == 2 && !memcmp(part, "..", 2))
            depth--;
        else if (size != 1 || *part != '.')
            depth++;
        part += size;
    }
    return *location == '/' || depth < 0;
}

static bool is_inside(tz_onnx_file *file, const char *real) {
    char *folder = tz_arena_take(file->scratch, PATH_MAX, 1);
    if (!realpath(file->source->folder, folder)) return false;
    size_t size = strcmp(folder, "/") ? strlen(folder) : 0;
    return !strncmp(real, folder, size) && real[size] == '/';
}

/* In a Hugging Face cache, a model and its weights are both links into one folder, "blobs". */
static bool shares_blobs(tz_onnx_file *file, const char *real) {
    static const char blobs[] = "/blobs/";
    char *model = tz_arena_take(file->scratch, PATH_MAX, 1);
    if (!file->source->path || !realpath(file->source->path, model)) return false;
    size_t size = (size_t)(strrchr(model, '/') + 1 - model), tail = sizeof blobs - 1;
    return size >= tail && !memcmp(model + size - tail, blobs, tail) &&
           !strncmp(real, model, size) && !strchr(real + size, '/');
}

static tazza_status resolve(tz_onnx_file *file, const char *location, char *real) {
    if (!file->source || !file->source->folder)
        return tz_fail(file->err, TAZZA_BAD_FILE,
                       "its data is in the file \"%s\", but no folder is known: load the model "
                       "from its path, or set the weights folder",
                       location);
    if (climbs(location))
        return tz_fail(file->err, TAZZA_BAD_MODEL,
                       "the weights file \"%s\" is outside the model's folder", location);
    const char *path = tz_format(file->scratch, "%s/%s", file->source->folder, location);
    struct stat info;
    if (!realpath(path, real) || stat(real, &info)) {
        if (errno == ENOENT)
            return tz_fail(file->err, TAZZA_BAD_FILE, "the weights file \"%s\" is missing", path);
        return tz_fail(file->err, TAZZA_BAD_FILE, "cannot open the weights file \"%s\": %s", path,
                       strerror(errno));
    }
    if (!is_inside(file, real) && !shares_blobs(file, real))
        return tz_fail(file->err, TAZZA_BAD_MODEL,
                       "the weights file \"%s\" is a link that leads outside the model's folder",
                       location);
    if (!S_ISREG(info.st_mode))
        return tz_fail(file->err, TAZZA_BAD_FILE, "the weights file \"%s\" is not a regular file",
                       path);
    return TAZZA_OK;
}

static tazza_status open_weights(tz_onnx_file *file, const char *location, tz_storage **out) {
    /* Real paths share this table, and a location must not be able to name one. */
    *out = *location == '/' ? NULL : tz_table_get(&file->weights, location, strlen(location));
    if (*out) return TAZZA_OK;
    char *real = tz_arena_take(file->scratch, PATH_MAX, 1);
    TZ_TRY(resolve(file, location, real));
    *out = tz_table_get(&file->weights, real, strlen(real));
    if (!*out) TZ_TRY(tz_storage_open(file->arena, real, out, file->err));
    tazza_status status =
        tz_refuse_lfs_pointer((tazza_string){(*out)->data, (*out)->size}, file->err);
    TZ_TRY(tz_blame(file->err, status, "the weights file \"%s\"", location));
    tz_table_put(&file->weights, real, strlen(real), *out);
    tz_table_put(&file->weights, location, strlen(location), *out);
    return TAZZA_OK;
}

static tazza_status parse_size(tz_onnx_file *file, tz_entry entry, size_t *out) {
    size_t digits = strspn(entry.value, "0123456789");
    if (!digits || digits > 18 || entry.value[digits])
        return tz_fail(file->err, TAZZA_BAD_MODEL,
                       "the %s of its external data, \"%s\", is not valid", entry.key, entry.value);
    *out = strtoull(entry.value, NULL, 10);
    return TAZZA_OK;
}

tazza_status tz_onnx_external_data(tz_onnx_file *file, tazza_string message, size_t size,
                                   const char **bytes, tz_storage **storage) {
    const char *location = "";
    size_t offset = 0, length = 0;
    for (tz_field f = tz_fields(&file->decoder, message); tz_next_field(&f);) {
        if (f.number != TENSOR_EXTERNAL) continue;
        tz_entry entry = tz_onnx_entry(file, tz_field_bytes(&f), file->scratch);
        if (!strcmp(entry.key, "location")) location = entry.value;
        if (!strcmp(entry.key, "offset")) TZ_TRY(parse_size(file, entry, &offset));
        if (!strcmp(entry.key, "length")) TZ_TRY(parse_size(file, entry, &length));
    }
    TZ_TRY(file->decoder.status);
    if (!*location) return tz_fail(file->err, TAZZA_BAD_MODEL, "its external data has no location");
    if (length && length != size)
        return tz_fail(file->err, TAZZA_BAD_MODEL,
                       "its external data has %zu bytes, but its type and shape need %zu", length,
                       size);
    TZ_TRY(open_weights(file, location, storage));
    if (offset + size > (*storage)->size)
        return tz_fail(
            file->err, TAZZA_BAD_MODEL,
            "the weights file \"%s\" is cut off: it has %zu bytes, and needs at least %zu",
            location, (*storage)->size, offset + size);
    *bytes = (const char *)(*storage)->data + offset;
    return TAZZA_OK;
}
