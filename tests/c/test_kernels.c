/* Every tuned kernel against `ref`, on seeded random shapes, on each instruction set that this CPU
 * has, at 1 and 2 threads. */
#include <stdlib.h>
#include <string.h>

#include "base/machine.h"
#include "trial.h"

/* A run that is resumed with other threads must still end with the same weights. */
static bool is_for_training(const char *kernel) {
    return strstr(kernel, "gradient") || !strcmp(kernel, "changing_conv") ||
           !strcmp(kernel, "batch_norm") || !strcmp(kernel, "summing_scatter");
}

/* Returns whether the named kernel ran. */
static bool compare_with_ref(dice *d, const char *text, const char *kernel) {
    trial *t = trial_draw(d, text, !strcmp(kernel, "matmul"));
    for (int variant = d->bfloat16 ? 2 * TZ_ISA_COUNT - 2 : 0; variant < 2 * TZ_ISA_COUNT;
         variant++) {
        /* No cap lets a product in bfloat16 use AMX. */
        const char *isa = d->bfloat16 && roll(d, 0, 1) ? "" : tz_isa_name((tz_isa)(variant / 2));
        setenv("TAZZA_ISA", isa, 1);
        /* Folding a scale into the weights would make them round, and only without optimisation is
         * float16 rounded after each operator, as by `ref`. */
        const bool as_written = (d->bfloat16 && !d->one_epilogue) || strstr(text, "float16");
        const tazza_options options = {.backends = "cpu",
                                       .precision = d->bfloat16 ? "bf16" : "f32",
                                       .threads = 1 + variant % 2,
                                       .skip_optimization = as_written};
        const trial before = *t;
        trial_check(t, options, TEXT("on %s with %d threads", isa, 1 + variant % 2));
        for (size_t i = 0; variant % 2 && is_for_training(kernel) && i < t->graph->outputs.count;
             i++)
            if (!tz_data_equal(&t->latest[i], &before.latest[i]))
                fail_msg("%s on %s depends on the thread count", text, isa);
    }
    return strstr(t->kernels.data, TEXT(" cpu:%s ", kernel)) != NULL;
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
        dice d = {&arena, (uint64_t)i, .bfloat16 = bfloat16,
                  .one_epilogue = f->draw == paired_chain_case};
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
    check_family(&(family){"conv", gated_case, 30}, true);
}

static int shrink_cache(void **state) {
    (void)state;
    return setenv("TAZZA_L2_SIZE", "65536", 1);
}

static int restore_cache(void **state) {
    (void)state;
    return unsetenv("TAZZA_L2_SIZE");
}

static void test_bands(void **state) {
    (void)state;
    check_family(&(family){"chain", long_chain_case, 60}, false);
    check_family(&(family){"chain", excitation_case, 40}, false);
    check_family(&(family){"conv", conv_case, 40}, false);
    if (tz_has_bfloat16(TZ_ISA_COUNT - 1))
        check_family(&(family){"chain", paired_chain_case, 60}, true);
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
    check_family(&(family){"winograd", crossed_winograd_case, 10}, false);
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
        {"small winograd", test_family, NULL, NULL, &(family){"winograd", small_winograd_case, 12}},
        FAMILY(integer, 300),
        {"fixed point", test_family, NULL, NULL, &(family){"elementwise", fixed_point_case, 60}},
        {"quantize", test_family, NULL, NULL, &(family){"elementwise", quantize_case, 60}},
        FAMILY(winograd_rows, 40),
        FAMILY(chain, 6),
        cmocka_unit_test_setup_teardown(test_bands, shrink_cache, restore_cache),
        {"gated", test_family, NULL, NULL, &(family){"conv", gated_case, 40}},
        {"residual", test_family, NULL, NULL, &(family){"conv", residual_case, 40}},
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
