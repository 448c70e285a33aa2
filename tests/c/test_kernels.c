/* Every tuned kernel against `ref`, on seeded random shapes, on each instruction set that this CPU
 * has, at 1 and 2 threads. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "cases.h"
#include "engine.h"
#include "tazza/observer.h"

enum { MOST_PORTS = 8 };

static void note_kernel(void *context, const tazza_span *span) {
    if (span->kind == TAZZA_SPAN_STEP) tz_text_add(context, " %s:%s ", span->backend, span->kernel);
}

static void run_on(tz_graph *graph, tazza_options options, tazza_value **inputs,
                   tazza_value **outputs, tz_text *kernels, const char *text) {
    tazza_session *session = NULL;
    tazza_error err;
    if (session_try(graph, options, &session, &err)) fail_msg("%s: %s", text, err.message);
    const tazza_observer observer = {.stop = note_kernel, .context = kernels};
    expect_ok(tazza_session_attach(session, &observer, &err), &err);
    if (tazza_session_run(session, inputs, graph->inputs.count, outputs, graph->outputs.count,
                          &err))
        fail_msg("%s: %s", text, err.message);
    tazza_session_free(session);
}

/* Keeps sums of this many terms near 1, which is also what a clamp leaves of them. */
static void scale(const tz_data *t, double terms) {
    for (int64_t i = 0; i < t->count; i++) tz_set_f64(t, i, tz_get_f64(t, i) * 3 / sqrt(terms));
}

static void draw(dice *d, const tz_data *t) {
    fill_randomly(t, &d->seed);
    const bool is_code = t->dtype == TAZZA_INT8 || t->dtype == TAZZA_UINT8 ||
                         t->dtype == TAZZA_INT16 || t->dtype == TAZZA_INT4 ||
                         t->dtype == TAZZA_UINT4;
    for (int64_t i = 0; is_code && i < t->count; i++) tz_set_i64(t, i, roll(d, 0, UINT16_MAX));
}

static void round_to_bfloat16(const tz_data *t) {
    for (int64_t i = 0; t->dtype == TAZZA_FLOAT32 && i < t->count; i++)
        ((uint32_t *)t->data)[i] &= 0xFFFF0000;
}

static void draw_weights(dice *d, const tz_value *value) {
    const tz_data *w = value->constant;
    if (!isupper(value->name[0])) draw(d, w); /* a capital keeps the values in the text */
    if (!strcmp(value->name, "w")) scale(w, (double)tz_dims_product(w->dims, 1, w->rank));
    if (d->bfloat16) round_to_bfloat16(w);
}

/* Returns whether the named kernel ran. */
static bool compare_with_ref(dice *d, const char *text, const char *kernel) {
    tz_graph *graph = inferred_sketch(d->arena, text, NULL);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++) {
            const tz_value *input = graph->nodes.items[n]->inputs[i];
            if (input && input->constant && input->name) draw_weights(d, input);
        }
    }
    tazza_value *inputs[MOST_PORTS], *want[MOST_PORTS] = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *fact = graph->inputs.items[i].declared;
        int64_t dims[TZ_MAX_RANK];
        assert_true(tz_fact_is_static(fact, dims));
        draw(d, inputs[i] = tz_tensor_create(d->arena, fact->dtype, fact->rank, dims));
        if (!strcmp(kernel, "matmul") && i == 0 && fact->rank)
            scale(inputs[i], (double)tz_max(dims[fact->rank - 1], dims[0]));
        if (d->bfloat16) round_to_bfloat16(inputs[i]);
    }
    tz_text kernels = {.arena = d->arena};
    tz_text_add(&kernels, " ");
    run_on(graph, (tazza_options){.backends = "ref", .skip_optimization = 1}, inputs, want,
           &kernels, text);
    for (int variant = d->bfloat16 ? 2 * TZ_ISA_COUNT - 2 : 0; variant < 2 * TZ_ISA_COUNT;
         variant++) {
        const char *isa = tz_isa_name((tz_isa)(variant / 2));
        tazza_value *got[MOST_PORTS] = {0};
        setenv("TAZZA_ISA", isa, 1);
        /* Folding a scale into the weights would make them round. */
        const tazza_options options = {.backends = "cpu",
                                       .precision = d->bfloat16 ? "bf16" : "f32",
                                       .threads = 1 + variant % 2,
                                       .skip_optimization = d->bfloat16};
        run_on(graph, options, inputs, got, &kernels, text);
        for (size_t i = 0; i < graph->outputs.count; i++) {
            expect_close(got[i], want[i], tz_is_float(want[i]->dtype) ? 2e-5 : 0,
                         TEXT("%s on %s with %d threads", text, isa, 1 + variant % 2));
            tazza_value_free(got[i]);
        }
    }
    for (size_t i = 0; i < graph->outputs.count; i++) tazza_value_free(want[i]);
    return strstr(kernels.data, TEXT(" cpu:%s ", kernel)) != NULL;
}

typedef struct family {
    const char *kernel;
    drawer *draw;
    int cases;
} family;

static void check_family(const family *f, bool bfloat16) {
    const char *scale = getenv("TAZZA_TEST_SCALE");
    const int cases = (int)(f->cases * (scale ? strtod(scale, NULL) : 1));
    int reached = 0;
    for (int i = 0; i < cases; i++) {
        tz_arena arena = tz_arena_make(NULL);
        dice d = {&arena, (uint64_t)i, bfloat16};
        reached += compare_with_ref(&d, f->draw(&d), f->kernel);
        tz_arena_release(&arena);
    }
    assert_true(reached > cases * 2 / 3); /* the others were empty, or chose another kernel */
}

static void test_family(void **state) { check_family(*state, false); }

static void test_bfloat16(void **state) {
    (void)state;
    if (!tz_has_bfloat16(TZ_ISA_COUNT - 1)) {
        print_message("this CPU has no bfloat16 instructions\n");
        skip();
    }
    check_family(&(family){"matmul", matmul_case, 150}, true);
    check_family(&(family){"conv", conv_case, 150}, true);
}

static void test_crossed(void **state) {
    (void)state;
    tz_isa best = TZ_ISA_PLAIN;
    unsetenv("TAZZA_ISA");
    if (tz_choose_isa(&best, NULL) || !tz_has_spare_adders(best)) {
        print_message("crossed products need AVX-512\n");
        skip();
    }
    check_family(&(family){"matmul", crossed_matmul_case, 30}, false);
    check_family(&(family){"conv", crossed_conv_case, 12}, false);
    check_family(&(family){"winograd", crossed_winograd_case, 6}, false);
}

#define FAMILY(name, cases)                                                     \
    {                                                                           \
#name, test_family, NULL, NULL, &(family) { #name, name##_case, cases } \
    }

int main(int argc, char **argv) {
    setenv("TAZZA_SPARE_ADDERS", "1", 1);
    const struct CMUnitTest tests[] = {
        FAMILY(matmul, 200),
        FAMILY(conv, 150),
        cmocka_unit_test(test_bfloat16),
        cmocka_unit_test(test_crossed),
        FAMILY(depthwise, 100),
        {"grouped", test_family, NULL, NULL, &(family){"depthwise", grouped_case, 40}},
        FAMILY(winograd, 40),
        FAMILY(integer, 300),
        {"fixed point", test_family, NULL, NULL, &(family){"elementwise", fixed_point_case, 60}},
        {"quantize", test_family, NULL, NULL, &(family){"elementwise", quantize_case, 60}},
        FAMILY(winograd_rows, 40),
        FAMILY(chain, 14),
        FAMILY(coded, 60),
        FAMILY(recurrent, 80),
        FAMILY(interleave, 80),
        FAMILY(remap, 80),
        FAMILY(resize, 40),
        FAMILY(gather, 30),
        FAMILY(stft, 40),
        FAMILY(bilinear, 30),
        FAMILY(extremes, 80),
        {"statistics", test_family, NULL, NULL, &(family){"elementwise", statistics_case, 60}},
        FAMILY(pool, 80),
        {"byte pool", test_family, NULL, NULL, &(family){"pool", byte_pool_case, 40}},
        FAMILY(softmax, 50),
        FAMILY(normalize, 40),
        FAMILY(reduce, 200),
        FAMILY(attention, 80),
        FAMILY(changing_conv, 40),
        FAMILY(input_gradient, 150),
        {"unpool", test_family, NULL, NULL, &(family){"input_gradient", unpool_case, 60}},
        FAMILY(weight_gradient, 100),
        FAMILY(batch_norm, 40),
        FAMILY(batch_norm_gradient, 40),
        FAMILY(layer_norm_gradient, 30),
        FAMILY(attention_gradient, 40),
        FAMILY(dropout_mask, 20),
        FAMILY(summing_scatter, 20),
        FAMILY(copy, 140),
        FAMILY(elementwise, 150),
        {"types", test_family, NULL, NULL, &(family){"elementwise", typed_case, 100}},
        {"views", test_family, NULL, NULL, &(family){"copy", view_case, 200}},
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
