/* Reading the forms of a rule. */
#include <string.h>

#include "formats/caffe2/gradient/rule.h"

enum { MOST_OPERANDS = 12 };

typedef struct side {
    tazza_string names[MOST_OPERANDS];
    int count;
} side;

/* The names between commas, up to a bracket, an equals sign or a keyword. */
static side read_names(const char *at) {
    side s = {0};
    for (;; at += 2) {
        const size_t size = strcspn(at, " ,)=[");
        if (at[size] == '=') return s;
        s.names[s.count++] = (tazza_string){at, size};
        at += strcspn(at, " ,)");
        if (*at != ',') return s;
    }
}

static bool is(tazza_string name, const char *text) {
    return name.size == strlen(text) && !memcmp(name.data, text, name.size);
}

/* `list` is at the bracket that opens a list of a signature. -1 if the name is not in it. */
static int position_in(const char *list, tazza_string name) {
    for (int position = 0; *list != ')'; position++) {
        list += strspn(list, "(, ");
        if (strcspn(list, "?.:") == name.size && !memcmp(list, name.data, name.size))
            return position;
        list += strcspn(list, ",)");
    }
    return -1;
}

/* `nth` counts within a name that stands for several. */
static tz_c2_role role_of(const tz_c2_schema *forward, tazza_string name, int nth) {
    const size_t suffix = strlen("_grad");
    const bool is_gradient =
        name.size > suffix && !memcmp(name.data + name.size - suffix, "_grad", suffix);
    name.size -= is_gradient ? suffix : 0;
    if (is(name, "*inputs")) return (tz_c2_role){TZ_C2_INPUT, nth, is_gradient};
    if (is(name, "*even_inputs")) return (tz_c2_role){TZ_C2_INPUT, 2 * nth, is_gradient};
    if (is(name, "*odd_inputs")) return (tz_c2_role){TZ_C2_INPUT, 2 * nth + 1, is_gradient};
    const int input = position_in(forward->signature, name);
    const int output = position_in(strstr(forward->signature, "-> ") + 3, name);
    if (input >= 0) return (tz_c2_role){TZ_C2_INPUT, input, is_gradient};
    return (tz_c2_role){output >= 0 ? TZ_C2_OUTPUT : TZ_C2_NO_PART, output, is_gradient};
}

/* The names that stand for several have equal shares. */
static bool assign(const tz_c2_schema *forward, const side *s, int count, tz_c2_role *roles) {
    int open = 0;
    for (int i = 0; i < s->count; i++) open += *s->names[i].data == '*';
    const int rest = count - (s->count - open), share = open ? rest / open : 0;
    if (count < s->count || share * open != rest) return false;
    for (int i = 0; i < s->count; i++)
        for (int nth = 0; nth < (*s->names[i].data == '*' ? share : 1); nth++)
            *roles++ = role_of(forward, s->names[i], nth);
    return true;
}

static bool has_flag(tz_c2_context *c, const char *form) {
    const char *condition = strstr(form, " if ");
    return !condition || tz_c2_int(c, condition + strlen(" if "), 0);
}

const tz_c2_role *tz_c2_find_roles(tz_c2_context *c, const tz_c2_rule *rule,
                                   const tz_c2_schema *forward) {
    tz_arena *arena = c->b->arena;
    tz_c2_role *roles = TZ_NEW(arena, tz_c2_role, c->in_count + c->out_count);
    const char *call = tz_format(arena, "= %s(", rule->schema.name);
    tz_text known = {.arena = arena};
    for (const char *line = rule->forms; *line; line = strchr(line, '\n') + 1) {
        const char *form = tz_strndup(arena, line, strcspn(line, "\n"));
        if (!strstr(form, call)) continue;
        const side inputs = read_names(strchr(form, '(') + 1), outputs = read_names(form);
        if (has_flag(c, form) && assign(forward, &inputs, c->in_count, roles) &&
            assign(forward, &outputs, c->out_count, roles + c->in_count))
            return roles;
        tz_text_add(&known, "%s%s", known.data ? "; or " : "", form);
    }
    tz_c2_expect(c, false, "it has %d input%s and %d output%s; expected %s", c->in_count,
                 c->in_count == 1 ? "" : "s", c->out_count, c->out_count == 1 ? "" : "s",
                 known.data);
    return NULL;
}
