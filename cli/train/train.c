/* tazza train: from the flags and the data to a trainer on each rank. */
#include "train.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/machine.h"
#include "base/table.h"
#include "graph/intermediates.h"
#include "models.h"

enum { DEFAULT_BATCH = 32 };

/* ---- Between ranks ---- */

static int average(void *user, float *values, size_t count) {
    cli_training *t = user;
    const float share = 1.0F / (float)t->world.size;
    const tz_data bucket = tz_tensor_view(TAZZA_FLOAT32, 1, &(int64_t){(int64_t)count}, values);
    if (tz_cluster_sum(&bucket, &t->lost)) return 1;
    for (size_t i = 0; i < count; i++) values[i] *= share;
    return 0;
}

static int broadcast(void *user, void *bytes, size_t size) {
    const tz_data buffer = tz_tensor_view(TAZZA_UINT8, 1, &(int64_t){(int64_t)size}, bytes);
    return tz_cluster_broadcast(&buffer, 0, &((cli_training *)user)->lost) != TAZZA_OK;
}

static tazza_status start_equal(cli_training *t) {
    cli_call *call = t->call;
    if (t->world.size == 1) return TAZZA_OK;
    const int64_t sizes[] = {t->plan.batch, t->data.training.count, t->data.validation.count};
    const uint64_t flags = tz_hash(0, t->plan.summary, strlen(t->plan.summary));
    bool same;
    TZ_TRY(cli_ranks_agree(call, tz_hash(flags, sizes, sizeof sizes), &same));
    if (!same)
        return tz_fail(call->err, TAZZA_BAD_ARGUMENT,
                       "the ranks differ in their flags or their number of samples; give each the "
                       "same command and all of the data");
    tazza_status status = tazza_trainer_synchronize(t->trainer, broadcast, t, call->err);
    if (!status) broadcast(t, &t->reported, sizeof t->reported);
    return t->lost.status ? (*call->err = t->lost).status : status;
}

/* ---- The trainer ---- */

static tazza_status find_prediction(cli_training *t, const tazza_model *model) {
    cli_call *call = t->call;
    const char *name = t->plan.aim == CLI_OWN_LOSS ? t->plan.how.loss : t->plan.how.output;
    const tz_graph *graph = model->document.graph;
    const tazza_status status =
        tz_expose(call->arena, graph, (const char *[]){name, NULL}, &graph, call->err);
    if (status && t->plan.aim == CLI_OWN_LOSS)
        tz_explain(call->err, "; other losses are cross_entropy and mse");
    TZ_TRY(status);
    if (!graph->outputs.count)
        return tz_fail(call->err, TAZZA_BAD_MODEL, "the model has no output");
    size_t index = 0;
    while (name && strcmp(graph->outputs.items[index].name, name) != 0) index++;
    t->data.task = (cli_task){
        .aim = t->plan.aim,
        .output = &tz_ports_describe(call->arena, graph, true)[index],
        .scores = &graph->outputs.items[index],
        .class_axis = t->plan.how.class_axis,
    };
    return TAZZA_OK;
}

static void set_metadata(tazza_model *model, const char *key, const char *value) {
    const tz_entry entry = {key, tz_strdup(&model->arena, value)};
    for (size_t i = 0; i < model->document.metadata.count; i++)
        if (!strcmp(model->document.metadata.items[i].key, key)) {
            model->document.metadata.items[i] = entry;
            return;
        }
    TZ_PUSH(&model->arena, model->document.metadata, entry);
}

/* So that `tazza run` prepares pictures as training did, and names the classes. */
static tazza_status keep_configs(const cli_training *t, tazza_model *model) {
    tz_arena *arena = t->call->arena;
    const cli_names names = cli_task_names(arena, &t->data.task);
    const char *config = NULL;
    if (names.count) TZ_TRY(cli_write_labels(arena, &names, &config, t->call->err));
    if (config) set_metadata(model, CLI_CONFIG_KEY, config);
    if (t->data.has_recipe)
        set_metadata(model, CLI_RECIPE_KEY, cli_write_recipe(arena, &t->data.recipe));
    return TAZZA_OK;
}

static void free_trainer(void *training) {
    tazza_trainer_free(((cli_training *)training)->trainer);
}

static tazza_status create_trainer(cli_training *t, const tazza_model *model) {
    const cli_task *task = &t->data.task;
    tazza_train_options how = t->plan.how;
    t->epoch_steps = tz_ceil_div(t->data.training.count, (int64_t)t->plan.batch * t->world.size);
    if (!how.schedule_steps && strcmp(how.schedule, "constant") != 0)
        how.schedule_steps = t->epoch_steps * t->plan.epochs;
    if (task->aim != CLI_OWN_LOSS) how.loss = task->aim == CLI_CLASSIFY ? "cross_entropy" : "mse";
    if (task->aim == CLI_CLASSIFY) how.class_axis = task->class_axis;
    if (t->world.size > 1) how.average = average;
    how.context = t;
    how.rank = t->world.rank;
    t->plan.how.loss = how.loss;
    tazza_trainer_free(t->trainer);
    return tazza_trainer_create(model, &how, &t->call->options, &t->trainer, t->call->err);
}

/* Only a trainer knows whether the model takes other batch sizes than it declares. */
static tazza_status fit_trainer(cli_training *t, const tazza_model *model) {
    const int wanted = t->plan.batch;
    t->plan.batch = (int)tz_min(wanted ? wanted : DEFAULT_BATCH,
                                tz_ceil_div(t->data.training.count, t->world.size));
    TZ_TRY(create_trainer(t, model));
    const tazza_port *port;
    for (size_t i = 0; (port = tazza_trainer_input(t->trainer, i)); i++)
        if (port->rank > 0 && port->dims[0] > 0) break;
    t->batch_is_fixed = port != NULL;
    if (!port || port->dims[0] == t->plan.batch) return TAZZA_OK;
    if ((wanted && wanted != port->dims[0]) || port->dims[0] > INT32_MAX)
        return tz_fail(
            t->call->err, TAZZA_BAD_SHAPE,
            "input \"%s\" is %s, and the model fixes that batch size; leave out --batch, "
            "or export it with an open one",
            port->name, cli_show_port(port).text);
    t->plan.batch = (int)port->dims[0];
    return create_trainer(t, model);
}

static tazza_status hold_out(cli_training *t) {
    if (t->plan.held_out == 0) return TAZZA_OK;
    const int64_t total = t->data.training.count;
    const int64_t count = tz_max(llround(t->plan.held_out * (double)total), 1);
    if (count >= total)
        return tz_fail(t->call->err, TAZZA_BAD_ARGUMENT,
                       "--val-split %g leaves none of the %" PRId64 " samples to train on",
                       t->plan.held_out, total);
    cli_data_hold_out(t->call->arena, &t->data, count, (uint64_t)t->plan.seed);
    return TAZZA_OK;
}

static tazza_status prepare(cli_training *t) {
    cli_call *call = t->call;
    TZ_TRY(cli_plan_from_flags(call, &t->plan));
    if (t->world.rank == 0) TZ_TRY(cli_plan_check_paths(call, &t->plan));
    tazza_model *model;
    tz_arena *loading = tz_arena_child(call->arena);
    TZ_TRY(cli_load_model(call, loading, call->operands.items[0], &model));
    cli_shapes shapes;
    TZ_TRY(cli_parse_shapes(call, &shapes));
    TZ_TRY(cli_pin_model(call, model, &shapes));
    TZ_TRY(tz_model_require_graph(model, call->err));
    TZ_TRY(find_prediction(t, model));
    TZ_TRY(cli_data_open(call, model, &t->data));
    TZ_TRY(hold_out(t));
    TZ_TRY(keep_configs(t, model));
    tz_arena_defer(call->arena, free_trainer, t);
    TZ_TRY(fit_trainer(t, model));
    tz_arena_release(loading);
    t->pool = tz_pool_create(call->arena,
                             call->options.threads ? call->options.threads : tz_usable_cpus());
    return t->world.rank == 0 && t->plan.resumes ? cli_resume(t) : TAZZA_OK;
}

static void announce(const cli_training *t) {
    const tazza_value *weight;
    int64_t parameters = 0;
    size_t weights = 0;
    while (tazza_trainer_weight(t->trainer, weights, &weight))
        weights++, parameters += tazza_value_count(weight);
    printf("%" PRId64 " parameters in %zu weight%s; loss %s, optimizer %s\n", parameters, weights,
           cli_plural(weights), t->plan.how.loss, t->plan.how.optimizer);
    printf("%" PRId64 " samples in batches of %d", t->data.training.count, t->plan.batch);
    if (t->world.size > 1) printf(" on each of %d ranks", t->world.size);
    if (t->data.validation.count) printf(", and %" PRId64 " to validate", t->data.validation.count);
    putchar('\n');
    fflush(stdout);
}

static tazza_status train(cli_call *call) {
    cli_training *t = TZ_NEW(call->arena, cli_training, 1);
    t->call = call;
    t->saved = -1;
    TZ_TRY(cli_join_ranks(call, &t->world));
    cli_mute_notes(t->world.rank > 0);
    TZ_TRY(cli_ranks_settle(call, t->world, prepare(t)));
    TZ_TRY(cli_ranks_settle(call, t->world, start_equal(t)));
    if (t->world.rank == 0) announce(t);
    return cli_train(t);
}

const cli_command cli_train_command = {
    .name = "train",
    .usage = "MODEL --data FILE --labels FILE -o OUT.onnx",
    .summary = "Train or fine-tune a model, on one machine or many.",
    .details =
        "Data is .npy, .npz or IDX, gzipped or not, with the samples along its first axis;\n"
        "FILE.npz:ARRAY picks an array. It may also be a folder that holds a folder of pictures\n"
        "for each class. Pictures, and uint8 arrays of them, are prepared as by `tazza run`.\n"
        "After Ctrl-C or a crash, the same command with --resume ends with the same weights.\n"
        "Under mpirun, each rank takes its part of every batch.\n",
    .examples =
        "tazza train model.onnx --data x.npy --labels y.npy -o tuned.onnx\n"
        "tazza train resnet.onnx --data photos/ --train 'fc.*' --val-split 0.1 -o pets.onnx\n"
        "tazza train bert.onnx --data input_ids=ids.npy --data attention_mask=mask.npy \\\n"
        "    --labels y.npy --optimizer adamw --lr 2e-5 --epochs 3 -o tuned.onnx\n"
        "mpirun -n 2 tazza train model.onnx --data mnist.npz --plot loss.svg -o tuned.onnx\n",
    .flags = cli_train_flags,
    .min_operands = 1,
    .max_operands = 1,
    .reads_model = true,
    .main = train,
};
