#include "formats/caffe2/model.h"

#include <string.h>

#include "formats/caffe2/guess.h"
#include "infer/infer.h"

typedef struct making {
    const tz_c2_model *model;
    tz_arena *arena;
    const tz_fact *const *given;
    tz_c2_port *ports; /* the inputs, and then the weights */
    bool guessed;      /* anything at all */
    bool settled;
} making;

static void list_ports(making *m) {
    const tz_c2_model *model = m->model;
    m->ports = TZ_NEW(m->arena, tz_c2_port, model->inputs.count + model->weights.count);
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tz_c2_input *input = &model->inputs.items[i];
        const tz_fact *fact = m->given ? m->given[i] : NULL;
        if (input->fallback && (!fact || !fact->dtype))
            fact =
                tz_fact_tensor(m->arena, input->fallback->dtype,
                               fact ? fact->rank : input->fallback->rank, fact ? fact->dims : NULL);
        m->ports[i] = (tz_c2_port){.name = input->name, .fact = fact};
        m->guessed |= !fact || !fact->dtype;
    }
    for (size_t i = 0; i < model->weights.count; i++)
        m->ports[model->inputs.count + i] = model->weights.items[i];
}

/* A default that the graph was not made for cannot be used. */
static void set_defaults(const making *m, tz_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        tz_port *port = &graph->inputs.items[i];
        const tz_data *fallback = m->model->inputs.items[i].fallback;
        if (fallback && fallback->dtype == port->declared->dtype &&
            fallback->rank == port->declared->rank)
            port->fallback = fallback;
    }
}

static tazza_status try_once(making *m, int attempt, tz_graph **out, tazza_error *err) {
    const tz_c2_model *model = m->model;
    list_ports(m);
    tz_c2_request request = {.ops = model->net.ops.items,
                             .op_count = model->net.ops.count,
                             .device = model->net.device,
                             .inputs = m->ports,
                             .input_count = model->inputs.count + model->weights.count,
                             .outputs = TZ_NEW(m->arena, tz_c2_port, model->outputs.count),
                             .output_count = model->outputs.count};
    for (size_t i = 0; i < model->outputs.count; i++)
        request.outputs[i].name = model->outputs.items[i];
    tz_arena *scratch = tz_arena_child(m->arena);
    tazza_status status =
        tz_c2_guess_inputs(m->arena, scratch, &request, m->ports, attempt, &m->settled, err);
    tz_arena_release(scratch);
    TZ_TRY(status);
    TZ_TRY(tz_c2_translate(m->arena, &request, out, err));
    tz_graph *graph = *out;
    graph->name = model->net.name;
    set_defaults(m, graph);
    for (size_t i = 0; i < model->outputs.count; i++) {
        graph->outputs.items[i].scale = request.outputs[i].int8.scale;
        graph->outputs.items[i].zero_point = request.outputs[i].int8.zero_point;
    }
    /* Only a pass over the whole graph learns that sizes are equal, which may show a clash. */
    tz_interpreter *interpreter = tz_interpreter_create(m->arena, err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    return tz_infer_graph(interpreter, graph);
}

/* The error is that of the first guess. `regardless` tells that every guess gave the same. */
static tazza_status try_guesses(making *m, tz_graph **out, bool *regardless, tazza_error *err) {
    tazza_error first, other;
    tazza_status status = try_once(m, 0, out, &first);
    *regardless = true;
    for (int attempt = 1; status && m->guessed && attempt < TZ_C2_ATTEMPTS; attempt++) {
        if (!try_once(m, attempt, out, &other)) return TAZZA_OK;
        *regardless &= !strcmp(first.message, other.message);
    }
    if (status && err) *err = first;
    return status;
}

static tazza_status make(const tz_template *self, tz_arena *arena, const tz_fact *const *inputs,
                         tz_graph **out, tazza_error *err) {
    making m = {.model = (const tz_c2_model *)self, .arena = arena, .given = inputs};
    bool regardless = false;
    return try_guesses(&m, out, &regardless, err);
}

static const tz_template *keep(const tz_template *self, tz_arena *arena) {
    const tz_c2_model *model = (const tz_c2_model *)self;
    tz_c2_model *copy = TZ_NEW(arena, tz_c2_model, 1);
    copy->as_template = (tz_template){.make = make, .keep = keep};
    copy->encoded = (tazza_string){tz_strndup(arena, model->encoded.data, model->encoded.size),
                                   model->encoded.size};
    (void)tz_c2_decode_net(arena, copy->encoded, &copy->net, NULL); /* as it did before */
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tz_c2_input *input = &model->inputs.items[i];
        const tz_data *fallback =
            input->fallback ? tz_data_keep(arena, input->fallback, false) : NULL;
        TZ_PUSH(arena, copy->inputs, (tz_c2_input){tz_strdup(arena, input->name), fallback});
    }
    for (size_t i = 0; i < model->weights.count; i++) {
        const tz_c2_port *port = &model->weights.items[i];
        const tz_fact *fact =
            tz_fact_of(arena, tz_data_keep(arena, port->fact->value, false), true);
        TZ_PUSH(arena, copy->weights, (tz_c2_port){tz_strdup(arena, port->name), fact, port->int8});
    }
    for (size_t i = 0; i < model->outputs.count; i++)
        TZ_PUSH(arena, copy->outputs, tz_strdup(arena, model->outputs.items[i]));
    return &copy->as_template;
}

/* Ports of unknown shape, and nothing between them. */
static tz_graph *make_outline(tz_arena *arena, const tz_c2_model *model) {
    tz_graph *graph = tz_graph_create(arena, model->net.name);
    const tz_fact *any = tz_fact_tensor(arena, TAZZA_FLOAT32, TZ_UNKNOWN, NULL);
    for (size_t i = 0; i < model->inputs.count; i++) {
        const tz_c2_input *input = &model->inputs.items[i];
        TZ_PUSH(arena, graph->inputs,
                (tz_port){.name = input->name,
                          .value = tz_value_create(arena, graph, input->name),
                          .declared = any,
                          .fallback = input->fallback});
    }
    for (size_t i = 0; i < model->outputs.count; i++)
        TZ_PUSH(arena, graph->outputs,
                (tz_port){.name = model->outputs.items[i], .value = graph->inputs.items[0].value});
    return graph;
}

tazza_status tz_c2_model_finish(tz_arena *arena, tz_c2_model *model, tz_graph **out,
                                tazza_error *err) {
    model->as_template.make = make;
    model->as_template.keep = keep;
    making m = {.model = model, .arena = arena};
    tazza_error *failure = TZ_NEW(arena, tazza_error, 1);
    bool regardless = false;
    tazza_status status = try_guesses(&m, out, &regardless, failure);
    model->as_template.settled = !status && m.settled;
    if (!status) return TAZZA_OK;
    /* A rank that is unknown may follow from the length of an input, and a type from its type. */
    if (!model->inputs.count || (regardless && status == TAZZA_BAD_MODEL))
        return tz_fail(err, status, "%s", failure->message);
    model->as_template.failure = failure;
    *out = make_outline(arena, model);
    return TAZZA_OK;
}
