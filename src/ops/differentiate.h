/* Reverse-mode differentiation, from the gradient in each operator's descriptor. */
#ifndef TZ_OPS_DIFFERENTIATE_H
#define TZ_OPS_DIFFERENTIATE_H

#include "graph/builder.h"

/* Appends to b->graph the gradients of the sum of all `outputs` times their `seeds`.
 *
 * The graph is inferred, and `b` infers (see tz_builder_make). `outputs` and `wrt` are any of its
 * float tensors, constants too, and need be no ports. A seed has as many elements as its output, or
 * is a scalar; NULL, for one or for all, is ones. gradients[i] has the type and shape of wrt[i],
 * and is NULL where no output depends on that. It may be a seed, or another of the gradients.
 *
 * The graph's values all stay, though nodes may gain outputs, and compositions on the way are
 * expanded. Nothing is swept. Sizes that the facts call equal are taken to be so in every run.
 *
 * Operators that lie on the way and have no gradient are all named in one TAZZA_UNSUPPORTED.
 *
 * Small builds lack this function: call it there only under TZ_WITH(training). */
tazza_status tz_differentiate(tz_builder *b, tz_value *const *outputs, tz_value *const *seeds,
                              int output_count, tz_value *const *wrt, int count,
                              tz_value **gradients);

#endif
