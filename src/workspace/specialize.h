/* Keeping an operator's compiled form in step with its inputs. */
#ifndef TZ_WORKSPACE_SPECIALIZE_H
#define TZ_WORKSPACE_SPECIALIZE_H

#include "workspace/operator.h"

typedef struct tz_specializer {
    const tazza_operator *op;
    const tz_c2_schema *schema;
    tz_compiled *compiled; /* or NULL */
    bool *constant;        /* for each input: `compiled` has it built in */

    /* The key, in words: the definition without its names, the inputs' types, then their sizes. */
    uint64_t *key;
    size_t definition_end, types_end, sizes_end;
    bool cacheable;
    bool sizes_vary;
    bool frozen;      /* `compiled` is this operator's own, with its weights as constants */
    uint64_t *stamps; /* of the inputs in the last run */
    int64_t steady_runs, patience;
} tz_specializer;

/* It ends with the operator's arena. */
tz_specializer *tz_specializer_create(const tazza_operator *op);
/* Makes `compiled` suit the inputs as they are now; `exactly` rules out a form for any size. */
tazza_status tz_specialize(tz_specializer *s, bool exactly, tazza_error *err);
void tz_specializer_forget(tz_specializer *s);

#endif
