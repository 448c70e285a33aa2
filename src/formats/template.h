/* A model whose file does not say what its inputs are, so that its graph depends on them. */
#ifndef TZ_FORMATS_TEMPLATE_H
#define TZ_FORMATS_TEMPLATE_H

#include "graph/graph.h"

typedef struct tz_template tz_template;
struct tz_template {
    /* The graph for these inputs, with the same ports as any other. There is a fact for each input,
     * or NULL; what they leave out of types and ranks is guessed. It borrows from the template. */
    tazza_status (*make)(const tz_template *self, tz_arena *arena, const tz_fact *const *inputs,
                         tz_graph **out, tazza_error *err);
    /* An equal one that lasts as long as `arena`, and depends on no file. */
    const tz_template *(*keep)(const tz_template *self, tz_arena *arena);
    /* No other types and ranks than those of the document's graph can work. */
    bool settled;
    /* Why no guess worked, or NULL. The document's graph then has only its ports. */
    const tazza_error *failure;
    /* For a user who has to feed what look like weights; or NULL. */
    const char *advice;
};

#endif
