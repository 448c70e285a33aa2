/* An analysis as a table for people. */
#include <stdio.h>
#include <string.h>

#include "inspect.h"

/* A longer cell pushes the rest of its own row along, and no other. */
enum { COLUMNS = 5, WIDEST_COLUMN = 56 };

typedef struct row {
    const char *cells[COLUMNS];
} row;
typedef TZ_LIST(row) table;

static const char *printable(tz_arena *arena, const char *name) {
    return cli_printable(arena, name ? name : "-");
}

static int width_of(const char *text) {
    int width = 0;
    for (; text && *text; text++) width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_table(const char *title, const table *rows) {
    int widths[COLUMNS] = {0};
    for (size_t r = 0; r < rows->count; r++) {
        for (int c = 0; c < COLUMNS; c++) {
            int width = width_of(rows->items[r].cells[c]);
            if (width > widths[c] && width <= WIDEST_COLUMN) widths[c] = width;
        }
    }
    puts(title);
    for (size_t r = 0; r < rows->count; r++) {
        for (int c = 0, gap = 2; c < COLUMNS; c++) {
            const char *cell = rows->items[r].cells[c];
            if (cell) printf("%*s%s", gap, "", cell);
            gap = (cell ? 2 : gap + 2) + (int)tz_max(widths[c] - width_of(cell), 0);
        }
        putchar('\n');
    }
}

static const char *grouped(tz_arena *arena, int64_t number) {
    return tz_strdup(arena, cli_show_count(number).text);
}

static const char *show_count(tz_arena *arena, tazza_dim count) {
    return count.expression ? count.expression : grouped(arena, count.value);
}

static const char *show_bytes(tz_arena *arena, tazza_dim bytes) {
    return bytes.expression ? tz_format(arena, "%s bytes", bytes.expression)
                            : tz_strdup(arena, cli_show_bytes(bytes.value).text);
}

static row value_row(tz_arena *arena, const tazza_analysis_value *value, int depth) {
    row cells = {{tz_format(arena, "%*s%s", 2 * depth, "", printable(arena, value->name)),
                  cli_type_text(arena, value->abstract->fact)}};
    if (value->scale)
        cells.cells[2] =
            tz_format(arena, "scale %.9g, zero point %d", value->scale, value->zero_point);
    return cells;
}

static void add_port(tz_arena *arena, table *rows, const tazza_analysis_value *port, int depth) {
    TZ_PUSH(arena, *rows, value_row(arena, port, depth));
    for (const tazza_analysis_value *const *item = port->items; item && *item; item++)
        add_port(arena, rows, *item, depth + 1);
}

static void print_ports(tz_arena *arena, const char *title,
                        const tazza_analysis_value *const *ports, size_t count) {
    table rows = {0};
    for (size_t i = 0; i < count; i++) add_port(arena, &rows, ports[i], 0);
    print_table(title, &rows);
}

static void print_groups(tz_arena *arena, const tazza_analysis *analysis) {
    table rows = {0};
    for (size_t i = 0; i < analysis->value_count; i++)
        if (analysis->values[i]->items)
            TZ_PUSH(arena, rows, value_row(arena, analysis->values[i], 0));
    if (rows.count) print_table("\nTuples and lists", &rows);
}

/* A row for each output, the first of which has the node's own figures. */
static void add_node(tz_arena *arena, table *rows, const tazza_analysis_node *node) {
    tazza_dim work = node->multiply_adds;
    row next = {{node->op, NULL, NULL, node->parameters ? grouped(arena, node->parameters) : NULL,
                 work.expression || work.value ? show_count(arena, work) : NULL}};
    for (size_t i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        next.cells[1] = printable(arena, node->outputs[i]->name);
        next.cells[2] = cli_type_text(arena, node->outputs[i]->abstract->fact);
        TZ_PUSH(arena, *rows, next);
        next = (row){0};
    }
    if (next.cells[0]) TZ_PUSH(arena, *rows, next);
}

static void print_placement(tz_arena *arena, const tazza_session *session) {
    table nodes = {0}, totals = {0};
    TZ_PUSH(arena, nodes, (row){{"Operator", "Node", "Back end", "Fell back because"}});
    const tazza_placement *node;
    for (size_t n = 0; (node = tazza_session_node(session, n)); n++)
        TZ_PUSH(arena, nodes,
                (row){{node->op, printable(arena, node->name ? node->name : node->output),
                       printable(arena, node->backend),
                       node->reason ? printable(arena, node->reason) : NULL}});
    print_table("\nPlacement, after simplification", &nodes);
    const char *name;
    for (size_t i = 0, steps; (name = tazza_session_placement(session, i, &steps)); i++)
        TZ_PUSH(arena, totals, (row){{printable(arena, name), grouped(arena, (int64_t)steps)}});
    print_table("\nSteps, after fusion", &totals);
}

void cli_inspect_table(tz_arena *arena, const tazza_analysis *analysis,
                       const tazza_session *session) {
    table nodes = {0}, totals = {0};
    TZ_PUSH(arena, nodes, (row){{"Operator", "Output", "Type", "Parameters", "Multiply-adds"}});
    for (size_t n = 0; n < analysis->node_count; n++) add_node(arena, &nodes, analysis->nodes[n]);
    print_table("Nodes", &nodes);
    print_groups(arena, analysis);
    print_ports(arena, "\nInputs", analysis->inputs, analysis->input_count);
    print_ports(arena, "\nOutputs", analysis->outputs, analysis->output_count);

    const char *parameters =
        tz_format(arena, "%s (%s)", grouped(arena, analysis->parameters),
                  show_bytes(arena, (tazza_dim){.value = analysis->parameter_bytes}));
    TZ_PUSH(arena, totals, (row){{"Nodes", grouped(arena, (int64_t)analysis->node_count)}});
    TZ_PUSH(arena, totals, (row){{"Parameters", parameters}});
    TZ_PUSH(arena, totals, (row){{"Multiply-adds", show_count(arena, analysis->multiply_adds)}});
    TZ_PUSH(arena, totals, (row){{"Peak memory", show_bytes(arena, analysis->peak_bytes)}});
    print_table("\nTotals", &totals);
    if (session) print_placement(arena, session);
}
