/* tazza run */
#include <limits.h>
#include <string.h>

#include "base/table.h"
#include "inputs.h"
#include "results.h"

enum { DEFAULT_TOP = 5 };

typedef struct job {
    cli_feeder feeder;
    cli_view view;
    cli_names named, unnamed; /* operands */
    const char *folder;       /* of the outputs, or NULL */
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
    if (title) printf("%s%s%s\n", title, folder ? " -> " : "", folder ? folder : "");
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

static tazza_status run_each(job *j) {
    cli_call *call = j->feeder.call;
    tz_arena *arena = tz_arena_child(call->arena);
    tz_table stems = {.arena = call->arena};
    size_t total = j->unnamed.count, failed = 0;
    cli_names operands = j->named;
    TZ_PUSH(call->arena, operands, NULL);
    for (size_t i = 0; i < total; i++) {
        cli_show_progress(i, total);
        const char *path = operands.items[operands.count - 1] = j->unnamed.items[i];
        const char *folder =
            j->folder ? cli_join(arena, j->folder, unique_stem(&stems, path)) : NULL;
        tazza_status status = run_once(j, arena, operands.items, operands.count, path, folder);
        tz_arena_reset(arena);
        if (!status) continue;
        if (j->feeder.recipe_failed) return status;
        cli_report(call->err);
        failed++;
    }
    if (!failed) return TAZZA_OK;
    return tz_fail(call->err, TAZZA_BAD_FILE, "%zu of %zu files failed", failed, total);
}

static tazza_status run(cli_call *call) {
    const char *model_path = call->operands.items[0];
    job j = {
        .feeder = {.call = call, .model_path = model_path},
        .view = {.top = DEFAULT_TOP},
        .folder = cli_value(call, "--output"),
    };
    /* Mistyped flags are reported before a large model is loaded. */
    cli_recipe recipe = cli_default_recipe;
    TZ_TRY(cli_recipe_from_flags(call, &recipe));
    TZ_TRY(cli_integer(call, "--top", 1, INT_MAX, &j.view.top));

    cli_names tensors = {0};
    for (size_t i = 0; i < call->settings.count; i++)
        if (!strcmp(call->settings.items[i].flag->name, "--tensor"))
            TZ_PUSH(call->arena, tensors, call->settings.items[i].value);
    TZ_PUSH(call->arena, tensors, NULL);
    call->options.extra_outputs = tensors.items;

    cli_runner *runner;
    TZ_TRY(cli_open_runner(call, call->arena, model_path, &runner));
    j.feeder.runner = runner;
    TZ_TRY(cli_read_labels(call->arena, cli_value(call, "--labels"), model_path, &j.view.labels,
                           call->err));
    for (size_t i = 1; i < call->operands.count; i++) {
        cli_names *list = cli_is_named(runner, call->operands.items[i]) ? &j.named : &j.unnamed;
        TZ_PUSH(call->arena, *list, call->operands.items[i]);
    }
    if (runner->plain_input_count != 1 || j.unnamed.count < 2)
        return run_once(&j, call->arena, call->operands.items + 1, call->operands.count - 1, NULL,
                        j.folder);
    if (j.folder) TZ_TRY(cli_make_folder(call->arena, j.folder, call->err));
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
        "preprocessor_config.json beside the model says; flags override it.\n",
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
