/* A graph made ready to run on any shapes. It is immutable, and independent of its model. */
#ifndef TZ_RUNTIME_PROGRAM_H
#define TZ_RUNTIME_PROGRAM_H

#include "runtime/partition.h"

typedef struct tz_program tz_program;

typedef struct tz_job {
    const tz_node *node;
    const tz_backend *backend;
    tz_workload workload;        /* has no kernel if the node is planned, or only places elements */
    bool types_unchecked;        /* inference did not know them all */
    _Atomic uint64_t *run_count; /* of a random operator */
    TZ_LIST(const tz_program *) subprograms;
    const tz_data **uploaded; /* with a device, for each input: the constant there, or NULL */
} tz_job;

/* How much of a value from outside a segment its plan depends on. */
typedef enum tz_dependence { TZ_ON_NOTHING, TZ_ON_SHAPE, TZ_ON_VALUE } tz_dependence;

typedef struct tz_import {
    const tz_value *value;
    tz_dependence dependence;
} tz_import;

typedef struct tz_export {
    const tz_value *value;
    int output; /* the first of the graph's that it is, or -1 */
} tz_export;

/* A run of jobs whose shapes all follow from what is known at its start. */
typedef struct tz_segment {
    size_t begin, end;
    TZ_LIST(tz_import) imports;
    TZ_LIST(tz_export) exports; /* read by later segments, or outputs of the graph */
} tz_segment;

struct tz_program {
    const tz_graph *graph; /* only its constants and its outputs have facts */
    tz_job *jobs;          /* one for each node */
    TZ_LIST(tz_segment) segments;
    bool *host_only; /* by value id: it may not enter or leave a segment on a device */
};

/* Prepares a partitioned graph's kernels, and copies what it needs of the graph to `arena`. */
tazza_status tz_program_create(tz_arena *arena, tz_arena *scratch, const tz_graph *graph,
                               const tz_host *host, const tz_program **out, tazza_error *err);

/* Cuts the jobs into segments. */
void tz_program_cut(tz_arena *arena, tz_arena *scratch, tz_program *program);

/* How many steps of the program and its subprograms a back end runs. */
size_t tz_program_steps(const tz_program *program, const tz_backend *backend);

#endif
