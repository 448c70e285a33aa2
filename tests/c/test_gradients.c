/* The gradient pass as the library calls it. Each operator's gradient is tested from Python. */
#include "check.h"
#include "infer/infer.h"
#include "ops/differentiate.h"
#include "sketch.h"

typedef struct example {
    tz_arena arena;
    tazza_error err;
    tz_builder b;
    tz_value *x, *other, *y;
} example;

/* Of the first output, with respect to the first two inputs. */
static tazza_status differentiate(example *e, const char *text, tz_value **gradients) {
    tz_graph *graph = sketch(&e->arena, text, NULL);
    tz_interpreter *interpreter = tz_interpreter_create(&e->arena, &e->err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(interpreter, graph));
    e->b = tz_builder_make(interpreter, graph);
    e->x = graph->inputs.items[0].value;
    e->other = graph->inputs.items[1].value;
    e->y = graph->outputs.items[0].value;
    tz_value *seed = graph->inputs.count > 2 ? graph->inputs.items[2].value : NULL;
    return tz_differentiate(&e->b, &e->y, &seed, 1, (tz_value *[]){e->x, e->other}, 2, gradients);
}

static void test_only_what_is_needed_is_appended(void **state) {
    (void)state;
    static const struct {
        const char *graph, *operators;
        bool reaches_other;
    } cases[] = {
        {"x=float32[2,3]; o=float32[3]; dy=float32[2,3]; y=Add(x,o); >y", "Add ReduceSum Reshape",
         true},
        {"x=float32[2,3]; o=float32[3]; dy=float32[6]; y=Neg(x); >y", "Neg Reshape Neg", false},
        {"x=float32[2]; o=float32[2]; f=Floor(o); y=Mul(x,f); >y", "Floor Mul Expand Mul", false},
        {"x=float32[N]; o=float32[M]; y=Add(x,o); >y",
         "Add Shape Expand Shape tazza.SumTo Shape tazza.SumTo", true},
        {"x=float32[2]; o=float32[2]; dy=float32[2]; y=Sum(x,o); >y", "Add Identity", true},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        example e = {tz_arena_make(NULL), .x = NULL};
        tz_value *gradients[2] = {0};
        expect_ok(differentiate(&e, cases[i].graph, gradients), &e.err);
        assert_string_equal(sketch_operators(&e.arena, e.b.graph), cases[i].operators);
        assert_true(gradients[0] && tz_fact_equal(gradients[0]->fact, e.x->fact));
        assert_int_equal(gradients[1] != NULL, cases[i].reaches_other);
        assert_null(e.y->replacement);
        tz_arena_release(&e.arena);
    }
}

static void test_relu_keeps_only_its_output(void **state) {
    (void)state;
    example e = {tz_arena_make(NULL), .x = NULL};
    tz_value *gradients[2];
    expect_ok(differentiate(&e, "x=float32[N]; o=float32[]; a=Neg(x); y=Relu(a); >y", gradients),
              &e.err);
    tz_graph_count_uses(e.b.graph);
    assert_int_equal(e.y->producer->inputs[0]->uses, 1);
    tz_arena_release(&e.arena);
}

static void test_a_seed_of_the_wrong_size_is_refused(void **state) {
    (void)state;
    example e = {tz_arena_make(NULL), .x = NULL};
    tz_value *gradients[2];
    assert_int_equal(
        differentiate(&e, "x=float32[2]; o=float32[]; dy=float32[3]; y=Exp(x); >y", gradients),
        TAZZA_BAD_SHAPE);
    expect_contains(e.err.message, "cannot reshape float32[3] to [2]");
    tz_arena_release(&e.arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_what_is_needed_is_appended),
        cmocka_unit_test(test_relu_keeps_only_its_output),
        cmocka_unit_test(test_a_seed_of_the_wrong_size_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
