/* What carries bytes between the processes of a job. libtazza-mpi.so, which is built and shipped
 * with this library, defines it as `tazza_cluster_entry`. One thread calls it at a time. */
#ifndef TZ_WORKSPACE_CLUSTER_DRIVER_H
#define TZ_WORKSPACE_CLUSTER_DRIVER_H

#include "tazza/tazza.h"

typedef struct tz_cluster_driver {
    const char *version; /* TAZZA_VERSION */
    /* `*started` is false where the program had started MPI itself, and so will end it. */
    tazza_status (*join)(int *rank, int *size, bool *started, tazza_error *err);
    tazza_status (*broadcast)(void *bytes, size_t size, int root, tazza_error *err);
    /* In place, of float32, float64, int32, int64 or uint64. */
    tazza_status (*sum)(void *values, size_t count, tazza_dtype dtype, tazza_error *err);
    /* `all` gets each rank's `size` bytes, in the order of the ranks. */
    tazza_status (*gather)(const void *own, int size, void *all, tazza_error *err);
    void (*leave)(void);
} tz_cluster_driver;

#endif
