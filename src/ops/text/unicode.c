#include "ops/text/unicode.h"

#include <string.h>

/* Every `step`th code point from `first` to `first + span` moves by `shift`. */
typedef struct case_run {
    int32_t first;
    uint16_t span, step;
    int32_t shift;
} case_run;

/* A run of a property is its first code point, above a byte that numbers its value's name. */
#include "ops/text/unicode_tables.h"

int32_t tz_next_rune(tazza_string text, size_t *at) {
    static const int32_t least[] = {0, 0x80, 0x800, 0x10000};
    const uint8_t *bytes = (const uint8_t *)text.data + (*at)++;
    if (bytes[0] < 0x80) return bytes[0];
    const size_t more = bytes[0] >= 0xF0 ? 3 : bytes[0] >= 0xE0 ? 2 : 1;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4 || more > text.size - *at) return TZ_BAD_RUNE;
    int32_t rune = bytes[0] & (0x3F >> more);
    for (size_t i = 1; i <= more; i++) {
        if ((bytes[i] & 0xC0) != 0x80) return TZ_BAD_RUNE;
        rune = rune << 6 | (bytes[i] & 0x3F);
    }
    if (rune < least[more] || rune > TZ_MAX_RUNE || (rune >= 0xD800 && rune <= 0xDFFF))
        return TZ_BAD_RUNE;
    *at += more;
    return rune;
}

void tz_text_add_rune(tz_text *text, int32_t rune) {
    static const uint8_t lead[] = {0, 0xC0, 0xE0, 0xF0};
    const int more = (rune >= 0x80) + (rune >= 0x800) + (rune >= 0x10000);
    uint8_t bytes[4];
    for (int i = more; i > 0; i--, rune >>= 6) bytes[i] = (uint8_t)(0x80 | (rune & 0x3F));
    bytes[0] = (uint8_t)(lead[more] | rune);
    tz_text_add_bytes(text, bytes, (size_t)more + 1);
}

static int32_t change_case(const case_run *run, size_t count, int32_t rune) {
    while (count > 1) {
        const size_t half = count / 2;
        if (run[half].first <= rune) run += half;
        count -= half;
    }
    const int32_t place = rune - run->first;
    return place >= 0 && place <= run->span && place % run->step == 0 ? rune + run->shift : rune;
}

int32_t tz_rune_upper(int32_t rune) { return change_case(upper_runs, TZ_COUNT(upper_runs), rune); }
int32_t tz_rune_lower(int32_t rune) { return change_case(lower_runs, TZ_COUNT(lower_runs), rune); }

int32_t tz_rune_fold(int32_t rune) {
    const bool is_turkish_i = rune == 0x130 || rune == 0x131;
    return is_turkish_i ? rune : tz_rune_lower(tz_rune_upper(rune));
}

static int value_of(const uint32_t *run, size_t count, int32_t rune) {
    while (count > 1) {
        const size_t half = count / 2;
        if ((int32_t)(run[half] >> 8) <= rune) run += half;
        count -= half;
    }
    return (int)(*run & 0xFF);
}

bool tz_rune_is_space(int32_t rune) {
    if (rune <= 0x85) return rune == ' ' || (rune >= '\t' && rune <= '\r') || rune == 0x85;
    return category_names[value_of(category_runs, TZ_COUNT(category_runs), rune)][0] == 'Z';
}

static bool is_named(const char *name, tazza_string text) {
    return strlen(name) == text.size && !memcmp(name, text.data, text.size);
}

bool tz_rune_property_named(tazza_string name, tz_rune_property *out) {
    *out = (tz_rune_property){0};
    for (int i = 1; i < (int)TZ_COUNT(script_names); i++)
        if (is_named(script_names[i], name)) *out = (tz_rune_property){true, i, i};
    for (int i = 1; i < (int)TZ_COUNT(category_names); i++) {
        const char major[] = {category_names[i][0], 0};
        if (!is_named(category_names[i], name) && !is_named(major, name)) continue;
        if (!out->first) out->first = i;
        out->last = i;
    }
    return out->first;
}

bool tz_rune_has(int32_t rune, tz_rune_property property) {
    const int value = property.is_script ? value_of(script_runs, TZ_COUNT(script_runs), rune)
                                         : value_of(category_runs, TZ_COUNT(category_runs), rune);
    return value >= property.first && value <= property.last;
}
