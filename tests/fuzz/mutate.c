/* Changes to files of no particular structure. */
#include <ctype.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

int64_t fuzz_odd_int(uint64_t *random, int64_t old) {
    static const int edges[] = {7, 8, 15, 16, 31, 31, 32, 32, 40, 46, 61, 62, 63, 63, 63};
    const uint64_t step = fuzz_below(random, 3) - (uint64_t)1;
    const uint64_t edge = ((uint64_t)1 << FUZZ_PICK(random, edges)) + step;
    switch (fuzz_below(random, 8)) {
    case 0: return (int64_t)((uint64_t)old + (step ? step : (uint64_t)old));
    case 1: return (int64_t)step;
    case 2:
    case 3: return (int64_t)fuzz_below(random, 9) - 3;
    case 4: return (int64_t)fuzz_below(random, 34);
    case 5: return (int64_t)-edge;
    default: return (int64_t)edge;
    }
}

float fuzz_odd_float(uint64_t *random) {
    static const float odd[] = {0,    0.5F,  1,     1.5F,   2,       3,       100,      1e5F,
                                3e9F, 1e19F, 1e-9F, 1e-42F, FLT_MAX, FLT_MIN, INFINITY, NAN};
    const float value = FUZZ_PICK(random, odd);
    return fuzz_below(random, 3) ? value : -value;
}

void fuzz_replace(fuzz_mutation *m, size_t at, size_t size, tazza_string bytes) {
    if (m->size - size + bytes.size > m->capacity) return;
    memmove(m->data + at + bytes.size, m->data + at + size, m->size - at - size);
    if (bytes.size) memmove(m->data + at, bytes.data, bytes.size);
    m->size = m->size - size + bytes.size;
}

static tazza_string some_of(uint64_t *random, tazza_string file) {
    const size_t at = fuzz_below(random, file.size + 1);
    const int64_t size = tz_min((int64_t)fuzz_below(random, 32), (int64_t)(file.size - at));
    return (tazza_string){file.data + at, (size_t)size};
}

/* Mostly words in their place, since the size and offsets of a file must usually stay. */
void fuzz_mutate_bytes(fuzz_mutation *m) {
    static const size_t widths[] = {1, 1, 2, 4, 4, 4, 8};
    const size_t width = FUZZ_PICK(&m->random, widths), choice = fuzz_below(&m->random, 16);
    const size_t at = fuzz_below(&m->random, m->size + 1) / width * width, left = m->size - at;
    const tazza_string gift = some_of(&m->random, m->donor);
    if (choice == 0) {
        m->size = at;
    } else if (choice == 1 || left < width) {
        fuzz_replace(m, at, fuzz_below(&m->random, (size_t)tz_min((int64_t)left, 32) + 1), gift);
    } else if (choice == 2) {
        m->data[at] = (char)fuzz_below(&m->random, 256);
    } else if (choice == 3 && width == sizeof(float)) {
        memcpy(m->data + at, &(float){fuzz_odd_float(&m->random)}, width);
    } else {
        int64_t word = 0;
        memcpy(&word, m->data + at, width);
        memcpy(m->data + at, &(int64_t){fuzz_odd_int(&m->random, word)}, width);
    }
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '-' || c == '.';
}

/* The word or number at or after a random place; or an empty one at the end. */
static tazza_string some_word(uint64_t *random, tazza_string text, bool number) {
    size_t begin = fuzz_below(random, text.size + 1);
    while (begin < text.size &&
           !(number ? isdigit((unsigned char)text.data[begin]) : is_in_word(text.data[begin])))
        begin++;
    size_t end = begin;
    while (begin > 0 && is_in_word(text.data[begin - 1])) begin--;
    while (end < text.size && is_in_word(text.data[end])) end++;
    return (tazza_string){text.data + begin, end - begin};
}

void fuzz_mutate_text(fuzz_mutation *m) {
    const size_t choice = fuzz_below(&m->random, 8);
    if (choice < 2) {
        fuzz_mutate_bytes(m);
        return;
    }
    const tazza_string old = some_word(&m->random, (tazza_string){m->data, m->size}, choice > 3);
    char number[32] = "";
    memcpy(number, old.data, old.size < sizeof number ? old.size : 0);
    if (strchr(number, '.'))
        (void)snprintf(number, sizeof number, "%g", fuzz_odd_float(&m->random));
    else
        (void)snprintf(number, sizeof number, "%" PRId64,
                       fuzz_odd_int(&m->random, strtoll(number, NULL, 10)));
    fuzz_replace(m, (size_t)(old.data - m->data), old.size,
                 choice > 3 ? (tazza_string){number, strlen(number)}
                            : some_word(&m->random, m->donor, false));
}
