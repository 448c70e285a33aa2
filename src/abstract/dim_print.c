/* Dimensions as Python expressions. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "abstract/expr.h"
#include "abstract/printer.h"

void tz_print(tz_printer *to, const char *format, ...) {
    size_t room = to->size < to->capacity ? to->capacity - to->size : 0;
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(room ? to->buffer + to->size : NULL, room, format, arguments);
    va_end(arguments);
    to->size += (size_t)tz_max(size, 0);
}

void tz_put(tz_printer *to, const char *text) { tz_print(to, "%s", text); }

static void put_sum(tz_printer *to, tz_dim d, int64_t offset);

static void put_operand(tz_printer *to, tz_dim d, int64_t offset) {
    const tz_atom *atom = tz_dim_atom(d);
    bool bare = !d.expr || (atom && !offset && atom->kind != TZ_ATOM_QUOTIENT &&
                            atom->kind != TZ_ATOM_BROADCAST);
    tz_put(to, bare ? "" : "(");
    put_sum(to, d, offset);
    tz_put(to, bare ? "" : ")");
}

static void put_call(tz_printer *to, const char *opening, const tz_atom *atom, int64_t offset) {
    for (int i = 0; i < atom->count; i++) {
        tz_put(to, i ? ", " : opening);
        put_sum(to, atom->operands[i], offset);
    }
    tz_put(to, ")");
}

/* `offset` is added to the operands, or to a quotient's numerator. */
static void put_atom(tz_printer *to, const tz_atom *atom, int64_t offset) {
    switch (atom->kind) {
    case TZ_ATOM_SYMBOL: tz_put(to, atom->name); break;
    case TZ_ATOM_DATA: tz_put(to, "?"); break;
    case TZ_ATOM_MIN: put_call(to, "min(", atom, offset); break;
    case TZ_ATOM_MAX: put_call(to, "max(", atom, offset); break;
    case TZ_ATOM_QUOTIENT:
        put_operand(to, atom->operands[0], offset);
        tz_put(to, " // ");
        put_operand(to, atom->operands[1], 0);
        break;
    case TZ_ATOM_BROADCAST:
        put_call(to, "max(", atom, 0);
        put_call(to, " * min(1, ", atom, 0);
        break;
    }
}

static void put_term(tz_printer *to, const tz_term *term, bool first) {
    bool negative = term->coefficient < 0;
    uint64_t size = negative ? -(uint64_t)term->coefficient : (uint64_t)term->coefficient;
    if (!first) tz_put(to, negative ? " - " : " + ");
    if (first && negative) tz_put(to, "-");
    bool numbered = size != 1 || !term->degree;
    if (numbered) tz_print(to, "%" PRIu64, size);
    bool alone = !numbered && term->degree == 1 && !(first && negative);
    for (int i = 0; i < term->degree; i++) {
        bool bare = alone || term->factors[i]->kind != TZ_ATOM_QUOTIENT;
        tz_put(to, i || numbered ? " * " : "");
        tz_put(to, bare ? "" : "(");
        put_atom(to, term->factors[i], 0);
        tz_put(to, bare ? "" : ")");
    }
}

static bool is_small(int64_t value) { return value > -INT32_MAX && value < INT32_MAX; }

/* "max(H - 2, 0)" reads better than its normal form, "max(H, 2) - 2". */
static bool put_folded(tz_printer *to, const tz_sum *sum) {
    const tz_term *term = sum->terms;
    int64_t constant = tz_sum_constant(sum);
    if (sum->count != 2 || !constant || term->degree != 1 || term->coefficient != 1) return false;
    const tz_atom *atom = term->factors[0];
    if (atom->kind == TZ_ATOM_QUOTIENT) {
        tz_dim bottom = atom->operands[1];
        if (bottom.expr || !is_small(bottom.value) || !is_small(constant)) return false;
        constant *= bottom.value;
    } else if (atom->kind != TZ_ATOM_MIN && atom->kind != TZ_ATOM_MAX) {
        return false;
    }
    for (int i = 0; i < atom->count; i++) {
        tz_sum shifted;
        tz_sum_clear(&shifted);
        tz_sum_add(&shifted, atom->operands[i], 1);
        tz_sum_add(&shifted, tz_dim_of(constant), 1);
        if (shifted.failed) return false;
    }
    put_atom(to, atom, constant);
    return true;
}

static void put_sum(tz_printer *to, tz_dim d, int64_t offset) {
    tz_sum sum;
    tz_sum_clear(&sum);
    tz_sum_add(&sum, d, 1);
    tz_sum_add(&sum, tz_dim_of(offset), 1);
    if (!sum.count) tz_put(to, "0");
    if (put_folded(to, &sum)) return;
    int printed = 0;
    for (int negative = 0; negative < 2; negative++)
        for (int i = 0; i < sum.count; i++)
            if ((sum.terms[i].coefficient < 0) == negative) put_term(to, &sum.terms[i], !printed++);
}

void tz_put_dim(tz_printer *to, tz_dim d) {
    if (tz_dim_depends_on_data(d))
        tz_put(to, "?");
    else
        put_sum(to, d, 0);
}

void tz_dim_print(tz_text *text, tz_dim d) {
    tz_printer measure = {0};
    tz_put_dim(&measure, d);
    tz_printer to = {tz_arena_take(text->arena, measure.size + 1, 1), measure.size + 1, 0};
    tz_put_dim(&to, d);
    tz_text_add_bytes(text, to.buffer, to.size);
}

tz_label tz_show_dim(tz_dim d) {
    char text[sizeof(tz_label) + 1];
    tz_put_dim(&(tz_printer){text, sizeof text, 0}, d);
    tz_label label = {""};
    tz_label_add(&label, "%s", text);
    return label;
}
