#include "trial.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "tazza/observer.h"

/* Keeps sums of this many terms near 1, which is also what a clamp leaves of them. */
static void scale(const tz_data *t, double terms) {
    for (int64_t i = 0; i < t->count; i++) tz_set_f64(t, i, tz_get_f64(t, i) * 3 / sqrt(terms));
}

static void draw(dice *d, const tz_data *t) {
    fill_randomly(t, &d->seed);
    const bool is_code = t->dtype == TAZZA_INT8 || t->dtype == TAZZA_UINT8 ||
                         t->dtype == TAZZA_INT16 || t->dtype == TAZZA_INT4 ||
                         t->dtype == TAZZA_UINT4;
    for (int64_t i = 0; is_code && i < t->count; i++) tz_set_i64(t, i, roll(d, 0, UINT16_MAX));
}

static void round_to_bfloat16(const tz_data *t) {
    for (int64_t i = 0; t->dtype == TAZZA_FLOAT32 && i < t->count; i++)
        ((uint32_t *)t->data)[i] &= 0xFFFF0000;
}

static void draw_weights(dice *d, const tz_value *value) {
    const tz_data *w = value->constant;
    if (!isupper(value->name[0])) draw(d, w); /* a capital keeps the values in the text */
    if (value->name[0] == 'w' && (!value->name[1] || isdigit(value->name[1])))
        scale(w, (double)tz_dims_product(w->dims, 1, w->rank));
    if (d->bfloat16) round_to_bfloat16(w);
}

static void note_kernel(void *context, const tazza_span *span) {
    if (span->kind == TAZZA_SPAN_STEP) tz_text_add(context, " %s:%s ", span->backend, span->kernel);
}

static tazza_session *open_session(const trial *t, tazza_options options) {
    tazza_session *session = NULL;
    tazza_error err;
    if (session_try(t->graph, options, &session, &err)) fail_msg("%s: %s", t->text, err.message);
    return session;
}

static void run(trial *t, const tazza_session *session, tazza_value **outputs) {
    tazza_error err;
    if (tazza_session_run(session, t->inputs, t->graph->inputs.count, outputs,
                          t->graph->outputs.count, &err))
        fail_msg("%s: %s", t->text, err.message);
}

static void free_results(void *argument) {
    trial *t = argument;
    for (size_t i = 0; i < MOST_PORTS; i++) tazza_value_free(t->want[i]);
}

trial *trial_draw(dice *d, const char *text, bool product) {
    trial *t = TZ_NEW(d->arena, trial, 1);
    *t = (trial){text, inferred_sketch(d->arena, text, NULL), .kernels.arena = d->arena};
    const tz_graph *graph = t->graph;
    tz_text_add(&t->kernels, " ");
    for (size_t n = 0; n < graph->nodes.count; n++) {
        for (int i = 0; i < graph->nodes.items[n]->input_count; i++) {
            const tz_value *input = graph->nodes.items[n]->inputs[i];
            if (input && input->constant && input->name) draw_weights(d, input);
        }
    }
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *fact = graph->inputs.items[i].declared;
        int64_t dims[TZ_MAX_RANK];
        assert_true(tz_fact_is_static(fact, dims));
        draw(d, t->inputs[i] = tz_tensor_create(d->arena, fact->dtype, fact->rank, dims));
        if (product && i == 0 && fact->rank)
            scale(t->inputs[i], (double)tz_max(dims[fact->rank - 1], dims[0]));
        if (d->bfloat16) round_to_bfloat16(t->inputs[i]);
    }
    tz_arena_defer(d->arena, free_results, t);
    tazza_session *session =
        open_session(t, (tazza_options){.backends = "ref", .skip_optimization = 1});
    run(t, session, t->want);
    tazza_session_free(session);
    return t;
}

void trial_check_session(trial *t, const tazza_session *session, const char *where) {
    tazza_value *got[MOST_PORTS] = {0};
    run(t, session, got);
    for (size_t i = 0; i < t->graph->outputs.count; i++) {
        if (!t->unchecked)
            expect_close(got[i], t->want[i], tz_is_float(t->want[i]->dtype) ? 2e-5 : 0,
                         tz_format(t->kernels.arena, "%s %s", t->text, where));
        t->latest[i] = tz_data_copy(t->kernels.arena, got[i]);
        tazza_value_free(got[i]);
    }
}

void trial_check(trial *t, tazza_options options, const char *where) {
    tazza_session *session = open_session(t, options);
    const tazza_observer observer = {.stop = note_kernel, .context = &t->kernels};
    tazza_error err;
    expect_ok(tazza_session_attach(session, &observer, &err), &err);
    trial_check_session(t, session, where);
    tazza_session_free(session);
}
