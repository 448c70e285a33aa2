/* Opening the batch size of a model that was exported for one. */
#ifndef TZ_TRAIN_BATCH_H
#define TZ_TRAIN_BATCH_H

#include "infer/infer.h"

/* The first dimension of an input, if that is fixed; else 0. */
int64_t tz_fixed_rows(const tz_fact *declared);

/* Takes a simplified graph, and opens the first dimension of those of its first `input_count`
 * inputs where that is `batch`. Output 0 then has a result for each row. It is false, and the graph
 * is of no more use, unless the rows can be shown to stay apart. */
bool tz_widen_batch(tz_interpreter *it, tz_graph *graph, size_t input_count, int64_t batch);

#endif
