/* An analysis as JSON, with a line for each value and node. */
#include <inttypes.h>
#include <stdio.h>

#include "inspect.h"

static void add_value(tz_text *to, const tazza_analysis_value *value) {
    const tazza_abstract *a = value->abstract;
    if (tazza_abstract_kind_of(a) == TAZZA_ABSTRACT_OPTIONAL) a = tazza_abstract_part(a, 0);
    tazza_dtype dtype = tazza_abstract_dtype(a);
    int rank = tazza_abstract_rank(a);
    cli_add_json_string(to, "{\"name\": ", value->name);
    cli_add_json_string(to, ", \"dtype\": ", dtype ? tazza_dtype_name(dtype) : NULL);
    tz_text_add(to, ", \"shape\": %s", rank < 0 ? "null" : "[");
    for (int axis = 0; axis < rank; axis++)
        cli_add_json_dim(to, axis ? ", " : "", tazza_abstract_dims(a)[axis]);
    if (rank >= 0) tz_text_add(to, "]");
    if (tazza_abstract_kind_of(value->abstract) != TAZZA_ABSTRACT_TENSOR)
        cli_add_json_string(to, ", \"type\": ", cli_type_text(to->arena, value->abstract->fact));
    if (value->scale)
        tz_text_add(to, ", \"scale\": %.9g, \"zero_point\": %d", value->scale, value->zero_point);
    tz_text_add(to, "}");
}

static void add_values(tz_text *to, const char *key, const tazza_analysis_value *const *values,
                       size_t count) {
    tz_text_add(to, "  \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        tz_text_add(to, "%s\n    ", i ? "," : "");
        add_value(to, values[i]);
    }
    tz_text_add(to, "\n  ],\n");
}

static void add_names(tz_text *to, const char *key, const tazza_analysis_value *const *values,
                      size_t count) {
    tz_text_add(to, ", \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        cli_add_json_string(to, i ? ", " : "", values[i] ? values[i]->name : "");
    tz_text_add(to, "]");
}

static void add_placement(tz_text *to, const tazza_session *session) {
    tz_text_add(to, ",\n  \"placement\": [");
    const tazza_placement *node;
    for (size_t n = 0; (node = tazza_session_node(session, n)); n++) {
        cli_add_json_string(to, n ? ",\n    {\"name\": " : "\n    {\"name\": ", node->name);
        cli_add_json_string(to, ", \"op\": ", node->op);
        cli_add_json_string(to, ", \"output\": ", node->output);
        cli_add_json_string(to, ", \"backend\": ", node->backend);
        cli_add_json_string(to, ", \"reason\": ", node->reason);
        tz_text_add(to, "}");
    }
    tz_text_add(to, "\n  ],\n  \"steps\": {");
    const char *name;
    for (size_t i = 0, steps; (name = tazza_session_placement(session, i, &steps)); i++) {
        cli_add_json_string(to, i ? ", " : "", name);
        tz_text_add(to, ": %zu", steps);
    }
    tz_text_add(to, "}");
}

void cli_inspect_json(tz_arena *arena, const tazza_analysis *analysis,
                      const tazza_session *session) {
    tz_text text = {.arena = arena}, *to = &text;
    add_values(to, "inputs", analysis->inputs, analysis->input_count);
    add_values(to, "outputs", analysis->outputs, analysis->output_count);
    add_values(to, "values", analysis->values, analysis->value_count);
    tz_text_add(to, "  \"nodes\": [");
    for (size_t n = 0; n < analysis->node_count; n++) {
        const tazza_analysis_node *node = analysis->nodes[n];
        cli_add_json_string(to, n ? ",\n    {\"name\": " : "\n    {\"name\": ", node->name);
        cli_add_json_string(to, ", \"op\": ", node->op);
        add_names(to, "inputs", node->inputs, node->input_count);
        add_names(to, "outputs", node->outputs, node->output_count);
        tz_text_add(to, ", \"parameters\": %" PRId64, node->parameters);
        cli_add_json_dim(to, ", \"multiply_adds\": ", node->multiply_adds);
        tz_text_add(to, "}");
    }
    tz_text_add(to, "\n  ],\n  \"parameters\": %" PRId64 ",\n  \"parameter_bytes\": %" PRId64,
                analysis->parameters, analysis->parameter_bytes);
    cli_add_json_dim(to, ",\n  \"multiply_adds\": ", analysis->multiply_adds);
    cli_add_json_dim(to, ",\n  \"peak_bytes\": ", analysis->peak_bytes);
    if (session) add_placement(to, session);
    printf("{\n%s\n}\n", text.data);
}
