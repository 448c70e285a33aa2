#include "text.h"

#include <inttypes.h>
#include <string.h>

/* The bytes of the UTF-8 character that starts here, or 0 if none does. */
static size_t character_size(const unsigned char *at) {
    size_t size = at[0] < 0xc2 ? 0 : at[0] < 0xe0 ? 2 : at[0] < 0xf0 ? 3 : at[0] < 0xf5 ? 4 : 0;
    int least = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    int most = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < size; i++, least = 0x80, most = 0xbf)
        if (at[i] < least || at[i] > most) return 0;
    return size;
}

void cli_add_text(tz_text *to, const char *text, void (*escape)(tz_text *to, char c)) {
    tz_text_add_bytes(to, "", 0);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = character_size(at);
        if (*at < 0x80)
            escape(to, (char)*at);
        else if (size)
            tz_text_add_bytes(to, at, size);
        else
            tz_text_add(to, "\xef\xbf\xbd");
        at += size ? size : 1;
    }
}

static void escape_control(tz_text *to, char c) {
    if (c < ' ' || c == 0x7f)
        tz_text_add(to, "\\x%02x", c);
    else
        tz_text_add_bytes(to, &c, 1);
}

const char *cli_printable(tz_arena *arena, const char *text) {
    tz_text to = {.arena = arena};
    cli_add_text(&to, text, escape_control);
    return to.data;
}

static void escape_json(tz_text *to, char c) {
    if (c < ' ' || c == '<')
        tz_text_add(to, "\\u%04x", c);
    else if (c == '"' || c == '\\')
        tz_text_add(to, "\\%c", c);
    else
        tz_text_add_bytes(to, &c, 1);
}

void cli_add_json_string(tz_text *to, const char *lead, const char *text) {
    tz_text_add(to, "%s%s", lead, text ? "\"" : "null");
    if (!text) return;
    cli_add_text(to, text, escape_json);
    tz_text_add_bytes(to, "\"", 1);
}

void cli_add_json_dim(tz_text *to, const char *lead, tazza_dim dim) {
    if (!dim.expression)
        tz_text_add(to, "%s%" PRId64, lead, dim.value);
    else
        cli_add_json_string(to, lead, strcmp(dim.expression, "?") != 0 ? dim.expression : NULL);
}

const char *cli_type_text(tz_arena *arena, const tz_fact *fact) {
    const unsigned views = TZ_VIEW_TYPE | TZ_VIEW_SHAPE;
    const size_t size = tz_fact_print(fact, views, NULL, 0) + 1;
    char *text = tz_arena_take(arena, size, 1);
    tz_fact_print(fact, views, text, size);
    return text;
}

tz_label cli_show_count(int64_t count) {
    tz_label label = count < 1000 ? (tz_label){0} : cli_show_count(count / 1000);
    tz_label_add(&label, count < 1000 ? "%d" : ",%03d", (int)(count % 1000));
    return label;
}

tz_label cli_show_bytes(int64_t bytes) {
    static const char *const units[] = {"kB", "MB", "GB", "TB", "PB", "EB"};
    tz_label label = {0};
    double size = (double)bytes / 1000;
    size_t unit = 0;
    for (; size >= 999.95; unit++) size /= 1000;
    if (bytes < 1000)
        tz_label_add(&label, "%" PRId64 " bytes", bytes);
    else
        tz_label_add(&label, "%.1f %s", size, units[unit]);
    return label;
}
