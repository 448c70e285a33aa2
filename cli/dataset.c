#include "dataset.h"

#include <inttypes.h>
#include <string.h>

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
    const tazza_model *model;
    cli_configs configs;
    cli_data *data;
    size_t input_count; /* of those without a default, which come first */
} opening;

/* ---- Finding the files ---- */

static const char *const *usual_names(tz_arena *arena, const part *p, const char *port,
                                      const char *const *words, const char *by_position) {
    cli_names names = {0};
    for (const char *const *word = words; *word; word++)
        for (const char *const *ending = p->endings; *ending; ending++) {
            TZ_PUSH(arena, names, tz_format(arena, "%s_%s", *word, *ending));
            TZ_PUSH(arena, names, tz_format(arena, "%s_%s", *ending, *word));
        }
    TZ_PUSH(arena, names, port);
    for (; *words; words++) TZ_PUSH(arena, names, *words);
    TZ_PUSH(arena, names, by_position);
    TZ_PUSH(arena, names, NULL);
    return names.items;
}

static const tazza_port *input_at(const opening *o, size_t index) {
    return tazza_model_input(o->model, index);
}

/* The input that NAME=FILE names; the count of inputs if the text is only a file. */
static tazza_status named_input(const opening *o, const char *text, size_t *out) {
    size_t longest = 0;
    *out = o->input_count;
    for (size_t i = 0; i < o->input_count; i++) {
        const size_t size = strlen(input_at(o, i)->name);
        if (size > longest && !strncmp(text, input_at(o, i)->name, size) && text[size] == '=')
            longest = size, *out = i;
    }
    tz_arena *arena = o->call->arena;
    if (longest || !strchr(text, '=') ||
        cli_exists(tz_strndup(arena, text, cli_array_path_size(arena, text))))
        return TAZZA_OK;
    tz_fail(o->call->err, TAZZA_BAD_ARGUMENT, "the model has no input \"%.*s\"; expected",
            (int)strcspn(text, "="), text);
    for (size_t i = 0; i < o->input_count; i++)
        tz_explain(o->call->err, "%s \"%s\"", i ? " or" : "", input_at(o, i)->name);
    return TAZZA_BAD_ARGUMENT;
}

static size_t next_missing(const opening *o, const char *const *texts, size_t from) {
    while (from < o->input_count && (texts[from] || input_at(o, from)->optional)) from++;
    return from;
}

/* Gives each input its file. `*last` gets the last file that came without a name, or NULL. */
static tazza_status assign_files(const opening *o, const part *p, const char **texts,
                                 const char **last) {
    cli_call *call = o->call;
    const cli_names given = cli_values(call, p->data_flag);
    cli_names unnamed = {0};
    for (size_t i = 0, index; i < given.count; i++) {
        TZ_TRY(named_input(o, given.items[i], &index));
        if (index == o->input_count)
            TZ_PUSH(call->arena, unnamed, given.items[i]);
        else if (texts[index])
            return cli_wrong_usage(call, "input \"%s\" is given twice", input_at(o, index)->name);
        else
            texts[index] = given.items[i] + strlen(input_at(o, index)->name) + 1;
    }
    for (size_t i = 0; i < unnamed.count; i++) {
        const size_t index = next_missing(o, texts, 0);
        if (index == o->input_count)
            return tz_fail(call->err, TAZZA_BAD_ARGUMENT,
                           "%s is one file too many: the model has %zu input%s", unnamed.items[i],
                           o->input_count, cli_plural(o->input_count));
        *last = texts[index] = unnamed.items[i];
    }
    return TAZZA_OK;
}

/* Whether `text` names a .npz that has one of the names, in an array that no input reads. */
static bool open_from_archive(const opening *o, const char *text, const char *const *names,
                              const cli_dataset *set, cli_column *out, tazza_status *status) {
    tz_arena *arena = o->call->arena;
    const char *path = tz_strndup(arena, text, cli_array_path_size(arena, text));
    bool is_archive = false;
    for (size_t i = 0; i < set->input_count; i++)
        is_archive |=
            set->inputs[i].array.member && !strncmp(set->inputs[i].label, path, strlen(path));
    cli_column column;
    if (!is_archive || (*status = cli_column_open(arena, path, names, &column, o->call->err)))
        return false;
    for (size_t i = 0; i < set->input_count; i++)
        if (set->inputs[i].count && !strcmp(set->inputs[i].label, column.label)) return false;
    *out = column;
    return true;
}

static tazza_status open_inputs(const opening *o, const part *p, cli_dataset *set) {
    cli_call *call = o->call;
    tz_arena *arena = call->arena;
    const char **texts = TZ_NEW(arena, const char *, o->input_count), *last = NULL;
    const char *labels = o->data->task.aim == CLI_OWN_LOSS ? cli_value(call, p->labels_flag) : NULL;
    TZ_TRY(assign_files(o, p, texts, &last));
    size_t labelled = o->input_count; /* with a loss in the graph, the last input that is left */
    for (size_t i = 0; labels && (i = next_missing(o, texts, i)) < o->input_count; i++)
        labelled = i;
    if (labels && labelled == o->input_count)
        return cli_wrong_usage(call, "the loss is in the graph, and no input is left for %s",
                               p->labels_flag);
    if (labels) texts[labelled] = labels;

    for (size_t i = 0; i < o->input_count; i++) {
        const tazza_port *port = input_at(o, i);
        const char *position = tz_format(arena, "arr_%zu", i);
        const char *const *own = (const char *[]){port->name, position, NULL};
        const char *const *names =
            i == labelled ? usual_names(arena, p, port->name, target_words, position)
            : i == 0      ? usual_names(arena, p, port->name, data_words, position)
                          : own;
        tazza_status status = TAZZA_OK;
        if (texts[i])
            TZ_TRY(cli_column_open(arena, texts[i], names, &set->inputs[i], call->err));
        else if (!port->optional &&
                 !(last && open_from_archive(o, last, own, set, &set->inputs[i], &status)))
            return status ? tz_blame(call->err, status, "input \"%s\"", port->name)
                          : tz_fail(call->err, TAZZA_BAD_ARGUMENT,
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
    const char *const *names = usual_names(call->arena, p, o->data->task.output->name, target_words,
                                           tz_format(call->arena, "arr_%zu", o->input_count));
    const cli_column *gallery = first_gallery(set);
    cli_column *targets = set->targets = TZ_NEW(call->arena, cli_column, 1);
    if (gallery) {
        *targets = *gallery;
        return TAZZA_OK;
    }
    if (text) return cli_column_open(call->arena, text, names, targets, call->err);
    tazza_status status = TAZZA_OK;
    for (size_t i = 0; i < set->input_count && !status; i++)
        if (set->inputs[i].count &&
            open_from_archive(o, set->inputs[i].label, names, set, targets, &status))
            return TAZZA_OK;
    if (status) return tz_blame(call->err, status, "%s", p->labels_flag);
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
        const tazza_port *port = input_at(o, i);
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
    opening o = {call, model, cli_configs_of(call->arena, model), data, 0};
    while (input_at(&o, o.input_count) && !input_at(&o, o.input_count)->has_default)
        o.input_count++;
    TZ_TRY(open_part(&o, &training, &data->training));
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
