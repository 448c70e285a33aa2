/* The processes that mpirun starts together, which are called ranks.
 *
 * Every rank must make the same calls in the same order. Each call first checks that they do, so a
 * rank that has ended, or that brings another size, is an error on all of them and never a hang.
 * After a rank has ended, every call fails. */
#ifndef TZ_WORKSPACE_CLUSTER_H
#define TZ_WORKSPACE_CLUSTER_H

#include "tensor/data.h"

typedef struct tz_world {
    int rank, size;
} tz_world;

/* The first call loads MPI, if mpirun started several processes; else this one is a world of its
 * own. The process leaves the world when it exits. */
tazza_status tz_cluster_join(tz_world *out, tazza_error *err);

/* These follow tz_cluster_join, and take dense tensors of numbers with one type and shape. */
tazza_status tz_cluster_broadcast(const tz_data *tensor, int root, tazza_error *err);
/* In place, of float32, float64, int32 or int64. Every rank gets the same bits. */
tazza_status tz_cluster_sum(const tz_data *tensor, tazza_error *err);
/* `all` gets each rank's elements, in the order of the ranks. */
tazza_status tz_cluster_gather(const tz_data *tensor, void *all, tazza_error *err);

#endif
