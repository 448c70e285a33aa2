/* What this machine offers. */
#ifndef TZ_BASE_MACHINE_H
#define TZ_BASE_MACHINE_H

#include "base/status.h"

/* This architecture's instruction sets, each of which includes those before it. Some add only
 * integer instructions, and share another's float kernels: X(NAME, name, name for floats). */
// clang-format off
#if defined(__x86_64__)
#define TZ_ISAS(X) \
    X(PLAIN, plain, plain) X(AVX2, avx2, avx2) X(AVX512, avx512, avx512) X(VNNI, vnni, avx512)
#elif defined(__aarch64__)
#define TZ_ISAS(X) X(PLAIN, plain, plain) X(NEON, neon, neon) X(NEONDOT, neondot, neon)
#else
#define TZ_ISAS(X) X(PLAIN, plain, plain)
#endif
// clang-format on

#define TZ_ISA_ENUMERATOR(NAME, name, floats) TZ_ISA_##NAME,
typedef enum tz_isa { TZ_ISAS(TZ_ISA_ENUMERATOR) TZ_ISA_COUNT } tz_isa;

/* The best instruction set of this CPU, capped by the environment variable TAZZA_ISA. */
tazza_status tz_choose_isa(tz_isa *out, tazza_error *err);
/* Whether products in bfloat16 can go with a chosen set. */
bool tz_has_bfloat16(tz_isa isa);
/* Whether, with a chosen set, vectors are added in units that multiplications do not use. */
bool tz_has_spare_adders(tz_isa isa);
const char *tz_isa_name(tz_isa isa);

/* Bytes of one core's second-level cache, unless TAZZA_L2_SIZE gives 16384 or more. */
int64_t tz_l2_size(void);

/* The CPUs that this process may use, by its affinity and its control group's quota. */
int tz_usable_cpus(void);
/* The tightest quota, in whole CPUs, on the groups that the file `membership` names under the
 * mount point `root`; 0 if there is none. */
int tz_cgroup_cpus(const char *membership, const char *root);

#endif
