/* Listening to the making of a session: which operators it needs, those that it uses only on the
 * way included, and what becomes of each node. */
#ifndef TZ_GRAPH_CENSUS_H
#define TZ_GRAPH_CENSUS_H

#include "graph/graph.h"

struct tz_program;

/* Any of the functions may be NULL. */
typedef struct tz_census tz_census;
struct tz_census {
    void (*note)(tz_census *census, const tz_op *op);
    void (*note_tflite)(tz_census *census, const char *name);
    void (*note_replacement)(tz_census *census, const tz_value *old, const tz_value *with);
    void (*note_program)(tz_census *census, const tz_graph *graph,
                         const struct tz_program *program);
};

/* Until it is called with NULL, `census` hears of what this thread does. */
void tz_census_start(tz_census *census);
/* Finding an operator and making a node call this, and so must whatever borrows one's functions. */
void tz_census_note(const tz_op *op);
/* One of a file's own operators, whose translation a small build can leave out. */
void tz_census_note_tflite(const char *name);
void tz_census_note_replacement(const tz_value *old, const tz_value *with);
/* `graph` has the same nodes as the program, and still has their facts. */
void tz_census_note_program(const tz_graph *graph, const struct tz_program *program);

#endif
