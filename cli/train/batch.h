/* Room for one batch of a data set, as a trainer takes it. */
#ifndef CLI_BATCH_H
#define CLI_BATCH_H

#include "base/pool.h"
#include "dataset.h"
#include "tazza/train.h"

typedef struct cli_batch {
    const cli_dataset *set;
    int64_t *samples; /* which of the set's to read; the caller fills these in */
    tazza_value **inputs;
    size_t input_count;
    tz_data *target; /* or NULL */

    const cli_column **columns; /* of each input and then of the target; NULL where there is none */
    tz_pool *pool;
    struct cli_reader *readers;
} cli_batch;

/* For up to `rows` samples. Picture files are decoded on the threads of `pool`. */
cli_batch *cli_batch_create(tz_arena *arena, const cli_dataset *set, const tazza_trainer *trainer,
                            int64_t rows, tz_pool *pool);
/* Reads the first `rows` of `samples`. */
tazza_status cli_batch_read(cli_batch *batch, int64_t rows, tazza_error *err);

#endif
