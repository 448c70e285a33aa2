/* The AMX kernel and the loops around it against `ref`, on a model of the instructions that follows
 * Intel's instruction reference. This program compiles amx.c over the model, so the linker leaves
 * the library's own copy out. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/amx.h"
#include "trial.h"

/* ---- The model, of palette 1 ---- */

enum { TILES = 8, MOST_ROWS = 16, MOST_BYTES = 64 };

static _Thread_local tz_amx_configuration configuration;
static _Thread_local uint8_t tiles[TILES][MOST_ROWS][MOST_BYTES];
static const char *_Atomic fault; /* what would have raised #GP or #UD */
static _Atomic int64_t products, configurations, threads_configured;
static _Atomic bool permitted;

static bool faults(bool condition, const char *reason) {
    if (condition) fault = reason;
    return condition;
}

static void release(void) {
    threads_configured -= configuration.palette;
    configuration = (tz_amx_configuration){0};
    memset(tiles, 0, sizeof tiles);
}

/* It reads bytes, so as to check the layout of the struct too. */
static void configure(const void *memory) {
    uint8_t bytes[64];
    memcpy(bytes, memory, sizeof bytes);
    bool invalid = bytes[0] > 1;
    for (int i = 2; i < 16; i++) invalid |= bytes[i] != 0;
    for (int t = 0; t < 16; t++) {
        const int row_bytes = bytes[16 + 2 * t] | bytes[17 + 2 * t] << 8, rows = bytes[48 + t];
        invalid |= row_bytes > MOST_BYTES || rows > MOST_ROWS || !rows != !row_bytes ||
                   (t >= TILES && rows);
    }
    if (faults(bytes[0] && invalid, "invalid configuration")) return;
    release();
    if (bytes[0]) memcpy(&configuration, memory, 64);
    threads_configured += configuration.palette;
    configurations++;
}

static bool is_usable(int t) {
    return !faults(!permitted, "tiles used without permission") &&
           !faults(t < 0 || t >= TILES || !configuration.rows[t], "tile not configured") &&
           !faults(configuration.row_bytes[t] % 4, "rows that are not whole elements") &&
           !faults(configuration.start_row, "an instruction resumed in its middle");
}

static void zero(int t) {
    if (is_usable(t)) memset(tiles[t], 0, sizeof tiles[t]);
}

static void load(int t, const void *from, int64_t step) {
    zero(t);
    for (int row = 0; !fault && row < configuration.rows[t]; row++)
        memcpy(tiles[t][row], (const char *)from + row * step, configuration.row_bytes[t]);
}

static void store(int t, void *to, int64_t step) {
    if (!is_usable(t)) return;
    for (int row = 0; row < configuration.rows[t]; row++)
        memcpy((char *)to + row * step, tiles[t][row], configuration.row_bytes[t]);
}

static float flushed(float x) { return fabsf(x) < 0x1p-126F ? 0 : x; }

static void widen(int t, float to[MOST_ROWS][MOST_BYTES / 2]) {
    for (int i = 0; i < MOST_ROWS; i++) {
        for (size_t j = 0; j < MOST_BYTES / 2; j++) {
            const uint32_t bits =
                (uint32_t)tiles[t][i][2 * j] << 16 | (uint32_t)tiles[t][i][2 * j + 1] << 24;
            memcpy(&to[i][j], &bits, sizeof bits);
            to[i][j] = flushed(to[i][j]);
        }
    }
}

/* The even and the odd elements are summed apart. A product of two is exact in float32. */
static void dot_products(int c, int a, int b) {
    const uint8_t *rows = configuration.rows;
    const uint16_t *bytes = configuration.row_bytes;
    if (!is_usable(c) || !is_usable(a) || !is_usable(b) ||
        faults(c == a || c == b || a == b, "one tile as two operands") ||
        faults(rows[c] != rows[a] || bytes[c] != bytes[b] || bytes[a] / 4 != rows[b],
               "shapes that do not match"))
        return;
    float left[MOST_ROWS][MOST_BYTES / 2], right[MOST_ROWS][MOST_BYTES / 2];
    widen(a, left);
    widen(b, right);
    for (int m = 0; m < rows[c]; m++) {
        float sums[MOST_BYTES / 2] = {0}, row[MOST_BYTES / 4];
        for (int k = 0; k < rows[b]; k++)
            for (int n = 0; n < MOST_BYTES / 2; n++)
                sums[n] = flushed(sums[n] + left[m][2 * k + n % 2] * right[k][n]);
        memcpy(row, tiles[c][m], sizeof row);
        for (size_t n = 0; n < MOST_BYTES / 4; n++)
            row[n] = flushed(row[n] + flushed(sums[2 * n] + sums[2 * n + 1]));
        memcpy(tiles[c][m], row, bytes[c]);
    }
    products++;
}

static bool permit(void) {
    permitted = true;
    return true;
}

#define TZ_BACKENDS_CPU_AMX_INSTRUCTIONS_H
#define TZ_HAS_TILES 1
#define TZ_SAVE_TILES(to) (*(to) = configuration)
#define TZ_CONFIGURE_TILES configure
#define TZ_RELEASE_TILES release
#define TZ_ZERO_TILE zero
#define TZ_LOAD_TILE load
#define TZ_STORE_TILE store
#define TZ_MULTIPLY_TILES dot_products
#define tz_request_tiles permit
#include "backends/cpu/amx.c" // NOLINT(bugprone-suspicious-include)

/* ---- Tests ---- */

/* Returns how many products of tiles it took. */
static int64_t check(dice *d, const char *text, const char *precision) {
    const int64_t before = products, configured = threads_configured;
    trial *t = trial_draw(d, text, text[0] == 'a');
    for (int threads = 1; threads <= 2; threads++) {
        trial_check(t,
                    (tazza_options){.backends = "cpu",
                                    .precision = precision,
                                    .threads = threads,
                                    .skip_optimization = !d->one_epilogue},
                    TEXT("with %d threads", threads));
        if (fault) fail_msg("%s: %s", text, fault);
        assert_int_equal(threads_configured, configured);
    }
    return products - before;
}

static int64_t check_product(int rows, int depth, const char *precision) {
    tz_arena arena = tz_arena_make(NULL);
    dice *d = &(dice){&arena, 1, .bfloat16 = true};
    const int64_t count = check(
        d,
        TEXT("a = float32[%d,%d]; b = float32[%d,64]:; y = MatMul(a,b); > y", rows, depth, depth),
        precision);
    tz_arena_release(&arena);
    return count;
}

/* Rounding and the ends of tiles are AVX-512 code. */
static void need_bfloat16(void) {
    if (tz_has_bfloat16(TZ_ISA_COUNT - 1)) return;
    print_message("this CPU has no bfloat16 instructions\n");
    skip();
}

static void test_when_it_is_used(void **state) {
    (void)state;
    need_bfloat16();
    assert_int_equal(check_product(32, 64, "f32"), 0);
    setenv("TAZZA_ISA", tz_isa_name(TZ_ISA_COUNT - 1), 1);
    assert_int_equal(check_product(32, 64, "bf16"), 0);
    unsetenv("TAZZA_ISA");
    assert_int_equal(check_product(32, 16, "bf16"), 0);
    assert_false(permitted); /* so signal stacks may still be small */
    assert_int_equal(check_product(6, 64, "bf16"), 0);
    /* In each of two runs: none is wasted, and one configuration serves all. */
    configurations = 0;
    assert_int_equal(check_product(32, 64, "bf16"), 2 * (32 / 16) * (64 / 32) * (64 / 16));
    assert_int_equal(configurations, 2);
}

static void test_callers_configuration(void **state) {
    (void)state;
    need_bfloat16();
    const tz_amx_configuration own = {.palette = 1, .row_bytes = {4, 8}, .rows = {3, 2}};
    configure(&own);
    assert_true(check_product(20, 40, "bf16") > 0);
    assert_memory_equal(&configuration, &own, sizeof own);
    release();
}

/* With a small cache, sums are cut into pieces and layers into bands. */
static void test_random_cases(void **state) {
    (void)state;
    need_bfloat16();
    static drawer *const families[] = {deep_matmul_case, deep_conv_case, gated_case,
                                       paired_chain_case};
    const char *scale = getenv("TAZZA_TEST_SCALE");
    for (size_t f = 0; f < TZ_COUNT(families); f++) {
        const int cases = (int)((f < 2 ? 80 : 30) * (scale ? strtod(scale, NULL) : 1));
        int reached = 0;
        for (int i = 0; i < cases; i++) {
            tz_arena arena = tz_arena_make(NULL);
            dice d = {&arena, (uint64_t)i, true, families[f] == paired_chain_case};
            setenv("TAZZA_L2_SIZE", i % 2 || d.one_epilogue ? "65536" : "2097152", 1);
            reached += check(&d, families[f](&d), "bf16") > 0;
            tz_arena_release(&arena);
        }
        if (reached <= cases / 3) /* some are too small */
            fail_msg("only %d cases of family %zu used tiles", reached, f);
    }
}

int main(void) {
    unsetenv("TAZZA_ISA");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_when_it_is_used),
        cmocka_unit_test(test_callers_configuration),
        cmocka_unit_test(test_random_cases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
