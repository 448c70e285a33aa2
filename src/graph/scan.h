/* Scanning the short texts in operator descriptors, in place. They are read afresh for each node,
 * which costs less than a microsecond and needs no cache. */
#ifndef TZ_GRAPH_SCAN_H
#define TZ_GRAPH_SCAN_H

#include "graph/op.h"

#include <string.h>

typedef struct tz_span {
    const char *text;
    int size;
} tz_span;

/* The arguments of "%.*s". */
#define TZ_SPAN(span) (span).size, (span).text

static inline bool tz_span_equal(tz_span a, tz_span b) {
    return a.size == b.size && !memcmp(a.text, b.text, (size_t)a.size);
}

static inline bool tz_span_is(tz_span span, const char *text) {
    for (int i = 0; i < span.size; i++)
        if (span.text[i] != text[i]) return false;
    return !text[span.size];
}

static inline void tz_scan_spaces(const char **at) {
    while (**at == ' ') ++*at;
}

/* Skips `mark`, if it comes next. */
static inline bool tz_scan_mark(const char **at, char mark) {
    tz_scan_spaces(at);
    if (**at != mark) return false;
    ++*at;
    return true;
}

/* A name or a number, which may be empty. */
static inline tz_span tz_scan_word(const char **at) {
    tz_scan_spaces(at);
    const char *begin = *at, *end = begin;
    while ((*end >= 'a' && *end <= 'z') || (*end >= 'A' && *end <= 'Z') ||
           (*end >= '0' && *end <= '9') || *end == '_' || *end == '-')
        end++;
    *at = end;
    return (tz_span){begin, (int)(end - begin)};
}

/* The halves of tz_node_check and tz_op_describe that concern attributes. */
tazza_status tz_check_attrs(tz_arena *arena, tz_node *node, tazza_error *err);
void tz_describe_attrs(tz_text *text, const tz_op *op);

#endif
