/* The algebra of dimensions, against plain integers. */
#include "check.h"

#include <inttypes.h>

#include "abstract/equalities.h"

enum { SYMBOLS = 3, POINTS = 48, POOL = 24 };

static const char *const names[SYMBOLS] = {"a", "b", "c"};

static int make_arena(void **state) {
    static tz_arena arena;
    arena = tz_arena_make(NULL);
    *state = &arena;
    return 0;
}

static int free_arena(void **state) {
    tz_arena_release(*state);
    return 0;
}

static const char *text_of(tz_arena *arena, tz_dim d) {
    tz_text text = {.arena = arena};
    tz_dim_print(&text, d);
    return text.data;
}

static void test_normal_forms(void **state) {
    static const char *const cases[][2] = {
        {"seq + past", "past + seq"},
        {"(a + b) * (a - b)", "a * a - b * b"},
        {"5 - a", "5 - a"},
        {"b * s * 384 // (b * s * 32)", "12"},
        {"(a * a - 1) // (a + 1)", "a - 1"},
        {"b * H // (32 * b)", "H // 32"},
        {"6 * a * b // (4 * a * c)", "(3 * b) // (2 * c)"},
        {"((H + 1) // 2 + 1) // 2", "(H + 3) // 4"},
        {"(H - 1) // 2 + 1", "(H + 1) // 2"},
        {"(H - 3) // 2 + 1", "(H - 1) // 2"},
        {"(4 * a + 2) // 4", "a"},
        {"a * 4 % 2", "0"},
        {"-(a // 2)", "-(a // 2)"},
        {"max(H - 2, 0)", "max(H - 2, 0)"},
        {"max(a, 0)", "a"},
        {"min(a, 9223372036854775807)", "a"},
        {"min(a + 1, 513) - min(a, 512)", "1"},
        {"min(min(a, 512), 100)", "min(a, 100)"},
        {"min(a // 2, a)", "a // 2"},
        {"min(a % 3, 2)", "a - 3 * (a // 3)"},
        {"max(min(a + b, 9) - min(a, 9), 0)", "min(a + b, 9) - min(a, 9)"},
        {"a // 0", "?"},
        {"9223372036854775807 * a * 2", "?"},
        {"a +", "?"},
        {"lambda", "?"},
        {"batch size", "?"},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++)
        assert_string_equal(text_of(*state, tz_dim_parse(*state, cases[i][0], NULL)), cases[i][1]);
}

static void test_broadcasts(void **state) {
    static const char *const cases[][3] = {
        {"seq", "min(seq, 512)", "seq"},
        {"a", "5", "5"},
        {"a", "0", "0"},
        {"a", "2 * b", "2 * b"},
        {"a", "b", "max(a, b) * min(1, a, b)"},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        tz_dim a = tz_dim_parse(*state, cases[i][0], NULL);
        tz_dim b = tz_dim_parse(*state, cases[i][1], NULL), both = tz_dim_broadcast(*state, a, b);
        assert_string_equal(text_of(*state, both), cases[i][2]);
        assert_true(tz_dim_equal(both, tz_dim_broadcast(*state, b, a)));
        assert_true(tz_dim_equal(both, tz_dim_broadcast(*state, both, b)));
    }
}

static void test_equalities(void **state) {
    static const char *const cases[][4] = {
        {"total", "past + seq", "total - seq", "past"},
        {"2 * a + 1", "7", "a * b", "3 * b"},
        {"min(p + s, 1024)", "p + s", "min(p + s, 1024) - min(p, 1024)", "s"},
        {"a + b", "5", "a", "a"},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        tz_equalities *known = tz_equalities_create(*state);
        tz_dim d = tz_dim_parse(*state, cases[i][2], NULL);
        tz_equalities_learn(known, tz_dim_parse(*state, cases[i][0], NULL),
                            tz_dim_parse(*state, cases[i][1], NULL));
        assert_string_equal(text_of(*state, tz_equalities_apply(known, d)), cases[i][3]);
        tz_equalities_forget(known, 0);
        assert_true(tz_dim_equal(tz_equalities_apply(known, d), d));
    }
}

/* ---- Random expressions ---- */

/* A dimension, and what plain integers give at each point where it is defined. */
typedef struct sample {
    tz_dim dim;
    int64_t values[POINTS];
    bool defined[POINTS];
} sample;

typedef struct world {
    tz_arena *arena;
    uint64_t seed;
    tz_table points[POINTS];
    sample pool[POOL];
    int count;
    int64_t compared, proved;
} world;

static int64_t floor_quotient(int64_t x, int64_t y) {
    int64_t quotient = x / y;
    return quotient * y != x && (x < 0) != (y < 0) ? quotient - 1 : quotient;
}

enum { ADD, SUB, MUL, MIN, MAX, FLOOR_DIV, CEIL_DIV, MOD, BROADCAST, OPERATIONS };

static bool compute(int operation, int64_t x, int64_t y, int64_t *out) {
    if (operation >= FLOOR_DIV && operation <= MOD && !y) return false;
    switch (operation) {
    case ADD: *out = x + y; break;
    case SUB: *out = x - y; break;
    case MUL: *out = x * y; break;
    case MIN: *out = x < y ? x : y; break;
    case MAX: *out = x > y ? x : y; break;
    case FLOOR_DIV: *out = floor_quotient(x, y); break;
    case CEIL_DIV: *out = -floor_quotient(-x, y); break;
    case MOD: *out = x - y * floor_quotient(x, y); break;
    default: *out = x == 1 ? y : x; return x >= 0 && y >= 0 && (x == y || x == 1 || y == 1);
    }
    return *out > -1000000 && *out < 1000000;
}

/* Goes through the text, so the printer is checked too. */
static void expect_integers(world *w, tz_dim d, const sample *s, const bool *where) {
    const char *text = text_of(w->arena, d);
    for (int p = 0; p < POINTS && !tz_dim_is_unknown(d); p++) {
        if (!s->defined[p] || !where[p]) continue;
        tz_dim got = tz_dim_parse(w->arena, text, &w->points[p]);
        if (!tz_dim_is(got, s->values[p]))
            fail_msg("%s is %s, not %" PRId64, text, tz_show_dim(got).text, s->values[p]);
        w->compared++;
    }
}

static void expect_claims(world *w, const sample *x, const sample *y) {
    bool at_most = tz_dim_at_most(w->arena, x->dim, y->dim), equal = tz_dim_equal(x->dim, y->dim);
    bool conflicts = tz_dim_conflicts(w->arena, x->dim, y->dim), same[POINTS];
    w->proved += at_most && x->dim.expr && y->dim.expr && !equal;
    for (int p = 0; p < POINTS; p++) {
        int64_t u = x->values[p], v = y->values[p];
        same[p] = x->defined[p] && y->defined[p] && u == v;
        if (x->defined[p] && y->defined[p] &&
            ((at_most && u > v) || (conflicts && u == v) || (equal && u != v)))
            fail_msg("a false claim of %s and %s", text_of(w->arena, x->dim),
                     text_of(w->arena, y->dim));
    }
    tz_equalities *known = tz_equalities_create(w->arena);
    tz_equalities_learn(known, x->dim, y->dim);
    for (int i = 0; i < w->count && tz_equalities_mark(known); i++)
        expect_integers(w, tz_equalities_apply(known, w->pool[i].dim), &w->pool[i], same);
}

static void start_world(world *w) {
    for (int p = 0; p < POINTS; p++) w->points[p] = (tz_table){.arena = w->arena};
    for (w->count = 0; w->count < SYMBOLS + 4; w->count++) {
        int i = w->count;
        sample *s = &w->pool[i];
        s->dim = i < SYMBOLS ? tz_dim_symbol(w->arena, names[i])
                             : tz_dim_of(random_between(&w->seed, i == SYMBOLS ? -4 : 1, 6));
        for (int p = 0; p < POINTS; p++) {
            s->defined[p] = true;
            s->values[p] = i < SYMBOLS ? random_between(&w->seed, 0, p % 3 ? 3 : 40) : s->dim.value;
            tz_dim value = tz_dim_of(s->values[p]);
            if (i < SYMBOLS)
                tz_table_put(&w->points[p], names[i], 1,
                             tz_arena_copy(w->arena, &value, 1, sizeof value));
        }
    }
}

static void test_against_integers(void **state) {
    static tz_dim (*const operations[])(tz_arena *, tz_dim, tz_dim) = {
        tz_dim_add,       tz_dim_sub,      tz_dim_mul, tz_dim_min,      tz_dim_max,
        tz_dim_floor_div, tz_dim_ceil_div, tz_dim_mod, tz_dim_broadcast};
    static world w;
    w = (world){.arena = *state, .seed = 1};
    for (int round = 0; round < 600; round++) {
        tz_arena_reset(w.arena);
        for (start_world(&w); w.count < POOL; w.count++) {
            const sample *x = &w.pool[random_between(&w.seed, 0, w.count - 1)];
            const sample *y = &w.pool[random_between(&w.seed, 0, w.count - 1)];
            int operation = (int)random_between(&w.seed, 0, OPERATIONS - 1);
            sample *s = &w.pool[w.count];
            s->dim = operations[operation](w.arena, x->dim, y->dim);
            for (int p = 0; p < POINTS; p++)
                s->defined[p] = x->defined[p] && y->defined[p] &&
                                compute(operation, x->values[p], y->values[p], &s->values[p]);
            expect_integers(&w, s->dim, s, s->defined);
            expect_claims(&w, x, s);
            expect_claims(&w, s, y);
        }
    }
    assert_true(w.compared > 300000 && w.proved > 500);
}

static void test_growth_is_capped(void **state) {
    tz_dim d = tz_dim_symbol(*state, "a"), b = tz_dim_symbol(*state, "b");
    for (int i = 0; i < 1000; i++) d = tz_dim_floor_div(*state, tz_dim_add(*state, d, d), b);
    assert_true(tz_dim_is_unknown(d));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_normal_forms),     cmocka_unit_test(test_broadcasts),
        cmocka_unit_test(test_equalities),       cmocka_unit_test(test_against_integers),
        cmocka_unit_test(test_growth_is_capped),
    };
    return cmocka_run_group_tests(tests, make_arena, free_arena);
}
