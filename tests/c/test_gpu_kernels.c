/* The GPU back ends' kernels against `ref`, on the families of test_kernels.c and a few more.
 *
 * Compiling a kernel is slow, so each family runs only its first cases, and products have one
 * epilogue. TAZZA_GPU names a back end for the whole set, which TAZZA_TEST_SCALE scales.
 * TAZZA_MOCK_GPU names one that compiles kernels but does not run them; see tests/cuda. */
#include <stdlib.h>
#include <string.h>

#include "gpu.h"
#include "trial.h"

typedef struct family {
    drawer *draw;
    int few, all;
} family;

static const char *backend(void) {
    const char *named = getenv("TAZZA_MOCK_GPU") ? getenv("TAZZA_MOCK_GPU") : getenv("TAZZA_GPU");
    return named ? named : "opencl";
}

/* Lines that are cut into parts. */
static const char *long_line_case(dice *d) {
    const int length = roll(d, 140000, 300000), lines = roll(d, 1, 3);
    return roll(d, 0, 1)
               ? TEXT("x = float32[%d,%d]; y = ReduceSumSquare(x,{1}); > y", lines, length)
               : TEXT("x = float32[%d,%d]; y = ReduceSumSquare(x,{0}); > y", length, lines);
}

static const char *other_reduction_case(dice *d) {
    const char *type = PICK(d, "int32", "uint8", "int64");
    const char *shape = TEXT("%d,%d,%d", roll(d, 1, 5), size_up_to(d, 300), roll(d, 1, 9));
    return PICK(
        d,
        TEXT("x = float32[%s]; a = Abs(x); y = Reduce%s(a,{%d}); > y", shape,
             PICK(d, "L1", "L2", "LogSum", "LogSumExp"), roll(d, -1, 2)),
        TEXT("x = %s[%s]; k = %s[]; s = Sub(k,x); y = ReduceMean(s,{1}); > y", type, shape, type),
        TEXT("x = bool[%s]; y = Reduce%s(x,{1}); > y", shape, PICK(d, "Max", "Min")),
        TEXT("x = %s[3,%d,5]; y = ArgMax(x) axis=1 select_last_index=%d; > y", type,
             roll(d, 1, 300), roll(d, 0, 1)));
}

static const char *other_move_case(dice *d) {
    const int rows = roll(d, 4, 9), columns = roll(d, 4, 40);
    return TEXT(
        "x = %s[4,%d,%d]; %s; > y", PICK(d, "float32", "int8"), rows, columns,
        PICK(d, TEXT("y = Tile(x,{2,1,%d})", roll(d, 1, 3)),
             TEXT("i = int64[2,3,%d]; y = GatherElements(x,i) axis=%d", columns, roll(d, 0, 2)),
             TEXT("i = int64[4,5,%d]; y = GatherND(x,i) batch_dims=1", roll(d, 1, 2))));
}

/* More broadcast operands than a kernel's arguments have room to describe. */
static const char *crowded_case(dice *d) {
    tz_text text = {.arena = d->arena};
    tz_text_add(&text, "v0 = float32[2,3,4,5,%d];", roll(d, 2, 9));
    for (int i = 1; i <= 30; i++)
        tz_text_add(&text, "c%d = float32[2,1,4,1,1]:; v%d = %s(v%d,c%d);", i, i,
                    i % 2 ? "Add" : "Mul", i - 1, i);
    return TEXT("%s y = Max(v30,v0,c1,c2); > y", text.data);
}

static const char *typed_product_case(dice *d) {
    const char *type = PICK(d, "float64", "int32", "int64");
    const int k = size_up_to(d, 50);
    return TEXT("a = %s[%d,%d]; b = %s[%d,%d]; y = MatMul(a,b); > y", type, size_up_to(d, 70), k,
                type, k, size_up_to(d, 70));
}

/* A case whose results are empty runs nothing. */
static bool run_case(const family *f, int seed, bool whole_set) {
    tz_arena arena = tz_arena_make(NULL);
    dice *d = &(dice){&arena, (uint64_t)seed, .one_epilogue = !whole_set};
    trial *t = trial_draw(d, f->draw(d), f->draw == matmul_case);
    t->unchecked = getenv("TAZZA_MOCK_GPU");
    /* These two have a ScatterND and an LRN. All others must need no other back end. */
    const char *list = f->draw == gather_case || f->draw == statistics_case
                           ? TEXT("%s,ref", backend())
                           : backend();
    trial_check(t, (tazza_options){.backends = list}, TEXT("(case %d)", seed));
    const bool ran = strstr(t->kernels.data, TEXT(" %s:workload ", backend())) != NULL;
    tz_arena_release(&arena);
    return ran;
}

static void test_family(void **state) {
    const family *f = *state;
    const char *scale = getenv("TAZZA_TEST_SCALE");
    const bool whole_set = getenv("TAZZA_GPU");
    const int cases = whole_set ? (int)(f->all * (scale ? strtod(scale, NULL) : 1)) + 1 : f->few;
    require_device(backend(), NULL);
    int ran = 0;
    for (int i = 0; i < cases; i++) ran += run_case(f, i, whole_set);
    assert_true(ran > cases / 2);
}

#define FAMILY(name, few, all)                                              \
    {                                                                       \
#name, test_family, NULL, NULL, &(family) { name##_case, few, all } \
    }

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        FAMILY(matmul, 3, 100),   FAMILY(typed_product, 1, 20), FAMILY(conv, 3, 80),
        FAMILY(depthwise, 3, 40), FAMILY(grouped, 1, 10),       FAMILY(interleave, 1, 40),
        FAMILY(pool, 10, 80),     FAMILY(byte_pool, 1, 10),     FAMILY(attention, 1, 80),
        FAMILY(softmax, 5, 50),   FAMILY(normalize, 1, 40),     FAMILY(statistics, 1, 30),
        FAMILY(reduce, 1, 60),    FAMILY(long_line, 4, 6),      FAMILY(other_reduction, 1, 30),
        FAMILY(extremes, 1, 30),  FAMILY(remap, 1, 60),         FAMILY(resize, 1, 40),
        FAMILY(gather, 1, 20),    FAMILY(other_move, 1, 20),    FAMILY(copy, 3, 140),
        FAMILY(view, 1, 30),      FAMILY(elementwise, 1, 30),   FAMILY(typed, 1, 30),
        FAMILY(crowded, 1, 2),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
