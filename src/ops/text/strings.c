/* StringConcat, StringSplit and StringNormalizer. */
#include "base/table.h"
#include "ops/shape/common.h"
#include "ops/text/unicode.h"

static tazza_status string_concat_infer(tz_infer *cx) {
    return tz_infer_broadcast(cx, TAZZA_STRING);
}

static tazza_status string_concat_reference(const tz_call *call) {
    const tz_data *z = call->out[0];
    int64_t strides[2][TZ_MAX_RANK], index[TZ_MAX_RANK] = {0};
    for (int i = 0; i < 2; i++) tz_broadcast_strides(call->in[i], z->rank, 1, strides[i]);
    for (int64_t i = 0; i < z->count; i++, tz_next_index(z->rank, z->dims, index)) {
        const tazza_string a = tz_strings(call->in[0])[tz_offset(z->rank, index, strides[0])];
        const tazza_string b = tz_strings(call->in[1])[tz_offset(z->rank, index, strides[1])];
        char *joined = tz_arena_take(call->results, a.size + b.size, 1);
        if (a.size) memcpy(joined, a.data, a.size);
        if (b.size) memcpy(joined + a.size, b.data, b.size);
        tz_strings(z)[i] = (tazza_string){joined, a.size + b.size};
    }
    return TAZZA_OK;
}

const tz_op tz_op_string_concat = {
    .name = "StringConcat",
    .schema = "(X: string, Y: string) -> (Z: string)",
    .doc = "Joins each string of X to one of Y, with broadcasting.",
    .flags = TZ_OP_ANY_RANK,
    .infer = string_concat_infer,
    .reference = string_concat_reference,
};

/* ---- StringSplit ---- */

typedef struct splitter {
    tz_arena *arena;
    tazza_string delimiter;
    int64_t most; /* splits of one string, or negative for any number */
    TZ_LIST(tazza_string) pieces;
} splitter;

static void add_piece(splitter *s, const char *begin, size_t size) {
    TZ_PUSH(s->arena, s->pieces, (tazza_string){begin, size});
}

static void split_at_delimiter(splitter *s, tazza_string text) {
    for (int64_t splits = 0; splits != s->most && text.size; splits++) {
        const char *found = memmem(text.data, text.size, s->delimiter.data, s->delimiter.size);
        if (!found) break;
        const size_t size = (size_t)(found - text.data);
        add_piece(s, text.data, size);
        text = (tazza_string){found + s->delimiter.size, text.size - size - s->delimiter.size};
    }
    add_piece(s, text.data, text.size);
}

static void split_at_spaces(splitter *s, tazza_string text) {
    int64_t splits = -1;
    bool after_space = true;
    for (size_t at = 0; at < text.size;) {
        const char *begin = text.data + at;
        const bool is_space = tz_rune_is_space(tz_next_rune(text, &at));
        if (!is_space && after_space && (s->most < 0 || splits < s->most)) {
            add_piece(s, begin, 0);
            splits++;
        }
        after_space = is_space;
        if (is_space) continue;
        tazza_string *piece = &s->pieces.items[s->pieces.count - 1];
        piece->size = (size_t)(text.data + at - piece->data);
    }
}

static tazza_status string_split_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_dim dims[TZ_MAX_RANK + 1];
    tz_copy_dims(dims, x);
    dims[x->rank] = tz_dim_unknown();
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_STRING, x->rank + 1, dims));
    return tz_infer_tensor(cx, 1, TAZZA_INT64, x->rank, dims);
}

static tazza_status string_split_reference(const tz_call *call) {
    const tz_data *x = call->in[0];
    if (x->rank == TZ_MAX_RANK)
        return tz_call_fail(call, TAZZA_UNSUPPORTED, "the result would have over %d axes",
                            TZ_MAX_RANK);
    const tz_attr *delimiter = tz_attr_find(call->node, "delimiter");
    const tz_attr *most = tz_attr_find(call->node, "maxsplit");
    splitter s = {.arena = call->scratch, .most = most ? most->i : -1};
    if (delimiter) s.delimiter = delimiter->s;

    int64_t *counts = tz_call_output(call, 1, TAZZA_INT64, x->rank, x->dims)->data, width = 0;
    for (int64_t i = 0; i < x->count; i++) {
        const size_t before = s.pieces.count;
        (s.delimiter.size ? split_at_delimiter : split_at_spaces)(&s, tz_strings(x)[i]);
        counts[i] = (int64_t)(s.pieces.count - before);
        width = tz_max(width, counts[i]);
    }
    tz_data shape = *x;
    shape.dims[x->rank] = width;
    const tz_data *y = tz_call_output(call, 0, TAZZA_STRING, x->rank + 1, shape.dims);
    for (int64_t i = 0, next = 0; s.pieces.count && i < x->count; i++)
        for (int64_t j = 0; j < counts[i]; j++)
            tz_strings(y)[i * width + j] = s.pieces.items[next++];
    return TAZZA_OK;
}

const tz_op tz_op_string_split = {
    .name = "StringSplit",
    .schema = "(X: string) -> (Y: string, Z?: int64)",
    .attributes = "delimiter?: string, maxsplit?: int",
    .doc = "Splits each string at a delimiter or, without one, at runs of white space, at most "
           "maxsplit times. Y has the pieces along a new last axis, padded with empty strings, and "
           "Z how many there are.",
    .flags = TZ_OP_DYNAMIC,
    .infer = string_split_infer,
    .reference = string_split_reference,
};

/* ---- StringNormalizer ---- */

typedef int32_t case_change(int32_t rune);

/* Bytes that are not UTF-8 stay as they are. */
static tazza_string change_case(tz_arena *arena, tazza_string text, case_change *change) {
    if (!change || !text.size) return text;
    tz_text changed = {.arena = arena};
    for (size_t at = 0; at < text.size;) {
        const int32_t rune = tz_next_rune(text, &at);
        if (rune == TZ_BAD_RUNE)
            tz_text_add_bytes(&changed, text.data + at - 1, 1);
        else
            tz_text_add_rune(&changed, change(rune));
    }
    return (tazza_string){changed.data, changed.size};
}

#define NOT_A_ROW "the input is %s, expected [C] or [1,C]"

static tazza_status string_normalizer_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    tz_dim dims[] = {tz_dim_of(1), tz_dim_unknown()};
    if (x->rank != 1 && (x->rank != 2 || !tz_unify(cx, &dims[0], x->dims[0])))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, NOT_A_ROW, tz_show(x).text);
    if (!tz_attr_find(cx->node, "stopwords")) return tz_infer_same(cx);
    return tz_infer_tensor(cx, 0, TAZZA_STRING, x->rank, dims + 2 - x->rank);
}

static tazza_status string_normalizer_reference(const tz_call *call) {
    const tz_node *node = call->node;
    const tz_data *x = call->in[0];
    if (x->rank != 1 && (x->rank != 2 || x->dims[0] != 1))
        return tz_call_fail(call, TAZZA_BAD_SHAPE, NOT_A_ROW, tz_show_data(x).text);
    case_change *fold = tz_attr_int(node, "is_case_sensitive") ? NULL : tz_rune_fold;
    case_change *change = tz_attr_is(node, "case_change_action", "LOWER")   ? tz_rune_lower
                          : tz_attr_is(node, "case_change_action", "UPPER") ? tz_rune_upper
                                                                            : NULL;
    const tz_attr *words = tz_attr_find(node, "stopwords");
    tz_table stopped = {.arena = call->scratch};
    for (int64_t i = 0; words && i < words->count; i++) {
        const tazza_string word = change_case(call->scratch, words->strings[i], fold);
        tz_table_put(&stopped, word.data, word.size, &stopped);
    }

    tazza_string *kept = TZ_NEW(call->scratch, tazza_string, x->count);
    int64_t count = 0;
    for (int64_t i = 0; i < x->count; i++) {
        const tazza_string text = tz_strings(x)[i];
        const tazza_string word = change_case(call->scratch, text, words ? fold : NULL);
        if (!tz_table_get(&stopped, word.size ? word.data : "", word.size))
            kept[count++] = change_case(call->results, text, change);
    }
    const int64_t dims[] = {1, tz_max(count, x->count > 0)};
    const tz_data *y = tz_call_output(call, 0, TAZZA_STRING, x->rank, dims + 2 - x->rank);
    memcpy(y->data, kept, tz_bytes(y));
    return TAZZA_OK;
}

const tz_op tz_op_string_normalizer = {
    .name = "StringNormalizer",
    .schema = "(X: string) -> (Y: string)",
    .attributes = "case_change_action: string = NONE (NONE|LOWER|UPPER), "
                  "is_case_sensitive: int = 0, locale?: string, stopwords?: strings",
    .doc = "Drops the stop words from [C] or [1,C], and changes the case of the rest, by Unicode's "
           "simple mappings in every locale. If all are dropped, one empty string remains.",
    .flags = TZ_OP_DYNAMIC,
    .infer = string_normalizer_infer,
    .reference = string_normalizer_reference,
};
