#include "formats/tensors/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define JSMN_STATIC
#define JSMN_STRICT
#define JSMN_PARENT_LINKS /* without them, parsing takes quadratic time */
#include <jsmn.h>

#include "base/file.h"
#include "base/table.h"
#include "formats/identify.h"
#include "formats/utf8.h"

enum { PREFIX_SIZE = 8, MAX_HEADER_SIZE = 100000000 /* the format's own limit */, MAX_DEPTH = 128 };

static const char metadata_key[] = "__metadata__";

static const char *const type_names[TZ_DTYPE_COUNT] = {
    [TAZZA_BOOL] = "BOOL",
    [TAZZA_UINT8] = "U8",
    [TAZZA_INT8] = "I8",
    [TAZZA_UINT16] = "U16",
    [TAZZA_INT16] = "I16",
    [TAZZA_UINT32] = "U32",
    [TAZZA_INT32] = "I32",
    [TAZZA_UINT64] = "U64",
    [TAZZA_INT64] = "I64",
    [TAZZA_FLOAT8_E4M3FN] = "F8_E4M3",
    [TAZZA_FLOAT8_E5M2] = "F8_E5M2",
    [TAZZA_FLOAT8_E4M3FNUZ] = "F8_E4M3FNUZ",
    [TAZZA_FLOAT8_E5M2FNUZ] = "F8_E5M2FNUZ",
    [TAZZA_FLOAT8_E8M0FNU] = "F8_E8M0",
    [TAZZA_COMPLEX64] = "C64",
    [TAZZA_FLOAT16] = "F16",
    [TAZZA_BFLOAT16] = "BF16",
    [TAZZA_FLOAT32] = "F32",
    [TAZZA_FLOAT64] = "F64",
};

bool tz_is_safetensors(tazza_string file) {
    return file.size > PREFIX_SIZE && !memcmp(file.data + 4, "\0\0\0\0{", 5);
}

/* ---- Reading ---- */

typedef struct reader {
    tz_arena *arena;
    const char *json;
    const jsmntok_t *next, *end;
    tazza_string body;
    tz_storage *storage;
    tazza_error *err;
} reader;

static tazza_status refuse_header(const reader *r) {
    return tz_fail(r->err, TAZZA_BAD_MODEL, "its header is not that of a safetensors file");
}

static const jsmntok_t *take(reader *r, jsmntype_t type) {
    return r->next < r->end && r->next->type == type ? r->next++ : NULL;
}

static void skip_value(reader *r) {
    for (int left = 1; left && r->next < r->end; r->next++) left += r->next->size - 1;
}

/* The parser has checked that four digits follow. */
static uint32_t code_unit(const char *digits) {
    uint32_t unit = 0;
    for (int i = 0; i < 4; i++) unit = unit * 16 + (digits[i] & 15) + (digits[i] > '9' ? 9 : 0);
    return unit;
}

/* NULL unless the next token is a text that C can hold. */
static const char *take_text(reader *r) {
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    const jsmntok_t *token = take(r, JSMN_STRING);
    if (!token) return NULL;
    char *text = TZ_NEW(r->arena, char, token->end - token->start + 1), *to = text;
    for (const char *at = r->json + token->start, *end = r->json + token->end; at < end; at++) {
        if (*at != '\\') {
            *to++ = *at;
        } else if (*++at != 'u') {
            const char *letter = strchr(letters, *at);
            *to++ = *(letter ? controls + (letter - letters) : at);
        } else {
            uint32_t code = code_unit(at + 1);
            at += 4;
            if (code >> 10 == 0x36 && end - at > 6 && at[1] == '\\' && at[2] == 'u') {
                code = 0x10000 + ((code & 0x3ff) << 10) + (code_unit(at + 3) & 0x3ff);
                at += 6;
            }
            const size_t size = code ? tz_utf8_encode(code, to) : 0;
            if (!size) return NULL;
            to += size;
        }
    }
    return text;
}

/* How many there are in a list of up to `most` sizes; -1 if it is something else. */
static int take_sizes(reader *r, int64_t *sizes, int most) {
    const jsmntok_t *list = take(r, JSMN_ARRAY);
    if (!list || list->size > most) return -1;
    for (int i = 0; i < list->size; i++) {
        const jsmntok_t *number = take(r, JSMN_PRIMITIVE);
        if (!number) return -1;
        sizes[i] = 0;
        for (const char *at = r->json + number->start; at < r->json + number->end; at++) {
            if (*at < '0' || *at > '9' || sizes[i] > TZ_MAX_BYTES) return -1;
            sizes[i] = sizes[i] * 10 + (*at - '0');
        }
    }
    return list->size;
}

static tazza_status read_tensor(reader *r, const char *name, tz_data *out) {
    const jsmntok_t *object = take(r, JSMN_OBJECT);
    const char *type = NULL;
    int64_t range[2];
    int ends = -1;
    *out = (tz_data){.rank = -1, .storage = r->storage};
    for (int i = 0; object && i < object->size; i++) {
        const char *key = take_text(r);
        if (!key) return refuse_header(r);
        if (!strcmp(key, "shape") && r->next < r->end && r->next->size > TZ_MAX_RANK)
            return tz_fail(r->err, TAZZA_UNSUPPORTED, "the rank of \"%s\" is above the limit of %d",
                           name, TZ_MAX_RANK);
        if (!strcmp(key, "dtype"))
            type = take_text(r);
        else if (!strcmp(key, "shape"))
            out->rank = take_sizes(r, out->dims, TZ_MAX_RANK);
        else if (!strcmp(key, "data_offsets"))
            ends = take_sizes(r, range, 2);
        else
            skip_value(r);
    }
    if (!type || out->rank < 0 || ends != 2) return refuse_header(r);
    for (int t = 0; t < TZ_DTYPE_COUNT; t++)
        if (type_names[t] && !strcmp(type_names[t], type)) out->dtype = (tazza_dtype)t;
    if (!out->dtype)
        return tz_fail(r->err, TAZZA_UNSUPPORTED, "\"%s\" has the unsupported type %s", name, type);
    if (!tz_count_elements(out->rank, out->dims, &out->count) ||
        range[1] - range[0] != (int64_t)tz_bytes(out))
        return tz_fail(r->err, TAZZA_BAD_MODEL, "\"%s\" is %s, but has %" PRId64 " bytes", name,
                       tz_show_data(out).text, range[1] - range[0]);
    if ((size_t)range[1] > r->body.size)
        return tz_fail(r->err, TAZZA_BAD_MODEL, "the file is cut off before the end of \"%s\"",
                       name);
    out->data = (char *)r->body.data + range[0];
    for (int64_t i = 0; out->dtype == TAZZA_BOOL && i < out->count; i++)
        if (((const uint8_t *)out->data)[i] > 1)
            return tz_fail(r->err, TAZZA_BAD_MODEL, "\"%s\" holds a bool that is not 0 or 1", name);
    return TAZZA_OK;
}

static tazza_status read_metadata(reader *r, tz_tensor_set *out) {
    if (take(r, JSMN_PRIMITIVE)) return TAZZA_OK; /* null */
    const jsmntok_t *object = take(r, JSMN_OBJECT);
    if (!object) return refuse_header(r);
    for (int i = 0; i < object->size; i++) {
        const char *key = take_text(r), *value = take_text(r);
        if (!key || !value) return refuse_header(r);
        TZ_PUSH(r->arena, out->metadata, (tz_entry){key, value});
    }
    return TAZZA_OK;
}

/* The parser's time grows with the square of the depth. */
static bool is_shallow(const char *json, size_t size) {
    bool quoted = false;
    for (size_t i = 0, depth = 0; i < size; i++) {
        if (json[i] == '"') quoted = !quoted;
        if (quoted)
            i += json[i] == '\\';
        else if ((json[i] == '[' || json[i] == '{') && ++depth > MAX_DEPTH)
            return false;
        else if (json[i] == ']' || json[i] == '}')
            depth -= depth > 0;
    }
    return true;
}

static void tokenize(reader *r, size_t size) {
    jsmn_parser parser;
    jsmn_init(&parser);
    int count = jsmn_parse(&parser, r->json, size, NULL, 0);
    jsmntok_t *tokens = TZ_NEW(r->arena, jsmntok_t, tz_max(count, 0));
    jsmn_init(&parser);
    if (count > 0) count = jsmn_parse(&parser, r->json, size, tokens, (unsigned)count);
    r->next = tokens;
    r->end = tokens + tz_max(count, 0);
}

static int by_place(const void *left, const void *right) {
    const tz_data *a = ((const tz_named_tensor *)left)->data;
    const tz_data *b = ((const tz_named_tensor *)right)->data;
    if (a->data != b->data) return (const char *)a->data < (const char *)b->data ? -1 : 1;
    return (a->count > 0) - (b->count > 0);
}

/* The tensors must fill the body, with no gap or overlap, and each must have its own name. */
static tazza_status check_layout(const reader *r, const tz_tensor_set *set) {
    const size_t count = set->tensors.count;
    tz_named_tensor *sorted = tz_arena_copy(r->arena, set->tensors.items, count, sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, by_place);
    tz_table names = {.arena = r->arena};
    size_t end = 0;
    for (tz_named_tensor *t = sorted; t < sorted + count; end += tz_bytes(t++->data)) {
        if (tz_table_get(&names, t->name, strlen(t->name)))
            return tz_fail(r->err, TAZZA_BAD_MODEL, "two tensors are called \"%s\"", t->name);
        tz_table_put(&names, t->name, strlen(t->name), t);
        if (t->data->data != r->body.data + end)
            return tz_fail(r->err, TAZZA_BAD_MODEL,
                           "\"%s\" overlaps another tensor, or follows a gap", t->name);
    }
    if (end == r->body.size) return TAZZA_OK;
    return tz_fail(r->err, TAZZA_BAD_MODEL, "it has %zu bytes after its last tensor",
                   r->body.size - end);
}

tazza_status tz_read_safetensors(tz_arena *arena, tazza_string file, tz_storage *storage,
                                 tz_tensor_set *out, tazza_error *err) {
    *out = (tz_tensor_set){0};
    if (!file.size) return tz_fail(err, TAZZA_BAD_MODEL, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(file, err));
    if (!tz_is_safetensors(file)) {
        const char *kind = tz_identify(file);
        return tz_fail(err, TAZZA_BAD_MODEL, "not a safetensors file%s%s",
                       kind ? ": it looks like " : "", kind ? kind : "");
    }
    uint64_t size;
    memcpy(&size, file.data, sizeof size);
    if (size > file.size - PREFIX_SIZE)
        return tz_fail(err, TAZZA_BAD_MODEL, "the file is cut off within its header");
    const char *json = file.data + PREFIX_SIZE;
    reader r = {arena, json, .body = {json + size, file.size - PREFIX_SIZE - size}, storage, err};
    if (size > MAX_HEADER_SIZE)
        return tz_fail(err, TAZZA_BAD_MODEL, "its header is over the format's limit of 100 MB");
    if (is_shallow(json, size)) tokenize(&r, size);
    const jsmntok_t *top = take(&r, JSMN_OBJECT);
    if (!top) return refuse_header(&r);
    for (int i = 0; i < top->size; i++) {
        const char *name = take_text(&r);
        if (!name) return refuse_header(&r);
        if (!strcmp(name, metadata_key)) {
            TZ_TRY(read_metadata(&r, out));
            continue;
        }
        tz_data *tensor = TZ_NEW(arena, tz_data, 1);
        TZ_TRY(read_tensor(&r, name, tensor));
        TZ_PUSH(arena, out->tensors, (tz_named_tensor){name, tensor});
    }
    return r.next == r.end ? check_layout(&r, out) : refuse_header(&r);
}

/* ---- Writing ---- */

static void put_text(tz_text *json, const char *text) {
    tz_text_add(json, "\"");
    for (; *text; text++)
        if (*text == '"' || *text == '\\' || (unsigned char)*text < ' ')
            tz_text_add(json, "\\u%04x", *text);
        else
            tz_text_add_bytes(json, text, 1);
    tz_text_add(json, "\"");
}

static void put_tensor(tz_text *json, const tz_named_tensor *tensor, size_t offset) {
    const tz_data *data = tensor->data;
    tz_text_add(json, ",");
    put_text(json, tensor->name);
    tz_text_add(json, ":{\"dtype\":\"%s\",\"shape\":[", type_names[data->dtype]);
    for (int axis = 0; axis < data->rank; axis++)
        tz_text_add(json, "%s%" PRId64, axis ? "," : "", data->dims[axis]);
    tz_text_add(json, "],\"data_offsets\":[%zu,%zu]}", offset, offset + tz_bytes(data));
}

tazza_status tz_write_safetensors(tz_arena *arena, const tz_tensor_set *set, const char *path,
                                  tazza_error *err) {
    tz_text json = {.arena = arena};
    tz_text_add(&json, "{\"%s\":{", metadata_key);
    for (size_t i = 0; i < set->metadata.count; i++) {
        if (i) tz_text_add(&json, ",");
        put_text(&json, set->metadata.items[i].key);
        tz_text_add(&json, ":");
        put_text(&json, set->metadata.items[i].value);
    }
    tz_text_add(&json, "}");
    /* There may be no gaps, so only putting the widest elements first aligns them all. */
    TZ_LIST(const tz_data *) ordered = {0};
    for (size_t width = 8, offset = 0; width; width /= 2) {
        for (size_t i = 0; i < set->tensors.count; i++) {
            const tz_named_tensor *tensor = &set->tensors.items[i];
            if (tazza_dtype_size(tensor->data->dtype) != width) continue;
            put_tensor(&json, tensor, offset);
            offset += tz_bytes(tensor->data);
            TZ_PUSH(arena, ordered, tensor->data);
        }
    }
    tz_text_add(&json, "}");
    while (json.size % 8) tz_text_add(&json, " ");
    if (json.size > MAX_HEADER_SIZE)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "names and metadata take %zu bytes, and safetensors allows %d", json.size,
                       MAX_HEADER_SIZE);

    tz_file *file = NULL;
    TZ_TRY(tz_file_create(arena, path, &file, err));
    tz_file_write(file, &(uint64_t){json.size}, PREFIX_SIZE);
    tz_file_write(file, json.data, json.size);
    for (size_t i = 0; i < ordered.count; i++)
        tz_file_write(file, ordered.items[i]->data, tz_bytes(ordered.items[i]));
    return tz_file_commit(file, err);
}
