/* An analysis as a Graphviz graph. Stored tensors are listed inside the nodes that read them. */
#include <stdio.h>
#include <string.h>

#include "base/table.h"
#include "inspect.h"

/* Graphviz reads backslashes and entities in a label. */
static void escape_dot(tz_text *to, char c) {
    if (c == '&')
        tz_text_add(to, "&amp;");
    else if (c == '"' || c == '\\')
        tz_text_add(to, "\\%c", c);
    else
        tz_text_add_bytes(to, c < ' ' ? " " : &c, 1);
}

static const char *quoted(tz_arena *arena, const char *text) {
    tz_text to = {.arena = arena};
    cli_add_text(&to, text ? text : "", escape_dot);
    return to.data;
}

/* Keyed by the abstract value, which an output shares with the value that it names. */
static void set_source(tz_table *sources, const tazza_analysis_value *value, char *id) {
    uintptr_t key = (uintptr_t)value->abstract;
    tz_table_put(sources, &key, sizeof key, id);
}

static void print_edge(const tz_table *sources, const tazza_analysis_value *value, const char *to) {
    if (!value) return;
    uintptr_t key = (uintptr_t)value->abstract;
    const char *from = tz_table_get(sources, &key, sizeof key);
    if (from)
        printf("  %s -> %s [label=\" %s\"];\n", from, to,
               quoted(sources->arena, cli_type_text(sources->arena, value->abstract->fact)));
}

static char *print_port(tz_arena *arena, const char *side, size_t index, const char *name) {
    char *id = tz_format(arena, "%s%zu", side, index);
    printf("  %s [shape=ellipse, label=\"%s\"];\n", id, quoted(arena, name));
    return id;
}

/* All the leaves of a tuple or list meet at its port. */
static void connect_port(tz_table *sources, const tazza_analysis_value *value, char *id,
                         bool is_input) {
    if (is_input)
        set_source(sources, value, id);
    else
        print_edge(sources, value, id);
    for (const tazza_analysis_value *const *item = value->items; item && *item; item++)
        connect_port(sources, *item, id, is_input);
}

/* By the name of its first output. A node that was simplified away has none. */
static const tazza_placement *placement_of(const tz_table *placed,
                                           const tazza_analysis_node *node) {
    const char *name = node->output_count && node->outputs[0] ? node->outputs[0]->name : NULL;
    return name ? tz_table_get(placed, name, strlen(name)) : NULL;
}

static void print_node(tz_table *sources, const tazza_analysis_node *node,
                       const tazza_placement *placement, char *id) {
    tz_arena *arena = sources->arena;
    printf("  %s [label=\"%s", id, node->op);
    if (node->name) printf("\\n%s", quoted(arena, node->name));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && node->inputs[i]->stored)
            printf("\\n%s", quoted(arena, cli_type_text(arena, node->inputs[i]->abstract->fact)));
    if (placement) printf("\\non %s", quoted(arena, placement->backend));
    puts("\"];");
    for (size_t i = 0; i < node->input_count; i++) print_edge(sources, node->inputs[i], id);
    for (size_t i = 0; i < node->output_count; i++)
        if (node->outputs[i]) set_source(sources, node->outputs[i], id);
}

void cli_inspect_dot(tz_arena *arena, const tazza_analysis *analysis,
                     const tazza_session *session) {
    tz_table sources = {.arena = arena}, placed = sources;
    const tazza_placement *node;
    for (size_t n = 0; session && (node = tazza_session_node(session, n)); n++)
        if (node->output && !tz_table_get(&placed, node->output, strlen(node->output)))
            tz_table_put(&placed, node->output, strlen(node->output), (void *)node);
    puts("digraph model {\n  node [shape=box];");
    for (size_t i = 0; i < analysis->input_count; i++) {
        const tazza_analysis_value *input = analysis->inputs[i];
        connect_port(&sources, input, print_port(arena, "input", i, input->name), true);
    }
    for (size_t n = 0; n < analysis->node_count; n++)
        print_node(&sources, analysis->nodes[n], placement_of(&placed, analysis->nodes[n]),
                   tz_format(arena, "node%zu", n));
    for (size_t i = 0; i < analysis->output_count; i++) {
        const tazza_analysis_value *output = analysis->outputs[i];
        connect_port(&sources, output, print_port(arena, "output", i, output->name), false);
    }
    puts("}");
}
