/* Which operators there are, and the kernels of each. */
#ifndef TZ_WORKSPACE_REGISTRY_H
#define TZ_WORKSPACE_REGISTRY_H

#include "formats/caffe2/schema.h"
#include "graph/op.h"
#include "tazza/workspace.h"

/* Translates an operator and runs it on the one executor. */
extern const tazza_operator_type tz_compiled_kernel;
/* Those that need the workspace itself. */
extern const tazza_operator_type tz_alias_kernel, tz_free_kernel, tz_create_mutex_kernel,
    tz_atomic_iter_kernel, tz_if_kernel, tz_while_kernel, tz_create_scope_kernel, tz_do_kernel,
    tz_save_kernel, tz_checkpoint_kernel, tz_load_kernel, tz_create_db_kernel, tz_db_input_kernel;
/* Those between the ranks of a cluster. */
extern const tazza_operator_type tz_mpi_world_kernel, tz_mpi_broadcast_kernel,
    tz_mpi_all_reduce_kernel, tz_mpi_all_gather_kernel;

/* A type of the caller's own. */
typedef struct tz_registered tz_registered;
struct tz_registered {
    tz_op op; /* for models; see tz_register */
    tazza_operator_type type;
    tz_c2_schema schema;
    bool introduces; /* its name */
    _Atomic(tz_registered *) next;
};

/* Adds a checked type. Where it is the default kernel of a name with a domain, models get an
 * operator with the functions, flags and attributes of `as_node`. */
tazza_status tz_register(const tazza_operator_type *type, const tz_op *as_node, tazza_error *err);

static inline bool tz_is_registered(const tazza_operator_type *kernel) { return kernel->size; }

/* Each gives NULL if there is none. */
const tz_c2_schema *tz_schema_named(const char *name);
const tazza_operator_type *tz_default_kernel(const tz_c2_schema *schema);
bool tz_has_engines(const char *name);
/* The default's engine is NULL. */
const tazza_operator_type *tz_registered_kernel(const char *name, const char *engine);

#endif
