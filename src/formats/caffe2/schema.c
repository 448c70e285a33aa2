#include "formats/caffe2/schema.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/selection.h"
#include "formats/caffe2/gradient/gradient.h"
#include "formats/caffe2/ops/list.h"
#include "graph/schema.h"

/* The checks below compare each with each. */
enum { MAX_ARGUMENTS = 4096, MAX_PAIRS = 1 << 24 };

#define DECLARE(name) extern const tz_c2_family tz_c2_family_##name;
#define ADDRESS(name) &tz_c2_family_##name,
TZ_C2_FAMILIES(DECLARE)

const tz_c2_family *tz_c2_family_at(size_t index) {
    static const tz_c2_family *const families[] = {TZ_C2_FAMILIES(ADDRESS)};
    return index < TZ_COUNT(families) ? families[index] : NULL;
}

const tz_c2_schema *tz_c2_schema_find(const char *name) {
    const tz_c2_family *family;
    for (size_t f = 0; (family = tz_c2_family_at(f)); f++)
        for (const tz_c2_schema *s = family->schemas; s < family->schemas + family->count; s++)
            if (*s->name == *name && !strcmp(s->name, name)) return s;
    return TZ_WITH(training) ? tz_c2_gradient_find(name) : NULL;
}

/* ---- Counts ---- */

/* `at` is before the bracket that opens a list of operands. Returns the one that closes it. */
static const char *count_operands(const char *at, int *least, int *most) {
    *least = *most = 0;
    for (at = strchr(at, '('); *at != ')'; at++) {
        if (*at != ':') continue;
        bool variadic = at[-1] == '.', optional = at[variadic ? -4 : -1] == '?';
        *least += !optional;
        *most = variadic ? INT_MAX : *most + 1;
    }
    return at;
}

tz_c2_counts tz_c2_schema_counts(const tz_c2_schema *schema) {
    tz_c2_counts n;
    const char *outputs = count_operands(schema->signature, &n.min_inputs, &n.max_inputs);
    count_operands(outputs, &n.min_outputs, &n.max_outputs);
    return n;
}

static tazza_status check_count(const char *side, size_t count, int least, int most,
                                tazza_error *err) {
    if (count >= (size_t)least && count <= (size_t)most) return TAZZA_OK;
    tz_fail(err, TAZZA_BAD_MODEL, "it has %zu %s%s; expected %d", count, side,
            count == 1 ? "" : "s", least);
    if (most == INT_MAX)
        tz_explain(err, " or more");
    else if (most > least)
        tz_explain(err, " to %d", most);
    return TAZZA_BAD_MODEL;
}

/* ---- In-place pairs ---- */

enum { SAME = -1, ANY = -2 };

typedef struct pair {
    int input, output; /* or SAME, or ANY */
    bool required;
} pair;

static int scan_position(const char **at) {
    if (**at == 'n' || **at == '*') return *(*at)++ == 'n' ? SAME : ANY;
    char *end = NULL;
    long position = strtol(*at, &end, 10);
    *at = end;
    return (int)position;
}

static bool next_pair(const char **at, pair *p) {
    if (!*at || !**at) return false;
    p->input = scan_position(at);
    p->required = *(*at)++ == '=';
    p->output = scan_position(at);
    *at += **at == ' ';
    return true;
}

static bool has_pair(const tz_c2_schema *schema, int input, int output, bool required) {
    pair p;
    for (const char *at = schema->in_place; next_pair(&at, &p);) {
        bool fits = p.input == SAME ? input == output
                                    : (p.input == ANY || p.input == input) &&
                                          (p.output == ANY || p.output == output);
        if (fits && (p.required || !required)) return true;
    }
    return false;
}

bool tz_c2_allows_in_place(const tz_c2_schema *schema, int input, int output) {
    return has_pair(schema, input, output, false);
}

bool tz_c2_requires_in_place(const tz_c2_schema *schema, int input, int output) {
    return has_pair(schema, input, output, true);
}

static tazza_status check_in_place(const tz_c2_schema *schema, const tz_c2_op *op,
                                   tazza_error *err) {
    bool any_required = schema->in_place && strchr(schema->in_place, '=');
    for (int i = 0; i < (int)op->inputs.count; i++) {
        for (int k = 0; k < (int)op->outputs.count; k++) {
            const char *input = op->inputs.items[i], *output = op->outputs.items[k];
            bool same = !strcmp(input, output);
            if (same && !tz_c2_allows_in_place(schema, i, k))
                return tz_fail(err, TAZZA_BAD_MODEL,
                               "input %d and output %d are both \"%s\", but it cannot work in "
                               "place there",
                               i, k, input);
            if (!same && any_required && tz_c2_requires_in_place(schema, i, k))
                return tz_fail(err, TAZZA_BAD_MODEL,
                               "it works in place, so output %d must be \"%s\", like input %d, and "
                               "not \"%s\"",
                               k, input, i, output);
        }
    }
    return TAZZA_OK;
}

/* ---- Arguments ---- */

static bool same_list(const tz_data *a, const tz_data *b) {
    return a && b ? tz_data_equal(a, b) : a == b;
}

static bool same_value(const tz_c2_arg *a, const tz_c2_arg *b) {
    return a->has_f == b->has_f && a->f == b->f && a->has_i == b->has_i && a->i == b->i &&
           a->s.size == b->s.size && (!a->s.size || !memcmp(a->s.data, b->s.data, a->s.size)) &&
           same_list(a->floats, b->floats) && same_list(a->ints, b->ints) &&
           same_list(a->strings, b->strings);
}

tazza_status tz_c2_schema_check(const tz_c2_schema *schema, const tz_c2_op *op, tazza_error *err) {
    tz_c2_counts n = tz_c2_schema_counts(schema);
    TZ_TRY(check_count("input", op->inputs.count, n.min_inputs, n.max_inputs, err));
    TZ_TRY(check_count("output", op->outputs.count, n.min_outputs, n.max_outputs, err));
    if (op->args.count > MAX_ARGUMENTS || op->inputs.count * op->outputs.count > MAX_PAIRS)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "it has over %d arguments, or over %d pairs of an input and an output",
                       MAX_ARGUMENTS, MAX_PAIRS);
    TZ_TRY(check_in_place(schema, op, err));
    for (size_t i = 1; i < op->args.count; i++) {
        const tz_c2_arg *arg = &op->args.items[i], *first = tz_c2_find_arg(&op->args, arg->name);
        if (first != arg && !same_value(first, arg))
            return tz_fail(err, TAZZA_BAD_MODEL, "argument \"%s\" is given twice, with two values",
                           arg->name);
    }
    return TAZZA_OK;
}

/* ---- The manual ---- */

static void describe_lines(tz_text *text, const char *title, const char *lines) {
    if (lines) tz_text_add(text, "\n%s\n", title);
    while (lines && *lines) {
        int size = (int)strcspn(lines, "\n");
        tz_text_add(text, "  %.*s\n", size, lines);
        lines += size + (lines[size] != 0);
    }
}

static void describe_in_place(tz_text *text, const tz_c2_schema *schema) {
    tz_text_add(text, "\nIn place\n%s", schema->in_place ? "" : "  never\n");
    pair p;
    for (const char *at = schema->in_place; next_pair(&at, &p);) {
        const char *verb = p.required ? "must" : "may";
        if (p.input == SAME)
            tz_text_add(text, "  each output %s be the input at its position\n", verb);
        else if (p.output == ANY)
            tz_text_add(text, "  any output may be any input\n");
        else if (p.input == ANY)
            tz_text_add(text, "  output %d may be any input\n", p.output);
        else
            tz_text_add(text, "  output %d %s be input %d\n", p.output, verb, p.input);
    }
}

void tz_c2_schema_describe(tz_text *text, const tz_c2_schema *schema) {
    tz_op_describe(text, &(tz_op){.schema = schema->signature, .doc = schema->doc});
    describe_lines(text, "Operands", schema->operands);
    describe_lines(text, "Arguments", schema->arguments);
    describe_in_place(text, schema);
    if (TZ_WITH(training)) tz_c2_gradient_describe(text, schema->name);
    if (!schema->translate) tz_text_add(text, "\nOnly a workspace can run it.\n");
    describe_lines(text, "Example", schema->example);
}
