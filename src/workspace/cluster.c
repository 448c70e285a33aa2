#include "workspace/cluster.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backends/plugin/plugin.h"
#include "base/table.h"
#include "base/thread.h"
#include "workspace/cluster_driver.h"

static struct {
    pthread_mutex_t lock;
    tz_world world;                  /* of size 0 until it is joined */
    const tz_cluster_driver *driver; /* NULL in a world of one */
    pid_t process;
    bool deserted; /* by some rank */
} cluster = {.lock = PTHREAD_MUTEX_INITIALIZER};

typedef enum action { BROADCAST, SUM, GATHER, LEAVE } action;

/* What a rank is about to do. It has no padding, so that it can be hashed. */
typedef struct intent {
    int64_t action, root, dtype, rank, dims[TZ_MAX_RANK];
} intent;

/* ---- Agreeing ---- */

static tz_label show_intent(const intent *what) {
    static const char *const verbs[] = {"broadcasts", "sums", "gathers", "has ended"};
    tz_label label = {0};
    tz_label_add(&label, "%s", verbs[what->action]);
    if (what->action == LEAVE) return label;
    const tz_data shape = tz_tensor_view(what->dtype, (int)what->rank, what->dims, NULL);
    tz_label_add(&label, " %s", tz_show_data(&shape).text);
    if (what->action == BROADCAST) tz_label_add(&label, " from rank %d", (int)what->root);
    return label;
}

static tazza_status explain_difference(const intent *own, tazza_error *err) {
    for (int rank = 0; rank < cluster.world.size; rank++) {
        intent other = *own;
        TZ_TRY(cluster.driver->broadcast(&other, sizeof other, rank, err));
        if (!memcmp(&other, own, sizeof other)) continue;
        tz_fail(err, TAZZA_CANCELLED, "rank %d %s, while rank %d %s", rank,
                show_intent(&other).text, cluster.world.rank, show_intent(own).text);
    }
    return TAZZA_CANCELLED;
}

/* One sum of two numbers, however many ranks there are. */
static tazza_status agree(const intent *own, tazza_error *err) {
    if (cluster.deserted) return tz_fail(err, TAZZA_CANCELLED, "another rank has ended");
    const uint64_t hash = tz_hash(0, own, sizeof *own);
    uint64_t totals[] = {hash, own->action == LEAVE};
    cluster.deserted = true;
    TZ_TRY(cluster.driver->sum(totals, TZ_COUNT(totals), TAZZA_UINT64, err));
    cluster.deserted = totals[1] > 0;
    if (totals[0] == hash * (uint64_t)cluster.world.size) return TAZZA_OK;
    return explain_difference(own, err);
}

/* ---- Joining and leaving ---- */

/* A thread that still waits for other ranks has the lock; mpirun then ends the job. */
static void leave(void) {
    if (getpid() != cluster.process || pthread_mutex_trylock(&cluster.lock)) return;
    agree(&(intent){.action = LEAVE}, NULL);
    cluster.deserted = true;
    cluster.driver->leave();
    pthread_mutex_unlock(&cluster.lock);
}

/* Open MPI's mpirun sets the first, and that of MPICH the second. */
static long launched_processes(void) {
    const char *count = getenv("OMPI_COMM_WORLD_SIZE");
    if (!count) count = getenv("PMI_SIZE");
    return count ? strtol(count, NULL, 10) : 1;
}

typedef struct joining {
    tz_arena scratch;
    tazza_error *err;
} joining;

static tazza_status join(void *argument) {
    joining *j = argument;
    const long launched = launched_processes();
    tz_world world = {0, 1};
    if (launched <= 1) {
        cluster.world = world;
        return TAZZA_OK;
    }
    const void *entry = NULL;
    const tazza_status status =
        tz_plugin_find(&j->scratch, "mpi", "tazza_cluster_entry", &entry, j->err);
    TZ_TRY(tz_blame(j->err, status, "%ld processes need MPI", launched));
    const tz_cluster_driver *driver = entry;
    if (!driver || strcmp(driver->version, TAZZA_VERSION) != 0)
        return tz_fail(j->err, TAZZA_UNSUPPORTED,
                       "mpirun started %ld processes, which need this version's libtazza-mpi.so; "
                       "it is built if Open MPI's headers are installed (libopenmpi-dev)",
                       launched);
    bool started = false;
    TZ_TRY(driver->join(&world.rank, &world.size, &started, j->err));
    if (world.size != launched)
        return tz_fail(j->err, TAZZA_UNSUPPORTED,
                       "%ld processes were started, but MPI finds %d; use the mpirun of the MPI "
                       "that libtazza-mpi.so was built with",
                       launched, world.size);
    cluster.world = world;
    cluster.driver = driver;
    cluster.process = getpid();
    if (started) (void)atexit(leave);
    return TAZZA_OK;
}

tazza_status tz_cluster_join(tz_world *out, tazza_error *err) {
    joining j = {tz_arena_make(NULL), err};
    pthread_mutex_lock(&cluster.lock);
    const tazza_status status = cluster.world.size ? TAZZA_OK : tz_guard(join, &j, err);
    *out = cluster.world;
    pthread_mutex_unlock(&cluster.lock);
    tz_arena_release(&j.scratch);
    return status;
}

/* ---- Collectives ---- */

/* This follows the agreement, so that all ranks refuse alike. */
static tazza_status check(action what, const tz_data *tensor, int root, tazza_error *err) {
    const tazza_dtype t = tensor->dtype;
    if (what == SUM && t != TAZZA_FLOAT32 && t != TAZZA_FLOAT64 && t != TAZZA_INT32 &&
        t != TAZZA_INT64)
        return tz_fail(err, TAZZA_BAD_TYPE,
                       "cannot sum %s; expected float32, float64, int32 or int64",
                       tz_show_data(tensor).text);
    if (t == TAZZA_STRING) return tz_fail(err, TAZZA_BAD_TYPE, "cannot send strings");
    if (root < 0 || root >= cluster.world.size)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the root is %d, but the ranks are 0 to %d", root,
                       cluster.world.size - 1);
    if (what == GATHER && tz_bytes(tensor) > INT_MAX)
        return tz_fail(err, TAZZA_UNSUPPORTED, "cannot gather 2 GB or more from each rank");
    return TAZZA_OK;
}

static tazza_status perform(action what, const tz_data *tensor, int root, void *all,
                            tazza_error *err) {
    const tz_cluster_driver *driver = cluster.driver;
    intent own = {what, root, tensor->dtype, tensor->rank, {0}};
    memcpy(own.dims, tensor->dims, (size_t)tensor->rank * sizeof *own.dims);
    if (driver) TZ_TRY(agree(&own, err));
    TZ_TRY(check(what, tensor, root, err));
    if (!driver && all) memcpy(all, tensor->data, tz_bytes(tensor));
    if (!driver) return TAZZA_OK;
    switch (what) {
    case BROADCAST: return driver->broadcast(tensor->data, tz_bytes(tensor), root, err);
    case SUM: return driver->sum(tensor->data, (size_t)tensor->count, tensor->dtype, err);
    default: return driver->gather(tensor->data, (int)tz_bytes(tensor), all, err);
    }
}

static tazza_status take_turn(action what, const tz_data *tensor, int root, void *all,
                              tazza_error *err) {
    pthread_mutex_lock(&cluster.lock);
    const tazza_status status = perform(what, tensor, root, all, err);
    pthread_mutex_unlock(&cluster.lock);
    return status;
}

tazza_status tz_cluster_broadcast(const tz_data *tensor, int root, tazza_error *err) {
    return take_turn(BROADCAST, tensor, root, NULL, err);
}

tazza_status tz_cluster_sum(const tz_data *tensor, tazza_error *err) {
    return take_turn(SUM, tensor, 0, NULL, err);
}

tazza_status tz_cluster_gather(const tz_data *tensor, void *all, tazza_error *err) {
    return take_turn(GATHER, tensor, 0, all, err);
}
