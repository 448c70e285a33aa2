/* The entries that say where a tensor's data is in another file. */
#include <stdlib.h>
#include <string.h>

#include "formats/onnx/decode.h"
#include "formats/weight_files.h"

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
    TZ_TRY(tz_open_weight_file(file->arena, file->source, &file->weights, location, storage,
                               file->err));
    if (offset + size > (*storage)->size)
        return tz_fail(
            file->err, TAZZA_BAD_MODEL,
            "the weights file \"%s\" is cut off: it has %zu bytes, and needs at least %zu",
            location, (*storage)->size, offset + size);
    *bytes = (const char *)(*storage)->data + offset;
    return TAZZA_OK;
}
