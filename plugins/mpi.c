/* libtazza-mpi.so: what the processes that mpirun starts say to each other. */
#include <mpi.h>
#include <stdio.h>

#include "workspace/cluster_driver.h"

enum { PIECE = 1 << 26 }; /* of elements in one call, since MPI counts in int */

/* A copy of the world, so that the program's own messages never meet ours. */
static MPI_Comm ranks;

static tazza_status fail(const char *reason, tazza_error *err) {
    if (err) {
        err->status = TAZZA_CANCELLED;
        (void)snprintf(err->message, sizeof err->message, "MPI: %s", reason);
    }
    return TAZZA_CANCELLED;
}

static tazza_status outcome(int code, tazza_error *err) {
    if (code == MPI_SUCCESS) return TAZZA_OK;
    char reason[MPI_MAX_ERROR_STRING] = "";
    MPI_Error_string(code, reason, &(int){0});
    return fail(reason, err);
}

/* A program that started MPI itself may have ended it, or kept it to one thread. A call would then
 * abort the process, or be undefined. */
static tazza_status check_usable(tazza_error *err) {
    int ended = 0, level = 0, is_main = 0;
    if (MPI_Finalized(&ended) || ended) return fail("the program has already finalized it", err);
    if (!MPI_Query_thread(&level) && level >= MPI_THREAD_SERIALIZED) return TAZZA_OK;
    if (!MPI_Is_thread_main(&is_main) && is_main) return TAZZA_OK;
    return fail("only the thread that started it may use it; ask for MPI_THREAD_SERIALIZED", err);
}

static tazza_status join(int *rank, int *size, bool *started, tazza_error *err) {
    int running = 0, code = MPI_Initialized(&running);
    if (!code && !running) code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
    *started = !running;
    if (!code && check_usable(err)) return TAZZA_CANCELLED;
    if (!code) code = MPI_Comm_dup(MPI_COMM_WORLD, &ranks);
    if (!code) code = MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
    if (!code) code = MPI_Comm_rank(ranks, rank);
    return outcome(code ? code : MPI_Comm_size(ranks, size), err);
}

static int piece(size_t left) { return left < PIECE ? (int)left : PIECE; }

static tazza_status broadcast(void *bytes, size_t size, int root, tazza_error *err) {
    if (check_usable(err)) return TAZZA_CANCELLED;
    int code = MPI_SUCCESS;
    for (size_t at = 0; at < size && !code; at += PIECE)
        code = MPI_Bcast((char *)bytes + at, piece(size - at), MPI_BYTE, root, ranks);
    return outcome(code, err);
}

static MPI_Datatype type_of(tazza_dtype dtype) {
    switch (dtype) {
    case TAZZA_FLOAT32: return MPI_FLOAT;
    case TAZZA_FLOAT64: return MPI_DOUBLE;
    case TAZZA_INT32: return MPI_INT32_T;
    case TAZZA_INT64: return MPI_INT64_T;
    default: return MPI_UINT64_T;
    }
}

static tazza_status sum(void *values, size_t count, tazza_dtype dtype, tazza_error *err) {
    if (check_usable(err)) return TAZZA_CANCELLED;
    int width = 0, code = MPI_Type_size(type_of(dtype), &width);
    for (size_t at = 0; at < count && !code; at += PIECE)
        code = MPI_Allreduce(MPI_IN_PLACE, (char *)values + at * (size_t)width, piece(count - at),
                             type_of(dtype), MPI_SUM, ranks);
    return outcome(code, err);
}

static tazza_status gather(const void *own, int size, void *all, tazza_error *err) {
    if (check_usable(err)) return TAZZA_CANCELLED;
    return outcome(MPI_Allgather(own, size, MPI_BYTE, all, size, MPI_BYTE, ranks), err);
}

static void leave(void) {
    int ended = 0;
    if (!MPI_Finalized(&ended) && !ended) MPI_Finalize();
}

TAZZA_API const tz_cluster_driver tazza_cluster_entry = {TAZZA_VERSION, join,   broadcast,
                                                         sum,           gather, leave};
