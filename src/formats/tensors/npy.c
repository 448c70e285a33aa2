/* NumPy's .npy: a magic string, a version, a Python dictionary as text, and the elements. */
#include "formats/tensors/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "formats/identify.h"
#include "formats/tensors/tensors.h"
#include "formats/utf8.h"
#include "tensor/strides.h"

static const char magic[] = "\x93NUMPY";
enum { MAGIC_SIZE = sizeof magic - 1, MAX_EMPTY_STRINGS = 1 << 24 };

static const char *const codes[TZ_DTYPE_COUNT] = {
    [TAZZA_BOOL] = "b1",      [TAZZA_INT8] = "i1",        [TAZZA_INT16] = "i2",
    [TAZZA_INT32] = "i4",     [TAZZA_INT64] = "i8",       [TAZZA_UINT8] = "u1",
    [TAZZA_UINT16] = "u2",    [TAZZA_UINT32] = "u4",      [TAZZA_UINT64] = "u8",
    [TAZZA_FLOAT16] = "f2",   [TAZZA_FLOAT32] = "f4",     [TAZZA_FLOAT64] = "f8",
    [TAZZA_COMPLEX64] = "c8", [TAZZA_COMPLEX128] = "c16",
};

typedef tz_npy_header header;

/* ---- Reading ---- */

static const char *skip(const char *text, const char *characters) {
    return text + strspn(text, characters);
}

/* What follows a key in the dictionary; "" if it has no such key. */
static const char *value_of(const char *dictionary, const char *key) {
    const char *at = strstr(dictionary, key);
    return at ? skip(skip(at + strlen(key), "'\""), " :") : "";
}

static tazza_status parse_type(const char *text, header *h, tazza_error *err) {
    if (*text == '[') return tz_fail(err, TAZZA_UNSUPPORTED, "arrays of records are not supported");
    if (*text != '\'' && *text != '"')
        return tz_fail(err, TAZZA_BAD_MODEL, "the header gives no element type");
    h->swapped = text[1] == '>';
    const char *code = skip(text + 1, "<>|=");
    size_t length = strcspn(code, "'\"");
    if (*code == 'O')
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "an object array holds pickled Python values, which are not read; for "
                       "strings, save array.astype(str)");
    if ((*code == 'S' || *code == 'U') && length < 10 &&
        strspn(code + 1, "0123456789") == length - 1) {
        h->dtype = TAZZA_STRING;
        h->unicode = *code == 'U';
        h->size = strtoul(code + 1, NULL, 10) * (h->unicode ? 4 : 1);
        return TAZZA_OK;
    }
    for (int t = 0; t < TZ_DTYPE_COUNT; t++)
        if (codes[t] && strlen(codes[t]) == length && !memcmp(codes[t], code, length))
            h->dtype = (tazza_dtype)t;
    h->size = tazza_dtype_size(h->dtype);
    if (h->dtype) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED, "NumPy's element type \"%.*s\" is not supported",
                   (int)tz_min((int64_t)length, 20), code);
}

static tazza_status parse_shape(const char *text, header *h, tazza_error *err) {
    if (*text != '(') return tz_fail(err, TAZZA_BAD_MODEL, "the header gives no shape");
    for (text = skip(text + 1, " "); *text >= '0' && *text <= '9';) {
        if (h->rank == TZ_MAX_RANK)
            return tz_fail(err, TAZZA_UNSUPPORTED, "its rank is above the limit of %d",
                           TZ_MAX_RANK);
        char *end = NULL;
        h->dims[h->rank++] = strtoll(text, &end, 10);
        text = skip(end, "L, ");
    }
    if (*text == ')' && tz_count_elements(h->rank, h->dims, &h->count) &&
        (h->size || h->count <= MAX_EMPTY_STRINGS))
        return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "the shape in the header is not valid, or too large");
}

static tazza_status cut_off(size_t size, double needed, tazza_error *err) {
    return tz_fail(err, TAZZA_BAD_MODEL, "the file is cut off: it has %zu bytes, and needs %.0f",
                   size, needed);
}

tazza_status tz_read_npy_header(tz_arena *arena, tazza_string file, size_t whole_size, header *h,
                                size_t *start, tazza_error *err) {
    const unsigned char *bytes = (const unsigned char *)file.data;
    if (!file.size) return tz_fail(err, TAZZA_BAD_MODEL, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(file, err));
    if (memcmp(bytes, magic, file.size < MAGIC_SIZE ? file.size : MAGIC_SIZE) != 0) {
        const char *kind = tz_identify(file);
        return tz_fail(err, TAZZA_BAD_MODEL, "not a .npy file%s%s", kind ? ": it looks like " : "",
                       kind ? kind : "");
    }
    if (file.size < 12) return cut_off(file.size, 12, err);
    int version = bytes[MAGIC_SIZE];
    if (version < 1 || version > 3)
        return tz_fail(err, TAZZA_UNSUPPORTED, ".npy version %d is not supported; 1 to 3 are",
                       version);
    size_t length = 0, width = version == 1 ? 2 : 4;
    for (size_t i = 0; i < width; i++) length |= (size_t)bytes[8 + i] << 8 * i;
    *start = 8 + width + length;
    if (*start > file.size) return cut_off(file.size, (double)*start, err);

    const char *dictionary = tz_strndup(arena, file.data + 8 + width, length);
    h->fortran = *value_of(dictionary, "fortran_order") == 'T';
    TZ_TRY(parse_type(value_of(dictionary, "descr"), h, err));
    TZ_TRY(parse_shape(value_of(dictionary, "shape"), h, err));
    if (h->size && (size_t)h->count > (whole_size - *start) / h->size)
        return cut_off(whole_size, (double)*start + (double)h->count * (double)h->size, err);
    return TAZZA_OK;
}

void tz_swap_bytes(char *bytes, size_t size, size_t unit) {
    for (char *word = bytes; word < bytes + size; word += unit)
        for (size_t low = 0, high = unit - 1; low < high; low++, high--) {
            char kept = word[low];
            word[low] = word[high];
            word[high] = kept;
        }
}

/* Into C order and this machine's order of bytes. */
static void copy_elements(const header *h, const char *from, char *to) {
    size_t size = (size_t)h->count * h->size;
    if (!size) return;
    int64_t strides[TZ_MAX_RANK];
    for (int i = 0; i < h->rank; i++)
        strides[i] = i ? strides[i - 1] * h->dims[i - 1] : (int64_t)h->size;
    tz_copy_strided(h->rank, h->dims, h->size, to, NULL, from, h->fortran ? strides : NULL);
    size_t unit = h->dtype == TAZZA_STRING                         ? (h->unicode ? 4 : 1)
                  : tz_dtype(h->dtype)->class_ == TZ_CLASS_COMPLEX ? h->size / 2
                                                                   : h->size;
    if (h->swapped) tz_swap_bytes(to, size, unit);
}

/* Each cell is padded with zeros. UTF-8 is never longer than UTF-32, so it replaces it in place. */
static tazza_status split_strings(const header *h, char *cells, const tz_data *out,
                                  tazza_error *err) {
    for (int64_t i = 0; i < h->count; i++) {
        char *cell = cells + (size_t)i * h->size;
        size_t size = h->unicode ? 0 : h->size;
        for (size_t at = 0; h->unicode && at < h->size; at += 4) {
            uint32_t code = 0;
            memcpy(&code, cell + at, sizeof code);
            size_t length = tz_utf8_encode(code, cell + size);
            if (!length)
                return tz_fail(err, TAZZA_BAD_MODEL, "string %" PRId64 " is not valid Unicode", i);
            size += length;
        }
        while (size && !cell[size - 1]) size--;
        tz_strings(out)[i] = (tazza_string){cell, size};
    }
    return TAZZA_OK;
}

tazza_status tz_read_npy(tz_arena *arena, const void *bytes, size_t size, tz_data *out,
                         tazza_error *err) {
    header h = {0};
    size_t start = 0;
    TZ_TRY(tz_read_npy_header(arena, (tazza_string){bytes, size}, size, &h, &start, err));
    *out = *tz_tensor_create(arena, h.dtype, h.rank, h.dims);
    char *elements =
        h.dtype == TAZZA_STRING ? tz_arena_take(arena, (size_t)h.count, h.size) : out->data;
    copy_elements(&h, (const char *)bytes + start, elements);
    for (int64_t i = 0; h.dtype == TAZZA_BOOL && i < h.count; i++)
        elements[i] = (char)!!elements[i];
    return h.dtype == TAZZA_STRING ? split_strings(&h, elements, out, err) : TAZZA_OK;
}

/* ---- Writing ---- */

/* Counts a string's characters, and stores them unless `cell` is NULL; -1 if it is not UTF-8. */
static int64_t widen_string(tazza_string s, uint32_t *cell) {
    int64_t count = 0;
    for (size_t at = 0; at < s.size; count++) {
        uint32_t code = 0;
        size_t length = tz_utf8_decode(s.data + at, s.size - at, &code);
        if (!length) return -1;
        if (cell) cell[count] = code;
        at += length;
    }
    return count;
}

/* As Unicode if all are UTF-8, else as bytes. */
static tazza_string pad_strings(tz_arena *arena, const tz_data *tensor, const char **type) {
    const tazza_string *strings = tz_strings(tensor);
    int64_t most_bytes = 1, most_characters = 1;
    bool unicode = true;
    for (int64_t i = 0; i < tensor->count; i++) {
        int64_t characters = widen_string(strings[i], NULL);
        unicode &= characters >= 0;
        most_characters = tz_max(most_characters, characters);
        most_bytes = tz_max(most_bytes, (int64_t)strings[i].size);
    }
    *type = tz_format(arena, "%s%" PRId64, unicode ? "<U" : "|S",
                      unicode ? most_characters : most_bytes);
    size_t width = (size_t)(unicode ? 4 * most_characters : most_bytes);
    char *cells = tz_arena_zeros(arena, (size_t)tensor->count, width);
    for (int64_t i = 0; i < tensor->count; i++) {
        void *cell = cells + (size_t)i * width;
        if (unicode)
            widen_string(strings[i], cell);
        else if (strings[i].size)
            memcpy(cell, strings[i].data, strings[i].size);
    }
    return (tazza_string){cells, (size_t)tensor->count * width};
}

static tazza_string elements_of(tz_arena *arena, const tz_data *tensor, const char **type) {
    tazza_dtype dtype = tensor->dtype;
    if (dtype == TAZZA_STRING) return pad_strings(arena, tensor, type);
    if (!codes[dtype]) {
        dtype = tz_is_float(dtype) ? TAZZA_FLOAT32 : tz_is_signed(dtype) ? TAZZA_INT8 : TAZZA_UINT8;
        const tz_data *wide = tz_tensor_create(arena, dtype, tensor->rank, tensor->dims);
        for (int64_t i = 0; i < wide->count; i++) tz_set_f64(wide, i, tz_get_f64(tensor, i));
        tensor = wide;
    }
    *type = tz_format(arena, "%c%s", tazza_dtype_size(dtype) == 1 ? '|' : '<', codes[dtype]);
    return (tazza_string){tensor->data, tz_bytes(tensor)};
}

tazza_status tz_write_npy(tz_arena *arena, const tz_data *tensor, const char *path,
                          tazza_error *err) {
    if (tensor->kind != TAZZA_TENSOR)
        return tz_fail(err, TAZZA_BAD_TYPE, "a .npy file cannot hold %s",
                       tz_show_data(tensor).text);
    const char *type = NULL;
    tazza_string elements = elements_of(arena, tensor, &type);
    tz_text text = {.arena = arena};
    tz_text_add_bytes(&text, magic, MAGIC_SIZE);
    tz_text_add_bytes(&text, "\1\0\0\0", 4); /* the version, and room for the length */
    size_t start = text.size;
    tz_text_add(&text, "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int i = 0; i < tensor->rank; i++) tz_text_add(&text, "%" PRId64 ",", tensor->dims[i]);
    tz_text_add(&text, "), }");
    tz_text_add(&text, "%*s\n", (int)(63 - text.size % 64), "");
    text.data[start - 2] = (char)((text.size - start) & 0xff);
    text.data[start - 1] = (char)((text.size - start) >> 8);

    tz_file *file = NULL;
    TZ_TRY(tz_file_create(arena, path, &file, err));
    tz_file_write(file, text.data, text.size);
    tz_file_write(file, elements.data, elements.size);
    return tz_file_commit(file, err);
}
