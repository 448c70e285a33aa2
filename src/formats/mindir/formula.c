/* The little language that most translations are written in. Its texts are our own, so are well
 * formed. */
#include <stdlib.h>
#include <string.h>

#include "formats/mindir/call.h"

enum { MAX_OPERANDS = 4 };

typedef struct parser {
    tz_mir_call *call;
    tazza_dtype dtype;
    const char *at;
    tz_inputs values;
} parser;

/* What ONNX lacks, or has only in opsets that few runtimes take: for floats, and for integers. */
static const struct helper {
    const char *name, *on_floats, *on_integers;
} helpers[] = {
    {"trunc", "Mul(Sign($0), Floor(Abs($0)))", "$0"},
    {"floor", "Floor($0)", "$0"},
    {"ceil", "Ceil($0)", "$0"},
    {"round", "Round($0)", "$0"},
    {"fmod", "Mod[fmod=1]($0, $1)", "Sub($0, Mul(Div($0, $1), $1))"},
    {"floor_div", "Floor(Div($0, $1))", "Div(Sub($0, Mod($0, $1)), $1)"},
    {"floor_mod", "toward_sign(Mod[fmod=1]($0, $1), $1)", "Mod($0, $1)"},
    {"toward_sign", "Where(Less(Mul(Sign($0), $1), 0), Add($0, $1), $0)", NULL},
    {"differ", "Not(Equal($0, $1))", NULL},
    {"is_nan", "IsNaN($0)", "Less($0, $0)"},
    {"is_inf", "IsInf($0)", "Less($0, $0)"},
    /* Both make up for the rounding of the intermediate result. */
    {"log1p", "undo_sum($0, Add($0, 1))", NULL},
    {"undo_sum",
     "Where(Equal($1, 1), $0, Where(Equal($1, $0), Log($1), Mul(Log($1), Div($0, Sub($1, 1)))))",
     NULL},
    {"expm1", "Where(Less(Abs($0), 1), Mul(Tanh(Mul($0, 0.5)), Add(Exp($0), 1)), Sub(Exp($0), 1))",
     NULL},
    {"lerp", "Add($0, Mul($2, Sub($1, $0)))", NULL},
    {"relu", "Relu($0)", "Max($0, 0)"},
    {"square", "Mul($0, $0)", NULL},
    {"negate", "Neg($0)", "Sub(0, $0)"},
};

static bool is_number(const tz_value *x, double number) {
    return x && x->constant && !x->constant->rank && tz_get_f64(x->constant, 0) == number;
}

static tz_value *apply(const parser *p, const char *name, tz_value **operands, int count) {
    tz_mir_call *c = p->call;
    const tz_inputs all = {operands, count};
    if (!strcmp(name, "bool")) return tz_mir_cast(c, operands[0], TAZZA_BOOL);
    if (!strcmp(name, "number")) return tz_mir_cast(c, operands[0], p->dtype);
    if (!strcmp(name, "scale"))
        return is_number(operands[1], 1) ? operands[0] : apply(p, "Mul", operands, 2);
    for (size_t i = 0; i < TZ_COUNT(helpers); i++) {
        const struct helper *h = &helpers[i];
        if (strcmp(h->name, name) != 0) continue;
        const bool on_floats = tz_is_float(p->dtype) || !h->on_integers;
        return tz_mir_formula(c, p->dtype, on_floats ? h->on_floats : h->on_integers, all);
    }
    return tz_mir_settle(c->b, tz_emit(c->b, all, "%s", name));
}

/* An argument has the formula's type, unless it is only to be tested. */
static tz_value *parse(parser *p, bool as_it_is) {
    tz_mir_call *c = p->call;
    p->at += strspn(p->at, " ,");
    const size_t size = strcspn(p->at, "[(,)");
    char *word = tz_strndup(c->r->scratch, p->at, size);
    p->at += size;
    if (*word == '$') return p->values.items[word[1] - '0'];
    if (strchr("-0123456789", *word)) return tz_emit_scalar(c->b, p->dtype, strtod(word, NULL));
    if (*p->at == '[') {
        const int length = (int)strcspn(p->at, "]");
        word = tz_format(c->r->scratch, "%s %.*s", word, length - 1, p->at + 1);
        p->at += length + 1;
    }
    if (*p->at != '(')
        return as_it_is ? tz_mir_tensor(c, word) : tz_mir_cast(c, tz_mir_tensor(c, word), p->dtype);
    tz_value *operands[MAX_OPERANDS] = {0};
    int count = 0;
    p->at++;
    do operands[count++] = parse(p, !strcmp(word, "bool"));
    while (*p->at != ')' && count < MAX_OPERANDS);
    p->at++;
    return apply(p, word, operands, count);
}

tz_value *tz_mir_formula(tz_mir_call *c, tazza_dtype dtype, const char *text, tz_inputs values) {
    return parse(&(parser){c, dtype, text, values}, false);
}

tz_value *tz_mir_formula_on(tz_mir_call *c, const char *text, tz_inputs values) {
    return tz_mir_formula(c, tz_mir_type(values.items[0]), text, values);
}
