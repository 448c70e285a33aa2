#include "batch.h"

#include <string.h>

/* What one thread works with. */
typedef struct cli_reader {
    const cli_batch *batch;
    tz_arena *scratch;
    int64_t row;
    tazza_error failure; /* its first */
} reader;

static tz_data *make_room(tz_arena *arena, const cli_column *column, int64_t rows) {
    int64_t dims[TZ_MAX_RANK] = {rows};
    memcpy(dims + 1, column->sample.dims, (size_t)column->sample.rank * sizeof *dims);
    return tz_tensor_create(arena, column->sample.dtype, column->sample.rank + 1, dims);
}

cli_batch *cli_batch_create(tz_arena *arena, const cli_dataset *set, const tazza_trainer *trainer,
                            int64_t rows, tz_pool *pool) {
    cli_batch *batch = TZ_NEW(arena, cli_batch, 1);
    while (tazza_trainer_input(trainer, batch->input_count)) batch->input_count++;
    batch->set = set;
    batch->samples = TZ_NEW(arena, int64_t, rows);
    batch->inputs = TZ_NEW(arena, tazza_value *, batch->input_count + 1);
    batch->columns = TZ_NEW(arena, const cli_column *, batch->input_count + 1);
    for (size_t i = 0; i < batch->input_count; i++)
        for (const cli_column *c = set->inputs; c < set->inputs + set->input_count; c++) {
            if (!c->count || strcmp(c->port.name, tazza_trainer_input(trainer, i)->name) != 0)
                continue;
            batch->columns[i] = c;
            if (c->gallery.paths.count) batch->pool = pool;
        }
    batch->columns[batch->input_count] = set->targets;
    for (size_t i = 0; i <= batch->input_count; i++)
        if (batch->columns[i]) batch->inputs[i] = make_room(arena, batch->columns[i], rows);
    batch->target = batch->inputs[batch->input_count];
    batch->readers = TZ_NEW(arena, reader, tz_pool_size(batch->pool));
    for (int i = 0; i < tz_pool_size(batch->pool); i++)
        batch->readers[i] = (reader){.batch = batch, .scratch = tz_arena_child(arena)};
    return batch;
}

static tazza_status read_row(void *argument) {
    reader *r = argument;
    const cli_batch *batch = r->batch;
    const int64_t sample = batch->samples[r->row];
    const int64_t index = batch->set->members ? batch->set->members[sample] : sample;
    tz_arena_reset(r->scratch);
    for (size_t i = 0; i <= batch->input_count; i++) {
        const cli_column *column = batch->columns[i];
        if (!column) continue;
        void *to = tz_element(batch->inputs[i], r->row * column->sample.count);
        TZ_TRY(cli_column_read(column, r->scratch, index, to, &r->failure));
    }
    return TAZZA_OK;
}

/* It may allocate, since it has a guard and an arena of its own. */
static void read_task(const void *argument, int64_t row, int thread) {
    reader *r = &((const cli_batch *)argument)->readers[thread];
    r->row = row;
    if (!r->failure.status) r->failure.status = tz_guard(read_row, r, &r->failure);
}

tazza_status cli_batch_read(cli_batch *batch, int64_t rows, tazza_error *err) {
    for (size_t i = 0; i <= batch->input_count; i++) {
        if (!batch->columns[i]) continue;
        batch->inputs[i]->dims[0] = rows;
        batch->inputs[i]->count = rows * batch->columns[i]->sample.count;
    }
    tz_parallel(batch->pool, rows, read_task, batch);
    for (int i = 0; i < tz_pool_size(batch->pool); i++)
        if (batch->readers[i].failure.status) return (*err = batch->readers[i].failure).status;
    return TAZZA_OK;
}
