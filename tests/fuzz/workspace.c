/* What runs in a workspace: Caffe2's nets blob by blob, and the operators that read a minidb. */
#include <string.h>

#include "formats/caffe2/text.h"
#include "fuzz.h"
#include "tazza/workspace.h"

#define DATABASE(name) "arg { name: 'db' s: '" name "' } arg { name: 'db_type' s: 'minidb' } "

static void free_workspace(void *holder) { tazza_workspace_free(*(tazza_workspace **)holder); }

static tazza_status open_workspace(fuzz_call *call, tazza_workspace **out) {
    tazza_workspace **holder = TZ_NEW(call->arena, tazza_workspace *, 1);
    tz_arena_defer(call->arena, free_workspace, (void *)holder);
    TZ_TRY(tazza_workspace_create(fuzz_path(call->arena, ""), &call->options, holder, call->err));
    *out = *holder;
    return TAZZA_OK;
}

static tazza_status run_net(fuzz_call *call, tazza_workspace *workspace, tazza_string net) {
    fuzz_limit_loops(true);
    const tazza_status status = tazza_workspace_run_net(workspace, net.data, net.size, call->err);
    fuzz_limit_loops(false);
    tazza_blob *blobs[32];
    const size_t count = tazza_workspace_blobs(workspace, false, blobs, TZ_COUNT(blobs));
    for (size_t i = 0; i < count && i < TZ_COUNT(blobs); i++)
        if (tazza_blob_tensor(blobs[i])) fuzz_touch(tazza_blob_tensor(blobs[i]));
    return status;
}

/* The inputs of an operator are no constants here, so they reach the tuned kernels. */
tazza_status fuzz_net(fuzz_call *call) {
    static const char *const outward[] = {"Save", "Checkpoint", "Load", "CreateDB", "MPI"};
    tazza_string net;
    TZ_TRY(tz_c2_to_binary(call->arena, call->file, &net, call->err));
    for (size_t i = 0; i < TZ_COUNT(outward); i++)
        if (memmem(net.data, net.size, outward[i], strlen(outward[i]))) return TAZZA_OK;
    tazza_workspace *workspace;
    TZ_TRY(open_workspace(call, &workspace));
    return run_net(call, workspace, net);
}

tazza_status fuzz_minidb(fuzz_call *call) {
    static const char load[] =
        "op { type: 'Load' " DATABASE("a.db") "arg { name: 'load_all' i: 1 } }";
    const char *batches =
        tz_format(call->arena,
                  "op { type: 'CreateDB' output: 'db' " DATABASE(
                      "%s") "}"
                            "op { type: 'TensorProtosDBInput' input: 'db' output: 'y' arg { name: "
                            "'batch_size' i: %d } }",
                  fuzz_write(call->arena, "a.db", call->file), (int)fuzz_below(&call->random, 4));
    tazza_workspace *workspace;
    TZ_TRY(open_workspace(call, &workspace));
    const bool has_batches = !run_net(call, workspace, (tazza_string){batches, strlen(batches)});
    const tazza_status status = run_net(call, workspace, (tazza_string){load, sizeof load - 1});
    return has_batches ? TAZZA_OK : status;
}

/* Changes the value of one record, and keeps its size right. */
void fuzz_mutate_minidb(fuzz_mutation *m) {
    uint32_t sizes[2];
    size_t at = 0;
    for (; at + sizeof sizes <= m->size; at += sizeof sizes + sizes[0] + sizes[1]) {
        memcpy(sizes, m->data + at, sizeof sizes);
        const size_t begin = at + sizeof sizes + sizes[0], end = begin + sizes[1];
        if (end > m->size || !fuzz_below(&m->random, 8)) break;
        if (end < m->size && fuzz_below(&m->random, 2)) continue;
        static char value[4096];
        if (sizes[1] > sizeof value) break;
        fuzz_mutation part = {memcpy(value, m->data + begin, sizes[1]), sizes[1], sizeof value,
                              m->donor, m->random};
        fuzz_mutate_protobuf(&part);
        fuzz_replace(m, begin, sizes[1], (tazza_string){part.data, part.size});
        memcpy(m->data + at + sizeof *sizes, &(uint32_t){(uint32_t)part.size}, sizeof *sizes);
        m->random = part.random;
        return;
    }
    fuzz_mutate_bytes(m);
}
