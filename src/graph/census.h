/* Finding out which operators some work needs, those that it uses only on the way included. */
#ifndef TZ_GRAPH_CENSUS_H
#define TZ_GRAPH_CENSUS_H

#include "graph/graph.h"

typedef struct tz_census {
    void (*note)(struct tz_census *census, const tz_op *op);
    void (*note_tflite)(struct tz_census *census, const char *name);
} tz_census;

/* Until it is called with NULL, `census` hears of each operator that this thread uses. */
void tz_census_start(tz_census *census);
/* Finding an operator and making a node call this, and so must whatever borrows one's functions. */
void tz_census_note(const tz_op *op);
/* One of a file's own operators, whose translation a small build can leave out. */
void tz_census_note_tflite(const char *name);

#endif
