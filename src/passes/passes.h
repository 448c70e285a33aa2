/* Portable rewrites, which hold for every back end. They work on subgraphs too. */
#ifndef TZ_PASSES_PASSES_H
#define TZ_PASSES_PASSES_H

#include "infer/infer.h"

/* Takes an inferred graph and leaves one. Compositions are always expanded, so that each node that
 * is left has a reference kernel. With `optimize`, it also folds, simplifies and recognises. The
 * graph's ports stay as they are, and constants are never changed in place. */
tazza_status tz_simplify(tz_interpreter *interpreter, tz_graph *graph, bool optimize);

#endif
