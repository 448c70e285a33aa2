/* Reading the Python expressions that tz_dim_print writes. */
#include <string.h>

#include "abstract/dim.h"

enum { MAX_DEPTH = 64 };

typedef struct parser {
    tz_arena *arena;
    const char *at;
    const tz_table *symbols;
    int depth;
} parser;

static bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool tz_is_name_character(char c) {
    return is_digit(c) || c == '_' || ((c | 32) >= 'a' && (c | 32) <= 'z');
}

bool tz_is_symbol_name(const char *name) {
    static const char reserved[] =
        " False None True and as assert async await break class continue def del elif else except "
        "finally for from global if import in is lambda max min nonlocal not or pass raise return "
        "try while with yield ";
    if (!*name || is_digit(*name)) return false;
    size_t size = 0;
    for (; name[size]; size++)
        if (!tz_is_name_character(name[size])) return false;
    for (const char *at = reserved; (at = strstr(at + 1, name));)
        if (at[-1] == ' ' && at[size] == ' ') return false;
    return true;
}

static bool accept(parser *p, const char *token) {
    while (*p->at == ' ') p->at++;
    size_t size = strlen(token);
    if (strncmp(p->at, token, size) != 0) return false;
    p->at += size;
    return true;
}

/* Each of these gives an unknown on a fault, which then spreads to the whole. */
static tz_dim parse_sum(parser *p);

static tz_dim parse_number(parser *p) {
    tz_dim number = tz_dim_of(0);
    while (is_digit(*p->at))
        number = tz_dim_add(p->arena, tz_dim_mul(p->arena, number, tz_dim_of(10)),
                            tz_dim_of(*p->at++ - '0'));
    return number;
}

static tz_dim parse_name(parser *p) {
    const char *start = p->at;
    while (tz_is_name_character(*p->at)) p->at++;
    const char *name = tz_strndup(p->arena, start, (size_t)(p->at - start));
    bool least = !strcmp(name, "min");
    if ((least || !strcmp(name, "max")) && accept(p, "(")) {
        tz_dim result = parse_sum(p);
        while (!tz_dim_is_unknown(result) && accept(p, ",")) {
            tz_dim next = parse_sum(p);
            if (tz_dim_is_unknown(next)) return next;
            result = (least ? tz_dim_min : tz_dim_max)(p->arena, result, next);
        }
        return accept(p, ")") ? result : tz_dim_unknown();
    }
    if (!tz_is_symbol_name(name)) return tz_dim_unknown();
    if (!p->symbols) return tz_dim_symbol(p->arena, name);
    const tz_dim *symbol = tz_table_get(p->symbols, name, strlen(name));
    return symbol ? *symbol : tz_dim_unknown();
}

static tz_dim parse_factor(parser *p) {
    bool negative = false;
    while (accept(p, "-")) negative = !negative;
    tz_dim result;
    if (accept(p, "(")) {
        result = parse_sum(p);
        if (!accept(p, ")")) result = tz_dim_unknown();
    } else {
        result = is_digit(*p->at) ? parse_number(p) : parse_name(p);
    }
    return negative ? tz_dim_sub(p->arena, tz_dim_of(0), result) : result;
}

static tz_dim parse_product(parser *p) {
    for (tz_dim result = parse_factor(p);;) {
        if (accept(p, "*"))
            result = tz_dim_mul(p->arena, result, parse_factor(p));
        else if (accept(p, "//"))
            result = tz_dim_floor_div(p->arena, result, parse_factor(p));
        else if (accept(p, "%"))
            result = tz_dim_mod(p->arena, result, parse_factor(p));
        else
            return result;
    }
}

static tz_dim parse_sum(parser *p) {
    if (p->depth == MAX_DEPTH) return tz_dim_unknown();
    p->depth++;
    for (tz_dim result = parse_product(p);;) {
        if (accept(p, "+")) {
            result = tz_dim_add(p->arena, result, parse_product(p));
        } else if (accept(p, "-")) {
            result = tz_dim_sub(p->arena, result, parse_product(p));
        } else {
            p->depth--;
            return result;
        }
    }
}

tz_dim tz_dim_parse(tz_arena *arena, const char *text, const tz_table *symbols) {
    parser p = {.arena = arena, .at = text, .symbols = symbols};
    tz_dim result = parse_sum(&p);
    return *p.at ? tz_dim_unknown() : result;
}
