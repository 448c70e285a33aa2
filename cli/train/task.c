#include "task.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "base/table.h"
#include "train/loss.h"

enum { BLOCK = 1 << 16 };

/* -1 if the model does not fix it. */
static int64_t class_count(const cli_task *task) {
    const tazza_port *output = task->output;
    return task->class_axis > 0 && output->rank > 0 ? output->dims[task->class_axis] : -1;
}

/* ---- Targets that are names ---- */

static const char *name_at(tz_arena *arena, const cli_column *targets, int64_t index) {
    if (!targets->array.strings) return targets->gallery.classes.items[index];
    return tz_strndup(arena, targets->array.strings[index].data,
                      targets->array.strings[index].size);
}

/* The name in its own letter case comes first; -1 if there is none. */
static int64_t find_class(const cli_names *classes, const char *name) {
    int64_t found = -1;
    for (size_t i = 0; i < classes->count; i++) {
        if (!strcmp(classes->items[i], name)) return (int64_t)i;
        if (found < 0 && !strcasecmp(classes->items[i], name)) found = (int64_t)i;
    }
    return found;
}

/* Classes keep the numbers that the model or the user gave them, if all of them have one. */
static tazza_status settle_names(cli_task *task, const cli_column *targets, const cli_names *found,
                                 tazza_error *err) {
    const char *stranger = NULL;
    for (size_t i = 0; i < found->count && !stranger; i++)
        if (find_class(&task->classes.names, found->items[i]) < 0) stranger = found->items[i];
    if (!stranger) return TAZZA_OK;
    if (task->has_targets || task->classes.path)
        return tz_fail(err, TAZZA_BAD_DATA, "%s has the class \"%s\", which is not in %s",
                       targets->label, stranger,
                       task->classes.path ? task->classes.path : "the training data");
    if (task->classes.names.count)
        cli_note("the model has no class \"%s\", so it gets the classes of %s in place of its own",
                 stranger, targets->label);
    task->classes.names = *found;
    return TAZZA_OK;
}

static tazza_status bind_names(tz_arena *arena, cli_task *task, cli_column *targets,
                               tazza_error *err) {
    if (targets->array.strings && targets->array.sample.count != 1)
        return tz_fail(err, TAZZA_BAD_SHAPE, "%s is %s; expected one name for each sample",
                       targets->label, cli_show_array(&targets->array).text);
    tz_arena *scratch = tz_arena_child(arena);
    tz_table numbers = {.arena = scratch};
    int64_t **number_of = TZ_NEW(scratch, int64_t *, targets->count);
    cli_names found = {0};
    for (int64_t i = 0; i < targets->count; i++) {
        const char *name = name_at(scratch, targets, i);
        if ((number_of[i] = tz_table_get(&numbers, name, strlen(name)))) continue;
        tz_table_put(&numbers, name, strlen(name), number_of[i] = TZ_NEW(scratch, int64_t, 1));
        TZ_PUSH(arena, found, tz_strdup(arena, name));
    }
    const int64_t most = class_count(task);
    if (most >= 0 && (int64_t)found.count > most)
        return tz_fail(err, TAZZA_BAD_SHAPE, "%s has %zu classes, but output \"%s\" is %s",
                       targets->label, found.count, task->output->name,
                       cli_show_port(task->output).text);
    cli_sort_names(&found);
    TZ_TRY(settle_names(task, targets, &found, err));
    for (const char **name = found.items; name < found.items + found.count; name++)
        *(int64_t *)tz_table_get(&numbers, *name, strlen(*name)) =
            find_class(&task->classes.names, *name);
    int64_t *indices = TZ_NEW(arena, int64_t, targets->count);
    for (int64_t i = 0; i < targets->count; i++) indices[i] = *number_of[i];
    targets->indices = indices;
    targets->reading = CLI_INDICES;
    tz_arena_release(scratch);
    return TAZZA_OK;
}

/* ---- Targets that are numbers ---- */

typedef struct survey {
    bool one_hot;
    double least, most;                     /* but for those that are ignored */
    int64_t least_at, most_at, fraction_at; /* samples; the last is -1 if all numbers are whole */
} survey;

static tazza_status survey_targets(tz_arena *arena, const cli_array *array, survey *out,
                                   tazza_error *err) {
    const int64_t width = array->sample.count, step = tz_max(BLOCK / width, 1);
    tz_arena *scratch = tz_arena_child(arena);
    const tz_data *block =
        tz_tensor_create(scratch, array->sample.dtype, 2, (int64_t[]){step, width});
    *out = (survey){width > 1, INFINITY, -INFINITY, .fraction_at = -1};
    for (int64_t row = 0; row < array->count; row++) {
        if (row % step == 0)
            TZ_TRY(cli_array_read(array, row, tz_min(step, array->count - row), block->data, err));
        double sum = 0;
        for (int64_t i = 0; i < width; i++) {
            const double value = tz_get_f64(block, row % step * width + i);
            if (!isfinite(value))
                return tz_fail(err, TAZZA_BAD_DATA, "%s: sample %" PRId64 " holds %s", array->label,
                               row, isnan(value) ? "NaN" : "an infinity");
            sum += value;
            out->one_hot &= value == 0 || value == 1;
            if (value != floor(value) && out->fraction_at < 0) out->fraction_at = row;
            if (value < out->least && value != TZ_IGNORED_CLASS)
                out->least = value, out->least_at = row;
            if (value > out->most) out->most = value, out->most_at = row;
        }
        out->one_hot &= sum == 1;
    }
    tz_arena_release(scratch);
    return TAZZA_OK;
}

static tazza_status check_indices(const cli_task *task, const cli_column *targets, const survey *s,
                                  tazza_error *err) {
    const int64_t classes = class_count(task);
    if (s->fraction_at >= 0)
        tz_fail(err, TAZZA_BAD_DATA, "sample %" PRId64 " holds a fraction", s->fraction_at);
    else if (s->least < 0)
        tz_fail(err, TAZZA_BAD_DATA, "sample %" PRId64 " holds %g", s->least_at, s->least);
    else if (classes >= 0 && s->most >= (double)classes)
        tz_fail(err, TAZZA_BAD_DATA, "sample %" PRId64 " holds %.15g", s->most_at, s->most);
    else
        return TAZZA_OK;
    tz_explain(err, ", but the classes of output \"%s\", %s, are numbered from 0",
               task->output->name, cli_show_port(task->output).text);
    if (classes >= 0) tz_explain(err, " to %" PRId64, classes - 1);
    return tz_blame(err, TAZZA_BAD_DATA, "%s", targets->label);
}

/* ---- Shapes ---- */

/* The output without its axis of classes, which is how indices go. */
static tazza_port index_port(tz_arena *arena, const tazza_port *output, int axis) {
    tazza_port port = *output;
    port.dtype = TAZZA_INT64;
    if (output->rank < 0) return port;
    int64_t *dims = TZ_NEW(arena, int64_t, output->rank);
    const char **names = TZ_NEW(arena, const char *, output->rank);
    port.rank = 0;
    for (int i = 0; i < output->rank; i++)
        if (i != axis) dims[port.rank] = output->dims[i], names[port.rank++] = output->dim_names[i];
    port.dims = dims;
    port.dim_names = names;
    return port;
}

/* The trainer's own choice, for a batch that has the first sample twice; for names, without one. */
static tazza_status find_class_axis(tz_arena *arena, cli_task *task, const cli_array *targets,
                                    tazza_error *err) {
    const tz_settings settings = {.how.class_axis = task->class_axis, .loss = TZ_CROSS_ENTROPY};
    tz_scores scores;
    TZ_TRY(tz_describe_scores(&settings, task->scores, &scores, err));
    const tz_data *batch = NULL;
    if (targets) {
        int64_t dims[TZ_MAX_RANK] = {scores.dims[0] = 2};
        memcpy(dims + 1, targets->sample.dims, (size_t)targets->sample.rank * sizeof *dims);
        batch = tz_tensor_create(arena, targets->sample.dtype, targets->sample.rank + 1, dims);
        TZ_TRY(cli_array_read(targets, 0, 1, batch->data, err));
        TZ_TRY(cli_array_read(targets, 0, 1, tz_element(batch, batch->count / 2), err));
    }
    if ((task->class_axis = tz_target_form_of(&scores, batch).axis)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_SHAPE,
                   "output \"%s\" is %s, but cross_entropy needs a score for each class",
                   task->output->name, cli_show_port(task->output).text);
}

static bool is_like_output(const cli_task *task, const cli_column *targets) {
    const tazza_port *output = task->output;
    tz_data shape;
    if (output->rank < 0) return tz_is_float(targets->array.sample.dtype);
    if (!cli_column_fits(targets, output, &shape)) return false;
    /* Whole numbers that fit only because the output's size is open are classes. */
    int64_t fixed_count;
    return tz_is_float(targets->array.sample.dtype) || targets->array.sample.rank == shape.rank ||
           tz_count_elements(shape.rank, output->dims + 1, &fixed_count);
}

static tazza_status refuse_shape(const cli_task *task, const cli_column *targets,
                                 tazza_error *err) {
    const bool named = targets->gallery.classes.count || targets->array.strings;
    tz_fail(err, TAZZA_BAD_SHAPE, "%s %s%s, but output \"%s\" is %s; ", targets->label,
            named ? "names a class for each sample" : "is ",
            named ? "" : cli_show_array(&targets->array).text, task->output->name,
            cli_show_port(task->output).text);
    tz_explain(err, "%s",
               named ? "expected a score for each class"
                     : "targets have its shape, or are classes and lack its axis of classes");
    return TAZZA_BAD_SHAPE;
}

static tazza_status bind_classes(tz_arena *arena, cli_task *task, cli_column *targets,
                                 const survey *s, tazza_error *err) {
    cli_column names = {.array.sample = tz_tensor_view(TAZZA_INT64, 0, NULL, NULL)};
    const cli_column *indices = s ? targets : &names;
    TZ_TRY(find_class_axis(arena, task, s ? &targets->array : NULL, err));
    const tazza_port port = index_port(arena, task->output, task->class_axis);
    if (!cli_column_fits(indices, &port, &targets->sample)) return refuse_shape(task, targets, err);
    const int64_t classes = class_count(task), named = (int64_t)task->classes.names.count;
    if (classes >= 0 && named > classes && task->classes.path)
        return tz_fail(err, TAZZA_BAD_SHAPE,
                       "%s names %" PRId64 " classes, but output \"%s\" is %s", task->classes.path,
                       named, port.name, cli_show_port(task->output).text);
    if (classes >= 0 && named != classes && !task->classes.path && !task->has_targets)
        task->classes.names.count = 0; /* they are another model's */
    if (!s) return bind_names(arena, task, targets, err);
    TZ_TRY(check_indices(task, targets, s, err));
    return cli_column_bind(arena, targets, "output", &port, NULL, err);
}

static tazza_status bind(tz_arena *arena, cli_task *task, cli_column *targets, tazza_error *err) {
    if (targets->gallery.classes.count || targets->array.strings) {
        if (task->aim == CLI_REGRESS)
            return tz_fail(err, TAZZA_BAD_TYPE, "%s names classes, but mse needs numbers",
                           targets->label);
        task->aim = CLI_CLASSIFY;
        return bind_classes(arena, task, targets, NULL, err);
    }
    survey s;
    TZ_TRY(survey_targets(arena, &targets->array, &s, err));
    const bool alike = is_like_output(task, targets);
    if (!task->aim) task->aim = alike && !s.one_hot ? CLI_REGRESS : CLI_CLASSIFY;
    if (task->aim == CLI_CLASSIFY && !alike) return bind_classes(arena, task, targets, &s, err);
    if (task->aim == CLI_CLASSIFY) TZ_TRY(find_class_axis(arena, task, &targets->array, err));
    return cli_column_bind(arena, targets, "output", task->output, NULL, err);
}

tazza_status cli_task_bind(tz_arena *arena, cli_task *task, cli_column *targets, tazza_error *err) {
    TZ_TRY(bind(arena, task, targets, err));
    task->has_targets = true;
    return TAZZA_OK;
}

cli_names cli_task_names(tz_arena *arena, const cli_task *task) {
    cli_names names = {0};
    const cli_names *known = &task->classes.names;
    const int64_t count = tz_max(class_count(task), (int64_t)known->count);
    for (int64_t i = 0; task->aim == CLI_CLASSIFY && known->count && i < count; i++)
        TZ_PUSH(arena, names, i < (int64_t)known->count ? known->items[i] : "unused");
    return names;
}

/* ---- Accuracy ---- */

static int64_t best_class(const tz_data *t, int64_t first, int64_t classes, int64_t stride) {
    int64_t best = 0;
    for (int64_t c = 1; c < classes; c++)
        if (tz_get_f64(t, first + c * stride) > tz_get_f64(t, first + best * stride)) best = c;
    return best;
}

void cli_task_mark(const cli_task *task, const tz_data *scores, const tz_data *targets,
                   int64_t rows, double *counted, double *right) {
    const int axis = task->class_axis + (task->class_axis < 0 ? scores->rank : 0);
    const int64_t classes = scores->dims[axis];
    const int64_t stride = tz_dims_product(scores->dims, axis + 1, scores->rank);
    const int64_t places = scores->count / classes / targets->dims[0] * rows;
    for (int64_t i = 0; i < places; i++) {
        const int64_t first = i / stride * classes * stride + i % stride;
        const int64_t wanted = targets->count == scores->count
                                   ? best_class(targets, first, classes, stride)
                                   : tz_get_i64(targets, i);
        *counted += wanted != TZ_IGNORED_CLASS;
        *right += wanted == best_class(scores, first, classes, stride);
    }
}
