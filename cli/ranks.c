#include "ranks.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/machine.h"

tazza_status cli_join_ranks(cli_call *call, tz_world *out) {
    TZ_TRY(tz_cluster_join(out, call->err));
    const char *text = getenv("OMPI_COMM_WORLD_LOCAL_SIZE");
    const long neighbours = text ? strtol(text, NULL, 10) : 1;
    if (!call->options.threads && neighbours > 1)
        call->options.threads = (int32_t)tz_min(
            tz_usable_cpus(), tz_max(sysconf(_SC_NPROCESSORS_ONLN) / neighbours, 1));
    return TAZZA_OK;
}

/* Each rank's number. */
static tazza_status gather(tz_arena *arena, int64_t own, const int64_t **out, tazza_error *err) {
    tz_world world;
    TZ_TRY(tz_cluster_join(&world, err));
    int64_t *all = TZ_NEW(arena, int64_t, world.size);
    const tz_data scalar = tz_tensor_view(TAZZA_INT64, 0, NULL, &own);
    *out = all;
    return tz_cluster_gather(&scalar, all, err);
}

tazza_status cli_ranks_agree(cli_call *call, uint64_t number, bool *out) {
    tz_world world;
    const int64_t *all;
    TZ_TRY(tz_cluster_join(&world, call->err));
    TZ_TRY(gather(call->arena, (int64_t)number, &all, call->err));
    *out = true;
    for (int rank = 1; rank < world.size; rank++) *out &= all[rank] == all[0];
    return TAZZA_OK;
}

tazza_status cli_ranks_settle(cli_call *call, tz_world world, tazza_status status) {
    if (world.size == 1) return status;
    const int64_t *all;
    const tazza_status lost = gather(call->arena, status, &all, status ? NULL : call->err);
    if (lost) return tz_blame(call->err, status ? status : lost, "rank %d", world.rank);
    /* A rank that was cancelled only follows the one that has the cause. */
    int first = -1, failures = 0;
    for (int rank = 0; rank < world.size; rank++) {
        failures += all[rank] != TAZZA_OK;
        if (all[rank] && (first < 0 || (all[first] == TAZZA_CANCELLED && all[rank] != all[first])))
            first = rank;
    }
    if (!failures) return TAZZA_OK;
    if (first == world.rank) return first ? tz_blame(call->err, status, "rank %d", first) : status;
    call->err->message[0] = '\0';
    call->wrong_usage = false;
    return (tazza_status)all[first];
}

tazza_status cli_ranks_print(cli_call *call, tz_world world, tazza_string text) {
    tz_arena *arena = tz_arena_child(call->arena);
    const int64_t *sizes;
    int64_t longest = 0;
    TZ_TRY(gather(arena, (int64_t)text.size, &sizes, call->err));
    for (int rank = 0; rank < world.size; rank++) longest = tz_max(longest, sizes[rank]);
    const tz_data *padded = tz_tensor_create(arena, TAZZA_UINT8, 1, &longest);
    memcpy(padded->data, text.data, text.size);
    char *all = tz_arena_take(arena, (size_t)world.size, (size_t)longest);
    TZ_TRY(tz_cluster_gather(padded, all, call->err));
    for (int rank = 0; rank < world.size && world.rank == 0; rank++)
        fwrite(all + rank * longest, 1, (size_t)sizes[rank], stdout);
    tz_arena_release(arena);
    return TAZZA_OK;
}
