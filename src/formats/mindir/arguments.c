/* A primitive's arguments, wherever this release of MindSpore put them. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/mindir/call.h"

/* ---- Finding them ---- */

static tz_mir_term *attribute_named(tz_mir_call *c, const char *name, size_t size) {
    tz_mir_program *p = c->r->program;
    tz_mir_spend(c->r, (int64_t)c->primitive->attributes.count / 16);
    for (size_t i = 0; i < c->primitive->attributes.count; i++) {
        const tz_mir_attribute *attribute = &c->primitive->attributes.items[i];
        if (strncmp(attribute->name, name, size) != 0 || attribute->name[size]) continue;
        if (!tz_mir_spend(c->r, (int64_t)attribute->message.size / 16)) return NULL;
        tz_mir_term *value = tz_mir_decode_value(p, attribute->message);
        c->b->status = p->decoder.status;
        return value->kind == TZ_MIR_NONE ? NULL : value;
    }
    return NULL;
}

static tz_mir_term *default_of(tz_mir_call *c, const char *text) {
    const char *word = tz_strndup(c->r->scratch, text, strcspn(text, " ;"));
    if (strchr("-0123456789", *word)) {
        const tazza_dtype dtype = strpbrk(word, ".e") ? TAZZA_FLOAT64 : TAZZA_INT64;
        return tz_mir_constant(c->b->arena, TZ_MIR_SCALAR,
                               tz_tensor_scalar(c->b->arena, dtype, strtod(word, NULL)));
    }
    tz_mir_term *string = tz_mir_make(c->r, TZ_MIR_STRING, 0);
    string->text = word;
    return string;
}

tz_mir_term *tz_mir_find(tz_mir_call *c, const char *name) {
    const char *at = c->rule->parameters;
    int position = 0;
    for (; *at && (strncmp(at, name, strlen(name)) != 0 || !strchr("|=; ", at[strlen(name)]));
         at += strspn(at, "; ")) {
        at += strcspn(at, "; ");
        position = *at == ';' || position < 0 ? -1 : position + 1;
    }
    if (!*at) return NULL;
    if (position >= 0 && position < c->count && c->in[position]->kind != TZ_MIR_NONE)
        return tz_mir_load(c->r, c->in[position]);
    do {
        const size_t size = strcspn(at, "|=; ");
        tz_mir_term *value = attribute_named(c, at, size);
        if (value) return value;
        at += size;
    } while (*at == '|' && *++at);
    return *at == '=' ? default_of(c, at + 1) : NULL;
}

tz_mir_term *tz_mir_require(tz_mir_call *c, const char *name) {
    tz_mir_term *t = tz_mir_find(c, name);
    return t ? t : TZ_MIR_FAIL(c->r, TAZZA_BAD_MODEL, "its argument \"%s\" is missing", name);
}

/* ---- Tensors ---- */

static tz_value *stacked(tz_mir_call *c, tz_mir_term *t, int depth) {
    t = tz_mir_load(c->r, t);
    if (t->kind == TZ_MIR_SEQUENCE)
        return OP(c, "ConcatFromSequence axis=0 new_axis=1", tz_mir_value(c->r, t));
    if (!tz_mir_has_items(t) || !tz_mir_descend(c->r, depth) || !tz_mir_spend(c->r, t->count))
        return tz_mir_value(c->r, t);
    if (!t->count) return tz_emit_ints(c->b, NULL, 0);
    const tazza_dtype dtype = tz_mir_promote(t->items, t->count);
    bool known = true;
    for (int i = 0; i < t->count; i++)
        known &= t->items[i]->kind == TZ_MIR_SCALAR && t->items[i]->data;
    if (known) {
        const tz_data *all = tz_tensor_create(c->b->arena, dtype, 1, (int64_t[]){t->count});
        for (int i = 0; i < t->count; i++)
            if (tz_is_float(dtype))
                tz_set_f64(all, i, tz_get_f64(t->items[i]->data, 0));
            else
                tz_set_i64(all, i, tz_get_i64(t->items[i]->data, 0));
        return tz_emit_constant(c->b, all);
    }
    if (!tz_mir_spend(c->r, TZ_MIR_NODE_COST * (int64_t)t->count)) return tz_mir_placeholder(c->b);
    tz_value **rows = TZ_NEW(c->r->scratch, tz_value *, t->count);
    for (int i = 0; i < t->count; i++) {
        tz_value *row = stacked(c, t->items[i], depth + 1);
        rows[i] = OP(c, "Unsqueeze", dtype ? tz_mir_cast(c, row, dtype) : row, INTS(c, 0));
    }
    return tz_mir_settle(c->b, tz_emit(c->b, (tz_inputs){rows, t->count}, "Concat axis=0"));
}

tz_value *tz_mir_tensor_of(tz_mir_call *c, tz_mir_term *t) { return stacked(c, t, 0); }

tz_value *tz_mir_tensor(tz_mir_call *c, const char *name) {
    return tz_mir_tensor_of(c, tz_mir_require(c, name));
}

tz_value *tz_mir_optional(tz_mir_call *c, const char *name, tazza_dtype dtype) {
    tz_mir_term *t = tz_mir_find(c, name);
    return t ? tz_mir_cast(c, tz_mir_tensor_of(c, t), dtype) : NULL;
}

tz_value *tz_mir_index(tz_mir_call *c, const char *name) {
    tz_value *x = tz_mir_cast(c, tz_mir_tensor(c, name), TAZZA_INT64);
    return x->fact->rank ? tz_mir_reshape(c, x, tz_emit_ints(c->b, NULL, 0)) : x;
}

tz_value *tz_mir_vector(tz_mir_call *c, const char *name) {
    tz_value *x = tz_mir_cast(c, tz_mir_tensor(c, name), TAZZA_INT64);
    return x->fact->rank == 1 ? x : tz_mir_reshape(c, x, INTS(c, -1));
}

tz_inputs tz_mir_tensors(tz_mir_call *c, const char *name) {
    tz_mir_term *t = tz_mir_require(c, name);
    /* Some passes of MindSpore spread the tuple over the inputs. */
    if (t->kind == TZ_MIR_TENSOR) {
        int count = 0;
        while (count < c->count && c->in[count]->kind == TZ_MIR_TENSOR) count++;
        t = tz_mir_term_make(c->r->scratch, TZ_MIR_TUPLE, c->in, count);
        c->in += tz_max(count - 1, 0), c->count -= (int)tz_max(count - 1, 0);
    }
    const bool listed =
        tz_mir_has_items(t) && t->count && tz_mir_spend(c->r, TZ_MIR_NODE_COST * (int64_t)t->count);
    if (!listed)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "\"%s\" is %s; expected one or more tensors", name,
                        tz_mir_kind_name(t));
    tz_value **items = TZ_NEW(c->r->scratch, tz_value *, listed ? t->count : 1);
    if (!listed) items[0] = tz_mir_placeholder(c->b);
    const tazza_dtype dtype = listed ? tz_mir_promote(t->items, t->count) : TAZZA_UNDEFINED;
    for (int i = 0; listed && i < t->count; i++)
        items[i] = tz_mir_cast(c, tz_mir_value(c->r, t->items[i]), dtype);
    return (tz_inputs){items, listed ? t->count : 1};
}

/* ---- What is known before a run ---- */

static const tz_data *known(tz_mir_call *c, const char *name, int64_t most) {
    const tz_data *data = tz_mir_tensor(c, name)->fact->value;
    if (!data)
        tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "\"%s\" must be known before a run", name);
    else if (data->count > most || (most == 1 && !data->count))
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE,
                        "\"%s\" has %" PRId64 " numbers; expected %s%" PRId64, name, data->count,
                        most > 1 ? "at most " : "", most);
    return c->b->status ? NULL : data;
}

static int clamped(const tz_data *data, int64_t i) {
    return (int)tz_max(tz_min(tz_get_i64(data, i), INT32_MAX), -INT32_MAX);
}

double tz_mir_real(tz_mir_call *c, const char *name) {
    const tz_data *data = known(c, name, 1);
    return data ? tz_get_f64(data, 0) : 0;
}

int tz_mir_int(tz_mir_call *c, const char *name) {
    const tz_data *data = known(c, name, 1);
    return data ? clamped(data, 0) : 0;
}

tz_mir_ints tz_mir_list(tz_mir_call *c, const char *name) {
    tz_mir_ints ints = {0};
    const tz_data *data = tz_mir_find(c, name) ? known(c, name, TZ_COUNT(ints.at)) : NULL;
    for (; data && ints.count < data->count; ints.count++)
        ints.at[ints.count] = clamped(data, ints.count);
    return ints;
}

tz_mir_ints tz_mir_spatial(tz_mir_call *c, const char *name, int count) {
    const tz_mir_ints given = tz_mir_list(c, name);
    tz_mir_ints ints = {.count = count};
    if (given.count != 1 && given.count < count)
        tz_builder_fail(c->b, TAZZA_BAD_SHAPE, "\"%s\" has %d numbers; expected 1 or %d", name,
                        given.count, count);
    for (int i = 0; i < count; i++)
        ints.at[i] = given.at[given.count < count ? 0 : given.count - count + i];
    return ints;
}

int tz_mir_axis(tz_mir_call *c, const char *name, int rank) {
    return tz_mir_wrap_axis(c, tz_mir_int(c, name), rank);
}

int tz_mir_choice(tz_mir_call *c, const char *name, const char *words) {
    const tz_mir_term *t = tz_mir_require(c, name);
    const char *word = t->kind == TZ_MIR_STRING ? t->text : NULL;
    const int number = word ? -1 : tz_mir_int(c, name);
    const char *at = words;
    for (int place = 0; *at; place++, at += strspn(at, " ")) {
        const size_t size = strcspn(at, " ");
        if (place == number || (word && !strncasecmp(at, word, size) && !word[size])) return place;
        at += size;
    }
    tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "\"%s\" is %s; expected one of: %s", name,
                    word ? word : tz_format(c->r->scratch, "%d", number), words);
    return 0;
}

tazza_dtype tz_mir_result_type(tz_mir_call *c, tazza_dtype fallback) {
    enum { FIRST_TYPE_ID = 30 };
    static const tazza_dtype by_id[] = {
        TAZZA_BOOL,    TAZZA_INT64,   TAZZA_INT8,    TAZZA_INT16,   TAZZA_INT32,  TAZZA_INT64,
        TAZZA_UINT64,  TAZZA_UINT8,   TAZZA_UINT16,  TAZZA_UINT32,  TAZZA_UINT64, TAZZA_FLOAT32,
        TAZZA_FLOAT16, TAZZA_FLOAT32, TAZZA_FLOAT64, TAZZA_BFLOAT16};
    if (c->declared->dtype) return c->declared->dtype;
    const tz_mir_term *t = tz_mir_find(c, "dtype");
    if (!t || t->kind == TZ_MIR_TYPE) return t ? t->dtype : fallback;
    const int64_t id = (int64_t)tz_mir_int(c, "dtype") - FIRST_TYPE_ID;
    if (id >= 0 && id < (int64_t)TZ_COUNT(by_id)) return by_id[id];
    tz_builder_fail(c->b, TAZZA_UNSUPPORTED, "its type is not supported");
    return fallback;
}

bool tz_mir_channels_last(tz_mir_call *c) {
    enum { NHWC = 1, NDHWC = 17 };
    const tz_mir_term *format = tz_mir_find(c, "format");
    if (format && format->kind == TZ_MIR_STRING)
        return !strcmp(format->text, "NHWC") || !strcmp(format->text, "NDHWC");
    const int number = format ? tz_mir_int(c, "format") : 0;
    return number == NHWC || number == NDHWC;
}
