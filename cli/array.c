#include "array.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "files.h"
#include "formats/identify.h"
#include "formats/tensors/npy.h"
#include "formats/tensors/tensors.h"
#include "tensor/strides.h"

enum { LONGEST_HEADER = 1 << 17, TRANSPOSED_BLOCK = 1 << 24 };

static tazza_status read_start(tz_arena *arena, const cli_extent *file, int64_t most,
                               tazza_string *out, tazza_error *err) {
    const int64_t size = tz_min(file->size, most);
    char *bytes = tz_arena_take(arena, (size_t)size, 1);
    *out = (tazza_string){bytes, (size_t)size};
    return cli_extent_read(file, 0, size, bytes, err);
}

static bool starts_with(tazza_string head, const char *magic) {
    return head.size >= strlen(magic) && !memcmp(head.data, magic, strlen(magic));
}

/* ---- IDX ---- */

/* Two zeros, the code of a type, and the rank. Sizes and elements follow, all big-endian. */
static tazza_dtype idx_type(tazza_string head) {
    static const tazza_dtype types[] = {
        [0x08] = TAZZA_UINT8, [0x09] = TAZZA_INT8,    [0x0b] = TAZZA_INT16,
        [0x0c] = TAZZA_INT32, [0x0d] = TAZZA_FLOAT32, [0x0e] = TAZZA_FLOAT64,
    };
    const uint8_t *bytes = (const uint8_t *)head.data;
    const bool fits = head.size >= 4 && !bytes[0] && !bytes[1] && bytes[2] < TZ_COUNT(types) &&
                      bytes[3] <= TZ_MAX_RANK;
    return fits ? types[bytes[2]] : TAZZA_UNDEFINED;
}

static tazza_status read_idx_header(tazza_string head, int64_t whole_size, tz_npy_header *h,
                                    size_t *start, tazza_error *err) {
    const uint8_t *bytes = (const uint8_t *)head.data;
    *h = (tz_npy_header){.dtype = idx_type(head), .swapped = true, .rank = bytes[3]};
    h->size = tazza_dtype_size(h->dtype);
    *start = 4 + 4 * (size_t)h->rank;
    if (*start > head.size) return tz_fail(err, TAZZA_BAD_FILE, "the IDX file is cut off");
    for (size_t at = 4; at < *start; at++)
        h->dims[at / 4 - 1] = h->dims[at / 4 - 1] << 8 | bytes[at];
    if (!tz_count_elements(h->rank, h->dims, &h->count))
        return tz_fail(err, TAZZA_BAD_FILE, "the shape in the IDX header is too large");
    const int64_t needed = (int64_t)*start + h->count * (int64_t)h->size;
    if (needed == whole_size) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE,
                   "the IDX file is %s: it has %" PRId64 " bytes, and its header says %" PRId64,
                   needed > whole_size ? "cut off" : "too long", whole_size, needed);
}

/* ---- Opening ---- */

/* In Fortran's order a sample is strewn over the whole file, so it is rewritten once. */
static tazza_status transpose(tz_arena *arena, const tz_npy_header *h, cli_array *array,
                              tazza_error *err) {
    const cli_extent columns = array->elements;
    const int64_t size = (int64_t)h->size, width = array->sample.count;
    const int64_t most = tz_min(tz_max(TRANSPOSED_BLOCK / (width * size), 1), array->count);
    TZ_TRY(cli_extent_create(arena, &array->elements, err));
    tz_arena *scratch = tz_arena_child(arena);
    /* An odd number of cache lines, or all columns would compete for the same few. */
    const int64_t pitch = most * size > TZ_ALIGNMENT
                              ? (tz_ceil_div(most * size, TZ_ALIGNMENT) | 1) * TZ_ALIGNMENT
                              : most * size;
    char *from = tz_arena_take(scratch, (size_t)width, (size_t)pitch);
    char *to = tz_arena_take(scratch, (size_t)(most * width), h->size);
    int64_t dims[TZ_MAX_RANK], strides[TZ_MAX_RANK] = {size, pitch};
    memcpy(dims, h->dims, sizeof dims);
    for (int axis = 2; axis < h->rank; axis++) strides[axis] = strides[axis - 1] * dims[axis - 1];
    for (int64_t first = 0; first < array->count; first += most) {
        const int64_t rows = dims[0] = tz_min(most, array->count - first);
        for (int64_t column = 0; column < width; column++)
            TZ_TRY(cli_extent_read(&columns, (column * array->count + first) * size, rows * size,
                                   from + column * pitch, err));
        tz_copy_strided(h->rank, dims, h->size, to, NULL, from, strides);
        TZ_TRY(cli_extent_append(&array->elements, to, rows * width * size, err));
    }
    tz_arena_release(scratch);
    return TAZZA_OK;
}

static tazza_status read_strings(tz_arena *arena, const cli_extent *file, cli_array *array,
                                 tazza_error *err) {
    tz_arena *scratch = tz_arena_child(arena);
    tazza_string whole;
    tz_data strings;
    TZ_TRY(read_start(scratch, file, file->size, &whole, err));
    TZ_TRY(tz_read_npy(arena, whole.data, whole.size, &strings, err));
    array->strings = tz_strings(&strings);
    tz_arena_release(scratch);
    return TAZZA_OK;
}

static tazza_status refuse_format(tazza_string head, tazza_error *err) {
    if (!head.size) return tz_fail(err, TAZZA_BAD_FILE, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(head, err));
    const char *kind = tz_identify(head);
    return tz_fail(err, TAZZA_BAD_FILE, "expected .npy, .npz, IDX or a folder of pictures%s%s",
                   kind ? ", but it looks like " : "", kind ? kind : "");
}

static tazza_status open_elements(tz_arena *arena, const cli_extent *file, cli_array *out,
                                  tazza_error *err) {
    tazza_string head;
    tz_npy_header h = {0};
    size_t start = 0;
    TZ_TRY(read_start(arena, file, LONGEST_HEADER, &head, err));
    if (idx_type(head))
        TZ_TRY(read_idx_header(head, file->size, &h, &start, err));
    else if (starts_with(head, "\x93NUMPY"))
        TZ_TRY(tz_read_npy_header(arena, head, (size_t)file->size, &h, &start, err));
    else
        return refuse_format(head, err);
    const tz_data whole = tz_tensor_view(h.dtype, h.rank, h.dims, NULL);
    if (h.rank == 0 || h.count == 0)
        return tz_fail(err, TAZZA_BAD_SHAPE, "the array is %s, which holds no samples",
                       tz_show_data(&whole).text);
    if (tz_dtype(h.dtype)->class_ == TZ_CLASS_COMPLEX)
        return tz_fail(err, TAZZA_BAD_TYPE, "the array is %s; expected real numbers",
                       tz_show_data(&whole).text);
    out->count = h.dims[0];
    out->sample = tz_tensor_view(h.dtype, h.rank - 1, h.dims + 1, NULL);
    out->swapped = h.swapped && h.size > 1;
    out->elements =
        (cli_extent){file->descriptor, file->start + (int64_t)start, file->size - (int64_t)start};
    if (h.dtype == TAZZA_STRING) return read_strings(arena, file, out, err);
    return h.fortran && out->sample.count > 1 ? transpose(arena, &h, out, err) : TAZZA_OK;
}

/* The name in its own letter case comes first. */
static const cli_member *find_member(const cli_members *members, const char *name) {
    const cli_member *found = NULL;
    for (const cli_member *m = members->items; m < members->items + members->count; m++)
        if (!strcmp(m->name, name) || (!found && !strcasecmp(m->name, name))) found = m;
    return found;
}

static tazza_status choose_member(const cli_members *members, const char *path, const char *chosen,
                                  const char *const *names, const cli_member **out,
                                  tazza_error *err) {
    const char *const only[] = {members->items[0].name, NULL};
    if (members->count == 1) names = only;
    *out = chosen ? find_member(members, chosen) : NULL;
    for (; !*out && !chosen && *names; names++) *out = find_member(members, *names);
    if (*out) return TAZZA_OK;
    if (chosen)
        tz_fail(err, TAZZA_BAD_FILE, "no array is called \"%s\"; there are", chosen);
    else
        tz_fail(err, TAZZA_BAD_FILE, "say which array to read, as in %s:NAME; there are", path);
    for (size_t i = 0; i < members->count; i++)
        tz_explain(err, "%s \"%s\"", i ? "," : "", members->items[i].name);
    return TAZZA_BAD_FILE;
}

static tazza_status open_array(tz_arena *arena, const char *path, const char *chosen,
                               const char *const *names, cli_array *out, tazza_error *err) {
    cli_extent file, inner;
    tazza_string head;
    TZ_TRY(cli_extent_open(arena, path, &file, err));
    TZ_TRY(read_start(arena, &file, 4, &head, err));
    if (!starts_with(head, "PK\3\4") && !starts_with(head, "PK\5\6")) {
        if (chosen) return tz_fail(err, TAZZA_BAD_FILE, "only a .npz has arrays with names");
        return open_elements(arena, &file, out, err);
    }
    cli_members members;
    const cli_member *member;
    TZ_TRY(cli_extent_list(arena, &file, &members, err));
    TZ_TRY(choose_member(&members, path, chosen, names, &member, err));
    TZ_TRY(cli_extent_member(arena, &file, member, &inner, err));
    out->member = member->name;
    out->label = tz_format(arena, "%s:%s", path, member->name);
    return open_elements(arena, &inner, out, err);
}

size_t cli_array_path_size(tz_arena *arena, const char *text) {
    for (size_t size = strlen(text); size > 0; size--)
        if ((!text[size] || text[size] == ':') && cli_exists(tz_strndup(arena, text, size)))
            return size;
    return strlen(text);
}

tazza_status cli_array_open(tz_arena *arena, const char *text, const char *const *names,
                            cli_array *out, tazza_error *err) {
    const size_t size = cli_array_path_size(arena, text);
    *out = (cli_array){.label = tz_strndup(arena, text, size)};
    out->path = out->label;
    const tazza_status status =
        open_array(arena, out->path, text[size] ? text + size + 1 : NULL, names, out, err);
    return tz_blame(err, status, "%s", out->label);
}

/* ---- Reading ---- */

tazza_status cli_array_read(const cli_array *array, int64_t first, int64_t count, void *to,
                            tazza_error *err) {
    const int64_t size = (int64_t)tz_bytes(&array->sample);
    const tazza_status status =
        cli_extent_read(&array->elements, first * size, count * size, to, err);
    if (array->swapped)
        tz_swap_bytes(to, (size_t)(count * size), tazza_dtype_size(array->sample.dtype));
    return tz_blame(err, status, "%s", array->label);
}

tz_label cli_show_array(const cli_array *array) {
    tz_label label = {0};
    tz_label_add(&label, "%s[%" PRId64, tazza_dtype_name(array->sample.dtype), array->count);
    for (int axis = 0; axis < array->sample.rank; axis++)
        tz_label_add(&label, ",%" PRId64, array->sample.dims[axis]);
    tz_label_add(&label, "]");
    return label;
}
