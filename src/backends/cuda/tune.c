/* Choosing a routine's method by timing each, once for each problem. */
#include <math.h>

#include "backends/cuda/routine.h"
#include "base/clock.h"

enum { ROUNDS = 3, REPEATS = 8 };
/* Beyond this, one call takes long enough to be timed alone. */
static const double SMALL_WORK = 1e9;

/* Calls are timed as a graph, which is how they will run, and hides the host's share. */
static void *record_calls(const tz_cuda_device *d, const tz_cuda_routine *routine,
                          const tz_gpu_operands *operands) {
    tazza_error ignored;
    if (tz_cuda_record(d, d->trials, &ignored)) return NULL;
    tazza_status status = TAZZA_OK;
    for (int i = routine->multiply_adds < SMALL_WORK ? REPEATS : 1; i > 0 && !status; i--)
        status = routine->call(d, d->trials, routine, operands, &ignored);
    void *recording = NULL;
    if (tz_cuda_seal(d, d->trials, &recording, &ignored)) return NULL;
    if (status) d->api.cuGraphExecDestroy(recording);
    return status ? NULL : recording;
}

/* `*seconds` is NaN for a method that the library refuses, and infinite for one that cannot be part
 * of a graph. A failure is the device's. */
static tazza_status time_method(const tz_cuda_device *d, const tz_cuda_routine *routine,
                                const tz_gpu_operands *operands, double *seconds,
                                tazza_error *err) {
    *seconds = NAN;
    tazza_status status = routine->call(d, d->trials, routine, operands, err);
    if (status) return status == TAZZA_NO_MEMORY ? status : TAZZA_OK;
    TZ_TRY(tz_cuda_finish(d, d->trials, err));
    *seconds = INFINITY;
    void *recording = record_calls(d, routine, operands);
    if (!recording) return TAZZA_OK;
    for (int round = 0; round < ROUNDS && !status; round++) {
        const double start = tz_seconds();
        status = tz_cuda_replay(d, d->trials, recording, err);
        if (!status) status = tz_cuda_finish(d, d->trials, err);
        *seconds = fmin(*seconds, tz_seconds() - start);
    }
    d->api.cuGraphExecDestroy(recording);
    return status;
}

static tazza_status try_methods(const tz_cuda_device *d, tz_cuda_routine *routine,
                                const tz_gpu_operands *operands, tazza_error *err) {
    int best = -1;
    double least = INFINITY;
    for (routine->method = 0; routine->method < routine->method_count; routine->method++) {
        double seconds;
        TZ_TRY(time_method(d, routine, operands, &seconds, err));
        if (isnan(seconds) || (best >= 0 && seconds >= least)) continue;
        best = routine->method;
        least = seconds;
    }
    routine->method = best;
    return TAZZA_OK;
}

tazza_status tz_cuda_tune(tz_cuda_device *d, tz_cuda_routine *routine, tazza_error *err) {
    tz_cuda_choice *known = &d->choices[routine->problem % TZ_CUDA_REMEMBERED_CHOICES];
    routine->method = routine->method_count ? 0 : -1;
    if (!d->tunes || !routine->method_count) return TAZZA_OK;
    if (known->problem == routine->problem && known->method < routine->method_count) {
        routine->method = known->method;
        return TAZZA_OK;
    }
    size_t starts[4] = {0}, workspace_size = 0;
    for (int i = 0; i < 3; i++)
        starts[i + 1] =
            starts[i] +
            (size_t)tz_round_up(routine->elements[i] * (int64_t)sizeof(float), TZ_CUDA_ALIGNMENT);
    for (int i = 0; i < routine->method_count; i++)
        if (routine->workspace_sizes[i] > workspace_size)
            workspace_size = routine->workspace_sizes[i];
    void *buffer = NULL;
    tazza_status status = tz_cuda_allocate(d, starts[3] + workspace_size, &buffer, err);
    /* The run may still fit where its trials do not. */
    if (status) return status == TAZZA_NO_MEMORY ? TAZZA_OK : status;
    const tz_gpu_operands operands = {
        {buffer, starts[0]}, {buffer, starts[1]}, {buffer, starts[2]}, {buffer, starts[3]}};
    status = try_methods(d, routine, &operands, err);
    d->api.cuMemFree_v2(tz_cuda_address(operands.a));
    if (!status) *known = (tz_cuda_choice){routine->problem, routine->method};
    return status;
}
