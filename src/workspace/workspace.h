/* Blobs by name, and the handles that keep a workspace alive. */
#ifndef TZ_WORKSPACE_WORKSPACE_H
#define TZ_WORKSPACE_WORKSPACE_H

#include "workspace/engine.h"

struct tazza_workspace {
    atomic_size_t holders;
    tz_engine *engine;
    tazza_workspace *parent;
    atomic_int failed_position;
    tz_monitor monitor; /* guards what follows */
    tz_arena arena;
    tz_table by_name;
    TZ_LIST(tazza_blob *) own;
};

/* It holds the engine, and the parent unless that is NULL. */
tazza_status tz_workspace_create(tz_engine *engine, tazza_workspace *parent, tazza_workspace **out,
                                 tazza_error *err);
/* A workspace that lasts as long as `arena`. */
tazza_status tz_workspace_nest(tz_arena *arena, tz_engine *engine, tazza_workspace *parent,
                               tazza_workspace **out, tazza_error *err);
/* Gives the name to `foreign`, which outlives the workspace. If that is NULL, finds or adds a blob
 * of the workspace's own, which hides any of an ancestor. `out` may be NULL. */
tazza_status tz_workspace_bind(tazza_workspace *workspace, const char *name, tazza_blob *foreign,
                               tazza_blob **out, tazza_error *err);

/* A definition in either form, in `arena`. It borrows `bytes`. */
tazza_status tz_read_net_def(tz_arena *arena, tazza_string bytes, tz_c2_net **out,
                             tazza_error *err);
tazza_status tz_read_op_def(tz_arena *arena, tazza_string bytes, tz_c2_op **out, tazza_error *err);

/* Something that is made from a definition, in an arena. */
typedef struct tz_making {
    tazza_workspace *workspace;
    tazza_string definition;
    tazza_error *err; /* never NULL */
    tz_arena *arena;
    void *made;
} tz_making;

/* Calls `make` under a guard, with an arena that is released straight afterwards. */
tazza_status tz_make_for_once(tazza_workspace *workspace, const void *definition, size_t size,
                              tazza_status (*make)(tz_making *m), tazza_error *err);
/* The same with a copy of the definition, and an arena that holds the workspace until it is given
 * to tz_handle_free. After a failure the result is NULL. */
void *tz_make_handle(tazza_workspace *workspace, const void *definition, size_t size,
                     tazza_status (*make)(tz_making *m), tazza_status *status, tazza_error *err);
tz_arena *tz_handle_arena(const tazza_allocator *allocator);
void tz_handle_free(tz_arena *arena);

#endif
