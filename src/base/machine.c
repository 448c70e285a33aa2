#include "base/machine.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/auxv.h>
#include <unistd.h>

#define NAME_OF(NAME, name, floats) #name,
#define IS_KEPT(NAME, name, floats) TZ_WITH(isa_##name),
#define LISTED(NAME, name, floats) " " #name
static const char *const isa_names[] = {TZ_ISAS(NAME_OF)};

const char *tz_isa_name(tz_isa isa) { return isa_names[isa]; }

static tz_isa best_isa(void) {
#if defined(__x86_64__)
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return TZ_ISA_PLAIN;
    bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    if (!avx512) return TZ_ISA_AVX2;
    return __builtin_cpu_supports("avx512vnni") ? TZ_ISA_VNNI : TZ_ISA_AVX512;
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? TZ_ISA_NEONDOT : TZ_ISA_NEON;
#else
    return TZ_ISA_PLAIN;
#endif
}

static tazza_status apply_cap(tz_isa *isa, tazza_error *err) {
    const char *cap = getenv("TAZZA_ISA");
    if (!cap || !*cap) return TAZZA_OK;
    for (tz_isa named = 0; named < TZ_ISA_COUNT; named++) {
        if (strcasecmp(cap, isa_names[named]) != 0) continue;
        if (named < *isa) *isa = named;
        return TAZZA_OK;
    }
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "TAZZA_ISA is \"%s\"; expected one of:%s", cap,
                   TZ_ISAS(LISTED));
}

bool tz_has_bfloat16(tz_isa isa) {
#ifdef __x86_64__
    return isa >= TZ_ISA_VNNI && __builtin_cpu_supports("avx512bf16");
#else
    (void)isa;
    return false;
#endif
}

bool tz_has_spare_adders(tz_isa isa) {
#ifdef __x86_64__
    const char *said = getenv("TAZZA_SPARE_ADDERS");
    return isa >= TZ_ISA_AVX512 && (said && *said ? *said != '0' : __builtin_cpu_is("amd"));
#else
    (void)isa;
    return false;
#endif
}

tazza_status tz_choose_isa(tz_isa *out, tazza_error *err) {
    static const bool kept[] = {TZ_ISAS(IS_KEPT)};
    tz_isa usable = best_isa();
    TZ_TRY(apply_cap(&usable, err));
    for (*out = usable; *out > TZ_ISA_PLAIN && !kept[*out];) --*out;
    if (kept[*out]) return TAZZA_OK;
    return tz_fail(err, TAZZA_UNSUPPORTED,
                   "this small build leaves out the instruction set %s and all below it",
                   isa_names[usable]);
}

int64_t tz_l2_size(void) {
    const char *said = getenv("TAZZA_L2_SIZE");
    const int64_t bytes = said ? strtoll(said, NULL, 10) : 0;
    if (bytes >= 16 << 10) return tz_min(bytes, 1 << 30);
#ifdef _SC_LEVEL2_CACHE_SIZE
    long size = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (size > 0) return size;
#endif
    return 512 << 10;
}

/* Up to two numbers from the start of a file; a word such as "max" reads as 0. */
static void read_numbers(const char *folder, const char *name, int64_t numbers[2]) {
    char path[PATH_MAX + 32], line[64] = "", *rest = NULL;
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file && !fgets(line, sizeof line, file)) line[0] = 0;
    if (file) (void)fclose(file);
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static int64_t quota_of(const char *folder) {
    int64_t quota[2], period[2];
    read_numbers(folder, "cpu.max", quota);
    if (quota[0] > 0 && quota[1] > 0) return tz_ceil_div(quota[0], quota[1]);
    read_numbers(folder, "cpu.cfs_quota_us", quota);
    read_numbers(folder, "cpu.cfs_period_us", period);
    return quota[0] > 0 && period[0] > 0 ? tz_ceil_div(quota[0], period[0]) : INT_MAX;
}

int tz_cgroup_cpus(const char *membership, const char *root) {
    FILE *file = fopen(membership, "re");
    if (!file) return 0;
    int64_t tightest = INT_MAX;
    /* A line is "id:controllers:path"; version 2 lists no controller. */
    for (char line[1024]; fgets(line, sizeof line, file);) {
        char *rest = line, folder[PATH_MAX];
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":"), *group = strsep(&rest, "\n");
        if (!group || (*controllers && !strstr(controllers, "cpu"))) continue;
        (void)snprintf(folder, sizeof folder, "%s/%s/%s", root, controllers, group);
        /* A parent's quota binds too, and inside a container only the root may be visible. */
        for (char *end = strchr(folder, 0); end && end >= folder + strlen(root);
             end = strrchr(folder, '/')) {
            *end = 0;
            tightest = tz_min(tightest, quota_of(folder));
        }
    }
    (void)fclose(file);
    return tightest == INT_MAX ? 0 : (int)tightest;
}

int tz_usable_cpus(void) {
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                  : CPU_COUNT(&allowed);
    int quota = tz_cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup");
    return (int)tz_max(quota ? tz_min(cpus, quota) : cpus, 1);
}
