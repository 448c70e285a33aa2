/* An analysis as JSON, with a line for each value and node. */
#include <inttypes.h>
#include <string.h>

#include "inspect.h"

static void escape_json(tz_text *to, char c) {
    if (c < ' ' || c == '"' || c == '\\')
        tz_text_add(to, c < ' ' ? "\\u%04x" : "\\%c", c);
    else
        tz_text_add_bytes(to, &c, 1);
}

static void print_string(tz_arena *arena, const char *key, const char *string) {
    tz_text text = {.arena = arena};
    if (string) cli_add_text(&text, string, escape_json);
    if (string)
        printf("%s\"%s\"", key, text.data);
    else
        printf("%snull", key);
}

static void print_dim(tz_arena *arena, const char *key, tazza_dim dim) {
    if (!dim.expression)
        printf("%s%" PRId64, key, dim.value);
    else
        print_string(arena, key, strcmp(dim.expression, "?") != 0 ? dim.expression : NULL);
}

static void print_value(tz_arena *arena, const tazza_analysis_value *value) {
    const tazza_abstract *a = value->abstract;
    if (tazza_abstract_kind_of(a) == TAZZA_ABSTRACT_OPTIONAL) a = tazza_abstract_part(a, 0);
    tazza_dtype dtype = tazza_abstract_dtype(a);
    int rank = tazza_abstract_rank(a);
    print_string(arena, "{\"name\": ", value->name);
    print_string(arena, ", \"dtype\": ", dtype ? tazza_dtype_name(dtype) : NULL);
    fputs(rank < 0 ? ", \"shape\": null" : ", \"shape\": [", stdout);
    for (int axis = 0; axis < rank; axis++)
        print_dim(arena, axis ? ", " : "", tazza_abstract_dims(a)[axis]);
    if (rank >= 0) putchar(']');
    if (tazza_abstract_kind_of(value->abstract) != TAZZA_ABSTRACT_TENSOR)
        print_string(arena, ", \"type\": ", cli_abstract_text(arena, value->abstract));
    if (value->scale)
        printf(", \"scale\": %.9g, \"zero_point\": %d", value->scale, value->zero_point);
    putchar('}');
}

static void print_values(tz_arena *arena, const char *key,
                         const tazza_analysis_value *const *values, size_t count) {
    printf("  \"%s\": [", key);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ",\n    " : "\n    ", stdout);
        print_value(arena, values[i]);
    }
    puts("\n  ],");
}

static void print_names(tz_arena *arena, const char *key, const tazza_analysis_value *const *values,
                        size_t count) {
    printf(", \"%s\": [", key);
    for (size_t i = 0; i < count; i++)
        print_string(arena, i ? ", " : "", values[i] ? values[i]->name : "");
    putchar(']');
}

static void print_placement(tz_arena *arena, const tazza_session *session) {
    fputs(",\n  \"placement\": [", stdout);
    const tazza_placement *node;
    for (size_t n = 0; (node = tazza_session_node(session, n)); n++) {
        print_string(arena, n ? ",\n    {\"name\": " : "\n    {\"name\": ", node->name);
        print_string(arena, ", \"op\": ", node->op);
        print_string(arena, ", \"output\": ", node->output);
        print_string(arena, ", \"backend\": ", node->backend);
        print_string(arena, ", \"reason\": ", node->reason);
        putchar('}');
    }
    fputs("\n  ],\n  \"steps\": {", stdout);
    const char *name;
    for (size_t i = 0, steps; (name = tazza_session_placement(session, i, &steps)); i++) {
        print_string(arena, i ? ", " : "", name);
        printf(": %zu", steps);
    }
    putchar('}');
}

void cli_inspect_json(tz_arena *arena, const tazza_analysis *analysis,
                      const tazza_session *session) {
    puts("{");
    print_values(arena, "inputs", analysis->inputs, analysis->input_count);
    print_values(arena, "outputs", analysis->outputs, analysis->output_count);
    print_values(arena, "values", analysis->values, analysis->value_count);
    fputs("  \"nodes\": [", stdout);
    for (size_t n = 0; n < analysis->node_count; n++) {
        const tazza_analysis_node *node = analysis->nodes[n];
        print_string(arena, n ? ",\n    {\"name\": " : "\n    {\"name\": ", node->name);
        print_string(arena, ", \"op\": ", node->op);
        print_names(arena, "inputs", node->inputs, node->input_count);
        print_names(arena, "outputs", node->outputs, node->output_count);
        printf(", \"parameters\": %" PRId64, node->parameters);
        print_dim(arena, ", \"multiply_adds\": ", node->multiply_adds);
        putchar('}');
    }
    printf("\n  ],\n  \"parameters\": %" PRId64 ",\n  \"parameter_bytes\": %" PRId64,
           analysis->parameters, analysis->parameter_bytes);
    print_dim(arena, ",\n  \"multiply_adds\": ", analysis->multiply_adds);
    print_dim(arena, ",\n  \"peak_bytes\": ", analysis->peak_bytes);
    if (session) print_placement(arena, session);
    puts("\n}");
}
