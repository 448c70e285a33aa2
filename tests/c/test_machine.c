/* What the library makes of the machine: CPUs, quotas and instruction sets. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/machine.h"
#include "check.h"

static void test_quotas_of_control_groups(void **state) {
    (void)state;
    static const struct {
        const char *membership, *files[3][2];
        int cpus;
    } cases[] = {
        {"0::/\n", {{"cpu.max", "max 100000\n"}}, 0},
        {"0::/\n", {{"cpu.max", "150000 100000\n"}}, 2},
        {"0::/job\n", {{"cpu.max", "300000 100000\n"}, {"job/cpu.max", "800000 100000\n"}}, 3},
        {"0::/hidden/from/the/container\n", {{"cpu.max", "50000 100000\n"}}, 1},
        {"5:memory:/a\n4:cpu,cpuacct:/docker/1\n",
         {{"cpu,cpuacct/cpu.cfs_quota_us", "400000\n"},
          {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
         4},
        {"4:cpu,cpuacct:/\n",
         {{"cpu,cpuacct/cpu.cfs_quota_us", "-1\n"}, {"cpu,cpuacct/cpu.cfs_period_us", "100000\n"}},
         0},
    };
    for (size_t i = 0; i < TZ_COUNT(cases); i++) {
        tz_arena arena = tz_arena_make(NULL);
        char root[] = P_tmpdir "/tazza-XXXXXX";
        assert_non_null(mkdtemp(root));
        const char *paths[] = {tz_format(&arena, "%s/job", root),
                               tz_format(&arena, "%s/cpu,cpuacct", root),
                               tz_format(&arena, "%s/membership", root), NULL, NULL};
        for (int n = 0; n < 2; n++) assert_int_equal(mkdir(paths[n], 0700), 0);
        int count = 2;
        for (; count < 5 && (count == 2 || cases[i].files[count - 3][0]); count++) {
            if (count > 2)
                paths[count] = tz_format(&arena, "%s/%s", root, cases[i].files[count - 3][0]);
            FILE *file = fopen(paths[count], "w");
            assert_true(
                file &&
                fputs(count == 2 ? cases[i].membership : cases[i].files[count - 3][1], file) >= 0 &&
                !fclose(file));
        }
        assert_int_equal(tz_cgroup_cpus(paths[2], root), cases[i].cpus);
        while (count-- > 0) assert_int_equal(remove(paths[count]), 0);
        assert_int_equal(remove(root), 0);
        tz_arena_release(&arena);
    }
}

static void test_affinity(void **state) {
    (void)state;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(tz_usable_cpus(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

static void test_the_cap_on_instruction_sets(void **state) {
    (void)state;
    tz_isa best, capped;
    tazza_error err;
    unsetenv("TAZZA_ISA");
    expect_ok(tz_choose_isa(&best, &err), &err);
    for (tz_isa isa = TZ_ISA_PLAIN; isa < TZ_ISA_COUNT; isa++) {
        setenv("TAZZA_ISA", tz_isa_name(isa), 1);
        expect_ok(tz_choose_isa(&capped, &err), &err);
        assert_int_equal(capped, tz_min(isa, best));
    }
    setenv("TAZZA_ISA", "sse9", 1);
    assert_int_equal(tz_choose_isa(&capped, &err), TAZZA_BAD_ARGUMENT);
    expect_contains(err.message, "sse9");
}

static void test_the_instruction_set_of_an_emulated_cpu(void **state) {
    (void)state;
    const char *expected = getenv("TAZZA_TEST_ISA");
    if (!expected) skip(); /* only an emulator's CPU is known beforehand */
    tz_isa best;
    tazza_error err;
    unsetenv("TAZZA_ISA");
    expect_ok(tz_choose_isa(&best, &err), &err);
    assert_string_equal(tz_isa_name(best), expected);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_quotas_of_control_groups), cmocka_unit_test(test_affinity),
        cmocka_unit_test(test_the_instruction_set_of_an_emulated_cpu),
        cmocka_unit_test(test_the_cap_on_instruction_sets)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
