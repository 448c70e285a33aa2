/* What this machine offers. */
#ifndef TZ_BASE_MACHINE_H
#define TZ_BASE_MACHINE_H

#include "base/status.h"

typedef enum tz_isa { TZ_ISA_PLAIN, TZ_ISA_AVX2, TZ_ISA_AVX512 } tz_isa;

/* The best instruction set of this CPU, capped by the environment variable TAZZA_ISA. */
tazza_status tz_choose_isa(tz_isa *out, tazza_error *err);
const char *tz_isa_name(tz_isa isa);

/* Bytes of one core's second-level cache. */
int64_t tz_l2_size(void);

/* The CPUs that this process may use, by its affinity and its control group's quota. */
int tz_usable_cpus(void);
/* The tightest quota, in whole CPUs, on the groups that the file `membership` names under the
 * mount point `root`; 0 if there is none. */
int tz_cgroup_cpus(const char *membership, const char *root);

#endif
