/* Two tensors meet if their distance is, to within an element, a sum of bounded multiples of their
 * strides. Taking the largest stride first leaves one or two candidates for it in ordinary views.
 */
#include "expr/overlap.h"

#include <stdlib.h>

enum { MOST_TRIES = 1 << 14 };

typedef struct term {
    int64_t stride, most;
    int64_t reach, divisor; /* the greatest sum, and the common divisor, from this term on */
} term;

typedef struct search {
    term terms[2 * TZ_MAX_RANK + 1];
    int count, tries;
    int64_t slack;
} search;

static void add_term(search *s, int64_t stride, int64_t most) {
    int at = 0;
    while (at < s->count && s->terms[at].stride > stride) at++;
    if (at < s->count && s->terms[at].stride == stride) {
        s->terms[at].most += most;
        return;
    }
    for (int i = s->count++; i > at; i--) s->terms[i] = s->terms[i - 1];
    s->terms[at] = (term){.stride = stride, .most = most};
}

static void add_axes(search *s, const tazza_expr *x, int first) {
    for (int axis = first; axis < x->rank; axis++)
        if (x->dims[axis] > 1 && x->numbers[axis])
            add_term(s, llabs(x->numbers[axis]), x->dims[axis] - 1);
}

/* Whether the terms from `at` on can come to `sum`, or fall short of it by no more than the slack.
 */
static bool solve_from(search *s, int at, int64_t sum) {
    const term *t = &s->terms[at];
    if (sum < 0 || sum > t->reach + s->slack) return false;
    if (at == s->count) return true;
    if (sum % t->divisor > s->slack) return false;
    int64_t least = tz_ceil_div(tz_max(sum - t[1].reach - s->slack, 0), t->stride);
    for (int64_t k = tz_min(t->most, sum / t->stride); k >= least; k--)
        if (++s->tries > MOST_TRIES || solve_from(s, at + 1, sum - k * t->stride)) return true;
    return false;
}

static bool solve(search *s, int64_t sum) {
    s->terms[s->count] = (term){0};
    for (int at = s->count - 1; at >= 0; at--) {
        term *t = &s->terms[at];
        t->reach = t[1].reach + t->stride * t->most;
        t->divisor = t->stride;
        for (int64_t other = t[1].divisor, rest; other; other = rest) {
            rest = t->divisor % other;
            t->divisor = other;
        }
    }
    return solve_from(s, 0, sum);
}

typedef struct span {
    intptr_t first, last;
} span;

static span span_of(const tazza_expr *x) {
    span bytes = {(intptr_t)x->data, (intptr_t)x->data + x->size - 1};
    for (int axis = 0; axis < x->rank; axis++) {
        const int64_t reach = (x->dims[axis] - 1) * x->numbers[axis];
        bytes.first += tz_min(reach, 0);
        bytes.last += tz_max(reach, 0);
    }
    return bytes;
}

bool tz_lazy_overlap(const tazza_expr *a, const tazza_expr *b) {
    if (!a->count || !b->count) return false;
    span x = span_of(a), y = span_of(b);
    if (x.last < y.first || y.last < x.first) return false;
    /* Up from the first byte of one, and down from the last of the other. */
    search s = {.slack = a->size + b->size - 2};
    add_axes(&s, a, 0);
    add_axes(&s, b, 0);
    return solve(&s, y.last - x.first);
}

/* Two places that coincide first differ on some axis: by 1 or more there, and by any amount, of
 * either sign, on the later ones. */
bool tz_lazy_overlaps_itself(const tazza_expr *x) {
    int64_t reach = x->size - 1;
    for (int axis = x->rank - 1; x->count && axis >= 0; axis--) {
        int64_t stride = llabs(x->numbers[axis]);
        if (x->dims[axis] > 1 && stride <= reach) {
            if (!stride) return true;
            search s = {.slack = 2 * x->size - 2};
            add_term(&s, stride, x->dims[axis] - 2);
            add_axes(&s, x, axis + 1);
            add_axes(&s, x, axis + 1);
            if (solve(&s, reach - stride)) return true;
        }
        reach += (x->dims[axis] - 1) * stride;
    }
    return false;
}

bool tz_lazy_same_places(const tazza_expr *a, const tazza_expr *b) {
    if (a->data != b->data || a->count != b->count || a->size != b->size) return false;
    for (int back = 1; back <= a->rank && back <= b->rank; back++) {
        int i = a->rank - back, k = b->rank - back;
        if (a->dims[i] != b->dims[k] || (a->dims[i] > 1 && a->numbers[i] != b->numbers[k]))
            return false;
    }
    return true;
}
