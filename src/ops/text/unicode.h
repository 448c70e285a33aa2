/* UTF-8 and the properties of code points, whatever the locale. */
#ifndef TZ_OPS_TEXT_UNICODE_H
#define TZ_OPS_TEXT_UNICODE_H

#include "base/arena.h"

enum { TZ_BAD_RUNE = -1, TZ_MAX_RUNE = 0x10FFFF };

/* The code point at `*at`, which is moved past it. A byte that starts none is TZ_BAD_RUNE. */
int32_t tz_next_rune(tazza_string text, size_t *at);
void tz_text_add_rune(tz_text *text, int32_t rune);

/* The mappings of one code point to one. */
int32_t tz_rune_upper(int32_t rune);
int32_t tz_rune_lower(int32_t rune);
/* The same for code points that differ only in case. */
int32_t tz_rune_fold(int32_t rune);

bool tz_rune_is_space(int32_t rune);

/* Consecutive scripts, or general categories. */
typedef struct tz_rune_property {
    bool is_script;
    int first, last;
} tz_rune_property;

/* By a name such as "L", "Lu" or "Greek"; false if there is none. */
bool tz_rune_property_named(tazza_string name, tz_rune_property *out);
bool tz_rune_has(int32_t rune, tz_rune_property property);

#endif
