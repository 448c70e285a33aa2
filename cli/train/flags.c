/* The flags of `tazza train`. */
#include <float.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "train.h"

enum { DEFAULT_EPOCHS = 10, LARGEST_BATCH = 1 << 24 };

const cli_flag cli_train_flags[] = {
    {"--data", "[NAME=]FILE", "samples for an input, or a folder of pictures for each class", 0},
    {"--labels", "FILE", "the samples' targets: classes, or values of the output", 0},
    {"--output", "OUT.onnx", "where the trained model goes", 'o'},
    {"--classes", "FILE", "names of the classes, one a line or JSON", 0},
    {"--shape", "NAME=DIMS", "an input's sizes, where the model leaves them open; may be repeated",
     0},
    {"--val-data", "[NAME=]FILE", "samples to validate on after each epoch", 0},
    {"--val-labels", "FILE", "the targets of --val-data", 0},
    {"--val-split", "X", "validate on this share of --data, such as 0.1", 0},
    {"--plot", "FILE.svg", "draw the loss curve", 0},
    {"--checkpoint", "FILE", "where checkpoints go (default: OUT.checkpoint.safetensors)", 0},
    {"--checkpoint-every", "N", "steps between checkpoints (default: each epoch and each minute)",
     0},
    {"--resume", NULL, "go on from the checkpoint, if there is one", 0},
    {"--batch", "N", "samples in a step, on each rank (default: 32)", 0},
    /* Those from here on go into a plan's summary. */
    {"--epochs", "N", "passes over the data (default: 10)", 0},
    {"--seed", "N", "the seed of shuffling, --val-split and Dropout (default: 0)", 0},
    {"--no-shuffle", NULL, "keep the samples in their order", 0},
    {"--loss", "NAME", "cross_entropy, mse, or a tensor of the graph (default: by the targets)", 0},
    {"--prediction", "NAME", "the tensor to compare with the targets (default: the first output)",
     0},
    {"--class-axis", "N", "the prediction's axis of classes (default: by the targets)", 0},
    {"--optimizer", "adam|adamw|sgd|adagrad", "how gradients change the weights (default: adam)",
     0},
    {"--lr", "X", "the learning rate (default: 0.001, or 0.01 for adagrad)", 0},
    {"--weight-decay", "X", "the pull of weights towards 0 (default: 0, or 0.01 for adamw)", 0},
    {"--momentum", "X", "the momentum of sgd (default: 0)", 0},
    {"--nesterov", NULL, "use Nesterov's momentum", 0},
    {"--beta1", "X", "the decay of Adam's mean gradient (default: 0.9)", 0},
    {"--beta2", "X", "the decay of Adam's mean square (default: 0.999)", 0},
    {"--epsilon", "X", "added to the divisor (default: 1e-8, or 1e-10 for adagrad)", 0},
    {"--warmup", "N", "steps during which the rate rises to --lr", 0},
    {"--schedule", "constant|linear|cosine|step", "how the rate goes on (default: constant)", 0},
    {"--schedule-steps", "N", "when the rate reaches 0 (default: at the end); for step, its period",
     0},
    {"--schedule-factor", "X", "by which step multiplies the rate (default: 0.1)", 0},
    {"--clip-norm", "X", "scale the gradients down to at most this norm", 0},
    {"--clip-value", "X", "limit each element of the gradients to this magnitude", 0},
    {"--train", "NAME,...", "train only these weights; * and ? are wildcards", 0},
    {"--freeze", "NAME,...", "leave these weights as they are", 0},
    {"--training-mode", NULL, "let BatchNormalization use each batch's statistics; turn Dropout on",
     0},
    CLI_RECIPE_FLAGS,
    {0},
};

/* ---- The trainer's options ---- */

static const char *const *name_list(const cli_call *call, const char *flag) {
    const cli_names values = cli_values(call, flag);
    cli_names names = {0};
    for (size_t i = 0; i < values.count; i++) {
        char *rest, *text = tz_strdup(call->arena, values.items[i]);
        for (char *name = strtok_r(text, ",", &rest); name; name = strtok_r(NULL, ",", &rest))
            TZ_PUSH(call->arena, names, name + strspn(name, " "));
    }
    if (values.count) TZ_PUSH(call->arena, names, NULL);
    return names.items;
}

/* A flag that would be ignored is a mistake. `users` are those that it is for. */
static tazza_status check_use(cli_call *call, const char *flag, const char *chooser,
                              const char *chosen, const char *users) {
    const char *spaced = tz_format(call->arena, " %s ", users);
    if (!cli_value(call, flag) || strstr(spaced, tz_format(call->arena, " %s ", chosen)))
        return TAZZA_OK;
    return cli_wrong_usage(call, "%s is for %s %s, not %s", flag, chooser, users, chosen);
}

static tazza_status read_optimizer(cli_call *call, tazza_train_options *how) {
    const struct {
        const char *flag, *users;
        double most, *out;
    } numbers[] = {
        {"--lr", NULL, FLT_MAX, &how->learning_rate},
        {"--weight-decay", NULL, FLT_MAX, &how->weight_decay},
        {"--momentum", "sgd", 1, &how->momentum},
        {"--beta1", "adam or adamw", 1, &how->beta1},
        {"--beta2", "adam or adamw", 1, &how->beta2},
        {"--epsilon", "adam or adamw or adagrad", FLT_MAX, &how->epsilon},
    };
    how->optimizer = "adam";
    TZ_TRY(cli_choice_name(call, "--optimizer", &how->optimizer));
    for (size_t i = 0; i < TZ_COUNT(numbers); i++) {
        const char *flag = numbers[i].flag;
        if (numbers[i].users)
            TZ_TRY(check_use(call, flag, "--optimizer", how->optimizer, numbers[i].users));
        TZ_TRY(cli_real(call, flag, 0, numbers[i].most, numbers[i].out));
        if (cli_value(call, flag) && *numbers[i].out == 0 && numbers[i].out != &how->momentum)
            *numbers[i].out = TAZZA_ZERO;
    }
    how->nesterov = cli_value(call, "--nesterov") != NULL;
    TZ_TRY(check_use(call, "--nesterov", "--optimizer", how->optimizer, "sgd"));
    TZ_TRY(cli_real(call, "--clip-norm", 0, FLT_MAX, &how->clip_norm));
    return cli_real(call, "--clip-value", 0, FLT_MAX, &how->clip_value);
}

static tazza_status read_schedule(cli_call *call, tazza_train_options *how) {
    int warmup = 0, steps = 0;
    how->schedule = "constant";
    TZ_TRY(cli_choice_name(call, "--schedule", &how->schedule));
    TZ_TRY(check_use(call, "--schedule-steps", "--schedule", how->schedule,
                     "linear or cosine or step"));
    TZ_TRY(check_use(call, "--schedule-factor", "--schedule", how->schedule, "step"));
    TZ_TRY(cli_integer(call, "--warmup", 0, INT_MAX, &warmup));
    TZ_TRY(cli_integer(call, "--schedule-steps", 1, INT_MAX, &steps));
    how->warmup_steps = warmup;
    how->schedule_steps = steps;
    if (!steps && !strcmp(how->schedule, "step"))
        return cli_wrong_usage(call, "--schedule step needs --schedule-steps N");
    TZ_TRY(cli_real(call, "--schedule-factor", 0, FLT_MAX, &how->schedule_factor));
    if (cli_value(call, "--schedule-factor") && how->schedule_factor == 0)
        how->schedule_factor = TAZZA_ZERO;
    return TAZZA_OK;
}

static tazza_status read_loss(cli_call *call, cli_plan *plan) {
    const char *loss = plan->how.loss = cli_value(call, "--loss");
    plan->how.output = cli_value(call, "--prediction");
    if (loss)
        plan->aim = !strcasecmp(loss, "cross_entropy") || !strcasecmp(loss, "cross-entropy")
                        ? CLI_CLASSIFY
                    : !strcasecmp(loss, "mse") ? CLI_REGRESS
                                               : CLI_OWN_LOSS;
    return cli_integer(call, "--class-axis", 1 - TZ_MAX_RANK, TZ_MAX_RANK - 1,
                       &plan->how.class_axis);
}

/* ---- The plan ---- */

static const char *summarise(const cli_call *call) {
    tz_text text = {.arena = call->arena};
    const cli_flag *flag = cli_train_flags;
    while (strcmp(flag->name, "--epochs") != 0) flag++;
    tz_text_add(&text, "%s", "");
    for (; flag->name; flag++) {
        const cli_names values = cli_values(call, flag->name);
        for (size_t i = 0; i < values.count; i++)
            tz_text_add(&text, " %s%s%s", flag->name, flag->value ? " " : "", values.items[i]);
    }
    return text.data;
}

static tazza_status read_paths(cli_call *call, cli_plan *plan) {
    const char *output = plan->output = cli_value(call, "--output");
    if (!cli_value(call, "--data")) return cli_wrong_usage(call, "train needs --data FILE");
    if (!output) return cli_wrong_usage(call, "train needs -o OUT.onnx");
    const size_t stem = strlen(output) - (cli_has_suffix(output, ".onnx") ? strlen(".onnx") : 0);
    plan->checkpoint = cli_value(call, "--checkpoint");
    if (!plan->checkpoint)
        plan->checkpoint = tz_format(call->arena, "%.*s.checkpoint.safetensors", (int)stem, output);
    plan->plot = cli_value(call, "--plot");
    if (plan->plot && !cli_has_suffix(plan->plot, ".svg"))
        return cli_wrong_usage(call, "--plot draws SVG, so end its name in .svg");
    if (cli_value(call, "--val-labels") && !cli_value(call, "--val-data"))
        return cli_wrong_usage(call, "--val-labels needs --val-data");
    if (cli_value(call, "--val-split") && cli_value(call, "--val-data"))
        return cli_wrong_usage(call, "give --val-data or --val-split, not both");
    return TAZZA_OK;
}

tazza_status cli_plan_from_flags(cli_call *call, cli_plan *out) {
    *out = (cli_plan){
        .epochs = DEFAULT_EPOCHS,
        .shuffles = !cli_value(call, "--no-shuffle"),
        .resumes = cli_value(call, "--resume") != NULL,
        .summary = summarise(call),
        .how = {.size = sizeof out->how,
                .train = name_list(call, "--train"),
                .freeze = name_list(call, "--freeze"),
                .training_mode = cli_value(call, "--training-mode") != NULL},
    };
    cli_recipe recipe = cli_default_recipe;
    TZ_TRY(cli_recipe_from_flags(call, &recipe));
    TZ_TRY(read_paths(call, out));
    TZ_TRY(cli_integer(call, "--epochs", 1, INT_MAX, &out->epochs));
    TZ_TRY(cli_integer(call, "--batch", 1, LARGEST_BATCH, &out->batch));
    TZ_TRY(cli_integer(call, "--seed", 0, INT_MAX, &out->seed));
    TZ_TRY(cli_integer(call, "--checkpoint-every", 1, INT_MAX, &out->checkpoint_every));
    TZ_TRY(cli_real(call, "--val-split", 0, 1, &out->held_out));
    out->how.seed = (uint64_t)out->seed;
    TZ_TRY(read_loss(call, out));
    TZ_TRY(read_optimizer(call, &out->how));
    return read_schedule(call, &out->how);
}

/* ---- Paths ---- */

static const char *after_equals(const char *text) {
    const char *sign = strchr(text, '=');
    return sign ? sign + 1 : NULL;
}

/* The flag that names `path` as a file to read, after any NAME= and before any :ARRAY; or NULL. */
static const char *reader_of(const cli_call *call, const char *path) {
    static const char *const flags[] = {"--data",       "--labels",  "--val-data",
                                        "--val-labels", "--classes", "--preprocessor"};
    for (size_t i = 0; i < TZ_COUNT(flags); i++) {
        const cli_names values = cli_values(call, flags[i]);
        for (size_t k = 0; k < values.count; k++)
            for (const char *at = values.items[k]; at; at = after_equals(at))
                if (cli_same_file(
                        path, tz_strndup(call->arena, at, cli_array_path_size(call->arena, at))))
                    return flags[i];
    }
    return NULL;
}

tazza_status cli_plan_check_paths(cli_call *call, const cli_plan *plan) {
    const char *const paths[] = {plan->output, plan->checkpoint, plan->plot};
    for (size_t i = 0; i < TZ_COUNT(paths) && paths[i]; i++) {
        TZ_TRY(cli_check_writable(call->arena, paths[i], call->err));
        const char *reader = reader_of(call, paths[i]);
        if (i > 0 && cli_same_file(paths[i], call->operands.items[0])) reader = "the model";
        if (reader) return cli_wrong_usage(call, "writing %s would replace %s", paths[i], reader);
        for (size_t k = 0; k < i; k++)
            if (cli_same_place(call->arena, paths[k], paths[i]))
                return cli_wrong_usage(call, "two files would be written to %s", paths[i]);
    }
    return TAZZA_OK;
}
