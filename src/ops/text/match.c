/* RegexFullMatch. Every way through the pattern advances together, so time is linear in the text.
 */
#include "ops/support.h"
#include "ops/text/regex.h"

enum { NO_RUNE = -2 }; /* before and after the text */

static bool item_has(const tz_regex_item *item, int32_t rune) {
    if (item->property.first) return tz_rune_has(rune, item->property);
    for (size_t i = 0; i < item->ascii.size; i += 2)
        if (rune >= item->ascii.data[i] && rune <= item->ascii.data[i + 1]) return true;
    return !item->ascii.size && rune >= item->low && rune <= item->high;
}

static bool item_has_other_case(const tz_regex_item *item, int32_t rune) {
    const int32_t folded = tz_rune_fold(rune), upper = tz_rune_upper(folded);
    if (item->low && tz_rune_fold(item->low) == folded) return true;
    return item_has(item, folded) || (tz_rune_fold(upper) == folded && item_has(item, upper));
}

static bool class_has(const tz_regex_class *class_, int32_t rune) {
    for (size_t i = 0; i < class_->items.count; i++) {
        const tz_regex_item *item = &class_->items.items[i];
        const bool has =
            item_has(item, rune) || (class_->any_case && item_has_other_case(item, rune));
        if (has != item->negated) return !class_->negated;
    }
    return class_->negated;
}

static bool is_word(int32_t c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'A' && c <= 'Z') || (c >= 'a' && c <= 'z');
}

static bool goes_on(tz_regex_code code, int32_t before, int32_t after) {
    switch (code) {
    case TZ_REGEX_TEXT_START: return before == NO_RUNE;
    case TZ_REGEX_TEXT_END: return after == NO_RUNE;
    case TZ_REGEX_LINE_START: return before == NO_RUNE || before == '\n';
    case TZ_REGEX_LINE_END: return after == NO_RUNE || after == '\n';
    case TZ_REGEX_WORD_EDGE: return is_word(before) != is_word(after);
    case TZ_REGEX_NO_WORD_EDGE: return is_word(before) == is_word(after);
    default: return true;
    }
}

/* The steps that can be reached at one place in the text, and then at the next. */
typedef struct machine {
    tz_regex program;
    int32_t *now, *next, count;
    int64_t *seen, turn; /* a step is among `now` if its `seen` is this turn */
} machine;

static void reach(machine *m, int32_t step) {
    if (m->seen[step] == m->turn) return;
    m->seen[step] = m->turn;
    m->now[m->count++] = step;
}

static bool matches(machine *m, tazza_string text) {
    const int32_t end = (int32_t)m->program.count;
    int32_t before = NO_RUNE, survivors = 1;
    m->next[0] = 0;
    for (size_t at = 0; survivors;) {
        const int32_t rune = at < text.size ? tz_next_rune(text, &at) : NO_RUNE;
        if (rune == TZ_BAD_RUNE) break;
        m->turn++;
        m->count = 0;
        while (survivors) reach(m, m->next[--survivors]);
        for (int32_t i = 0; i < m->count; i++) {
            const int32_t place = m->now[i];
            if (place == end) continue;
            const tz_regex_step *step = &m->program.items[place];
            if (step->code == TZ_REGEX_CLASS) {
                if (rune != NO_RUNE && class_has(step->class_, rune))
                    m->next[survivors++] = place + 1;
                continue;
            }
            if (goes_on(step->code, before, rune)) reach(m, place + step->jump);
            if (step->code == TZ_REGEX_FORK) reach(m, place + 1);
        }
        if (rune == NO_RUNE) return m->seen[end] == m->turn;
        before = rune;
    }
    return false;
}

static tazza_status compile(tz_arena *arena, const tz_node *node, tz_regex *out, tazza_error *err) {
    const tz_attr *pattern = tz_attr_find(node, "pattern");
    size_t at;
    const char *error =
        tz_regex_compile(arena, pattern ? pattern->s : (tazza_string){"", 0}, out, &at);
    if (!error) return TAZZA_OK;
    return tz_node_fail(err, TAZZA_BAD_MODEL, node, "%s, at byte %zu of the pattern \"%s\"", error,
                        at, tz_attr_string(node, "pattern"));
}

static tazza_status regex_full_match_infer(tz_infer *cx) {
    tz_regex program;
    TZ_TRY(compile(cx->arena, cx->node, &program, cx->err));
    return tz_infer_tensor(cx, 0, TAZZA_BOOL, cx->in[0]->rank, cx->in[0]->dims);
}

static tazza_status regex_full_match_reference(const tz_call *call) {
    machine m = {0};
    TZ_TRY(compile(call->scratch, call->node, &m.program, call->err));
    m.now = TZ_NEW(call->scratch, int32_t, m.program.count + 1);
    m.next = TZ_NEW(call->scratch, int32_t, m.program.count + 1);
    m.seen = TZ_NEW(call->scratch, int64_t, m.program.count + 1);
    for (int64_t i = 0; i < call->in[0]->count; i++)
        tz_set_i64(call->out[0], i, matches(&m, tz_strings(call->in[0])[i]));
    return TAZZA_OK;
}

const tz_op tz_op_regex_full_match = {
    .name = "RegexFullMatch",
    .schema = "(X: string) -> (Y: bool)",
    .attributes = "pattern?: string",
    .doc = "Whether each whole string matches a pattern in RE2's syntax, of which only \\C is left "
           "out. A string that is not UTF-8 matches nothing.",
    .flags = TZ_OP_ANY_RANK,
    .infer = regex_full_match_infer,
    .reference = regex_full_match_reference,
};
