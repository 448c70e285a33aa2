/* Operators between the processes that mpirun starts. Only a workspace can run them. */
#include "formats/caffe2/context.h"

#define WORLD_AND_TENSOR                 \
    "world: from MPICreateCommonWorld\n" \
    "X: of one type and shape on every rank\n"
#define WORLD_OF_ONE "world = MPICreateCommonWorld()\nX = float32([1, 2])\n"

static const tz_c2_schema schemas[] = {
    {
        .name = "MPICreateCommonWorld",
        .signature = "() -> (world: value)",
        .doc = "Joins the processes that mpirun started. Without mpirun the world has one rank, as "
               "in these examples, and MPI is not needed.",
        .example = WORLD_OF_ONE "Y = MPIAllreduce(world, X)\nY == X\n",
    },
    {
        .name = "MPIBroadcast",
        .signature = "(world: value, X: any) -> (X: any)",
        .in_place = "1=0",
        .doc = "Gives every rank the root's elements.",
        .operands = WORLD_AND_TENSOR,
        .arguments = "root: int = 0: the rank that sends\n",
        .example = WORLD_OF_ONE "X = MPIBroadcast(world, X, root=0)\nX == float32([1, 2])\n",
    },
    {
        .name = "MPIAllreduce",
        .signature = "(world: value, X: any) -> (Y: any)",
        .in_place = "1>0",
        .doc = "Gives every rank the sum over all ranks, of float32, float64, int32 or int64.",
        .operands = WORLD_AND_TENSOR,
        .example = WORLD_OF_ONE "Y = MPIAllreduce(world, X)\nY == float32([1, 2])\n",
    },
    {
        .name = "MPIAllgather",
        .signature = "(world: value, X: any) -> (Y: any)",
        .doc = "Gives every rank the tensors of all ranks, joined along the first axis.",
        .operands = WORLD_AND_TENSOR,
        .example = WORLD_OF_ONE "Y = MPIAllgather(world, X)\nY == float32([1, 2])\n",
    },
};

TZ_C2_FAMILY(cluster, "Many processes", schemas);
