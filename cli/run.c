/* tazza run */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "inputs.h"
#include "ranks.h"
#include "results.h"

enum { DEFAULT_TOP = 5, FILES_IN_TURN = 16 };

typedef struct job {
    cli_feeder feeder;
    cli_view view;
    cli_names named, unnamed; /* operands */
    const char *folder;       /* of the outputs, or NULL */
    tz_world world;           /* of the ranks that share the files */
    tz_table stems;
    int64_t failures;
} job;

/* `title` is the file that this run is about, if there are several runs. */
static tazza_status run_once(job *j, tz_arena *arena, const char *const *operands, size_t count,
                             const char *title, const char *folder) {
    cli_call *call = j->feeder.call;
    const cli_runner *runner = j->feeder.runner;
    TZ_TRY(cli_feed(&j->feeder, arena, operands, count));
    TZ_TRY(cli_require_inputs(arena, runner, call->err));
    TZ_TRY(tazza_session_reset(runner->session, call->err));
    tazza_status status = cli_run(runner, call->err);
    if (status && (title || count == 1))
        tz_blame(call->err, status, "%s", title ? title : operands[0]);
    TZ_TRY(status);
    if (folder) TZ_TRY(cli_save_results(arena, runner, folder, call->err));

    cli_hide_progress();
    if (title)
        fprintf(j->view.stream, "%s%s%s\n", title, folder ? " -> " : "", folder ? folder : "");
    j->view.indent = title ? "  " : "";
    j->view.wants_classes = j->feeder.fed_picture || cli_value(call, "--top");
    return cli_print_results(arena, runner, &j->view, call->err);
}

/* "cat" for photos/cat.jpg, and then "cat-2" for more/cat.png. */
static const char *unique_stem(tz_table *taken, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    name += strspn(name, ".");
    const char *dot = strrchr(name, '.');
    char *stem = tz_strndup(taken->arena, name, dot ? (size_t)(dot - name) : strlen(name));
    size_t *uses = tz_table_get(taken, stem, strlen(stem));
    char *unique = stem;
    while (uses && tz_table_get(taken, unique, strlen(unique)))
        unique = tz_format(taken->arena, "%s-%zu", stem, ++*uses + 1);
    tz_table_put(taken, unique, strlen(unique), TZ_NEW(taken->arena, size_t, 1));
    return unique;
}

/* Runs this rank's share of the files from `begin` to `end`. */
static tazza_status run_some(job *j, size_t begin, size_t end) {
    cli_call *call = j->feeder.call;
    tz_arena *arena = tz_arena_child(call->arena);
    cli_names operands = {0};
    for (size_t i = 0; i <= j->named.count; i++)
        TZ_PUSH(arena, operands, i < j->named.count ? j->named.items[i] : NULL);
    tz_arena *scratch = tz_arena_child(arena);
    for (size_t i = begin; i < end; i++) {
        const char *path = operands.items[operands.count - 1] = j->unnamed.items[i];
        const char *stem = j->folder ? unique_stem(&j->stems, path) : NULL;
        if ((i - begin) * (size_t)j->world.size / (end - begin) != (size_t)j->world.rank) continue;
        if (j->world.size == 1) cli_show_progress(i, j->unnamed.count);
        tazza_status status = run_once(j, scratch, operands.items, operands.count, path,
                                       stem ? cli_join(scratch, j->folder, stem) : NULL);
        tz_arena_reset(scratch);
        if (status && j->feeder.recipe_failed) return status;
        if (status) cli_report(call->err);
        j->failures += status != TAZZA_OK;
    }
    tz_arena_release(arena);
    return TAZZA_OK;
}

/* Rank 0 prints all results, so that they come whole and in the order of the files. */
static tazza_status take_turn(job *j, size_t begin, size_t end) {
    cli_call *call = j->feeder.call;
    char *text = NULL;
    size_t size = 0;
    if (!(j->view.stream = open_memstream(&text, &size))) tz_out_of_memory(BUFSIZ);
    tazza_status status = run_some(j, begin, end);
    if (fclose(j->view.stream)) tz_out_of_memory(size);
    status = cli_ranks_settle(call, j->world, status);
    if (!status) status = cli_ranks_print(call, j->world, (tazza_string){text, size});
    free(text);
    return status;
}

static tazza_status run_each(job *j) {
    cli_call *call = j->feeder.call;
    const size_t total = j->unnamed.count, turn = FILES_IN_TURN * (size_t)j->world.size;
    if (j->world.size == 1) {
        TZ_TRY(run_some(j, 0, total));
    } else {
        for (size_t begin = 0; begin < total; begin += turn)
            TZ_TRY(take_turn(j, begin, begin + turn < total ? begin + turn : total));
        const tz_data failures = tz_tensor_view(TAZZA_INT64, 0, NULL, &j->failures);
        TZ_TRY(tz_cluster_sum(&failures, call->err));
    }
    if (!j->failures || j->world.rank > 0) return TAZZA_OK;
    return tz_fail(call->err, TAZZA_BAD_FILE, "%zu of %zu files failed", (size_t)j->failures,
                   total);
}

/* Ranks that were given different files have nothing to share. */
static tazza_status find_world(cli_call *call, tz_world *out) {
    uint64_t hash = 0;
    bool same;
    for (size_t i = 0; i < call->operands.count; i++)
        hash = tz_hash(hash, call->operands.items[i], strlen(call->operands.items[i]));
    TZ_TRY(cli_join_ranks(call, out));
    TZ_TRY(cli_ranks_agree(call, hash, &same));
    if (!same) *out = (tz_world){0, 1};
    return TAZZA_OK;
}

static tazza_status prepare(job *j) {
    cli_call *call = j->feeder.call;
    /* Mistyped flags are reported before a large model is loaded. */
    cli_recipe recipe = cli_default_recipe;
    TZ_TRY(cli_recipe_from_flags(call, &recipe));
    TZ_TRY(cli_integer(call, "--top", 1, INT_MAX, &j->view.top));

    cli_names tensors = cli_values(call, "--tensor");
    TZ_PUSH(call->arena, tensors, NULL);
    call->options.extra_outputs = tensors.items;

    cli_runner *runner;
    TZ_TRY(cli_open_runner(call, call->arena, j->feeder.model_path, &runner));
    j->feeder.runner = runner;
    for (size_t i = 1; i < call->operands.count; i++) {
        cli_names *list = cli_is_named(runner, call->operands.items[i]) ? &j->named : &j->unnamed;
        TZ_PUSH(call->arena, *list, call->operands.items[i]);
    }
    return cli_read_labels(call->arena, cli_value(call, "--labels"), j->feeder.model_path,
                           &runner->configs, &j->view.labels, call->err);
}

static tazza_status run(cli_call *call) {
    job j = {
        .feeder = {.call = call, .model_path = call->operands.items[0]},
        .view = {.top = DEFAULT_TOP, .stream = stdout},
        .folder = cli_value(call, "--output"),
        .stems = {.arena = call->arena},
    };
    TZ_TRY(find_world(call, &j.world));
    TZ_TRY(cli_ranks_settle(call, j.world, prepare(&j)));
    if (j.feeder.runner->plain_input_count != 1 || j.unnamed.count < 2)
        return j.world.rank > 0 ? TAZZA_OK
                                : run_once(&j, call->arena, call->operands.items + 1,
                                           call->operands.count - 1, NULL, j.folder);
    if (j.folder)
        TZ_TRY(cli_ranks_settle(call, j.world, cli_make_folder(call->arena, j.folder, call->err)));
    return run_each(&j);
}

static const cli_flag flags[] = {
    {"--output", "DIR", "write the outputs as DIR/0.npy, DIR/1.npy, ...", 'o'},
    {"--tensor", "NAME", "also give this intermediate tensor, or this node's output", 0},
    {"--labels", "FILE", "names of the classes, one a line or JSON (default: config.json)", 0},
    {"--top", "N", "how many classes to print (default: 5)", 0},
    CLI_RECIPE_FLAGS,
    {0},
};

const cli_command cli_run_command = {
    .name = "run",
    .usage = "MODEL [FILE | NAME=FILE]... [-o DIR]",
    .summary = "Run a model on tensors or pictures.",
    .details =
        "Files are .npy, .npz, TensorProto, JPEG or PNG. They go to the inputs in order, or by\n"
        "name. A model with one input is run on each file in turn. Pictures are prepared as a\n"
        "preprocessor_config.json beside the model says; flags override it. Under mpirun, the\n"
        "ranks share the files.\n",
    .examples = "tazza run resnet-50/model.onnx photos/*.jpg\n"
                "tazza run model.onnx input_ids=ids.npy attention_mask=mask.npy -o results\n"
                "tazza run mobilenet.onnx cat.jpg --resize 256 --crop 224 --labels classes.txt \\\n"
                "    --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225\n",
    .flags = flags,
    .min_operands = 1,
    .max_operands = INT_MAX,
    .reads_model = true,
    .main = run,
};
