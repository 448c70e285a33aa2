#include "workspace/sharing.h"

#include <stdlib.h>

#include "workspace/operator.h"
#include "workspace/registry.h"

static tazza_status alias(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    const tz_data *tensor;
    TZ_TRY(tz_input_tensor(op, 0, &tensor, err));
    tz_blob_alias(op->info.outputs[0], op->info.inputs[0]);
    return TAZZA_OK;
}

static tazza_status free_blobs(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    if (op->info.input_count != op->info.output_count)
        return tz_fail(err, TAZZA_BAD_MODEL, "it needs an output for each input");
    for (size_t i = 0; i < op->info.output_count; i++) tz_blob_clear(op->info.outputs[i]);
    return TAZZA_OK;
}

static void destroy_mutex(void *mutex) {
    pthread_mutex_destroy(mutex);
    free(mutex);
}

const tazza_object_type tz_mutex_type = {"mutex", destroy_mutex};

tazza_status tz_blob_make_mutex(tazza_blob *blob, tazza_error *err) {
    pthread_mutex_t *mutex = malloc(sizeof(pthread_mutex_t));
    if (!mutex) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot make a mutex");
    pthread_mutex_init(mutex, NULL);
    tazza_blob_set_object(blob, &tz_mutex_type, mutex);
    return TAZZA_OK;
}

static tazza_status create_mutex(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    return tz_blob_make_mutex(op->info.outputs[0], err);
}

/* Allocates nothing, since the mutex is held. */
static tazza_status increment(const tazza_operator *op, tazza_error *err) {
    const tz_data *counter;
    TZ_TRY(tz_input_tensor(op, 1, &counter, err));
    if (counter->dtype != TAZZA_INT64 || counter->count != 1)
        return tz_fail(err, counter->dtype == TAZZA_INT64 ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                       "the counter is %s; expected one int64", tz_show_data(counter).text);
    int64_t *count = counter->data;
    if (*count < 0 || *count == INT64_MAX)
        return tz_fail(err, TAZZA_BAD_DATA, "the counter is negative, or would overflow");
    ++*count;
    tz_blob_touch(op->info.outputs[0]);
    return TAZZA_OK;
}

static tazza_status atomic_iter(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    void *mutex;
    TZ_TRY(tz_input_object(op, 0, &tz_mutex_type, &mutex, err));
    pthread_mutex_lock(mutex);
    tazza_status status = increment(op, err);
    pthread_mutex_unlock(mutex);
    return status;
}

const tazza_operator_type tz_alias_kernel = {.name = "Alias", .run = alias};
const tazza_operator_type tz_free_kernel = {.name = "Free", .run = free_blobs};
const tazza_operator_type tz_create_mutex_kernel = {.name = "CreateMutex", .run = create_mutex};
const tazza_operator_type tz_atomic_iter_kernel = {.name = "AtomicIter", .run = atomic_iter};
