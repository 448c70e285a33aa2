#include "graphs.h"

#include <inttypes.h>
#include <string.h>

#include "abstract/equalities.h"
#include "api/abstract.h"
#include "cli.h"
#include "infer/cost.h"
#include "text.h"

enum { SHOWN_ITEMS = 16, SHOWN_BYTES = 200 };

/* ---- Sources ---- */

typedef struct numbering {
    tz_table taken;
    int spare; /* counts down from below every real position */
} numbering;

static bool same_text(const char *a, const char *b) { return a && b ? !strcmp(a, b) : a == b; }

static bool same_origin(tz_origin a, tz_origin b) {
    return a.position == b.position && same_text(a.op, b.op) && same_text(a.name, b.name);
}

/* Outer nodes come first, and so keep the positions by which messages name them. */
static void number_graph(numbering *all, const tz_graph *graph) {
    tz_origin previous = {0};
    for (size_t n = 0; n < graph->nodes.count; n++) {
        tz_origin *origin = &graph->nodes.items[n]->origin;
        const bool continues = n > 0 && same_origin(previous, *origin);
        previous = *origin;
        if (continues)
            origin->position = graph->nodes.items[n - 1]->origin.position;
        else if (origin->position < 0 || tz_table_get(&all->taken, &origin->position, sizeof(int)))
            origin->position = --all->spare;
        tz_table_put(&all->taken, &origin->position, sizeof(int), all);
    }
    for (size_t n = 0; n < graph->nodes.count; n++)
        for (int g = 0; tz_node_subgraph(graph->nodes.items[n], g); g++)
            number_graph(all, tz_node_subgraph(graph->nodes.items[n], g));
}

void cli_number_sources(tz_arena *arena, const tz_graph *graph) {
    number_graph(&(numbering){.taken.arena = arena, .spare = -1}, graph);
}

/* ---- What both kinds of graph have ---- */

typedef struct writer {
    tz_text *to;
    const tz_graph *graph;
    int *numbers; /* by a value's id: its place in `values`, counted from 1 */
    TZ_LIST(const tz_value *) values;
} writer;

static void add_reference(writer *w, const char *lead, const tz_value *value) {
    if (value && !w->numbers[value->id]) {
        TZ_PUSH(w->to->arena, w->values, value);
        w->numbers[value->id] = (int)w->values.count;
    }
    tz_text_add(w->to, "%s%d", lead, value ? w->numbers[value->id] - 1 : -1);
}

static void add_references(writer *w, const char *key, tz_value *const *values, int count) {
    tz_text_add(w->to, ",\"%s\":[", key);
    for (int i = 0; i < count; i++) add_reference(w, i ? "," : "", values[i]);
    tz_text_add(w->to, "]");
}

static void add_ports(writer *w, const char *key, const tz_port *ports, size_t count) {
    tz_text_add(w->to, ",\"%s\":[", key);
    for (size_t i = 0; i < count; i++) {
        cli_add_json_string(w->to, i ? ",{\"name\":" : "{\"name\":", ports[i].name);
        add_reference(w, ",\"value\":", ports[i].value);
        const bool is_state = i >= count - w->graph->variable_count;
        tz_text_add(w->to, "%s}",
                    is_state            ? ",\"state\":true"
                    : ports[i].fallback ? ",\"stored\":true"
                                        : "");
    }
    tz_text_add(w->to, "]");
}

static writer open_graph(tz_text *to, const tz_graph *graph) {
    writer w = {to, graph, TZ_NEW(to->arena, int, graph->value_count), {0}};
    cli_add_json_string(to, "{\"failure\":", graph->failure ? graph->failure->message : NULL);
    add_ports(&w, "inputs", graph->inputs.items, graph->inputs.count);
    add_ports(&w, "outputs", graph->outputs.items, graph->outputs.count);
    tz_text_add(to, ",\"nodes\":[");
    return w;
}

static void open_node(writer *w, size_t index) {
    const tz_node *node = w->graph->nodes.items[index];
    tz_text_add(w->to, "%s\n{\"source\":%d", index ? "," : "", node->origin.position);
    cli_add_json_string(w->to, ",\"op\":", node->op->name);
    cli_add_json_string(w->to, ",\"name\":", node->origin.name);
    add_references(w, "inputs", node->inputs, node->input_count);
    add_references(w, "outputs", node->outputs, node->output_count);
}

static const char *show_elements(tz_arena *arena, const tz_data *tensor) {
    if (tensor->kind != TAZZA_TENSOR || tensor->count > SHOWN_ITEMS) return NULL;
    const tz_data aligned = tz_data_copy(arena, tensor);
    tz_text text = {.arena = arena};
    tz_text_add(&text, "%s", tensor->rank ? "[" : "");
    for (int64_t i = 0; i < tensor->count; i++)
        tz_text_add(&text, "%s%s", i ? ", " : "", cli_show_element(&aligned, i).text);
    tz_text_add(&text, "%s", tensor->rank ? "]" : "");
    return text.data;
}

static tz_dim simplified(void *known, tz_dim d) { return tz_equalities_apply(known, d); }

/* `known` is NULL for the model. A program no longer has the elements of what it packed. */
static void close_graph(const writer *w, tz_equalities *known) {
    tz_text *to = w->to;
    tz_text_add(to, "],\"values\":[");
    for (size_t i = 0; i < w->values.count; i++) {
        const tz_value *value = w->values.items[i];
        const tz_fact *fact = value->constant || !w->graph->failure ? value->fact : NULL;
        if (fact && known) fact = tz_fact_change_dims(to->arena, fact, simplified, known);
        cli_add_json_string(to, i ? ",\n{\"name\":" : "\n{\"name\":", value->name);
        cli_add_json_string(to, ",\"type\":", fact ? cli_type_text(to->arena, fact) : "?");
        if (value->constant) tz_text_add(to, ",\"stored\":true");
        if (value->constant && !known)
            cli_add_json_string(to, ",\"elements\":", show_elements(to->arena, value->constant));
        tz_text_add(to, "}");
    }
    tz_text_add(to, "]}");
}

/* ---- The model ---- */

static void add_item(tz_text *text, const tz_attr *attr, int64_t i) {
    if (attr->type == TZ_ATTR_INTS) tz_text_add(text, "%" PRId64, attr->ints[i]);
    if (attr->type == TZ_ATTR_FLOATS) tz_text_add(text, "%.7g", attr->floats[i]);
    if (attr->type == TZ_ATTR_STRINGS)
        tz_text_add(text, "%.*s", SHOWN_BYTES, attr->strings[i].data);
}

static const char *show_attribute(tz_arena *arena, const tz_attr *attr) {
    switch (attr->type) {
    case TZ_ATTR_INT: return tz_format(arena, "%" PRId64, attr->i);
    case TZ_ATTR_FLOAT: return tz_format(arena, "%.7g", attr->f);
    case TZ_ATTR_STRING: return tz_format(arena, "%.*s", SHOWN_BYTES, attr->s.data);
    case TZ_ATTR_TYPE: return cli_type_text(arena, attr->fact);
    case TZ_ATTR_TENSOR: {
        const char *elements = show_elements(arena, attr->tensor);
        return tz_format(arena, "%s %s", tz_show_data(attr->tensor).text, elements ? elements : "");
    }
    default: break;
    }
    tz_text text = {.arena = arena};
    tz_text_add(&text, "[");
    for (int64_t i = 0; i < tz_min(attr->count, SHOWN_ITEMS); i++) {
        if (i) tz_text_add(&text, ", ");
        add_item(&text, attr, i);
    }
    if (attr->count > SHOWN_ITEMS) tz_text_add(&text, ", ... (%" PRId64 " in all)", attr->count);
    tz_text_add(&text, "]");
    return text.data;
}

static void add_model(tz_text *to, const tz_graph *graph, tz_interpreter *interpreter) {
    tz_arena *arena = to->arena;
    writer w = open_graph(to, graph);
    tz_dim *live = TZ_NEW(arena, tz_dim, graph->nodes.count);
    if (!graph->failure) tz_peak_bytes(arena, graph, live);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_dim work = graph->failure ? tz_dim_of(0) : tz_multiply_adds(interpreter, node);
        open_node(&w, n);
        cli_add_json_string(to, ",\"spelling\":", node->origin.op);
        cli_add_json_dim(to, ",\"multiply_adds\":", tz_dim_view(arena, work));
        cli_add_json_dim(to, ",\"live_bytes\":", tz_dim_view(arena, live[n]));
        tz_text_add(to, ",\"attributes\":[");
        for (size_t i = 0; i < node->attrs.count; i++) {
            const tz_attr *attr = &node->attrs.items[i];
            cli_add_json_string(to, i ? ",[" : "[", attr->name);
            tz_text_add(to, ",");
            if (attr->type == TZ_ATTR_GRAPH)
                add_model(to, attr->graph, interpreter);
            else
                cli_add_json_string(to, "", show_attribute(arena, attr));
            tz_text_add(to, "]");
        }
        tz_text_add(to, "]}");
    }
    close_graph(&w, NULL);
}

void cli_add_model_json(tz_text *to, const tz_graph *graph) {
    tazza_error ignored; /* a cost that cannot be worked out is unknown */
    add_model(to, graph, tz_interpreter_create(to->arena, &ignored));
}

/* ---- The program ---- */

/* The nodes that were fused into one, or else the node itself. Returns whether there are any. */
static bool add_parts(tz_text *to, const tz_node *node, bool has_any) {
    const tz_graph *body = node->op->flags & TZ_OP_DYNAMIC ? NULL : tz_node_subgraph(node, 0);
    for (size_t n = 0; body && n < body->nodes.count; n++)
        has_any = add_parts(to, body->nodes.items[n], has_any);
    if (body) return has_any;
    cli_add_json_string(to, has_any ? ",[" : "[", node->op->name);
    tz_text_add(to, ",%d]", node->origin.position);
    return true;
}

static void add_program(tz_text *to, const tz_graph *graph, const tz_program *program,
                        tz_equalities *known, tz_table *ids) {
    writer w = open_graph(to, graph);
    for (size_t n = 0; n < program->graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_job *job = &program->jobs[n];
        const uintptr_t address = (uintptr_t)job->node;
        const int id = (int)ids->count;
        tz_table_put(ids, &address, sizeof address, tz_arena_copy(to->arena, &id, 1, sizeof id));
        open_node(&w, n);
        tz_text_add(to, ",\"id\":%d,\"role\":\"%s\"", id,
                    job->backend == &tz_planner    ? "planned"
                    : node->op->flags & TZ_OP_VIEW ? "view"
                                                   : "step");
        cli_add_json_string(to, ",\"backend\":", job->backend->name);
        cli_add_json_string(
            to, ",\"kernel\":", job->workload.kernel ? job->workload.kernel->name : NULL);
        tz_text_add(to, ",\"parts\":[");
        add_parts(to, node, false);
        tz_text_add(to, "],\"attributes\":[");
        for (size_t i = 0, g = 0; i < node->attrs.count && g < job->subprograms.count; i++) {
            const tz_attr *attr = &node->attrs.items[i];
            if (attr->type != TZ_ATTR_GRAPH) continue;
            cli_add_json_string(to, g ? ",[" : "[", attr->name);
            tz_text_add(to, ",");
            add_program(to, attr->graph, job->subprograms.items[g++], known, ids);
            tz_text_add(to, "]");
        }
        tz_text_add(to, "]}");
    }
    close_graph(&w, known);
}

/* A session gives each axis of each input a symbol of its own. Shapes are easier to read if those
 * that the model takes to be equal are one. */
static tz_equalities *model_equalities(tz_arena *arena, const tz_graph *model,
                                       const tz_graph *graph) {
    tz_equalities *known = tz_equalities_create(arena);
    tz_table firsts = {.arena = arena}; /* by the model's symbol */
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *own = graph->inputs.items[i].value->fact,
                      *shown = model->inputs.items[i].value->fact;
        if (!own || own->kind != TZ_FACT_TENSOR || shown->kind != TZ_FACT_TENSOR) continue;
        for (int axis = 0; axis < own->rank && own->rank == shown->rank; axis++) {
            const char *name = tz_dim_name(shown->dims[axis]);
            const tz_dim *first = name ? tz_table_get(&firsts, name, strlen(name)) : NULL;
            if (first) tz_equalities_learn(known, *first, own->dims[axis]);
            if (name && !first) tz_table_put(&firsts, name, strlen(name), (void *)&own->dims[axis]);
        }
    }
    return known;
}

void cli_add_program_json(tz_text *to, const tz_graph *model, const tz_graph *graph,
                          const tz_program *program, tz_table *ids) {
    add_program(to, graph, program, model_equalities(to->arena, model, graph), ids);
}
