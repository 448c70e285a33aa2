/* Changes to protobuf messages, whose schema is guessed from the bytes. */
#include <string.h>

#include "formats/encoder.h"
#include "formats/protobuf.h"
#include "fuzz.h"

enum { MOST_DEPTH = 24 };

/* A field, with the one whose message it is in. */
typedef struct place {
    const struct place *parent;
    tz_field field;
    bool is_message;
} place;

typedef struct tree {
    tz_arena *arena;
    tazza_string file;
    TZ_LIST(const place *) places;
} tree;

static bool is_message(tazza_string bytes) {
    tz_decoder decoder = {.file = bytes};
    bool plausible = bytes.size;
    for (tz_field f = tz_fields(&decoder, bytes); plausible && tz_next_field(&f);)
        plausible = f.number < 32 && f.wire != TZ_WIRE_FIXED64;
    return plausible && !decoder.status;
}

static void survey(tree *t, const place *parent, tazza_string message, int depth) {
    tz_decoder decoder = {.file = message};
    for (tz_field f = tz_fields(&decoder, message); tz_next_field(&f);) {
        place *p = TZ_NEW(t->arena, place, 1);
        *p = (place){parent, f,
                     f.wire == TZ_WIRE_BYTES && depth < MOST_DEPTH && is_message(f.bytes)};
        TZ_PUSH(t->arena, t->places, p);
        if (p->is_message) survey(t, p, f.bytes, depth + 1);
    }
}

static tazza_string whole_of(const place *p) {
    return (tazza_string){p->field.start, (size_t)(p->field.rest.data - p->field.start)};
}

/* Fields under the same numbers have the same meaning. The nearest two are enough to tell. */
static bool is_like(const place *a, const place *b) {
    for (int level = 0; level < 2 && a && b; level++, a = a->parent, b = b->parent)
        if (a->field.number != b->field.number) return false;
    return !a == !b;
}

/* Any that is like `model`, or with `inside`, in a message that is like the one around it. */
static const place *some_like(const tree *t, const place *model, bool inside, uint64_t *random) {
    const place *chosen = model;
    size_t seen = 0;
    for (size_t i = 0; i < t->places.count; i++) {
        const place *p = t->places.items[i];
        if ((inside ? is_like(p->parent, model->parent) : is_like(p, model)) &&
            !fuzz_below(random, ++seen))
            chosen = p;
    }
    return chosen;
}

static void put(tz_encoder *e, tazza_string bytes) {
    tz_text_add_bytes(&e->bytes, bytes.data, bytes.size);
}

/* Bytes may be packed numbers of any width, or text. */
static void put_changed_bytes(tz_encoder *e, tazza_string bytes, uint64_t *random) {
    const size_t capacity = bytes.size + 32;
    fuzz_mutation m = {tz_arena_take(e->bytes.arena, capacity, 1), bytes.size, capacity, bytes,
                       fuzz_below(random, SIZE_MAX)};
    memcpy(m.data, bytes.data, bytes.size);
    size_t width = (size_t)1 << fuzz_below(random, 5);
    if (width > 8) width = bytes.size % 8 ? 4 : 8;
    const size_t at =
        fuzz_below(random, bytes.size + 1) / width * width % (bytes.size + !bytes.size);
    const int64_t odd = fuzz_odd_int(random, 0);
    tz_encoder varint = {.bytes.arena = e->bytes.arena};
    tz_put_varint(&varint, (uint64_t)odd);
    if (width == 1 && bytes.size)
        fuzz_replace(&m, at, 1, (tazza_string){varint.bytes.data, varint.bytes.size});
    else if (width <= 2 || at + width > bytes.size)
        fuzz_mutate_bytes(&m);
    else if (width == 4 && fuzz_below(random, 2))
        memcpy(m.data + at, &(float){fuzz_odd_float(random)}, width);
    else
        memcpy(m.data + at, &odd, width);
    put(e, (tazza_string){m.data, m.size});
}

static void put_changed(tz_encoder *e, const tz_field *f, uint64_t *random) {
    if (f->wire == TZ_WIRE_VARINT) {
        tz_put_int(e, (int)f->number, fuzz_odd_int(random, (int64_t)f->bits));
    } else if (f->wire == TZ_WIRE_FIXED32) {
        tz_put_float(e, (int)f->number, fuzz_odd_float(random));
    } else if (f->wire == TZ_WIRE_FIXED64) {
        tz_put_double(e, (int)f->number, fuzz_odd_float(random));
    } else {
        const tz_mark mark = tz_put_begin(e, (int)f->number);
        put_changed_bytes(e, f->bytes, random);
        tz_put_end(e, mark);
    }
}

/* The file, with `bytes` in the place of a field. */
static tazza_string rebuild(const tree *t, const place *p, tazza_string bytes) {
    const tazza_string around = p->parent ? p->parent->field.bytes : t->file;
    tz_encoder e = {.bytes.arena = t->arena};
    const tz_mark mark = p->parent ? tz_put_begin(&e, (int)p->parent->field.number) : (tz_mark){0};
    put(&e, (tazza_string){around.data, (size_t)(p->field.start - around.data)});
    put(&e, bytes);
    put(&e, p->field.rest);
    if (p->parent) tz_put_end(&e, mark);
    bytes = (tazza_string){e.bytes.data, e.bytes.size};
    return p->parent ? rebuild(t, p->parent, bytes) : bytes;
}

/* Numbers come first, since a changed name is usually just not found. */
static const place *choose(const tree *t, uint64_t *random) {
    const place *p = NULL;
    for (size_t tries = fuzz_below(random, 4); !p || (tries-- && p->field.wire == TZ_WIRE_BYTES);)
        p = t->places.items[fuzz_below(random, t->places.count)];
    return p;
}

static void mutate_tree(fuzz_mutation *m, const tree *own, const tree *donor) {
    uint64_t *random = &m->random;
    const place *p = choose(own, random);
    tz_encoder e = {.bytes.arena = own->arena};
    const size_t choice = fuzz_below(random, 10) + (p->field.wire == TZ_WIRE_BYTES ? 0 : 3);
    if (choice == 0 || choice == 1) {
        put(&e, whole_of(some_like(choice ? own : donor, p, false, random)));
    } else if (choice == 2 || choice == 3) {
        put(&e, whole_of(p));
        put(&e, whole_of(some_like(fuzz_below(random, 2) ? own : donor, p, choice == 2, random)));
    } else if (choice > 4 && p->is_message && fuzz_below(random, 4)) {
        put(&e, whole_of(some_like(donor, p, false, random)));
    } else if (choice > 4) { /* 4 drops the field */
        put_changed(&e, &p->field, random);
    }
    fuzz_replace(m, 0, m->size, rebuild(own, p, (tazza_string){e.bytes.data, e.bytes.size}));
}

/* Either the model or its weights. */
static tazza_string part_of(tazza_string file, bool weights) {
    const char *mark = memmem(file.data, file.size, FUZZ_WEIGHTS_MARK, strlen(FUZZ_WEIGHTS_MARK));
    if (!mark) return file;
    const size_t before = (size_t)(mark - file.data), skipped = before + strlen(FUZZ_WEIGHTS_MARK);
    return weights ? (tazza_string){file.data + skipped, file.size - skipped}
                   : (tazza_string){file.data, before};
}

void fuzz_mutate_protobuf(fuzz_mutation *m) {
    tz_arena arena = tz_arena_make(NULL);
    const bool weights = !fuzz_below(&m->random, 3);
    tree own = {&arena, .file = part_of((tazza_string){m->data, m->size}, weights)};
    tree donor = {&arena, .file = part_of(m->donor, weights)};
    survey(&own, NULL, own.file, 0);
    survey(&donor, NULL, donor.file, 0);
    if (own.places.count && fuzz_below(&m->random, 32)) {
        fuzz_mutation part = {tz_arena_take(&arena, m->capacity, 1), 0, m->capacity, m->donor,
                              m->random};
        mutate_tree(&part, &own, &donor);
        fuzz_replace(m, (size_t)(own.file.data - m->data), own.file.size,
                     (tazza_string){part.data, part.size});
        m->random = part.random;
    } else {
        fuzz_mutate_bytes(m);
    }
    tz_arena_release(&arena);
}
