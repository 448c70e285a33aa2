/* From text to binary. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/caffe2/net.h"
#include "formats/caffe2/text.h"
#include "formats/encoder.h"
#include "formats/utf8.h"

typedef struct parser {
    const char *start, *at, *end;
    tz_encoder out;
    tz_text string; /* the last one that was read */
    tazza_error *err;
} parser;

typedef struct word {
    char text[96];
} word;

static parser parser_of(tazza_string file) {
    size_t mark = file.size >= 3 && !memcmp(file.data, "\xef\xbb\xbf", 3) ? 3 : 0;
    return (parser){.start = file.data, .at = file.data + mark, .end = file.data + file.size};
}

/* Skips spaces and comments, and gives the next character; NUL at the end. */
static char peek(parser *p) {
    for (bool comment = false; p->at < p->end; p->at++) {
        comment = *p->at == '#' || (comment && *p->at != '\n' && *p->at != '\r');
        if (!comment && *p->at != ' ' && (*p->at < '\t' || *p->at > '\r')) return *p->at;
    }
    return 0;
}

static bool take(parser *p, char mark) {
    bool found = peek(p) == mark;
    p->at += found;
    return found;
}

static tazza_status expected(parser *p, const char *what, const char *found) {
    size_t line = 1;
    for (const char *at = p->start; at < p->at; at++) line += *at == '\n';
    tz_fail(p->err, TAZZA_BAD_MODEL, "line %zu: expected %s, found ", line, what);
    if (found && *found)
        tz_explain(p->err, "\"%s\"", found);
    else if (p->at == p->end)
        tz_explain(p->err, "the end of the file");
    else
        tz_explain(p->err, *p->at >= ' ' && *p->at < 0x7f ? "\"%c\"" : "the byte 0x%02x",
                   (unsigned char)*p->at);
    return TAZZA_BAD_MODEL;
}

/* A name or a number; empty if there is none. */
static word take_word(parser *p) {
    word w = {{0}};
    size_t size = 0;
    if (take(p, '-')) w.text[size++] = '-'; /* which spaces may follow */
    for (peek(p); p->at < p->end && size + 1 < sizeof w.text; p->at++) {
        char c = *p->at, letter = (char)(c | 0x20);
        if ((letter < 'a' || letter > 'z') && (!c || !strchr("0123456789_+-.", c))) break;
        w.text[size++] = c;
    }
    return w;
}

static const tz_c2_field *find_field(const tz_c2_field *message, const char *name) {
    while (message->name && strcmp(message->name, name) != 0) message++;
    return message->name ? message : NULL;
}

static bool starts_as(const tz_c2_field *message, tazza_string file) {
    parser p = parser_of(file);
    word first = take_word(&p);
    return find_field(message, first.text) && (take(&p, ':') || take(&p, '{') || take(&p, '<'));
}

bool tz_c2_is_text(tazza_string file) { return starts_as(tz_c2_net_fields, file); }

/* ---- Values ---- */

static int digit_value(const parser *p, int base) {
    static const char digits[] = "0123456789abcdef";
    if (p->at == p->end) return -1;
    const char *found = memchr(digits, *p->at >= 'A' ? *p->at | 0x20 : *p->at, (size_t)base);
    return found ? (int)(found - digits) : -1;
}

/* Negative if there are fewer than `least`. */
static int64_t take_digits(parser *p, int base, int least, int most) {
    int64_t value = 0;
    int count = 0;
    for (; count < most && digit_value(p, base) >= 0; count++, p->at++)
        value = value * base + digit_value(p, base);
    return count < least ? -1 : value;
}

/* After \u, which may be the first of a pair of surrogates, or after \U. */
static bool take_character(parser *p, int digits) {
    enum { HIGH = 0xd800, LOW = 0xdc00, HALF = 0x400 };
    int64_t code = take_digits(p, 16, digits, digits);
    if (code >= HIGH && code < LOW && p->end - p->at > 2 && !memcmp(p->at, "\\u", 2)) {
        p->at += 2;
        const int64_t low = take_digits(p, 16, 4, 4) - LOW;
        if (low >= 0 && low < HALF) code = 0x10000 + (code - HIGH) * HALF + low;
    }
    char bytes[4];
    const size_t size = tz_utf8_encode((uint32_t)code, bytes);
    tz_text_add_bytes(&p->string, bytes, size);
    return size;
}

/* Adds what follows a backslash to the string; false if it is no escape. */
static bool take_escape(parser *p) {
    static const char letters[] = "abfnrtv\\'\"?", meanings[] = "\a\b\f\n\r\t\v\\'\"?";
    if (p->at == p->end) return false;
    const char first = *p->at, *letter = memchr(letters, first, sizeof letters - 1);
    const bool is_hex = first == 'x' || first == 'X', is_character = first == 'u' || first == 'U';
    p->at += letter || is_hex || is_character;
    if (is_character) return take_character(p, first == 'u' ? 4 : 8);
    const int64_t byte = letter   ? meanings[letter - letters]
                         : is_hex ? take_digits(p, 16, 1, 2)
                                  : take_digits(p, 8, 1, 3);
    tz_text_add_bytes(&p->string, &(unsigned char){(unsigned char)byte}, 1);
    return byte >= 0;
}

/* Strings that follow one another are one. */
static tazza_status take_string(parser *p) {
    p->string.size = 0;
    char quote = peek(p);
    if (quote != '"' && quote != '\'') return expected(p, "a string in quotes", NULL);
    for (; quote == '"' || quote == '\''; p->at++, quote = peek(p)) {
        for (p->at++; p->at < p->end && *p->at != quote && *p->at != '\n';) {
            if (*p->at++ != '\\')
                tz_text_add_bytes(&p->string, p->at - 1, 1);
            else if (!take_escape(p))
                return expected(p, "an escape such as \\n", NULL);
        }
        if (p->at == p->end || *p->at != quote) return expected(p, "a closing quote", NULL);
    }
    return TAZZA_OK;
}

static tazza_status put_real(parser *p, const tz_c2_field *field) {
    word w = take_word(p);
    char *end = NULL;
    if (field->type == TZ_C2_FLOAT)
        tz_put_float(&p->out, field->number, strtof(w.text, &end));
    else
        tz_put_double(&p->out, field->number, strtod(w.text, &end));
    if (end != w.text && !end[*end == 'f' || *end == 'F']) return TAZZA_OK;
    return expected(p, "a number", w.text);
}

static tazza_status put_whole(parser *p, const tz_c2_field *field) {
    word w = take_word(p);
    char *end = NULL;
    errno = 0;
    long long value = strtoll(w.text, &end, 0);
    bool valid = !errno && end != w.text && !*end;
    if (!valid && field->type == TZ_C2_BOOL) {
        value = !strcmp(w.text, "true") || !strcmp(w.text, "True") || !strcmp(w.text, "t");
        valid =
            value || !strcmp(w.text, "false") || !strcmp(w.text, "False") || !strcmp(w.text, "f");
    } else if (!valid && field->type == TZ_C2_DTYPE) {
        value = tz_c2_dtype_named(w.text);
        valid = value || !strcmp(w.text, "UNDEFINED");
    }
    tz_put_int(&p->out, field->number, value);
    if (valid) return TAZZA_OK;
    return expected(p,
                    field->type == TZ_C2_BOOL    ? "true or false"
                    : field->type == TZ_C2_DTYPE ? "an element type"
                                                 : "a whole number of 64 bits",
                    w.text);
}

/* ---- Messages ---- */

static tazza_status put_fields(parser *p, const tz_c2_field *message, char closing, int depth);

static tazza_status put_value(parser *p, const tz_c2_field *field, int depth) {
    if (field->type == TZ_C2_FLOAT || field->type == TZ_C2_DOUBLE) return put_real(p, field);
    if (field->type != TZ_C2_BYTES && field->type != TZ_C2_MESSAGE) return put_whole(p, field);
    tz_mark mark = tz_put_begin(&p->out, field->number);
    if (field->type == TZ_C2_BYTES) {
        TZ_TRY(take_string(p));
        if (p->string.size) tz_text_add_bytes(&p->out.bytes, p->string.data, p->string.size);
    } else {
        bool angled = take(p, '<');
        if (!angled && !take(p, '{')) return expected(p, "\"{\"", NULL);
        TZ_TRY(put_fields(p, field->message, angled ? '>' : '}', depth + 1));
    }
    tz_put_end(&p->out, mark);
    return TAZZA_OK;
}

static tazza_status put_field(parser *p, const tz_c2_field *message, int depth) {
    word name = take_word(p);
    const tz_c2_field *field = find_field(message, name.text);
    if (!field) {
        expected(p, depth ? "a field's name or a closing bracket" : "a field of a NetDef",
                 name.text);
        if (!strncmp(name.text, "layer", 5) || !strncmp(name.text, "input", 5))
            tz_explain(p->err, "%s",
                       depth ? "" : "; this looks like a net of the first Caffe, not Caffe2");
        return TAZZA_BAD_MODEL;
    }
    if (!take(p, ':') && field->type != TZ_C2_MESSAGE) return expected(p, "\":\"", NULL);
    if (!take(p, '[')) return put_value(p, field, depth);
    if (take(p, ']')) return TAZZA_OK;
    do {
        TZ_TRY(put_value(p, field, depth));
    } while (take(p, ','));
    return take(p, ']') ? TAZZA_OK : expected(p, "\",\" or \"]\"", NULL);
}

static tazza_status put_fields(parser *p, const tz_c2_field *message, char closing, int depth) {
    if (depth > TZ_C2_MAX_DEPTH)
        return tz_fail(p->err, TAZZA_UNSUPPORTED, "messages are nested over %d levels deep",
                       TZ_C2_MAX_DEPTH);
    while (closing ? !take(p, closing) : peek(p) || p->at < p->end) {
        TZ_TRY(put_field(p, message, depth));
        if (!take(p, ',')) take(p, ';');
    }
    return TAZZA_OK;
}

static tazza_status to_binary(tz_arena *arena, const tz_c2_field *message, tazza_string file,
                              tazza_string *out, tazza_error *err) {
    *out = file;
    if (!starts_as(message, file)) return TAZZA_OK;
    parser p = parser_of(file);
    p.out.bytes.arena = p.string.arena = arena;
    p.err = err;
    TZ_TRY(put_fields(&p, message, 0, 0));
    *out = (tazza_string){p.out.bytes.size ? p.out.bytes.data : "", p.out.bytes.size};
    return TAZZA_OK;
}

tazza_status tz_c2_to_binary(tz_arena *arena, tazza_string file, tazza_string *out,
                             tazza_error *err) {
    return to_binary(arena, tz_c2_net_fields, file, out, err);
}

tazza_status tz_c2_op_to_binary(tz_arena *arena, tazza_string file, tazza_string *out,
                                tazza_error *err) {
    return to_binary(arena, find_field(tz_c2_net_fields, "op")->message, file, out, err);
}
