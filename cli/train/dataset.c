#include "dataset.h"

#include <inttypes.h>
#include <string.h>

#include "api/model.h"
#include "base/table.h"

/* The flags of one part of the data, and the names that its arrays usually have in a .npz. */
typedef struct part {
    const char *data_flag, *labels_flag;
    const char *const *endings;
} part;

static const part training = {"--data", "--labels", (const char *[]){"train", NULL}};
static const part validation = {"--val-data", "--val-labels",
                                (const char *[]){"val", "valid", "test", NULL}};
static const char *const data_words[] = {"x", "data", "images", "inputs", NULL};
static const char *const target_words[] = {"y", "labels", "label", "targets", "target", NULL};

typedef struct opening {
    cli_call *call;
    const tazza_port *inputs;
    cli_configs configs;
    cli_data *data;
    size_t input_count; /* of those without a default, which come first */
} opening;

/* ---- Finding the files ---- */

/* Those of this part come first: x_train before x. `words` may be NULL. */
static const char *const *usual_names(tz_arena *arena, const part *p, const char *port,
                                      const char *const *words, size_t position) {
    cli_names stems = {0}, names = {0};
    TZ_PUSH(arena, stems, port);
    for (; words && *words; words++) TZ_PUSH(arena, stems, *words);
    for (size_t i = 0; i < stems.count; i++)
        for (const char *const *ending = p->endings; *ending; ending++) {
            TZ_PUSH(arena, names, tz_format(arena, "%s_%s", stems.items[i], *ending));
            TZ_PUSH(arena, names, tz_format(arena, "%s_%s", *ending, stems.items[i]));
        }
    for (size_t i = 0; i < stems.count; i++) TZ_PUSH(arena, names, stems.items[i]);
    TZ_PUSH(arena, names, tz_format(arena, "arr_%zu", position));
    TZ_PUSH(arena, names, NULL);
    return names.items;
}

/* The input that NAME=FILE names; the count of inputs if the text is only a file. */
static tazza_status named_input(const opening *o, const char *text, size_t *out) {
    size_t longest = 0;
    *out = o->input_count;
    for (size_t i = 0; i < o->input_count; i++) {
        const size_t size = strlen(o->inputs[i].name);
        if (size > longest && !strncmp(text, o->inputs[i].name, size) && text[size] == '=')
            longest = size, *out = i;
    }
    tz_arena *arena = o->call->arena;
    if (longest || !strchr(text, '=') ||
        cli_exists(tz_strndup(arena, text, cli_array_path_size(arena, text))))
        return TAZZA_OK;
    tz_fail(o->call->err, TAZZA_BAD_ARGUMENT, "the model has no input \"%.*s\"; expected",
            (int)strcspn(text, "="), text);
    for (size_t i = 0; i < o->input_count; i++)
        tz_explain(o->call->err, "%s \"%s\"", i ? " or" : "", o->inputs[i].name);
    return TAZZA_BAD_ARGUMENT;
}

static size_t next_missing(const opening *o, const char *const *texts, size_t from) {
    while (from < o->input_count && (texts[from] || o->inputs[from].optional)) from++;
    return from;
}

static tazza_status assign_files(const opening *o, const part *p, const char **texts) {
    cli_call *call = o->call;
    const cli_names given = cli_values(call, p->data_flag);
    cli_names unnamed = {0};
    for (size_t i = 0, index; i < given.count; i++) {
        TZ_TRY(named_input(o, given.items[i], &index));
        if (index == o->input_count)
            TZ_PUSH(call->arena, unnamed, given.items[i]);
        else if (texts[index])
            return cli_wrong_usage(call, "input \"%s\" is given twice", o->inputs[index].name);
        else
            texts[index] = given.items[i] + strlen(o->inputs[index].name) + 1;
    }
    for (size_t i = 0; i < unnamed.count; i++) {
        const size_t index = next_missing(o, texts, 0);
        if (index == o->input_count)
            return tz_fail(call->err, TAZZA_BAD_ARGUMENT,
                           "%s is one file too many: the model has %zu input%s", unnamed.items[i],
                           o->input_count, cli_plural(o->input_count));
        texts[index] = unnamed.items[i];
    }
    return TAZZA_OK;
}

/* An array that no input reads, in the .npz of the first input that has one. `out->count` stays 0
 * if there is none. */
static tazza_status open_neighbour(const opening *o, const cli_dataset *set,
                                   const char *const *names, cli_column *out) {
    const cli_column *end = set->inputs + set->input_count, *first = set->inputs;
    while (first < end && !first->array.member) first++;
    if (first == end) return TAZZA_OK;
    cli_column found;
    TZ_TRY(cli_column_open(o->call->arena, first->array.path, names, &found, o->call->err));
    for (const cli_column *input = set->inputs; input < end; input++)
        if (input->count && !strcmp(input->label, found.label)) return TAZZA_OK;
    *out = found;
    return TAZZA_OK;
}

static tazza_status open_inputs(const opening *o, const part *p, cli_dataset *set) {
    cli_call *call = o->call;
    tz_arena *arena = call->arena;
    const char **texts = TZ_NEW(arena, const char *, o->input_count);
    const char *labels = o->data->task.aim == CLI_OWN_LOSS ? cli_value(call, p->labels_flag) : NULL;
    TZ_TRY(assign_files(o, p, texts));
    size_t labelled = o->input_count; /* with a loss in the graph, the last input that is left */
    for (size_t i = 0; labels && (i = next_missing(o, texts, i)) < o->input_count; i++)
        labelled = i;
    if (labels && labelled == o->input_count)
        return cli_wrong_usage(call, "the loss is in the graph, and no input is left for %s",
                               p->labels_flag);
    if (labels) texts[labelled] = labels;

    for (size_t i = 0; i < o->input_count; i++) {
        const char *const *words = i == labelled ? target_words : i == 0 ? data_words : NULL;
        const char *const *names = usual_names(arena, p, o->inputs[i].name, words, i);
        if (texts[i]) TZ_TRY(cli_column_open(arena, texts[i], names, &set->inputs[i], call->err));
    }
    for (size_t i = 0; (i = next_missing(o, texts, i)) < o->input_count; i++) {
        const tazza_port *port = &o->inputs[i];
        const char *const *names = usual_names(arena, p, port->name, NULL, i);
        TZ_TRY(tz_blame(call->err, open_neighbour(o, set, names, &set->inputs[i]), "input \"%s\"",
                        port->name));
        if (!set->inputs[i].count)
            return tz_fail(call->err, TAZZA_BAD_ARGUMENT,
                           "missing input \"%s\" (%s); give it as %s %s=FILE", port->name,
                           cli_show_port(port).text, p->data_flag, port->name);
    }
    return TAZZA_OK;
}

static const cli_column *first_gallery(const cli_dataset *set) {
    for (size_t i = 0; i < set->input_count; i++)
        if (set->inputs[i].gallery.paths.count) return &set->inputs[i];
    return NULL;
}

static tazza_status open_targets(const opening *o, const part *p, cli_dataset *set) {
    cli_call *call = o->call;
    const char *text = cli_value(call, p->labels_flag);
    const char *const *names =
        usual_names(call->arena, p, o->data->task.output->name, target_words, o->input_count);
    const cli_column *gallery = first_gallery(set);
    cli_column *targets = set->targets = TZ_NEW(call->arena, cli_column, 1);
    if (gallery && text && !cli_same_file(text, gallery->label) &&
        (p != &training || cli_is_folder(text)))
        return cli_wrong_usage(call, "the folders in %s are its classes, so leave out %s",
                               gallery->label, p->labels_flag);
    if (gallery)
        *targets = *gallery;
    else if (text)
        TZ_TRY(cli_column_open(call->arena, text, names, targets, call->err));
    else
        TZ_TRY(tz_blame(call->err, open_neighbour(o, set, names, targets), "%s", p->labels_flag));
    if (targets->count) return TAZZA_OK;
    return cli_wrong_usage(call, "the targets are missing; give them as %s FILE", p->labels_flag);
}

/* ---- Binding ---- */

static bool has_recipe_flag(const cli_call *call) {
    static const cli_flag flags[] = {CLI_RECIPE_FLAGS};
    for (size_t i = 0; i < TZ_COUNT(flags); i++)
        if (cli_value(call, flags[i].name)) return true;
    return false;
}

/* Flat rows of bytes are as often features, so they take a flag to count as pixels. */
static bool are_pixels(const opening *o, const cli_column *column, const tazza_port *port) {
    const tz_data *sample = &column->array.sample;
    if (column->gallery.paths.count) return true;
    return sample->dtype == TAZZA_UINT8 && tz_is_float(port->dtype) &&
           (sample->rank >= 2 || has_recipe_flag(o->call) || o->configs.recipe);
}

static tazza_status count_samples(cli_dataset *set, tazza_error *err) {
    const cli_column *first = NULL;
    for (size_t i = 0; i <= set->input_count; i++) {
        const cli_column *column = i < set->input_count ? &set->inputs[i] : set->targets;
        if (!column || !column->count) continue;
        if (first && column->count != first->count)
            return tz_fail(err, TAZZA_BAD_SHAPE, "%s has %" PRId64 " sample%s, but %s has %" PRId64,
                           first->label, first->count, cli_plural((size_t)first->count),
                           column->label, column->count);
        first = column;
        set->count = column->count;
    }
    return TAZZA_OK;
}

static tazza_status bind_inputs(const opening *o, cli_dataset *set) {
    cli_call *call = o->call;
    cli_data *data = o->data;
    for (size_t i = 0; i < set->input_count; i++) {
        cli_column *column = &set->inputs[i];
        const tazza_port *port = &o->inputs[i];
        if (!column->count) continue;
        const bool pixels = are_pixels(o, column, port);
        if (pixels && !data->has_recipe)
            TZ_TRY(
                cli_find_recipe(call, call->operands.items[0], &o->configs, port, &data->recipe));
        data->has_recipe |= pixels;
        TZ_TRY(cli_column_bind(call->arena, column, "input", port, pixels ? &data->recipe : NULL,
                               call->err));
    }
    return TAZZA_OK;
}

/* Beside a folder of classes, --labels can only be their names, as it is for `tazza run`. */
static tazza_status read_classes(const opening *o, const cli_dataset *set) {
    cli_call *call = o->call;
    const char *path = cli_value(call, "--classes"), *labels = cli_value(call, "--labels");
    if (!path && labels && first_gallery(set) && !cli_is_folder(labels)) path = labels;
    return cli_read_labels(call->arena, path, call->operands.items[0], &o->configs,
                           &o->data->task.classes, call->err);
}

static tazza_status open_part(const opening *o, const part *p, cli_dataset *set) {
    cli_call *call = o->call;
    cli_task *task = &o->data->task;
    set->input_count = o->input_count;
    set->inputs = TZ_NEW(call->arena, cli_column, o->input_count);
    TZ_TRY(open_inputs(o, p, set));
    if (task->aim != CLI_OWN_LOSS) TZ_TRY(open_targets(o, p, set));
    TZ_TRY(count_samples(set, call->err));
    TZ_TRY(bind_inputs(o, set));
    if (!set->targets) return TAZZA_OK;
    if (p == &training) TZ_TRY(read_classes(o, set));
    return cli_task_bind(call->arena, task, set->targets, call->err);
}

tazza_status cli_data_open(cli_call *call, const tazza_model *model, cli_data *data) {
    const tz_graph *graph = model->document.graph;
    opening o = {call, tz_ports_describe(call->arena, graph, false),
                 cli_configs_of(call->arena, model), data, 0};
    while (tazza_model_input(model, o.input_count) && !o.inputs[o.input_count].has_default)
        o.input_count++;
    TZ_TRY(open_part(&o, &training, &data->training));
    const cli_column *targets = data->training.targets;
    if (data->has_recipe && data->task.aim == CLI_REGRESS &&
        targets->array.sample.dtype == TAZZA_UINT8)
        cli_note("the inputs are pixels, but the bytes of %s are taken as they are",
                 targets->label);
    if (!data->has_recipe && has_recipe_flag(call))
        return cli_wrong_usage(call, "the flags for pictures apply only to folders, and to uint8 "
                                     "arrays that feed an input of floats");
    if (!cli_value(call, validation.data_flag)) return TAZZA_OK;
    return open_part(&o, &validation, &data->validation);
}

/* ---- Order ---- */

void cli_shuffle(int64_t *order, int64_t count, uint64_t seed) {
    for (int64_t i = 0; i < count; i++) {
        const uint64_t place = tz_hash(seed, &i, sizeof i) % (uint64_t)(i + 1);
        order[i] = i;
        order[i] = order[place];
        order[place] = i;
    }
}

void cli_data_hold_out(tz_arena *arena, cli_data *data, int64_t count, uint64_t seed) {
    const int64_t total = data->training.count;
    int64_t *order = TZ_NEW(arena, int64_t, total), *members = TZ_NEW(arena, int64_t, total);
    cli_shuffle(order, total, seed);
    for (int64_t i = 0, held = 0, kept = count; i < total; i++)
        members[order[i] < count ? held++ : kept++] = i;
    data->validation = data->training;
    data->validation.count = count;
    data->validation.members = members;
    data->training.count = total - count;
    data->training.members = members + count;
}
