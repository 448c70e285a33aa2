/* What a tazza_model holds, for the rest of the public interface. */
#ifndef TZ_API_MODEL_H
#define TZ_API_MODEL_H

#include "formats/formats.h"
#include "runtime/call/ports.h"

struct tazza_model {
    tz_arena arena;       /* holds all of the model, this struct included */
    tz_document document; /* its graph is inferred, with TZ_SYMBOLS_DECLARED */
    const char *label;    /* for messages: the path, or "model" for one read from memory */
    const tazza_port *inputs, *outputs;
    bool is_built;              /* and so was given no file of weights */
    const struct tz_nest *nest; /* see runtime/call/nesting.h; or NULL */
};

/* Refuses a model that has a graph only once it is told its inputs (see formats/template.h). */
tazza_status tz_model_require_graph(const tazza_model *model, tazza_error *err);

/* A copy of the graph, inferred, which borrows its constants. That of a built model gets the
 * weights of the options. */
tazza_status tz_model_copy_graph(tz_arena *arena, const tazza_model *model,
                                 const tazza_options *options, tz_graph **out, tazza_error *err);

/* Infers a graph as a model holds it. */
tazza_status tz_model_infer(tz_arena *arena, tz_graph *graph, tazza_error *err);

#endif
