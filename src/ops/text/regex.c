/* Compiling a pattern. */
#include "ops/text/regex.h"

#include <string.h>

enum { MAX_DEPTH = 250, MAX_REPEAT = 1000, MAX_STEPS = 1000000, UNBOUNDED = -1 };
enum { ANY_CASE = 1, MULTILINE = 2, DOT_TAKES_NEWLINE = 4, UNGREEDY = 8 };

/* It keeps its first error, and then acts as if the pattern had ended. */
typedef struct parser {
    tz_arena *arena;
    tazza_string pattern;
    size_t at, failed_at;
    const char *error;
    unsigned flags;
    bool quoting;    /* between \Q and \E */
    int64_t emitted; /* those that were later dropped too, which bounds the work */
    tz_regex program;
} parser;

static void fail(parser *p, const char *error) {
    if (!p->error) p->error = error, p->failed_at = p->at;
    p->at = p->pattern.size;
}

static bool at_end(const parser *p) { return p->error || p->at >= p->pattern.size; }

static int peek(const parser *p, size_t ahead) {
    return p->at + ahead < p->pattern.size ? (uint8_t)p->pattern.data[p->at + ahead] : -1;
}

static bool eat(parser *p, const char *text) {
    size_t size = 0;
    for (; text[size]; size++)
        if (peek(p, size) != text[size]) return false;
    p->at += size;
    return true;
}

static bool is_digit(int c) { return c >= '0' && c <= '9'; }
static bool is_letter(int c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
static const char *find(const char *set, int c) { return c > 0 && c < 128 ? strchr(set, c) : NULL; }

static int32_t next_rune(parser *p) {
    const int32_t rune = at_end(p) ? TZ_BAD_RUNE : tz_next_rune(p->pattern, &p->at);
    if (rune == TZ_BAD_RUNE) fail(p, "a character is missing, or is not UTF-8");
    return rune;
}

/* Appends up to `most` digits to `*value`, which stops growing above any valid one. */
static int read_digits(parser *p, int base, int most, int32_t *value) {
    int count = 0;
    for (; count < most; count++, p->at++) {
        const int c = peek(p, 0);
        const int digit = is_digit(c) ? c - '0' : is_letter(c) ? (c | 0x20) - 'a' + 10 : base;
        if (digit >= base) break;
        *value = (int32_t)tz_min(*value * base + digit, TZ_MAX_RUNE + 1);
    }
    return count;
}

/* The text up to `end`, which is then skipped. */
static tazza_string read_until(parser *p, const char *end) {
    tazza_string text = {p->pattern.data + p->at, 0};
    for (; !eat(p, end); p->at++, text.size++) {
        if (!at_end(p)) continue;
        fail(p, "a name is not closed");
        break;
    }
    return text;
}

/* ---- Characters and classes ---- */

/* After a backslash. */
static int32_t read_escape(parser *p) {
    static const char letters[] = "afnrtv", controls[] = "\a\f\n\r\t\v";
    const int32_t c = next_rune(p);
    int32_t value = 0;
    if (find(letters, c)) return controls[find(letters, c) - letters];
    if (c >= 0 && c < 128 && !is_letter(c) && !is_digit(c)) return c;
    if (c >= '0' && c <= '7') {
        value = c - '0';
        if (read_digits(p, 8, 2, &value) || c == '0') return value;
    } else if (c == 'x' && eat(p, "{")) {
        if (read_digits(p, 16, INT32_MAX, &value) && eat(p, "}") && value <= TZ_MAX_RUNE)
            return value;
    } else if (c == 'x' && read_digits(p, 16, 2, &value) == 2) {
        return value;
    }
    fail(p, c == 'C' ? "\\C, for a single byte, is not supported" : "an escape is not valid");
    return 0;
}

static int32_t read_character(parser *p) { return eat(p, "\\") ? read_escape(p) : next_rune(p); }

#define PAIRS(text) \
    { text, sizeof(text) - 1 }

static const struct {
    char name[8], letter;
    tazza_string ranges;
} ascii_classes[] = {
    {"alnum", 0, PAIRS("09AZaz")},
    {"alpha", 0, PAIRS("AZaz")},
    {"ascii", 0, PAIRS("\0\x7F")},
    {"blank", 0, PAIRS("\t\t  ")},
    {"cntrl", 0, PAIRS("\0\x1F\x7F\x7F")},
    {"digit", 'd', PAIRS("09")},
    {"graph", 0, PAIRS("!~")},
    {"lower", 0, PAIRS("az")},
    {"print", 0, PAIRS(" ~")},
    {"punct", 0, PAIRS("!/:@[`{~")},
    {"space", 0, PAIRS("\t\r  ")},
    {"upper", 0, PAIRS("AZ")},
    {"word", 'w', PAIRS("09AZ__az")},
    {"xdigit", 0, PAIRS("09AFaf")},
    {"", 's', PAIRS("\t\n\f\r  ")},
};

static void read_property(parser *p, tz_regex_item *item) {
    tazza_string name = {p->pattern.data + p->at, 1};
    if (eat(p, "{")) {
        item->negated ^= eat(p, "^");
        name = read_until(p, "}");
    } else {
        next_rune(p);
    }
    if (p->error) return;
    if (name.size == 3 && !memcmp(name.data, "Any", 3))
        item->high = TZ_MAX_RUNE;
    else if (!tz_rune_property_named(name, &item->property))
        fail(p, "a Unicode class is not known");
}

/* One such as \d or \p{Greek}, if that comes next. */
static bool read_escaped_class(parser *p, tz_regex_item *item) {
    const int c = peek(p, 1);
    if (peek(p, 0) != '\\' || !find("dDsSwWpP", c)) return false;
    p->at += 2;
    *item = (tz_regex_item){.negated = c < 'a'};
    for (size_t i = 0; i < TZ_COUNT(ascii_classes); i++)
        if (ascii_classes[i].letter == (c | 0x20)) item->ascii = ascii_classes[i].ranges;
    if (!item->ascii.size) read_property(p, item);
    return true;
}

/* One such as [:alpha:], if that comes next. */
static bool read_posix_class(parser *p, tz_regex_item *item) {
    if (peek(p, 0) != '[' || peek(p, 1) != ':') return false;
    const size_t first = 2 + (peek(p, 2) == '^');
    size_t end = first;
    while (is_letter(peek(p, end))) end++;
    if (peek(p, end) != ':' || peek(p, end + 1) != ']') return false;
    *item = (tz_regex_item){.negated = first == 3};
    p->at += first;
    for (size_t i = 0; !item->ascii.size && i < TZ_COUNT(ascii_classes); i++)
        if (end > first && strlen(ascii_classes[i].name) == end - first &&
            eat(p, ascii_classes[i].name))
            item->ascii = ascii_classes[i].ranges;
    if (!item->ascii.size || !eat(p, ":]")) fail(p, "a POSIX class is not known");
    return true;
}

/* After a [. */
static void read_bracket(parser *p, tz_regex_class *class_) {
    class_->negated = eat(p, "^");
    do {
        tz_regex_item item = {0};
        if (at_end(p)) fail(p, "a ] is missing");
        if (!read_posix_class(p, &item) && !read_escaped_class(p, &item)) {
            item.low = item.high = read_character(p);
            if (peek(p, 1) != ']' && eat(p, "-")) item.high = read_character(p);
            if (item.high < item.low) fail(p, "a range runs backwards");
        }
        TZ_PUSH(p->arena, class_->items, item);
    } while (!p->error && !eat(p, "]"));
}

static const tz_regex_class *read_class(parser *p) {
    tz_regex_class *class_ = TZ_NEW(p->arena, tz_regex_class, 1);
    class_->any_case = p->flags & ANY_CASE;
    tz_regex_item item = {0};
    if (p->quoting) {
        item.low = item.high = next_rune(p);
        p->quoting = !eat(p, "\\E");
    } else if (eat(p, "[")) {
        read_bracket(p, class_);
        return class_;
    } else if (eat(p, ".")) {
        item.low = item.high = p->flags & DOT_TAKES_NEWLINE ? TZ_MAX_RUNE + 1 : '\n';
        item.negated = true;
    } else if (!read_escaped_class(p, &item)) {
        item.low = item.high = read_character(p);
    }
    class_->items.items = tz_arena_copy(p->arena, &item, 1, sizeof item);
    class_->items.count = 1;
    return class_;
}

/* ---- Structure ---- */

static int32_t here(const parser *p) { return (int32_t)p->program.count; }

static void emit(parser *p, tz_regex_step step) {
    if (++p->emitted > MAX_STEPS) fail(p, "the pattern needs over a million steps");
    TZ_PUSH(p->arena, p->program, step);
}

static void emit_jump(parser *p, tz_regex_code code, int32_t jump) {
    emit(p, (tz_regex_step){code, jump, NULL});
}

static bool read_assertion(parser *p) {
    const bool lines = p->flags & MULTILINE;
    const struct {
        const char *text;
        tz_regex_code code;
    } assertions[] = {
        {"^", lines ? TZ_REGEX_LINE_START : TZ_REGEX_TEXT_START},
        {"$", lines ? TZ_REGEX_LINE_END : TZ_REGEX_TEXT_END},
        {"\\A", TZ_REGEX_TEXT_START},
        {"\\z", TZ_REGEX_TEXT_END},
        {"\\b", TZ_REGEX_WORD_EDGE},
        {"\\B", TZ_REGEX_NO_WORD_EDGE},
    };
    for (size_t i = 0; i < TZ_COUNT(assertions); i++) {
        if (!eat(p, assertions[i].text)) continue;
        emit_jump(p, assertions[i].code, 1);
        return true;
    }
    return false;
}

static bool read_count(parser *p, int32_t *count) {
    *count = 0;
    return (peek(p, 0) != '0' || !is_digit(peek(p, 1))) && read_digits(p, 10, INT32_MAX, count);
}

/* A { that does not start a valid count is an ordinary character. */
static bool read_repeat(parser *p, int32_t *least, int32_t *most) {
    const size_t start = p->at;
    const int c = peek(p, 0);
    if (!find("*+?{", c)) return false;
    p->at++;
    *least = c == '+';
    *most = c == '?' ? 1 : UNBOUNDED;
    if (c == '{') {
        bool valid = read_count(p, least);
        if (!eat(p, ","))
            *most = *least;
        else if (peek(p, 0) != '}')
            valid = valid && read_count(p, most);
        if (!valid || !eat(p, "}")) {
            p->at = start;
            return false;
        }
    }
    eat(p, "?"); /* laziness does not change what matches whole */
    if (tz_max(*least, *most) > MAX_REPEAT || (*most != UNBOUNDED && *most < *least))
        fail(p, "a count is over 1000, or its bounds are out of order");
    return true;
}

/* Repeats the steps from `start` on. */
static void repeat(parser *p, int32_t start, int32_t least, int32_t most) {
    const int32_t size = here(p) - start;
    const tz_regex_step *piece =
        tz_arena_copy(p->arena, p->program.items + start, (size_t)size, sizeof *piece);
    const int32_t copies = most == UNBOUNDED ? (int32_t)tz_max(least, 1) : most;
    p->program.count = (size_t)start;
    for (int32_t i = 0; i < copies && !p->error; i++) {
        if (i >= least)
            emit_jump(p, TZ_REGEX_FORK, (copies - i) * (size + 1) + (most == UNBOUNDED));
        for (int32_t j = 0; j < size; j++) emit(p, piece[j]);
    }
    if (most == UNBOUNDED) emit_jump(p, TZ_REGEX_FORK, -size);
}

/* After a (. False if it only sets flags, for the rest of the enclosing group. */
static bool read_group_head(parser *p) {
    static const char letters[] = "imsU";
    if (!eat(p, "?")) return true;
    if (eat(p, "P<") || (!find("=!", peek(p, 1)) && eat(p, "<"))) {
        if (!read_until(p, ">").size) fail(p, "a group's name is empty");
        return true;
    }
    for (bool clearing = false; !p->error;) {
        if (eat(p, ":")) return true;
        if (eat(p, ")")) return false;
        if (!clearing && find(letters, peek(p, 1)) && eat(p, "-")) clearing = true;
        const char *letter = find(letters, peek(p, 0));
        if (!letter) break;
        const unsigned flag = 1U << (letter - letters);
        p->flags = clearing ? p->flags & ~flag : p->flags | flag;
        p->at++;
    }
    fail(p, "a kind of group is not known (RE2 has no lookahead or lookbehind)");
    return false;
}

static void read_alternatives(parser *p, int depth);

/* False if it was nothing that could be repeated. */
static bool read_atom(parser *p, int depth) {
    if (!p->quoting) {
        const unsigned flags = p->flags;
        if (read_assertion(p)) return true;
        if (eat(p, "\\Q")) {
            p->quoting = !eat(p, "\\E");
            return false;
        }
        if (eat(p, "(")) {
            if (!read_group_head(p)) return false;
            if (depth == MAX_DEPTH) fail(p, "groups are nested over 250 deep");
            read_alternatives(p, depth + 1);
            if (!eat(p, ")")) fail(p, "a ) is missing");
            p->flags = flags;
            return true;
        }
    }
    emit(p, (tz_regex_step){TZ_REGEX_CLASS, 1, read_class(p)});
    return true;
}

static void read_sequence(parser *p, int depth) {
    int32_t atom = -1, least, most; /* where the steps start that a count would repeat */
    while (!at_end(p) && (p->quoting || !find("|)", peek(p, 0)))) {
        const int32_t start = here(p);
        if (p->quoting || !read_repeat(p, &least, &most)) {
            if (read_atom(p, depth)) atom = start;
            continue;
        }
        if (atom < 0) fail(p, "a count has nothing to repeat");
        if (!p->error) repeat(p, atom, least, most);
        atom = -1;
    }
}

/* Each branch starts with an idle step, which becomes a fork if another branch follows. */
static void read_alternatives(parser *p, int depth) {
    TZ_LIST(int32_t) exits = {0};
    for (;;) {
        const int32_t start = here(p);
        emit_jump(p, TZ_REGEX_JUMP, 1);
        read_sequence(p, depth);
        if (!eat(p, "|")) break;
        TZ_PUSH(p->arena, exits, here(p));
        emit_jump(p, TZ_REGEX_JUMP, 1);
        p->program.items[start] = (tz_regex_step){TZ_REGEX_FORK, here(p) - start, NULL};
    }
    for (size_t i = 0; i < exits.count; i++)
        p->program.items[exits.items[i]].jump = here(p) - exits.items[i];
}

const char *tz_regex_compile(tz_arena *arena, tazza_string pattern, tz_regex *out, size_t *at) {
    parser p = {.arena = arena, .pattern = pattern};
    read_alternatives(&p, 0);
    if (!at_end(&p)) fail(&p, "a ) closes nothing");
    *out = p.program;
    *at = p.failed_at;
    return p.error;
}
