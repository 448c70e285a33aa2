/* When a result can be computed straight over the input that it replaces. */
#ifndef TZ_WORKSPACE_OVERWRITE_H
#define TZ_WORKSPACE_OVERWRITE_H

#include "runtime/program.h"

/* Whether a run is still right if an output is given the memory of the input of its name, provided
 * that the two have one type and number of elements. */
bool tz_may_overwrite(const tz_program *program, size_t output);

#endif
