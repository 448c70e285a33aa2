/* Compiling a trainer's graphs, and keeping them. */
#include "runtime/call/ports.h"
#include "train/batch.h"
#include "train/trainer.h"

typedef struct tz_routine {
    tazza_session session;
    tz_graph_kind kind;
    struct tz_routine *next;
} tz_routine;

/* What is being made, so that it can be freed if that fails. */
typedef struct making {
    tazza_trainer *trainer;
    tazza_error *err;
    tz_graph_kind kind;
    tz_routine *routine;
    const tz_fact **inputs;
    tz_fitting *fitting;
    tz_graph *graph;
} making;

static void routine_free(tz_routine *routine) {
    if (routine) tz_session_free_in(&routine->session, routine, sizeof *routine);
}

void tz_fittings_free(tz_fitting *fitting) {
    for (tz_fitting *next; fitting; fitting = next) {
        next = fitting->next;
        for (tz_routine *routine = fitting->routines, *later; routine; routine = later) {
            later = routine->next;
            routine_free(routine);
        }
        const tazza_allocator allocator = fitting->arena.allocator;
        tz_arena_release(&fitting->arena);
        tz_release(&allocator, fitting, sizeof *fitting);
    }
}

/* ---- Routines ---- */

static tazza_status compile(void *argument) {
    making *m = argument;
    tazza_trainer *trainer = m->trainer;
    const tazza_session *base = &trainer->base;
    m->routine = tz_allocate(&base->arena.allocator, sizeof *m->routine);
    *m->routine = (tz_routine){tz_session_like(base, &base->arena.allocator), m->kind,
                               trainer->fittings->routines};
    tazza_session *session = &m->routine->session;
    session->work = &trainer->work;
    tz_arena *scratch = tz_arena_child(&session->arena);
    TZ_TRY(tz_step_graph(scratch, &trainer->training, &trainer->fittings->survey, m->kind,
                         &m->graph, m->err));
    session->inputs = tz_ports_describe(&session->arena, m->graph, false);
    session->outputs = tz_ports_describe(&session->arena, m->graph, true);
    TZ_TRY(tz_session_compile(session, m->graph, m->err));
    tz_arena_release(scratch);
    return TAZZA_OK;
}

static bool same_kind(tz_graph_kind a, tz_graph_kind b) {
    return a.purpose == b.purpose && a.is_wide == b.is_wide &&
           a.form.has_indices == b.form.has_indices && a.form.axis == b.form.axis;
}

tazza_status tz_find_routine(tazza_trainer *trainer, tz_graph_kind kind, const tazza_session **out,
                             tazza_error *err) {
    making m = {trainer, err, kind, .routine = trainer->fittings->routines};
    while (m.routine && !same_kind(m.routine->kind, kind)) m.routine = m.routine->next;
    if (!m.routine) {
        const tazza_status status = tz_guard(compile, &m, err);
        if (status) routine_free(m.routine);
        TZ_TRY(status);
        trainer->fittings->routines = m.routine;
    }
    *out = &m.routine->session;
    return TAZZA_OK;
}

/* ---- Fittings ---- */

static tz_fitting *fitting_create(const tazza_allocator *allocator) {
    tz_fitting *fitting = tz_allocate(allocator, sizeof *fitting);
    *fitting = (tz_fitting){.arena = tz_arena_make(allocator)};
    return fitting;
}

static tazza_port with_open_rows(tz_arena *arena, tazza_port port) {
    int64_t *dims = tz_arena_copy(arena, port.dims, (size_t)port.rank, sizeof *dims);
    dims[0] = -1;
    port.dims = dims;
    return port;
}

static void describe_ports(tazza_trainer *trainer, const tz_survey *survey, const tz_graph *model,
                           const tz_graph *surveyed) {
    tz_arena *arena = &trainer->base.arena;
    const tz_training *t = &trainer->training;
    tazza_port *inputs = (tazza_port *)tz_ports_describe(arena, model, false);
    tazza_port *output = (tazza_port *)tz_ports_describe(arena, surveyed ? surveyed : model, true);
    const bool takes_any = survey->widens || survey->batch == 1;
    for (size_t i = 0; takes_any && i < t->input_count; i++)
        if (tz_fixed_rows(t->declared[i]) == survey->batch)
            inputs[i] = with_open_rows(arena, inputs[i]);
    if (takes_any && output->rank > 0) *output = with_open_rows(arena, *output);
    trainer->inputs = inputs;
    trainer->output = output;
}

static bool is_open(const tz_fact *declared) {
    return !declared || declared->kind == TZ_FACT_ANY ||
           (declared->kind == TZ_FACT_TENSOR &&
            (!declared->dtype || !tz_fact_is_static(declared, NULL)));
}

tazza_status tz_fit_model(tazza_trainer *trainer, const tz_graph *model, tazza_error *err) {
    const tz_training *t = &trainer->training;
    tz_survey *survey = &(trainer->fittings = fitting_create(&t->arena->allocator))->survey;
    tz_graph *graph = NULL;
    const tazza_status status = tz_survey_model(trainer->scratch, t, survey, &graph, err);
    const bool lacks_ranks = status == TAZZA_UNSUPPORTED ? !graph || survey->has_open_ranks
                             : status == TAZZA_BAD_TYPE
                                 ? survey->has_open_ranks
                                 : !status && survey->scores.rank == TZ_UNKNOWN;
    for (size_t i = 0; lacks_ranks && i < t->input_count; i++)
        trainer->needs_sizes |= is_open(t->declared[i]);
    if (!trainer->needs_sizes) TZ_TRY(status);
    describe_ports(trainer, survey, model, graph);
    if (!trainer->needs_sizes) return TAZZA_OK;
    tz_fittings_free(trainer->fittings);
    trainer->fittings = NULL;
    return TAZZA_OK;
}

/* What is declared, with what that leaves open taken from a tensor. The run refuses a misfit. */
static const tz_fact *pinned(tz_arena *arena, const tz_fact *declared, const tazza_value *given) {
    if (!is_open(declared) || !given || given->kind != TAZZA_TENSOR)
        return declared ? declared : &tz_fact_any;
    const bool has_rank = declared && declared->kind == TZ_FACT_TENSOR && declared->rank >= 0;
    if (has_rank && declared->rank != given->rank) return declared;
    tz_dim dims[TZ_MAX_RANK];
    for (int axis = 0; axis < given->rank; axis++)
        dims[axis] =
            has_rank && tz_dim_is_const(declared->dims[axis]) && declared->dims[axis].value >= 0
                ? declared->dims[axis]
                : tz_dim_of(given->dims[axis]);
    return tz_fact_tensor(arena, declared && declared->dtype ? declared->dtype : given->dtype,
                          given->rank, dims);
}

static bool fits(const making *m, const tz_fitting *fitting) {
    for (size_t i = 0; i < m->trainer->training.input_count; i++)
        if (!tz_fact_equal(m->inputs[i], fitting->survey.inputs[i])) return false;
    return true;
}

static tazza_status fit(void *argument) {
    making *m = argument;
    const tz_training *t = &m->trainer->training;
    tz_arena *arena = &(m->fitting = fitting_create(&t->arena->allocator))->arena;
    const tz_fact **inputs = TZ_NEW(arena, const tz_fact *, t->input_count);
    for (size_t i = 0; i < t->input_count; i++) inputs[i] = tz_fact_clone(arena, m->inputs[i]);
    m->fitting->survey.inputs = inputs;
    tz_arena *scratch = tz_arena_child(arena);
    TZ_TRY(tz_survey_model(scratch, t, &m->fitting->survey, &m->graph, m->err));
    tz_arena_release(scratch);
    return TAZZA_OK;
}

/* Inputs that could not be pinned are the likelier cause of a survey's failure. */
static tazza_status blame_inputs(const making *m, tazza_value *const *inputs, tazza_status status) {
    const tz_training *t = &m->trainer->training;
    if (status == TAZZA_NO_MEMORY || status == TAZZA_CANCELLED) return status;
    for (size_t i = 0; i < t->input_count; i++) {
        const char *name = m->trainer->inputs[i].name;
        if (!is_open(m->inputs[i])) continue;
        if (!inputs[i]) return tz_fail(m->err, TAZZA_BAD_ARGUMENT, "missing input \"%s\"", name);
        return tz_fail(m->err, TAZZA_BAD_SHAPE,
                       "input \"%s\" has the wrong shape: found %s, expected %s", name,
                       tz_show_data(inputs[i]).text, tz_show(m->inputs[i]).text);
    }
    return status;
}

tazza_status tz_fit_batch(tazza_trainer *trainer, tazza_value *const *inputs, tazza_error *err) {
    const tz_training *t = &trainer->training;
    making m = {trainer, err, .inputs = TZ_NEW(trainer->scratch, const tz_fact *, t->input_count)};
    for (size_t i = 0; i < t->input_count; i++)
        m.inputs[i] = pinned(trainer->scratch, t->declared[i], inputs[i]);
    tz_fitting **link = &trainer->fittings;
    for (int kept = 1; *link && !fits(&m, *link) && kept < trainer->base.plan_cache_size; kept++)
        link = &(*link)->next;
    if (*link && fits(&m, *link)) {
        m.fitting = *link;
        *link = m.fitting->next;
    } else {
        const tazza_status status = tz_guard(fit, &m, err);
        tz_fittings_free(status ? m.fitting : *link);
        if (status) return blame_inputs(&m, inputs, status);
        *link = NULL;
    }
    m.fitting->next = trainer->fittings;
    trainer->fittings = m.fitting;
    return TAZZA_OK;
}
