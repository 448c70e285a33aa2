#include "quantize.h"

#include <math.h>
#include <string.h>
#include <sys/stat.h>

#include "api/model.h"
#include "models.h"
#include "passes/quantizer/quantizer.h"
#include "samples.h"
#include "text.h"

_Static_assert(TZ_QUANTIZE_DYNAMIC == 0 && TZ_QUANTIZE_STATIC == 1, "as --quantize lists them");

/* How far one output strays from the float model's, over all samples. */
typedef struct deviation {
    double worst, largest, noise, signal; /* the last two are sums of squares */
    size_t rows, same_top;                /* of scores */
    size_t exact, unequal;                /* elements that are not finite quantities */
    size_t reshaped;                      /* results of another shape */
} deviation;

typedef struct job {
    cli_call *call;
    tz_quantizer *quantizer;
    cli_samples samples;
    cli_runner *original, *probe, *quantized;
    deviation *deviations;
} job;

tazza_status cli_check_quantize_usage(cli_call *call) {
    const char *target = call->operands.items[1];
    const bool calibrates = cli_value(call, "--calibrate") != NULL;
    cli_recipe recipe = cli_default_recipe;
    int mode = -1;
    TZ_TRY(cli_choice(call, "--quantize", &mode));
    TZ_TRY(cli_recipe_from_flags(call, &recipe));
    if (!calibrates && call->operands.count > 2)
        return cli_wrong_usage(call, "unexpected argument \"%s\"", call->operands.items[2]);
    if (calibrates && mode < 0) return cli_wrong_usage(call, "--calibrate needs --quantize");
    if (!calibrates && mode == TZ_QUANTIZE_STATIC)
        return cli_wrong_usage(call,
                               "--quantize int8 needs typical inputs, as --calibrate FILE...; "
                               "--quantize dynamic needs none");
    /* If the output is forgotten, a calibration file takes its place. */
    if (calibrates && cli_exists(target) && !cli_has_suffix(target, ".onnx"))
        return cli_wrong_usage(call, "%s would be overwritten; put MODEL and OUT.onnx first",
                               target);
    return TAZZA_OK;
}

static cli_names calibration_operands(cli_call *call) {
    cli_names operands = cli_values(call, "--calibrate");
    for (size_t i = 2; i < call->operands.count; i++)
        TZ_PUSH(call->arena, operands, call->operands.items[i]);
    return operands;
}

static tazza_status observe(void *context) {
    job *j = context;
    TZ_TRY(cli_run_sample(&j->samples, j->probe));
    tz_quantizer_observe(j->quantizer, j->probe->outputs);
    return TAZZA_OK;
}

/* ---- The error ---- */

/* Scores have one row for each sample: any axes after the second are of size 1. */
static int64_t class_count(const tz_data *y) {
    const int64_t classes = y->rank > 1 && y->dims[0] ? y->count / y->dims[0] : y->count;
    const bool is_row = y->rank > 1 && y->dims[1] == classes;
    return tz_is_float(y->dtype) && is_row && classes > 1 ? classes : 0;
}

static int64_t top_class(const tz_data *y, int64_t first, int64_t classes) {
    int64_t top = first;
    for (int64_t i = first; i < first + classes; i++)
        if (tz_get_f64(y, i) > tz_get_f64(y, top)) top = i;
    return top;
}

/* Bytes are usually pixels, while wider integers are labels or counts. */
static bool is_quantity(tazza_dtype dtype) {
    return tz_is_float(dtype) || dtype == TAZZA_UINT8 || dtype == TAZZA_INT8;
}

static void compare(deviation *d, const tz_data *found, const tz_data *expected) {
    if (found->kind != expected->kind || found->count != expected->count ||
        (found->kind == TAZZA_TENSOR && !tz_same_shape(found, expected))) {
        d->reshaped++;
    } else if (found->kind != TAZZA_TENSOR) {
        for (int64_t i = 0; i < found->count; i++)
            compare(d, &tz_items(found)[i], &tz_items(expected)[i]);
    } else if (!is_quantity(found->dtype)) {
        for (int64_t i = 0; i < found->count; i++, d->exact++) {
            const tz_data a = tz_tensor_view(found->dtype, 0, found->dims, tz_element(found, i));
            const tz_data b = tz_tensor_view(found->dtype, 0, found->dims, tz_element(expected, i));
            d->unequal += !tz_data_equal(&a, &b);
        }
    } else {
        for (int64_t i = 0; i < found->count; i++) {
            const double a = tz_get_f64(found, i), b = tz_get_f64(expected, i);
            if (!isfinite(a) || !isfinite(b)) {
                d->exact++, d->unequal += a != b && !(isnan(a) && isnan(b));
                continue;
            }
            d->worst = fmax(d->worst, fabs(a - b)), d->largest = fmax(d->largest, fabs(b));
            d->noise += (a - b) * (a - b), d->signal += b * b;
        }
        const int64_t classes = class_count(found);
        for (int64_t at = 0; classes && at < found->count; at += classes, d->rows++)
            d->same_top += top_class(found, at, classes) == top_class(expected, at, classes);
    }
}

static tazza_status compare_sample(void *context) {
    job *j = context;
    TZ_TRY(cli_run_sample(&j->samples, j->original));
    TZ_TRY(cli_run_sample(&j->samples, j->quantized));
    for (size_t i = 0; i < j->original->output_count; i++)
        compare(&j->deviations[i], j->quantized->outputs[i], j->original->outputs[i]);
    return TAZZA_OK;
}

/* ---- The report ---- */

static double file_size(const char *path) {
    struct stat info;
    return path && !stat(path, &info) ? (double)info.st_size : 0;
}

/* A model's weights may lie in files that only its reader knows of. */
static double model_size(const char *path, const char *weights, tz_graph *graph) {
    double bytes = 0;
    tz_graph_count_uses(graph);
    for (size_t n = 0; !weights && n < graph->nodes.count; n++)
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++) {
            const tz_value *value = graph->nodes.items[n]->inputs[i];
            const tz_data *data = value ? value->constant : NULL;
            if (data && data->storage && data->storage->mapped)
                bytes += (double)tz_bytes(data) / value->uses;
        }
    const double own = file_size(path);
    return own + (bytes > own ? bytes : file_size(weights));
}

static void print_layers(const tz_quantizer *q) {
    const char *lead = "quantised  ";
    for (size_t i = 0; i < q->tallies.count; i++) {
        const tz_tally *tally = &q->tallies.items[i];
        if (tally->reason) continue;
        printf("%s%zu %s", lead, tally->count, tally->op);
        lead = ", ";
    }
    printf("\n");
    for (size_t i = 0; i < q->tallies.count; i++) {
        const tz_tally *tally = &q->tallies.items[i];
        if (tally->reason)
            printf("left       %zu %s: %s\n", tally->count, tally->op, tally->reason);
    }
}

static void print_deviation(const char *name, const deviation *d) {
    tz_label line = {0};
    if (d->signal > 0) tz_label_add(&line, ", %.2f%% RMS", 100 * sqrt(d->noise / d->signal));
    if (d->signal > 0 || !d->exact)
        tz_label_add(&line, ", at most %.3g in values up to %.3g", d->worst, d->largest);
    if (d->rows) tz_label_add(&line, ", same top-1 in %zu of %zu", d->same_top, d->rows);
    if (d->exact)
        tz_label_add(&line, ", %zu of %zu %s differ", d->unequal, d->exact,
                     d->signal > 0 ? "other values" : "values");
    if (d->reshaped) tz_label_add(&line, ", another shape in %zu runs", d->reshaped);
    printf("  %s:%s\n", name, line.text + 1);
}

static void print_errors(const job *j) {
    const size_t files = j->samples.files.count ? j->samples.files.count : j->samples.named.count;
    if (j->samples.is_seeded)
        printf("error      on seeded random inputs; --calibrate FILE... measures it on yours\n");
    else
        printf("error      on %zu calibration file%s\n", files, cli_plural(files));
    for (size_t i = 0; i < j->original->output_count; i++)
        print_deviation(tazza_session_output(j->original->session, i)->name, &j->deviations[i]);
}

static tazza_status calibrate(job *j, const char *path) {
    const tz_quantizer *q = j->quantizer;
    tz_arena *arena = tz_arena_child(j->call->arena);
    TZ_TRY(cli_compile_runner(j->call, arena, q->probe, path, &j->probe));
    TZ_TRY(cli_each_sample(&j->samples, observe, j));
    tz_arena_release(arena);
    if (q->skipped_values)
        cli_note("warning: calibration met NaN or infinity, which the ranges leave out");
    return TAZZA_OK;
}

tazza_status cli_quantize(cli_call *call, tz_document document) {
    const char *path = call->operands.items[0], *target = call->operands.items[1];
    tazza_error *err = call->err;
    const double before = model_size(path, call->options.weights, document.graph);
    const cli_names operands = calibration_operands(call);
    job j = {.call = call};
    int mode = 0;
    TZ_TRY(cli_choice(call, "--quantize", &mode));
    tazza_status status =
        tz_quantizer_create(call->arena, document.graph, (tz_quantization)mode, &j.quantizer, err);
    TZ_TRY(tz_blame(err, status, "%s", path));
    TZ_TRY(cli_compile_runner(call, call->arena, document.graph, path, &j.original));
    TZ_TRY(cli_find_samples(call, j.original, &operands, &j.samples));
    if (j.quantizer->probe) TZ_TRY(calibrate(&j, path));
    TZ_TRY(tz_quantizer_finish(j.quantizer, &document.graph));
    if (j.quantizer->empty_ranges)
        cli_note("warning: %zu tensor%s held only zeros in calibration; are the files typical?",
                 j.quantizer->empty_ranges, cli_plural(j.quantizer->empty_ranges));
    TZ_TRY(tz_model_infer(call->arena, document.graph, err));

    TZ_TRY(cli_compile_runner(call, call->arena, document.graph, target, &j.quantized));
    j.deviations = TZ_NEW(call->arena, deviation, j.original->output_count);
    const tazza_status unmeasured = cli_each_sample(&j.samples, compare_sample, &j);
    if (unmeasured && !j.samples.is_seeded) return unmeasured;
    if (unmeasured) cli_note("the model does not run on made-up inputs: %s", err->message);

    TZ_TRY(tz_write_onnx(call->arena, &document, target, err));
    if (err->message[0]) cli_note("warning: %s", err->message);
    const double after = file_size(target);
    const double beside = file_size(tz_format(call->arena, "%s.data", target));
    printf("size       %s -> %s\n", cli_show_bytes((int64_t)before).text,
           cli_show_bytes((int64_t)(after + (beside > INT32_MAX / 2 ? beside : 0))).text);
    print_layers(j.quantizer);
    if (unmeasured)
        printf("error      not measured; give inputs with --calibrate FILE...\n");
    else
        print_errors(&j);
    return TAZZA_OK;
}
