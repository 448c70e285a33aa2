/* Portable rewrites, which hold for every back end. They work on subgraphs too. */
#ifndef TZ_PASSES_PASSES_H
#define TZ_PASSES_PASSES_H

#include "infer/infer.h"

/* What becomes of operators on float16 and bfloat16. */
typedef enum tz_halves {
    TZ_HALVES_AS_THEY_ARE,
    TZ_HALVES_ROUNDED,   /* each computes in float32, and rounds its results */
    TZ_HALVES_KEPT_WIDE, /* and what passes from one to the next stays in float32 */
} tz_halves;

/* Takes an inferred graph and leaves one. Compositions are always expanded, so that each node that
 * is left has a reference kernel. With `optimize`, it also folds, simplifies and recognises. The
 * graph's ports stay as they are, and constants are never changed in place. */
tazza_status tz_simplify(tz_interpreter *interpreter, tz_graph *graph, bool optimize,
                         tz_halves halves);

#endif
