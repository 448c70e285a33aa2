#include "train/step.h"

#include <string.h>

#include "ops/differentiate.h"
#include "passes/passes.h"
#include "train/batch.h"
#include "train/modes.h"
#include "train/update.h"

/* ---- Forward ---- */

static tz_value *find_tensor(const tz_graph *graph, const char *name) {
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!strcmp(graph->outputs.items[i].name, name)) return graph->outputs.items[i].value;
    for (size_t n = graph->nodes.count; n-- > 0;) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->output_count; i++)
            if (node->outputs[i] && node->outputs[i]->name && !strcmp(node->outputs[i]->name, name))
                return node->outputs[i];
    }
    return NULL;
}

static tazza_status keep_one_output(const tz_settings *settings, tz_graph *graph,
                                    tazza_error *err) {
    const char *name = settings->how.output;
    tz_value *value = name ? find_tensor(graph, name) : NULL;
    if (!name || value) {
        if (value) graph->outputs.items[0] = (tz_port){.name = name, .value = value};
        graph->outputs.count = 1;
        tz_graph_sweep(graph);
        return TAZZA_OK;
    }
    if (settings->loss == TZ_LOSS_IN_GRAPH)
        tz_fail(err, TAZZA_BAD_ARGUMENT,
                "the loss \"%s\" is unknown; expected \"cross_entropy\", \"mse\" or", name);
    else
        tz_fail(err, TAZZA_BAD_ARGUMENT, "the output \"%s\" is unknown; expected", name);
    tz_explain(err, " a tensor that the model computes, such as");
    for (size_t i = 0; i < graph->outputs.count; i++)
        tz_explain(err, "%s \"%s\"", i ? " or" : "", graph->outputs.items[i].name);
    return TAZZA_BAD_ARGUMENT;
}

/* It is simplified first, so that gradients are taken of what has been recognised. */
static tazza_status forward(tz_arena *arena, const tz_training *t, const tz_survey *survey,
                            bool learns, tz_builder *b, tazza_error *err) {
    tz_graph *graph = tz_graph_on_weights(arena, t);
    for (size_t i = 0; survey->inputs && i < t->input_count; i++)
        graph->inputs.items[i].declared = survey->inputs[i];
    TZ_TRY(keep_one_output(&t->settings, graph, err));
    if (learns)
        tz_set_step_mode(arena, t, graph);
    else
        TZ_TRY(tz_set_inference_mode(arena, graph, err));
    tz_interpreter *it = tz_interpreter_create(arena, err);
    *b = tz_builder_make(it, graph);
    tz_infer_inputs(it, graph, TZ_SYMBOLS_DISTINCT);
    TZ_TRY(tz_infer_graph(it, graph));
    return tz_simplify(it, graph, t->host->optimize, TZ_HALVES_AS_THEY_ARE);
}

/* ---- Loss and backward ---- */

static tz_value *emit_loss(tz_builder *b, const tz_training *t, tz_target_form form) {
    tz_value *target = NULL;
    if (t->settings.loss != TZ_LOSS_IN_GRAPH) {
        target = tz_value_create(b->arena, b->graph, NULL);
        target->fact = &tz_fact_any;
        TZ_PUSH(b->arena, b->graph->inputs, (tz_port){.name = "target", .value = target});
    }
    return tz_emit_loss(b, &t->settings, form, b->graph->outputs.items[0].value, target);
}

static tazza_status emit_learning(tz_builder *b, const tz_training *t, tz_value *loss) {
    tz_value **weights = TZ_NEW(b->arena, tz_value *, t->trained_count);
    tz_value **results = TZ_NEW(b->arena, tz_value *, t->written_count);
    for (size_t i = 0; i < t->trained_count; i++)
        weights[i] = b->graph->inputs.items[t->input_count + i].value;
    tz_emit_statistics(b, t, results);
    TZ_TRY(tz_differentiate(b, &loss, NULL, 1, weights, (int)t->trained_count, results));
    bool learns = false;
    for (size_t i = 0; i < t->trained_count; i++) learns |= results[i] != NULL;
    if (!learns)
        return tz_fail(b->err, TAZZA_BAD_ARGUMENT,
                       "\"%s\" has no gradient with respect to any weight that is trained",
                       b->graph->outputs.items[0].name);
    tz_emit_harvest(b, t, loss, results);
    b->graph->outputs.count = 0;
    return b->status;
}

/* Such as the labels of a loss in the graph that is not the one chosen. */
static void excuse_unused_inputs(tz_builder *b, size_t count) {
    for (size_t i = 0; i < count; i++) {
        tz_port *port = &b->graph->inputs.items[i];
        if (port->value->uses) continue;
        port->declared = NULL;
        port->fallback = tz_tensor_scalar(b->arena, TAZZA_FLOAT32, 0);
    }
}

tazza_status tz_step_graph(tz_arena *arena, const tz_training *t, const tz_survey *survey,
                           tz_graph_kind kind, tz_graph **out, tazza_error *err) {
    tz_builder b;
    TZ_TRY(forward(arena, t, survey, kind.purpose == TZ_TO_LEARN, &b, err));
    if (kind.is_wide && !tz_widen_batch(b.interpreter, b.graph, t->input_count, survey->batch))
        return TAZZA_UNSUPPORTED;
    tz_value *loss = kind.purpose == TZ_TO_PREDICT ? NULL : emit_loss(&b, t, kind.form);
    TZ_TRY(b.status);
    if (kind.purpose == TZ_TO_LEARN) TZ_TRY(emit_learning(&b, t, loss));
    if (kind.purpose == TZ_TO_JUDGE)
        TZ_PUSH(arena, b.graph->outputs, (tz_port){.name = "loss", .value = loss});
    tz_graph_sweep(*out = b.graph);
    excuse_unused_inputs(&b, t->input_count);
    return TAZZA_OK;
}

/* ---- Surveying ---- */

/* A first axis is taken for a batch if it has one row, or if the output has the same. */
static int64_t batch_of(const tz_training *t, const tz_scores *scores) {
    if (!t->input_count || !t->declared[0] || t->declared[0]->rank < 2) return 0;
    const int64_t rows = tz_fixed_rows(t->declared[0]);
    const bool agrees = scores->rank > 0 && scores->dims[0] == rows;
    return rows == 1 || agrees || t->settings.loss == TZ_LOSS_IN_GRAPH ? rows : 0;
}

static bool widens(tz_arena *arena, const tz_training *t, const tz_survey *survey, bool learns,
                   tz_graph **out) {
    tz_builder b;
    if (forward(arena, t, survey, learns, &b, TZ_NEW(arena, tazza_error, 1)) ||
        !tz_widen_batch(b.interpreter, b.graph, t->input_count, survey->batch))
        return false;
    *out = b.graph;
    return true;
}

static bool has_open_ranks(const tz_graph *graph) {
    for (size_t n = 0; !graph->failure && n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        for (int i = 0; i < node->input_count + node->output_count; i++) {
            const tz_value *x =
                i < node->input_count ? node->inputs[i] : node->outputs[i - node->input_count];
            if (x && (x->fact->kind == TZ_FACT_ANY ||
                      (x->fact->kind == TZ_FACT_TENSOR && x->fact->rank == TZ_UNKNOWN)))
                return true;
        }
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(node, g)); g++)
            if (has_open_ranks(inner)) return true;
    }
    return false;
}

tazza_status tz_survey_model(tz_arena *arena, const tz_training *t, tz_survey *survey,
                             tz_graph **graph, tazza_error *err) {
    tz_builder b;
    TZ_TRY(forward(arena, t, survey, false, &b, err));
    survey->has_open_ranks = has_open_ranks(*graph = b.graph);
    TZ_TRY(tz_describe_scores(&t->settings, b.graph->outputs.items, &survey->scores, err));
    survey->batch = batch_of(t, &survey->scores);
    tz_graph *unused;
    survey->widens = survey->batch && !survey->inputs && widens(arena, t, survey, true, &unused) &&
                     widens(arena, t, survey, false, graph);
    if (survey->widens) survey->scores.dims[0] = -1;
    tz_graph_kind usual = {TZ_TO_LEARN, {false, -1}, false};
    if (t->settings.loss == TZ_CROSS_ENTROPY) usual.form = tz_target_form_of(&survey->scores, NULL);
    return tz_step_graph(arena, t, survey, usual, &unused, err);
}
