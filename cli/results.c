#include "results.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "formats/tensors/tensors.h"
#include "text.h"

enum { SHOWN_ELEMENTS = 10, SHOWN_ITEMS = 3, SHOWN_ROWS = 32 };

/* ---- Summaries ---- */

static void print_range(FILE *to, const tz_data *tensor) {
    int64_t least = -1, most = -1, nans = 0;
    double low = 0, high = 0, sum = 0;
    for (int64_t i = 0; i < tensor->count; i++) {
        double value = tz_get_f64(tensor, i);
        nans += isnan(value) != 0;
        if (isnan(value)) continue;
        sum += value;
        if (least < 0 || value < low) least = i, low = value;
        if (most < 0 || value > high) most = i, high = value;
    }
    if (least >= 0)
        fprintf(to, "  min %s  max %s  mean %.4g", cli_show_element(tensor, least).text,
                cli_show_element(tensor, most).text, sum / (double)(tensor->count - nans));
    if (nans) fprintf(to, "  %" PRId64 " NaN", nans);
}

/* `keys` is NULL, or those of a map. */
static void print_elements(FILE *to, const tz_data *tensor, const tz_data *keys) {
    fprintf(to, "  %c", keys ? '{' : '[');
    for (int64_t i = 0; i < tz_min(tensor->count, SHOWN_ELEMENTS); i++) {
        if (i > 0) fputs(", ", to);
        if (keys) fprintf(to, "%s: ", cli_show_element(keys, i).text);
        fputs(cli_show_element(tensor, i).text, to);
    }
    fprintf(to, "%s%c", tensor->count > SHOWN_ELEMENTS ? ", ..." : "", keys ? '}' : ']');
}

static void print_value(FILE *to, const tz_data *value) {
    fputs(tz_show_data(value).text, to);
    tz_dtype_class class_ = tz_dtype(value->dtype)->class_;
    bool ordered = class_ != TZ_CLASS_STRING && class_ != TZ_CLASS_COMPLEX;
    const tz_data *items = tz_items(value);
    if (value->kind == TAZZA_TENSOR && ordered && value->count > SHOWN_ELEMENTS)
        print_range(to, value);
    else if (value->kind == TAZZA_TENSOR)
        print_elements(to, value, NULL);
    else if (value->kind == TAZZA_MAP && items[1].kind == TAZZA_TENSOR &&
             items[1].count == items[0].count)
        print_elements(to, &items[1], &items[0]);
    fputc('\n', to);
}

static void print_summary(FILE *to, const char *indent, const char *name, const tz_data *value) {
    fprintf(to, "%s%s: ", indent, name);
    print_value(to, value);
    if (value->kind != TAZZA_LIST) return;
    for (int64_t i = 0; i < tz_min(value->count, SHOWN_ITEMS); i++) {
        fprintf(to, "%s  %" PRId64 ": ", indent, i);
        print_value(to, &tz_items(value)[i]);
    }
    if (value->count > SHOWN_ITEMS) fprintf(to, "%s  ...\n", indent);
}

/* ---- Classes ---- */

typedef struct score {
    double value;
    int64_t index;
} score;

/* The size of the last axis, but for the ones that pooling leaves: [N,C,1,1]. 0 if not scores. */
static int64_t class_count(const tz_data *t) {
    bool quantised = t->dtype == TAZZA_UINT8 || t->dtype == TAZZA_INT8 || t->dtype == TAZZA_INT16;
    if (t->kind != TAZZA_TENSOR || t->rank == 0 || t->count == 0) return 0;
    if (!tz_is_float(t->dtype) && !quantised) return 0;
    return t->dims[t->rank == 4 && t->dims[2] == 1 && t->dims[3] == 1 ? 1 : t->rank - 1];
}

/* Scores that a softmax made add up to one. Those of a sigmoid do not, but it would be too great
 * a coincidence for many logits to lie between 0 and 1. */
static bool are_probabilities(const tz_data *scores, int64_t classes, const char *name) {
    enum { MANY = 8 };
    double slack = tazza_dtype_size(scores->dtype) < 4 ? 1e-2 : 1e-3, sum = 0;
    bool normalised = true;
    for (int64_t i = 0; i < scores->count; i++) {
        double value = tz_get_f64(scores, i);
        if (value < 0 || value > 1 + slack) return false;
        sum += value;
        if ((i + 1) % classes) continue;
        normalised = normalised && fabs(sum - 1) <= slack;
        sum = 0;
    }
    return normalised || ((classes >= MANY || classes == 1) && !strcasestr(name, "logit"));
}

static int best_first(const void *first, const void *second) {
    const score *a = first, *b = second;
    if (a->value != b->value) return a->value < b->value ? 1 : -1;
    return (a->index > b->index) - (a->index < b->index);
}

/* `row` is sorted. */
static void logits_to_probabilities(score *row, int64_t classes, bool independent) {
    double best = row[0].value, sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        double logit = row[i].value;
        row[i].value = independent ? 1 / (1 + exp(-logit)) : logit == best ? 1 : exp(logit - best);
        sum += row[i].value;
    }
    for (int64_t i = 0; i < classes && !independent; i++) row[i].value /= sum;
}

/* The real numbers that the codes of a quantised output stand for. */
static const tz_data *real_scores(tz_arena *arena, const tz_data *output, const tazza_port *port) {
    if (!port->scale) return output;
    tz_data *real = tz_tensor_create(arena, TAZZA_FLOAT32, output->rank, output->dims);
    for (int64_t i = 0; i < real->count; i++)
        tz_set_f64(real, i, (tz_get_f64(output, i) - port->zero_point) * port->scale);
    return real;
}

/* Codes that run from 0 to 1 are a softmax's or a sigmoid's, though rounding spoils their sum. */
static bool spans_probabilities(const tazza_port *port) {
    return port->zero_point == tz_dtype_lowest(port->dtype) &&
           fabs((tz_dtype_highest(port->dtype) - port->zero_point) * port->scale - 1) < 0.01;
}

static void print_classes(tz_arena *arena, const tz_data *scores, int64_t classes,
                          const tazza_port *port, const cli_view *view, const char *const *names) {
    FILE *to = view->stream;
    scores = real_scores(arena, scores, port);
    int64_t rows = scores->count / classes;
    bool real = tz_is_float(scores->dtype);
    bool logits =
        real && !spans_probabilities(port) && !are_probabilities(scores, classes, port->name);
    score *row = TZ_NEW(arena, score, classes);
    for (int64_t r = 0; r < tz_min(rows, SHOWN_ROWS); r++) {
        for (int64_t i = 0; i < classes; i++)
            row[i] = (score){tz_get_f64(scores, r * classes + i), i};
        qsort(row, (size_t)classes, sizeof *row, best_first);
        if (logits) logits_to_probabilities(row, classes, view->labels.independent || classes == 1);
        if (rows > 1) fprintf(to, "%srow %" PRId64 "\n", view->indent, r);
        for (int64_t i = 0; i < tz_min(classes, view->top); i++) {
            fputs(view->indent, to);
            if (real)
                fprintf(to, "%6.2f%%  ", 100 * row[i].value);
            else
                fprintf(to, "%7.0f  ", row[i].value);
            if (names)
                fprintf(to, "%s (%" PRId64 ")\n", cli_printable(arena, names[row[i].index]),
                        row[i].index);
            else
                fprintf(to, "class %" PRId64 "\n", row[i].index);
        }
    }
    if (rows > SHOWN_ROWS)
        fprintf(to, "%s... and %" PRId64 " more; -o DIR saves all\n", view->indent,
                rows - SHOWN_ROWS);
}

static bool has_nan(const tz_data *tensor) {
    for (int64_t i = 0; i < tensor->count; i++)
        if (isnan(tz_get_f64(tensor, i))) return true;
    return false;
}

static bool labels_fit(const cli_labels *labels, const tz_data *output) {
    return labels->names.count > 0 && class_count(output) == (int64_t)labels->names.count;
}

static tazza_status refuse_labels(const cli_runner *runner, const cli_labels *labels,
                                  tazza_error *err) {
    tz_fail(err, TAZZA_BAD_SHAPE,
            "%s has %zu label%s, but no output has as many scores:", labels->path,
            labels->names.count, cli_plural(labels->names.count));
    for (size_t i = 0; i < runner->output_count; i++)
        tz_explain(err, "%s \"%s\" is %s", i ? "," : "",
                   tazza_session_output(runner->session, i)->name,
                   tz_show_data(runner->outputs[i]).text);
    return TAZZA_BAD_SHAPE;
}

tazza_status cli_print_results(tz_arena *arena, const cli_runner *runner, const cli_view *view,
                               tazza_error *err) {
    const cli_labels *labels = &view->labels;
    bool any_fits = false;
    for (size_t i = 0; i < runner->output_count; i++)
        any_fits = any_fits || labels_fit(labels, runner->outputs[i]);
    if (labels->path && !any_fits) return refuse_labels(runner, labels, err);

    bool guessing = view->wants_classes && !any_fits;
    for (size_t i = 0; i < runner->output_count; i++) {
        const tz_data *output = runner->outputs[i];
        const tazza_port *port = tazza_session_output(runner->session, i);
        int64_t classes = class_count(output);
        bool named = labels_fit(labels, output);
        bool guessed = guessing && classes > 1 && (output->rank <= 2 || output->count == classes);
        bool ranked = classes > 0 && (named || guessed) && !has_nan(output);
        if (!ranked || !named || runner->output_count > 1)
            print_summary(view->stream, view->indent, cli_printable(arena, port->name), output);
        if (ranked)
            print_classes(arena, output, classes, port, view, named ? labels->names.items : NULL);
        guessing = guessing && !guessed;
    }
    return TAZZA_OK;
}

/* ---- Files ---- */

/* The engine limits how deep containers nest. */
static tazza_status save_value(tz_arena *arena, const tz_data *value, const char *stem,
                               tazza_error *err) {
    if (value->kind == TAZZA_TENSOR)
        return tz_write_npy(arena, value, tz_format(arena, "%s.npy", stem), err);
    for (int64_t i = 0; i < value->count; i++)
        TZ_TRY(
            save_value(arena, &tz_items(value)[i], tz_format(arena, "%s.%" PRId64, stem, i), err));
    return TAZZA_OK;
}

tazza_status cli_save_results(tz_arena *arena, const cli_runner *runner, const char *folder,
                              tazza_error *err) {
    TZ_TRY(cli_make_folder(arena, folder, err));
    for (size_t i = 0; i < runner->output_count; i++)
        TZ_TRY(save_value(arena, runner->outputs[i],
                          cli_join(arena, folder, tz_format(arena, "%zu", i)), err));
    return TAZZA_OK;
}
