/* Comparing, joining and broadening abstract values. */
#include <inttypes.h>
#include <string.h>

#include "abstract/fact.h"

static bool is_leaf(const tz_fact *fact) {
    return fact->kind == TZ_FACT_TENSOR || fact->kind == TZ_FACT_SCALAR;
}

static bool is_union(const tz_fact *fact) { return fact->kind == TZ_FACT_FUNCTION && !fact->name; }

static bool same_dim(tz_dim a, tz_dim b) {
    return tz_dim_equal(a, b) || (tz_dim_is_unknown(a) && tz_dim_is_unknown(b));
}

static bool same_name(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

/* How many elements are worth comparing one by one. */
static int64_t symbolic_count(const tz_fact *fact) {
    if (!tz_is_integer(fact->dtype) && fact->dtype != TAZZA_BOOL) return 0;
    int64_t count = fact->kind == TZ_FACT_TENSOR ? tz_fact_count(fact) : 0;
    return count > TZ_MAX_ELEMENTS ? 0 : tz_max(count, 0);
}

/* ---- Equality ---- */

static bool same_leaf(const tz_fact *a, const tz_fact *b) {
    if (a->rank != b->rank) return false;
    for (int axis = 0; axis < a->rank; axis++)
        if (!same_dim(a->dims[axis], b->dims[axis])) return false;
    if (a->value || b->value) return a->value && b->value && tz_data_equal(a->value, b->value);
    for (int64_t i = 0, count = a->elements || b->elements ? symbolic_count(a) : 0; i < count; i++)
        if (!same_dim(tz_fact_element(a, i), tz_fact_element(b, i))) return false;
    return true;
}

static bool contains(const tz_fact *const *items, int64_t count, const tz_fact *item) {
    for (int64_t i = 0; i < count; i++)
        if (tz_fact_equal(items[i], item)) return true;
    return false;
}

bool tz_fact_equal(const tz_fact *a, const tz_fact *b) {
    if (a == b) return true;
    if (a->kind != b->kind || a->dtype != b->dtype || !same_name(a->name, b->name)) return false;
    if (is_leaf(a)) return same_leaf(a, b);
    if (a->length != b->length) return false;
    for (int64_t i = 0, count = tz_fact_item_count(a); i < count; i++)
        if (is_union(a) ? !contains(b->items, count, a->items[i])
                        : !tz_fact_equal(a->items[i], b->items[i]))
            return false;
    return true;
}

static uint64_t mix(uint64_t hash, uint64_t word) { return tz_hash(hash, &word, sizeof word); }

static uint64_t hash_value(uint64_t hash, const tz_data *value) {
    if (value->dtype != TAZZA_STRING) return tz_hash(hash, value->data, tz_bytes(value));
    for (int64_t i = 0; i < value->count; i++)
        hash = tz_hash(hash, tz_strings(value)[i].data, tz_strings(value)[i].size);
    return hash;
}

uint64_t tz_fact_hash(const tz_fact *fact) {
    uint64_t hash = mix(fact->kind, fact->dtype), members = 0;
    if (fact->name) hash = tz_hash(hash, fact->name, strlen(fact->name));
    if (is_leaf(fact)) {
        hash = mix(hash, (uint64_t)fact->rank);
        for (int axis = 0; axis < fact->rank; axis++)
            hash = mix(hash, tz_dim_hash(fact->dims[axis]));
        if (fact->value) return hash_value(hash, fact->value);
        for (int64_t i = 0, count = symbolic_count(fact); i < count; i++)
            hash = mix(hash, tz_dim_hash(tz_fact_element(fact, i)));
        return hash;
    }
    for (int64_t i = 0, count = tz_fact_item_count(fact); i < count; i++)
        members += mix(is_union(fact) ? 0 : (uint64_t)i, tz_fact_hash(fact->items[i]));
    return mix(mix(hash, (uint64_t)fact->length), members);
}

/* ---- Join ---- */

typedef struct joiner {
    tz_arena *arena;
    const tz_fact *left, *right; /* the parts that clash */
    tz_label path;
} joiner;

/* These return NULL on a clash. */
static const tz_fact *join(joiner *j, const tz_fact *a, const tz_fact *b);

static const tz_fact *clash(joiner *j, const tz_fact *a, const tz_fact *b) {
    j->left = a;
    j->right = b;
    return NULL;
}

static const tz_fact *join_item(joiner *j, const tz_fact *a, const tz_fact *b, int64_t index) {
    const tz_fact *joined = join(j, a, b);
    if (joined) return joined;
    tz_label path = {""};
    tz_label_add(&path, "[%" PRId64 "]%s", index, j->path.text);
    j->path = path;
    return NULL;
}

static tz_dim join_dims(tz_dim a, tz_dim b) { return tz_dim_equal(a, b) ? a : tz_dim_unknown(); }

static const tz_dim *join_elements(tz_arena *arena, const tz_fact *a, const tz_fact *b,
                                   int64_t count) {
    tz_dim elements[TZ_MAX_ELEMENTS];
    bool known = false;
    for (int64_t i = 0; i < count; i++) {
        elements[i] = join_dims(tz_fact_element(a, i), tz_fact_element(b, i));
        known |= !tz_dim_is_unknown(elements[i]);
    }
    return known ? tz_arena_copy(arena, elements, (size_t)count, sizeof *elements) : NULL;
}

/* An undefined type is one that is not known. */
static bool types_clash(const tz_fact *a, const tz_fact *b) {
    return a->dtype && b->dtype && a->dtype != b->dtype;
}

static const tz_fact *join_leaves(joiner *j, const tz_fact *a, const tz_fact *b) {
    tz_dim dims[TZ_MAX_RANK];
    int rank = a->rank == b->rank ? a->rank : TZ_UNKNOWN;
    for (int axis = 0; axis < rank; axis++) dims[axis] = join_dims(a->dims[axis], b->dims[axis]);
    tz_fact *joined =
        tz_fact_tensor(j->arena, a->dtype == b->dtype ? a->dtype : TAZZA_UNDEFINED, rank, dims);
    joined->kind = a->kind;
    joined->elements = join_elements(j->arena, a, b, symbolic_count(joined));
    return joined;
}

/* Joins items `first`, `first + step` and so on into `summary`. */
static const tz_fact *summarise(joiner *j, const tz_fact *summary, const tz_fact *fact, int first,
                                int step) {
    for (int64_t i = first, count = tz_fact_item_count(fact); summary && i < count; i += step)
        summary = join_item(j, summary, fact->items[i], i / step);
    return summary;
}

static bool same_layout(const tz_fact *a, const tz_fact *b) {
    if (a->length != b->length) return false;
    for (int64_t i = 0; a->kind == TZ_FACT_MAP && i < a->length; i++)
        if (!tz_fact_equal(a->items[2 * i], b->items[2 * i])) return false;
    return true;
}

static const tz_fact *join_containers(joiner *j, const tz_fact *a, const tz_fact *b) {
    int step = a->kind == TZ_FACT_MAP ? 2 : 1;
    bool pairwise = same_layout(a, b);
    int64_t count = pairwise ? tz_fact_item_count(a) : step;
    const tz_fact **items = TZ_NEW(j->arena, const tz_fact *, count);
    for (int64_t i = 0; i < count; i++) {
        if (pairwise)
            items[i] = join_item(j, a->items[i], b->items[i], i / step);
        else
            items[i] = summarise(j, summarise(j, &tz_fact_never, a, (int)i, step), b, (int)i, step);
        if (!items[i]) return NULL;
    }
    tz_fact *joined =
        tz_fact_container(j->arena, a->kind, pairwise ? a->length : TZ_UNKNOWN, items);
    joined->dtype = a->dtype == b->dtype ? a->dtype : TAZZA_UNDEFINED;
    joined->name = same_name(a->name, b->name) ? a->name : NULL;
    return joined;
}

static const tz_fact *join_functions(joiner *j, const tz_fact *a, const tz_fact *b) {
    const tz_fact *sides[] = {a, b};
    TZ_LIST(const tz_fact *) members = {0};
    for (int side = 0; side < 2; side++) {
        bool many = is_union(sides[side]);
        for (int64_t i = 0; i < (many ? sides[side]->length : 1); i++) {
            const tz_fact *member = many ? sides[side]->items[i] : sides[side];
            if (!contains(members.items, (int64_t)members.count, member))
                TZ_PUSH(j->arena, members, member);
        }
    }
    return tz_fact_container(j->arena, TZ_FACT_FUNCTION, (int64_t)members.count, members.items);
}

static bool may_be_none(const tz_fact *fact) {
    return fact->kind == TZ_FACT_NONE || fact->kind == TZ_FACT_OPTIONAL;
}

static const tz_fact *content_of(const tz_fact *fact) {
    if (fact->kind == TZ_FACT_NONE) return &tz_fact_never;
    return fact->kind == TZ_FACT_OPTIONAL ? fact->items[0] : fact;
}

static const tz_fact *join_unequal(joiner *j, const tz_fact *a, const tz_fact *b) {
    if (may_be_none(a) || may_be_none(b)) {
        const tz_fact *content = join(j, content_of(a), content_of(b));
        return content ? tz_fact_optional(j->arena, content) : NULL;
    }
    /* A reference can be read wherever a tensor is. */
    if (a->kind == TZ_FACT_REFERENCE && b->kind == TZ_FACT_TENSOR) return join(j, a->items[0], b);
    if (a->kind == TZ_FACT_TENSOR && b->kind == TZ_FACT_REFERENCE) return join(j, a, b->items[0]);
    if (a->kind != b->kind || types_clash(a, b)) return clash(j, a, b);
    if (is_leaf(a)) return join_leaves(j, a, b);
    return a->kind == TZ_FACT_FUNCTION ? join_functions(j, a, b) : join_containers(j, a, b);
}

static const tz_fact *join(joiner *j, const tz_fact *a, const tz_fact *b) {
    if (a->kind == TZ_FACT_ANY || b->kind == TZ_FACT_NEVER || tz_fact_equal(a, b)) return a;
    if (b->kind == TZ_FACT_ANY || a->kind == TZ_FACT_NEVER) return b;
    const tz_fact *joined = join_unequal(j, a, b);
    return joined && tz_fact_equal(joined, a) ? a : joined;
}

tazza_status tz_fact_join(tz_arena *arena, const tz_fact *a, const tz_fact *b, const tz_fact **out,
                          tazza_error *err) {
    joiner j = {.arena = arena};
    const tz_fact *joined = join(&j, a, b);
    if (joined) {
        *out = joined;
        return TAZZA_OK;
    }
    tz_fail(err, TAZZA_BAD_TYPE, "cannot join %s with %s", tz_show(a).text, tz_show(b).text);
    if (*j.path.text)
        tz_explain(err, ": at %s, %s does not match %s", j.path.text, tz_show(j.left).text,
                   tz_show(j.right).text);
    return TAZZA_BAD_TYPE;
}

/* ---- Broadening ---- */

static const tz_fact *broaden(tz_arena *arena, const tz_fact *fact, bool only_tensors) {
    bool kept = fact->kind == TZ_FACT_SCALAR || fact->kind == TZ_FACT_REFERENCE;
    if (fact->kind == TZ_FACT_FUNCTION || (only_tensors && kept)) return fact;
    int64_t count = tz_fact_item_count(fact);
    if (!count && !fact->value && !fact->elements) return fact;
    tz_fact *broad = tz_fact_copy(arena, fact);
    const tz_fact **items = TZ_NEW(arena, const tz_fact *, count);
    for (int64_t i = 0; i < count; i++) {
        bool key = fact->kind == TZ_FACT_MAP && fact->length != TZ_UNKNOWN && i % 2 == 0;
        items[i] = key ? fact->items[i] : broaden(arena, fact->items[i], only_tensors);
    }
    broad->items = items;
    broad->value = NULL;
    broad->elements = NULL;
    return broad;
}

const tz_fact *tz_fact_broaden(tz_arena *arena, const tz_fact *fact) {
    return broaden(arena, fact, false);
}

const tz_fact *tz_fact_broaden_tensors(tz_arena *arena, const tz_fact *fact) {
    return broaden(arena, fact, true);
}
