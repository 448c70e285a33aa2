/* The values of parameters, and the checkpoints that can give them: .ckpt, or safetensors. */
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "formats/identify.h"
#include "formats/mindir/fields.h"
#include "formats/mindir/mindir.h"
#include "formats/mindir/program.h"
#include "formats/tensors/safetensors.h"

enum { TRAILER_BYTES = 17, MAX_PREFIXES = 64 };

/* A large tensor is saved as several entries in a row, each with the whole shape. */
typedef struct saved {
    const char *name;
    tz_data header;
    TZ_LIST(tazza_string) pieces;
} saved;

typedef struct checkpoint {
    tz_mir_program *program;
    tz_decoder decoder;
    TZ_LIST(saved *) entries;
    tz_table by_name;
} checkpoint;

bool tz_is_mindspore_checkpoint(tazza_string file) {
    if (!file.size || file.data[0] != (CHECKPOINT_ENTRY << 3 | TZ_WIRE_BYTES)) return false;
    size_t size_ends = 1; /* the entry's size is skipped, since the file may be cut off */
    while (size_ends < file.size && size_ends < 10 && file.data[size_ends++] & 0x80) continue;
    tz_decoder decoder = {.file = file};
    tz_field f = tz_fields(&decoder, (tazza_string){file.data + size_ends, file.size - size_ends});
    if (!tz_next_field(&f) || f.number != SAVED_NAME || f.wire != TZ_WIRE_BYTES) return false;
    const int next = f.rest.size ? f.rest.data[0] : 0;
    return next == (SAVED_TENSOR << 3 | TZ_WIRE_BYTES) || next == (SAVED_MAP << 3 | TZ_WIRE_BYTES);
}

static uint32_t crc32_of(tazza_string bytes) {
    uint32_t table[256], crc = ~0U;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++) table[i] = table[i] >> 1 ^ (table[i] & 1) * 0xedb88320U;
    }
    for (size_t i = 0; i < bytes.size; i++) crc = crc >> 8 ^ table[(uint8_t)(crc ^ bytes.data[i])];
    return ~crc;
}

/* A file saved with crc_check ends in "crc_num" and a big-endian number of 10 bytes. */
static tazza_status strip_trailer(tazza_string *file, tazza_error *err) {
    if (file->size < TRAILER_BYTES) return TAZZA_OK;
    const char *trailer = file->data + file->size - TRAILER_BYTES;
    if (memcmp(trailer, "crc_num", 7) != 0) return TAZZA_OK;
    uint32_t expected = 0;
    for (int i = TRAILER_BYTES - 4; i < TRAILER_BYTES; i++)
        expected = expected << 8 | (uint8_t)trailer[i];
    file->size -= TRAILER_BYTES;
    if (crc32_of(*file) == expected) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_MODEL, "the file is damaged: its checksum is wrong");
}

static tazza_string read_piece(checkpoint *c, tazza_string message, tz_data *header) {
    tazza_string bytes = {0};
    *header = (tz_data){0};
    for (tz_field f = tz_fields(&c->decoder, message); tz_next_field(&f);) {
        if (f.number == SAVED_BYTES) bytes = tz_field_bytes(&f);
        for (uint64_t bits; f.number == SAVED_DIMS && tz_next_number(&f, TZ_WIRE_VARINT, &bits);)
            if (header->rank < TZ_MAX_RANK)
                header->dims[header->rank++] = (int64_t)bits;
            else
                c->decoder.status = tz_fail(c->decoder.err, TAZZA_UNSUPPORTED,
                                            "a tensor has over %d axes", TZ_MAX_RANK);
        if (f.number != SAVED_TYPE) continue;
        const char *type = tz_field_text(&f, c->program->scratch);
        for (int dtype = 1; dtype <= TAZZA_BFLOAT16; dtype++)
            if (dtype != TAZZA_STRING && !strcasecmp(type, tz_dtype((tazza_dtype)dtype)->name))
                header->dtype = (tazza_dtype)dtype;
    }
    /* A scalar is saved with the shape [0]. */
    if (header->rank == 1 && !header->dims[0] && bytes.size) header->rank = 0;
    return bytes;
}

static saved *entry_named(checkpoint *c, const char *name) {
    saved *s = tz_table_get(&c->by_name, name, strlen(name));
    if (s) return s;
    s = tz_arena_copy(c->program->scratch, &(saved){.name = name}, 1, sizeof *s);
    tz_table_put(&c->by_name, name, strlen(name), s);
    TZ_PUSH(c->program->scratch, c->entries, s);
    return s;
}

static tazza_status open_safetensors(checkpoint *c, tazza_string file, tazza_error *err) {
    tz_tensor_set set;
    TZ_TRY(tz_read_safetensors(c->program->scratch, file, NULL, &set, err));
    for (size_t i = 0; i < set.tensors.count; i++) {
        const tz_data *data = set.tensors.items[i].data;
        saved *s = entry_named(c, set.tensors.items[i].name);
        s->header = *data;
        TZ_PUSH(c->program->scratch, s->pieces, (tazza_string){data->data, tz_bytes(data)});
    }
    return TAZZA_OK;
}

static tazza_status open_checkpoint(checkpoint *c, tazza_string file, tazza_error *err) {
    tz_arena *scratch = c->program->scratch;
    if (!file.size) return tz_fail(err, TAZZA_BAD_MODEL, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(file, err));
    TZ_TRY(tz_mir_refuse_encrypted(file, err));
    if (TZ_WITH(training) && tz_is_safetensors(file)) return open_safetensors(c, file, err);
    if (!tz_is_mindspore_checkpoint(file)) {
        const char *kind = tz_is_mindir_model(file) ? "a MindIR model" : tz_identify(file);
        return tz_fail(err, TAZZA_BAD_MODEL, "not a MindSpore checkpoint%s%s",
                       kind ? ": it looks like " : "", kind ? kind : "");
    }
    TZ_TRY(strip_trailer(&file, err));
    c->decoder = (tz_decoder){.file = file, .err = err};
    for (tz_field entry = tz_fields(&c->decoder, file); tz_next_field(&entry);) {
        const char *name = "";
        tazza_string tensor = {0};
        for (tz_field f = tz_fields(&c->decoder, tz_field_bytes(&entry)); tz_next_field(&f);) {
            if (f.number == SAVED_NAME) name = tz_field_text(&f, scratch);
            if (f.number == SAVED_TENSOR) tensor = tz_field_bytes(&f);
        }
        saved *s = entry_named(c, name);
        TZ_PUSH(scratch, s->pieces, read_piece(c, tensor, &s->header));
    }
    return c->decoder.status;
}

static const saved *find(const checkpoint *c, const char *prefix, const char *name) {
    const char *full = tz_format(c->program->scratch, "%s%s", prefix, name);
    return tz_table_get(&c->by_name, full, strlen(full));
}

static size_t count_found(const checkpoint *c, const char *prefix) {
    size_t count = 0;
    for (size_t i = 0; i < c->program->parameters.count; i++)
        count += find(c, prefix, c->program->parameters.items[i].term->text) != NULL;
    return count;
}

/* A net that was trained inside another has names such as "network.conv.weight". An optimiser's
 * state has prefixes too, but comes later in the file. */
static const char *find_prefix(const checkpoint *c) {
    const tz_mir_program *p = c->program;
    const char *best = "";
    size_t most = count_found(c, best);
    if (most) return best;
    tz_table wanted = {.arena = p->scratch}, tried = {.arena = p->scratch};
    for (size_t i = 0; i < p->parameters.count; i++) {
        tz_mir_term *parameter = p->parameters.items[i].term;
        tz_table_put(&wanted, parameter->text, strlen(parameter->text), parameter);
    }
    for (size_t i = 0; i < c->entries.count; i++) {
        const char *full = c->entries.items[i]->name, *rest = full;
        for (int parts = 0;
             parts < MAX_PREFIXES && tried.count < MAX_PREFIXES && (rest = strchr(rest, '.'));
             parts++) {
            const size_t size = (size_t)(++rest - full);
            if (!tz_table_get(&wanted, rest, strlen(rest)) || tz_table_get(&tried, full, size))
                continue;
            char *prefix = tz_strndup(p->scratch, full, size);
            tz_table_put(&tried, prefix, size, prefix);
            const size_t count = count_found(c, prefix);
            if (count > most) most = count, best = prefix;
        }
    }
    return best;
}

/* False if an integer does not fit. */
static bool convert(const tz_data *from, const tz_data *to) {
    for (int64_t i = 0; i < from->count; i++) {
        if (!tz_is_signed(to->dtype)) {
            tz_set_f64(to, i, tz_get_f64(from, i));
            continue;
        }
        tz_set_i64(to, i, tz_get_i64(from, i));
        if (tz_get_i64(to, i) != tz_get_i64(from, i)) return false;
    }
    return true;
}

/* A copy, since the checkpoint's bytes do not last. As in MindSpore, one float or signed type
 * stands in for another, and further axes of size 1 are dropped. */
static tazza_status read_saved(checkpoint *c, const saved *s, tz_mir_term *parameter) {
    tz_arena *arena = c->program->arena;
    const tz_fact *wanted = parameter->fact;
    tz_data header = s->header, shape = {.rank = wanted->rank};
    size_t size = 0;
    for (size_t i = 0; i < s->pieces.count; i++) size += s->pieces.items[i].size;
    const bool type_fits = header.dtype == wanted->dtype ||
                           (tz_is_float(header.dtype) && tz_is_float(wanted->dtype)) ||
                           (tz_is_signed(header.dtype) && tz_is_signed(wanted->dtype));
    while (header.rank > tz_max(wanted->rank, 0) && header.dims[header.rank - 1] == 1)
        header.rank--;
    if (!header.dtype || !type_fits || !tz_fact_is_static(wanted, shape.dims) ||
        !tz_same_shape(&header, &shape) || (header.count = tz_fact_count(wanted)) == TZ_UNKNOWN)
        return tz_fail(c->decoder.err, type_fits ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                       "\"%s\" is %s, but the model needs %s", s->name,
                       tz_show_data(&s->header).text, tz_show(wanted).text);
    if (size != tz_bytes(&header))
        return tz_fail(c->decoder.err, TAZZA_BAD_MODEL, "\"%s\" is %s, but has %zu bytes", s->name,
                       tz_show_data(&header).text, size);
    const bool as_saved = header.dtype == wanted->dtype && header.dtype != TAZZA_BOOL;
    tz_data *joined = tz_tensor_create(as_saved ? arena : c->program->scratch,
                                       header.dtype == TAZZA_BOOL ? TAZZA_UINT8 : header.dtype,
                                       shape.rank, shape.dims);
    for (size_t i = 0, at = 0; i < s->pieces.count; i++) {
        const tazza_string piece = s->pieces.items[i];
        if (piece.size) memcpy((char *)joined->data + at, piece.data, piece.size);
        at += piece.size;
    }
    parameter->data =
        as_saved ? joined : tz_tensor_create(arena, wanted->dtype, shape.rank, shape.dims);
    if (as_saved || convert(joined, parameter->data)) return TAZZA_OK;
    return tz_fail(c->decoder.err, TAZZA_BAD_DATA, "\"%s\" holds a number that does not fit in %s",
                   s->name, tz_dtype(wanted->dtype)->name);
}

static tazza_status apply_checkpoint(tz_mir_program *p) {
    tazza_error *err = p->decoder.err;
    checkpoint c = {p, .decoder.err = err, .by_name.arena = p->scratch};
    TZ_TRY(open_checkpoint(&c, p->source->weights, err));
    if (!p->parameters.count)
        return tz_fail(err, TAZZA_BAD_MODEL, "the model has no parameters for them to replace");
    if (!c.entries.count) return tz_fail(err, TAZZA_BAD_MODEL, "the file holds no tensors");
    const char *prefix = find_prefix(&c);
    if (!count_found(&c, prefix))
        return tz_fail(err, TAZZA_BAD_MODEL,
                       "they are for another model: they have names such as \"%s\", and its "
                       "parameters such as \"%s\"",
                       c.entries.items[0]->name, p->parameters.items[0].term->text);
    for (size_t i = 0; i < p->parameters.count; i++) {
        tz_mir_term *parameter = p->parameters.items[i].term;
        const saved *s = find(&c, prefix, parameter->text);
        if (s) TZ_TRY(read_saved(&c, s, parameter));
    }
    return TAZZA_OK;
}

tazza_status tz_mir_load_parameters(tz_mir_program *p) {
    const tz_source *source = p->source;
    tazza_error *err = p->decoder.err;
    if (source->weights.data)
        TZ_TRY(tz_blame(err, apply_checkpoint(p), "the weights%s%s",
                        source->weights_path ? " in " : "",
                        source->weights_path ? source->weights_path : ""));
    for (size_t i = 0; i < p->parameters.count; i++) {
        tz_mir_term *t = p->parameters.items[i].term;
        if (!t->data && !(t->data = tz_mir_decode_tensor(p, p->parameters.items[i].tensor)))
            tz_mir_damaged(p, TAZZA_BAD_MODEL,
                           "the file has no values for it; give a .ckpt that has as the weights");
        TZ_TRY(tz_blame(err, p->decoder.status, "parameter \"%s\"", t->text));
        t->fact = tz_fact_of(p->arena, t->data, true);
    }
    return TAZZA_OK;
}
