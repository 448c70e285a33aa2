/* A model whose file declares no types is compiled again, once, for each set of types and ranks
 * that it is fed. */
#ifndef TZ_RUNTIME_CALL_VARIANTS_H
#define TZ_RUNTIME_CALL_VARIANTS_H

#include "formats/template.h"
#include "runtime/session.h"

/* For a session that has been compiled from the template's own graph. */
void tz_variants_open(tazza_session *session, const tz_template *origin,
                      const char *const *extra_outputs);

/* The session that takes these inputs: `session` itself, which is also the one to refuse inputs
 * that are missing or no tensors, or one that belongs to it. */
tazza_status tz_variant_for(const tazza_session *session, tazza_value *const *inputs, size_t count,
                            const tazza_session **out, tazza_error *err);
/* The graph that such a one is compiled from. The template must not be settled, and each input
 * must be a tensor or have a default. */
tazza_status tz_variant_graph(tz_arena *arena, const tazza_session *session,
                              tazza_value *const *inputs, size_t count, tz_graph **out,
                              tazza_error *err);
/* What to tell a user who has left inputs out; or NULL. */
const char *tz_variants_advice(const tazza_session *session);

#endif
