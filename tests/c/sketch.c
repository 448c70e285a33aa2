#include "sketch.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/table.h"
#include "check.h"
#include "graph/schema.h"
#include "ops/ops.h"

enum { MOST = 64 };

typedef struct parser {
    tz_arena *arena;
    tz_graph *graph;
    tz_table values;
    const char *at;
    uint64_t seed;
} parser;

static bool take(parser *p, char mark) {
    p->at += strspn(p->at, " ");
    return *p->at == mark && p->at++;
}

static char *word(parser *p) {
    p->at += strspn(p->at, " ");
    size_t size = strcspn(p->at, " ,;=()[]{}|:");
    p->at += size;
    return tz_strndup(p->arena, p->at - size, size);
}

static tz_value *operand(parser *p) {
    const tz_data *data;
    if (take(p, '{')) {
        int64_t items[MOST], count = 0;
        do items[count++] = strtoll(word(p), NULL, 10);
        while (take(p, ','));
        assert_true(take(p, '}'));
        data = tz_tensor_ints(p->arena, items, count);
    } else {
        const char *text = word(p);
        if (!strcmp(text, "_")) return NULL;
        if (isalpha(text[0])) {
            tz_value *value = tz_table_get(&p->values, text, strlen(text));
            if (!value) fail_msg("%s is not defined", text);
            return value;
        }
        bool whole = text[0] == '#';
        data = tz_tensor_scalar(p->arena, whole ? TAZZA_INT64 : TAZZA_FLOAT32,
                                strtod(text + whole, NULL));
    }
    return tz_constant_create(p->arena, p->graph, NULL, data);
}

static tz_value *tensor(parser *p, const char *name, tazza_dtype dtype) {
    tz_dim dims[TZ_MAX_RANK];
    int64_t sizes[TZ_MAX_RANK];
    int rank = 0;
    for (; !take(p, ']'); rank++, take(p, ',')) {
        const char *text = word(p);
        sizes[rank] = strtoll(text, NULL, 10);
        dims[rank] = isalpha(text[0]) ? tz_dim_symbol(p->arena, text) : tz_dim_of(sizes[rank]);
    }
    if (!take(p, ':')) {
        tz_port port = {name, tz_value_create(p->arena, p->graph, name),
                        .declared = tz_fact_tensor(p->arena, dtype, rank, dims)};
        TZ_PUSH(p->arena, p->graph->inputs, port);
        return port.value;
    }
    double given[MOST];
    int count = 0;
    for (; *p->at != ';'; take(p, ',')) given[count++] = strtod(word(p), NULL);
    tz_data *data = tz_tensor_create(p->arena, dtype, rank, sizes);
    for (int64_t i = 0; i < data->count; i++)
        tz_set_f64(data, i,
                   count ? given[i % count] : (double)random_between(&p->seed, 8, 99) / 64);
    return tz_constant_create(p->arena, p->graph, name, data);
}

static tz_node *node(parser *p, const char *op_name, int outputs, const char *const *inner) {
    const tz_op *op = tz_op_find(op_name);
    if (!op) fail_msg("%s is not an operator", op_name);
    tz_value *inputs[MOST];
    int count = 0, own = -1;
    for (; !take(p, ')'); take(p, ',')) {
        if (take(p, '|')) own = count;
        inputs[count++] = operand(p);
    }
    tz_node *n = tz_node_create(p->arena, p->graph, op, inputs, count, outputs);
    n->capture_count = own < 0 ? 0 : count - own;
    n->origin.position = (int)p->graph->nodes.count;
    for (int i = 0; inner && op == &tz_op_if && i < 2; i++)
        tz_attr_set(p->arena, n,
                    (tz_attr){i ? "else_branch" : "then_branch",
                              TZ_ATTR_GRAPH,
                              0,
                              {.graph = sketch(p->arena, inner[i], NULL)}});
    if (inner && op == &tz_op_loop)
        tz_attr_set(
            p->arena, n,
            (tz_attr){"body", TZ_ATTR_GRAPH, 0, {.graph = sketch(p->arena, inner[0], NULL)}});
    size_t size = strcspn(p->at, ";");
    tazza_error err;
    expect_ok(tz_node_parse_attrs(p->arena, n, tz_strndup(p->arena, p->at, size), &err), &err);
    expect_ok(tz_node_check(p->arena, n, &err), &err);
    p->at += size;
    TZ_PUSH(p->arena, p->graph->nodes, n);
    return n;
}

tz_graph *sketch(tz_arena *arena, const char *text, const char *const *inner) {
    parser p = {arena, tz_graph_create(arena, "sketch"), {.arena = arena}, text, 1};
    while (!take(&p, '>')) {
        const char *names[MOST];
        int count = 0;
        do names[count++] = word(&p);
        while (take(&p, ','));
        if (!take(&p, '=')) fail_msg("no statement at \"%s\"", p.at);
        const char *head = word(&p);
        tz_value *single = NULL, **values = &single;
        if (take(&p, '('))
            values = node(&p, head, count, inner)->outputs;
        else if (take(&p, '['))
            single = tensor(&p, names[0], tz_dtype_named(head, strlen(head)));
        if (!take(&p, ';') || !values[0]) fail_msg("cannot read \"%s\"", p.at);
        for (int i = 0; i < count && values[i]; i++) {
            values[i]->name = names[i];
            tz_table_put(&p.values, names[i], strlen(names[i]), values[i]);
        }
    }
    do {
        tz_value *value = operand(&p);
        TZ_PUSH(arena, p.graph->outputs, (tz_port){.name = value->name, .value = value});
    } while (take(&p, ','));
    return p.graph;
}

const char *sketch_operators(tz_arena *arena, const tz_graph *graph) {
    tz_text text = {.arena = arena};
    tz_text_add_bytes(&text, "", 0);
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *item = graph->nodes.items[n];
        tz_text_add(&text, "%s%s", n ? " " : "", item->op->name);
        const tz_graph *inner;
        for (int g = 0; (inner = tz_node_subgraph(item, g)); g++)
            tz_text_add(&text, "{%s}", sketch_operators(arena, inner));
    }
    return text.data;
}
