/* Caffe2's MPI operators. */
#include <inttypes.h>
#include <limits.h>

#include "workspace/cluster.h"
#include "workspace/operator.h"
#include "workspace/registry.h"

/* A process has one world, so the blob only shows that it was joined. */
static const tazza_object_type world_type = {"common world", NULL};

/* Ranks must call in one order, whatever a net's scheduler would choose. */
static tazza_status create(tazza_operator *op, void **state, tazza_error *err) {
    (void)err;
    *state = tz_arena_child(op->arena);
    op->exclusive = true;
    return TAZZA_OK;
}

static tazza_status create_world(tazza_operator *op, void *state, tazza_error *err) {
    static char joined;
    (void)state;
    TZ_TRY(tz_cluster_join(&(tz_world){0}, err));
    tazza_blob_set_object(op->info.outputs[0], &world_type, &joined);
    return TAZZA_OK;
}

static tazza_status read_inputs(const tazza_operator *op, const tz_data **tensor,
                                tazza_error *err) {
    void *world;
    TZ_TRY(tz_input_object(op, 0, &world_type, &world, err));
    return tz_input_tensor(op, 1, tensor, err);
}

/* The output, as a copy of the input that may be written where it lies. */
static tazza_status copy_input(const tazza_operator *op, const tz_data **out, tazza_error *err) {
    TZ_TRY(read_inputs(op, out, err));
    tazza_blob *output = op->info.outputs[0];
    const tz_c2_int8 int8 = op->info.inputs[1]->int8;
    tz_blob_assign(output, *out);
    tz_blob_quantize(output, int8);
    *out = &output->tensor;
    return TAZZA_OK;
}

static tazza_status broadcast(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    const tz_data *tensor;
    int64_t root = 0;
    TZ_TRY(tazza_argument_int(op, "root", &root, err));
    if (root < 0 || root > INT_MAX) return tz_fail(err, TAZZA_BAD_MODEL, "root is %" PRId64, root);
    TZ_TRY(copy_input(op, &tensor, err));
    return tz_cluster_broadcast(tensor, (int)root, err);
}

static tazza_status all_reduce(tazza_operator *op, void *state, tazza_error *err) {
    (void)state;
    const tz_data *tensor;
    TZ_TRY(copy_input(op, &tensor, err));
    return tz_cluster_sum(tensor, err);
}

static tazza_status all_gather(tazza_operator *op, void *scratch, tazza_error *err) {
    const tz_data *tensor;
    tz_world world;
    TZ_TRY(read_inputs(op, &tensor, err));
    TZ_TRY(tz_cluster_join(&world, err));
    if (tensor->rank == 0) return tz_fail(err, TAZZA_BAD_SHAPE, "a scalar has no axis to join");
    tz_data shape = *tensor;
    shape.dims[0] *= world.size;
    tz_arena_reset(scratch);
    const tz_data *all = tz_tensor_create(scratch, shape.dtype, shape.rank, shape.dims);
    TZ_TRY(tz_cluster_gather(tensor, all->data, err));
    tz_blob_assign(op->info.outputs[0], all);
    return TAZZA_OK;
}

const tazza_operator_type tz_mpi_world_kernel = {
    .name = "MPICreateCommonWorld", .create = create, .run = create_world};
const tazza_operator_type tz_mpi_broadcast_kernel = {
    .name = "MPIBroadcast", .create = create, .run = broadcast};
const tazza_operator_type tz_mpi_all_reduce_kernel = {
    .name = "MPIAllreduce", .create = create, .run = all_reduce};
const tazza_operator_type tz_mpi_all_gather_kernel = {
    .name = "MPIAllgather", .create = create, .run = all_gather};
