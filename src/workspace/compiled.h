/* Operators, or a whole net, as a session for the one executor. */
#ifndef TZ_WORKSPACE_COMPILED_H
#define TZ_WORKSPACE_COMPILED_H

#include "base/recent.h"
#include "formats/caffe2/translate.h"
#include "runtime/session.h"

/* A blob that the operators read. */
typedef struct tz_operand {
    const char *name;
    const tz_data *tensor;
    tz_c2_int8 int8;
    bool constant; /* else it is the graph's next input */
} tz_operand;

typedef struct tz_recipe {
    const tazza_session *like; /* lends its host, back ends and size of plan cache */
    const tazza_allocator *allocator;
    const tz_c2_op *ops;
    size_t op_count;
    const tz_c2_device *device;
    const tz_operand *operands;
    size_t operand_count;
    const char *const *outputs;
    size_t output_count;
    bool any_size; /* of the inputs, whose types and ranks are fixed in any case */
    bool updates;  /* see tz_c2_schema */
    tazza_string key;
    /* Sees the graph before it is compiled; or NULL. */
    void (*describe)(tazza_session *session, const tz_graph *graph);
} tz_recipe;

typedef struct tz_compiled {
    tz_keyed keyed;
    bool any_size;
    bool has_weights; /* with which it would be much faster if they were constant */
    tz_c2_int8 *int8; /* of each output */
    bool *overwrites; /* for each output: it may be computed over the input that it replaces */
    tazza_session session;
} tz_compiled;

/* Needs no guard. The caller holds `*out`, which is NULL after a failure. */
tazza_status tz_compile_recipe(const tz_recipe *recipe, tz_compiled **out, tazza_error *err);
void tz_compiled_drop(tz_compiled *compiled);

#endif
