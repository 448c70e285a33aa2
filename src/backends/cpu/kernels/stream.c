/* Elementwise programs over large blocks. What the interpreter decides for each of its blocks is
 * decided once, as a list of moves, which then runs over strips of a few vectors. Strips are so
 * short that float32 arithmetic stays in the processor's registers, and that the processor computes
 * one while it waits for the next. The edges that fill no strip are left to the interpreter. */
#include <stdalign.h>
#include <stdlib.h>

#include "backends/cpu/kernels/blocks.h"

enum {
    VECTORS = 8,
    STRIP = VECTORS * TZ_LANES,
    AHEAD = 1024,        /* how many elements further on a strip is prefetched */
    MOST_FETCHED = 2048, /* bytes of one strip */
    ROOM_BYTES = STRIP * sizeof(double) + TZ_ALIGNMENT,
    /* A program that needs more than one of these is left to the interpreter. */
    MOST_REGISTERS = 16,
    MOST_OPERANDS = 32,
    MOST_CALLS = 24,
    MOST_MOVES = 192,
};

/* The first two lines work on the accumulator, a strip of floats or of their comparisons. */
// clang-format off
typedef enum verb {
    ADD, SUBTRACT, SUBTRACT_FROM, MULTIPLY, DIVIDE, DIVIDE_INTO, SQUARE, NEGATE, EXPONENTIATE,
    BELOW, AT_MOST, ABOVE, AT_LEAST, TAKE, PUT, PUT_TRUTHS, PUT_PAST_CACHE,
    FETCH_FLOATS, FETCH, REPEAT, GATHER, SCATTER, CALL, END,
} verb;
// clang-format on

/* Where each strip of a value is. One that is always in the same room has no steps. */
typedef struct source {
    tz_operand place;
    int64_t mask; /* as a register's */
} source;

/* An instruction that has no verb, with its sources numbered in order. */
typedef struct call {
    tz_instruction instruction;
    source sources[3];
} call;

typedef struct move {
    verb verb;
    tz_operand place;
    char *room; /* of REPEAT, GATHER and SCATTER */
    const call *call;
} move;

typedef struct schedule {
    tz_part whole, strip; /* the first one */
    tz_reach reach;
    int move_count, call_count;
    int held; /* the register that is in the accumulator, or -1 */
    source operands[MOST_OPERANDS], registers[TZ_REGISTERS + 1];
    move moves[MOST_MOVES];
    call calls[MOST_CALLS];
    alignas(TZ_ALIGNMENT) char rooms[MOST_REGISTERS + MOST_OPERANDS][ROOM_BYTES];
} schedule;

/* ---- Scheduling ---- */

static move *add(schedule *s, verb v, const tz_operand *place) {
    move *m = &s->moves[s->move_count++];
    m->verb = v;
    m->place = *place;
    return m;
}

static source in_room(schedule *s, int room, tazza_dtype dtype) {
    return (source){{.dtype = dtype, .data = s->rooms[room]}, -1};
}

static bool is_direct(const schedule *s, const tz_operand *o) {
    return s->strip.rows * s->strip.columns == STRIP &&
           tz_block_is_dense(o, s->strip.rows, s->strip.columns);
}

static int64_t span_of(const tz_part *strip, const tz_operand *o) {
    return strip->rows == 1 ? strip->columns * o->column_step : strip->rows * o->row_step;
}

static void schedule_fetch(schedule *s, const tz_operand *o) {
    const int64_t span = span_of(&s->strip, o);
    const bool read_before = s->whole.rows > 1 && !o->row_step;
    if (s->reach != TZ_IN_CACHE && span && llabs(span) <= MOST_FETCHED && !read_before)
        add(s, span == STRIP * sizeof(float) ? FETCH_FLOATS : FETCH, o);
}

/* An operand that is the same in all strips is gathered now. */
static source schedule_operand(schedule *s, const tz_operand *o, int room) {
    if (is_direct(s, o)) return (source){*o, -1};
    source gathered = in_room(s, room, o->dtype);
    char *to = gathered.place.data;
    const bool varies =
        (o->row_step && s->whole.rows > 1) || (o->column_step && s->whole.columns > STRIP);
    if (tz_block_is_uniform(o, s->strip.rows)) gathered.mask = 0;
    /* What fills the strip is computed too, and must not be slow, as subnormals are. */
    if (s->strip.rows * s->strip.columns < STRIP) memset(to, 0, ROOM_BYTES);
    if (varies)
        add(s, !gathered.mask && o->size == sizeof(float) ? REPEAT : GATHER, o)->room = to;
    else if (gathered.mask)
        TZ_ISA(tz_gather)(o, &s->strip, to);
    else
        tz_fill(o->size, o->data, STRIP, to);
    return gathered;
}

/* With the accumulator as the first source, or else the second; CALL if it has none. */
static verb verb_for(const tz_instruction *i, bool second) {
    if (i->source_type != TAZZA_FLOAT32) return CALL;
    const bool twice = i->from[0] == i->from[1];
    switch (i->opcode) {
    case TZ_ADD: return twice ? CALL : ADD;
    case TZ_SUB: return twice ? CALL : second ? SUBTRACT_FROM : SUBTRACT;
    case TZ_MUL: return twice ? SQUARE : MULTIPLY;
    case TZ_DIV: return twice ? CALL : second ? DIVIDE_INTO : DIVIDE;
    case TZ_NEG: return NEGATE;
    case TZ_EXP: return EXPONENTIATE;
    case TZ_LESS: return twice ? CALL : second ? ABOVE : BELOW;
    case TZ_LESS_OR_EQUAL: return twice ? CALL : second ? AT_LEAST : AT_MOST;
    case TZ_GREATER: return twice ? CALL : second ? BELOW : ABOVE;
    case TZ_GREATER_OR_EQUAL: return twice ? CALL : second ? AT_MOST : AT_LEAST;
    default: return CALL;
    }
}

/* Whether the result of `i` is read by any but the next instruction, from the accumulator. */
static bool outlives_accumulator(const tz_instruction *i, const tz_instruction *last) {
    bool is_next = true;
    for (const tz_instruction *later = i + 1; later <= last && later->to != i->to; later++) {
        if (later->opcode == TZ_LOAD) continue;
        if (memchr(later->from, i->to, sizeof later->from) &&
            (!is_next || verb_for(later, false) == CALL))
            return true;
        is_next = false;
    }
    return false;
}

static void schedule_call(schedule *s, const tz_instruction *i, const tz_operand *to) {
    call *c = &s->calls[s->call_count++];
    c->instruction = *i;
    for (size_t k = 0; k < TZ_COUNT(c->sources); k++) {
        c->instruction.from[k] = (uint8_t)k;
        c->sources[k] = s->registers[i->from[k]];
    }
    add(s, CALL, to)->call = c;
    s->held = -1;
}

static void schedule_instruction(schedule *s, const tz_instruction *i, source to, bool kept) {
    const bool second = s->held == i->from[1];
    const verb v = verb_for(i, second);
    if (v == CALL) {
        schedule_call(s, i, &to.place);
    } else {
        if (!second && s->held != i->from[0]) add(s, TAKE, &s->registers[i->from[0]].place);
        add(s, v, &s->registers[i->from[!second]].place);
        if (kept) add(s, i->type == TAZZA_BOOL ? PUT_TRUTHS : PUT, &to.place);
        s->held = i->to;
    }
    s->registers[i->to] = to;
}

/* How many operands a program reads; -1 if it is better left to the interpreter. */
static int survey(const tz_expression *expression) {
    int operands = 0, calls = 0, verbs = 0;
    for (int n = 0; n < expression->count; n++) {
        const tz_instruction *i = &expression->instructions[n];
        if (i->opcode == TZ_REFERENCE || i->to >= MOST_REGISTERS) return -1;
        if (i->opcode == TZ_LOAD)
            operands = (int)tz_max(operands, i->from[0] + 1);
        else
            ++*(verb_for(i, false) == CALL ? &calls : &verbs);
    }
    const bool fits = operands <= MOST_OPERANDS && calls <= MOST_CALLS &&
                      2 * operands + calls + 3 * verbs + 4 <= MOST_MOVES;
    return fits && verbs + calls ? operands : -1;
}

static void make_schedule(schedule *s, const tz_expression *expression, const tz_operand *operands,
                          int operand_count, const tz_operand *result) {
    const tz_instruction *last = &expression->instructions[expression->count - 1];
    const bool direct = is_direct(s, result), bypasses = s->reach == TZ_PAST_CACHE;
    s->move_count = s->call_count = 0;
    s->held = -1;
    s->registers[TZ_NO_REGISTER] = in_room(s, 0, TAZZA_UNDEFINED);
    for (int k = 0; k < operand_count; k++)
        s->operands[k] = schedule_operand(s, &operands[k], MOST_REGISTERS + k);
    int fetched = 0; /* operands are numbered as they are first read */
    for (const tz_instruction *i = expression->instructions; i < last; i++) {
        if (i->opcode != TZ_LOAD) {
            schedule_instruction(s, i, in_room(s, i->to, i->type), outlives_accumulator(i, last));
            continue;
        }
        if (s->held == i->to) s->held = -1;
        if (i->from[0] == fetched) schedule_fetch(s, &operands[fetched++]);
        s->registers[i->to] = s->operands[i->from[0]];
    }
    const source to =
        direct && !bypasses ? (source){*result, -1} : in_room(s, last->to, last->type);
    schedule_instruction(s, last, to, !bypasses);
    if (bypasses && s->held < 0) add(s, TAKE, &to.place);
    if (bypasses) add(s, PUT_PAST_CACHE, result);
    if (!direct) add(s, SCATTER, result)->room = to.place.data;
    if (!bypasses) schedule_fetch(s, result);
    add(s, END, result);
}

/* A call costs more for a strip than for a block, which only waiting for memory hides. */
static bool is_worthwhile(const schedule *s) {
    int balance = 0;
    for (int n = 0; s->reach == TZ_IN_CACHE && n < s->move_count; n++) {
        const verb v = s->moves[n].verb;
        balance += v < TAKE ? 1 : v >= GATHER && v <= CALL ? -2 : 0;
    }
    return balance >= 0;
}

/* ---- Running ---- */

/* `to` is aligned. The line is not read first, as it is for an ordinary store. */
TZ_INLINE void store_past_cache(float *to, tz_vf v) {
#if defined(TZ_TARGET_avx512)
    _mm512_stream_ps(to, v);
#elif defined(TZ_TARGET_avx2)
    _mm256_stream_ps(to, v);
#else
    tz_vstore(to, v);
#endif
}

static void end_stores_past_cache(void) {
#if defined(TZ_TARGET_avx512) || defined(TZ_TARGET_avx2)
    _mm_sfence();
#endif
}

/* Into the first-level cache: on Zen 5 that is 10 to 20% quicker than stopping at the second. */
TZ_INLINE void fetch(const tz_operand *o, const tz_part *ahead, int64_t span) {
    const char *first = tz_block_address(o, ahead->row, ahead->column) + tz_min(span, 0);
    _Pragma("GCC unroll 8") for (int64_t i = 0; i < llabs(span); i += TZ_ALIGNMENT)
        __builtin_prefetch(first + i, 0, 3);
}

TZ_INLINE void execute(const call *c, const tz_part *strip, void *to) {
    tz_register sources[TZ_COUNT(c->sources)];
    TZ_UNROLL for (size_t k = 0; k < TZ_COUNT(sources); k++) sources[k] =
        (tz_register){tz_block_address(&c->sources[k].place, strip->row, strip->column),
                      c->sources[k].mask, c->sources[k].place.dtype};
    TZ_ISA(tz_execute)(&c->instruction, sources, STRIP, to);
}

TZ_INLINE void gather(const move *m, tz_part strip) {
    TZ_ISA(tz_gather)(&m->place, &strip, m->room);
}

TZ_INLINE void scatter(const move *m, tz_part strip) {
    TZ_ISA(tz_scatter)(&(tz_register){m->room, -1, m->place.dtype}, &strip, &m->place);
}

#define EACH TZ_UNROLL for (int i = 0; i < VECTORS; i++)
#define OTHER tz_vload((float *)at + i * TZ_LANES)

TZ_INLINE void store_truths(uint8_t *to, const tz_vf *v) {
#ifdef TZ_TARGET_avx512
    EACH _mm_storeu_si128((__m128i *)to + i, _mm512_cvtepi32_epi8((__m512i)((tz_vi)v[i] & 1)));
#else
    int32_t masks[STRIP];
    EACH memcpy(masks + i * TZ_LANES, &v[i], sizeof *v);
    for (int i = 0; i < STRIP; i++) to[i] = masks[i] & 1;
#endif
}

/* Runs the moves on `count` strips, each `step` after the last. `ahead` moves with them. */
static void run(const schedule *s, tz_part strip, tz_part ahead, int64_t count, int64_t row_step,
                int64_t column_step) {
    tz_vf v[VECTORS] = {0};
    for (const move *m = s->moves; count > 0;) {
        const move *now = m++;
        char *at = tz_block_address(&now->place, strip.row, strip.column);
        switch (now->verb) {
        case ADD: EACH v[i] += OTHER; continue;
        case SUBTRACT: EACH v[i] -= OTHER; continue;
        case SUBTRACT_FROM: EACH v[i] = OTHER - v[i]; continue;
        case MULTIPLY: EACH v[i] *= OTHER; continue;
        case DIVIDE: EACH v[i] /= OTHER; continue;
        case DIVIDE_INTO: EACH v[i] = OTHER / v[i]; continue;
        case SQUARE: EACH v[i] *= v[i]; continue;
        case NEGATE: EACH v[i] = -v[i]; continue;
        case EXPONENTIATE: EACH v[i] = tz_keeps_opcode(TZ_EXP) ? tz_vexp(v[i]) : v[i]; continue;
        case BELOW: EACH v[i] = (tz_vf)(v[i] < OTHER); continue;
        case AT_MOST: EACH v[i] = (tz_vf)(v[i] <= OTHER); continue;
        case ABOVE: EACH v[i] = (tz_vf)(v[i] > OTHER); continue;
        case AT_LEAST: EACH v[i] = (tz_vf)(v[i] >= OTHER); continue;
        case PUT_TRUTHS: store_truths((uint8_t *)at, v); continue;
        case TAKE: EACH v[i] = OTHER; continue;
        case PUT: EACH tz_vstore((float *)at + i * TZ_LANES, v[i]); continue;
        case PUT_PAST_CACHE: EACH store_past_cache((float *)at + i * TZ_LANES, v[i]); continue;
        case FETCH_FLOATS: fetch(&now->place, &ahead, STRIP * sizeof(float)); continue;
        case FETCH: fetch(&now->place, &ahead, span_of(&strip, &now->place)); continue;
        case REPEAT: tz_fill(sizeof(float), at, STRIP, now->room); continue;
        case END:
            strip.row += row_step, strip.column += column_step;
            ahead.row += row_step, ahead.column += column_step;
            m = s->moves;
            count--;
            continue;
        case GATHER: gather(now, strip); break;
        case SCATTER: scatter(now, strip); break;
        case CALL: execute(now->call, &strip, at); break;
        default: __builtin_unreachable();
        }
        EACH v[i] = tz_vsplat(0); /* so that it is not saved across the calls */
    }
}

/* The columns from `begin` to `end` of one row. The last strips fetch the start of the next one. */
static void run_along_row(const schedule *s, int64_t row, int64_t begin, int64_t end,
                          bool has_next) {
    const int64_t strips = (end - begin) / STRIP,
                  late = has_next ? tz_min(strips, AHEAD / STRIP) : 0,
                  turn = begin + (strips - late) * STRIP;
    run(s, (tz_part){row, begin, 1, STRIP}, (tz_part){.row = row, begin + AHEAD}, strips - late, 0,
        STRIP);
    run(s, (tz_part){row, turn, 1, STRIP}, (tz_part){.row = row + 1}, late, 0, STRIP);
}

/* Whether the rows follow each other in every operand, as they may when a reduction parts them. */
static bool is_one_row(const tz_operand *operands, int count, const tz_operand *result,
                       int64_t columns) {
    for (int k = 0; k < count; k++)
        if (operands[k].row_step != columns * operands[k].column_step) return false;
    return result->row_step == columns * result->column_step;
}

void TZ_ISA(tz_stream)(const tz_expression *expression, const tz_operand *operands,
                       const tz_operand *result, int64_t rows, int64_t columns, tz_reach reach,
                       tz_fault *fault) {
#define INTERPRET(...) \
    TZ_ISA(tz_evaluate_part)(expression, operands, result, (tz_part){__VA_ARGS__}, fault)
    const int count = survey(expression);
    if (count < 0 || rows * columns < STRIP) {
        INTERPRET(0, 0, rows, columns);
        return;
    }
    if (is_one_row(operands, count, result, columns)) columns *= rows, rows = 1;
    /* The lines at a row's ends have to be read and waited for, so only one long row gains. */
    const bool bypasses = reach == TZ_PAST_CACHE && rows == 1 && columns > STRIP &&
                          result->size == sizeof(float) && result->column_step == sizeof(float);
    const int64_t width = tz_min(columns, STRIP), height = STRIP / width;
    schedule s;
    s.whole = (tz_part){0, 0, rows, columns};
    s.strip = (tz_part){0, 0, height, width};
    s.reach = bypasses ? reach : tz_min(reach, TZ_IN_MEMORY);
    make_schedule(&s, expression, operands, count, result);
    if (!is_worthwhile(&s)) {
        INTERPRET(0, 0, rows, columns);
        return;
    }
    if (columns <= STRIP) {
        run(&s, s.strip, (tz_part){.row = AHEAD / width}, rows / height, height, 0);
        INTERPRET(rows - rows % height, 0, rows % height, columns);
        return;
    }
    const int64_t head = bypasses
                             ? (int64_t)(-(uintptr_t)result->data % TZ_ALIGNMENT) / result->size
                             : 0,
                  tail = (columns - head) % STRIP;
    INTERPRET(0, 0, rows, head);
    for (int64_t row = 0; row < rows; row++) run_along_row(&s, row, head, columns, rows > 1);
    INTERPRET(0, columns - tail, rows, tail);
    if (bypasses) end_stores_past_cache();
}
