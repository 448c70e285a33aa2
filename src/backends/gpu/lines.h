/* Kernels in which a team of threads shares each line of elements; see kernels/teams.cl. */
#ifndef TZ_BACKENDS_GPU_LINES_H
#define TZ_BACKENDS_GPU_LINES_H

#include "backends/gpu/writer.h"

/* Launches a body that follows teams.cl. A line is `contiguous` if its elements are neighbours in
 * memory. */
void tz_gpu_launch_teams(tz_gpu_writer *w, const char *body, int64_t lines, int64_t extent,
                         bool contiguous);
/* The same for reduce.cl, with each line cut into `parts` that give a result each. */
void tz_gpu_launch_reduce(tz_gpu_writer *w, int64_t lines, int64_t extent, int64_t parts,
                          bool contiguous);

#endif
