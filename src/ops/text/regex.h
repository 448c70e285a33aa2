/* Regular expressions in RE2's syntax, as programs for Thompson's machine. */
#ifndef TZ_OPS_TEXT_REGEX_H
#define TZ_OPS_TEXT_REGEX_H

#include "ops/text/unicode.h"

/* A range of code points, unless it has `ascii` ranges or a property. */
typedef struct tz_regex_item {
    int32_t low, high;
    tazza_string ascii; /* pairs of a first and a last character */
    tz_rune_property property;
    bool negated;
} tz_regex_item;

typedef struct tz_regex_class {
    TZ_LIST(tz_regex_item) items;
    bool negated, any_case;
} tz_regex_class;

typedef enum tz_regex_code {
    TZ_REGEX_CLASS, /* takes one code point */
    TZ_REGEX_JUMP,
    TZ_REGEX_FORK, /* both jumps and goes on */
    /* These go on where they hold. */
    TZ_REGEX_TEXT_START,
    TZ_REGEX_TEXT_END,
    TZ_REGEX_LINE_START,
    TZ_REGEX_LINE_END,
    TZ_REGEX_WORD_EDGE,
    TZ_REGEX_NO_WORD_EDGE,
} tz_regex_code;

typedef struct tz_regex_step {
    tz_regex_code code;
    int32_t jump; /* relative, so that a piece of a program can be copied */
    const tz_regex_class *class_;
} tz_regex_step;

/* A text matches if it can lead just past the last step. */
typedef TZ_LIST(tz_regex_step) tz_regex;

/* NULL on success; otherwise what is wrong, with `*at` the byte where that was found. */
const char *tz_regex_compile(tz_arena *arena, tazza_string pattern, tz_regex *out, size_t *at);

#endif
