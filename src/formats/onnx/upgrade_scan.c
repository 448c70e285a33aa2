/* The first Scan had a batch axis before everything else, and a length for each sequence. It
 * becomes a Scan along the batch, whose body holds a Scan along one sequence. */
#include "formats/onnx/upgrade.h"

static tz_value *add_input(tz_builder *b, const char *name) {
    tz_value *value = tz_value_create(b->arena, b->graph, name);
    TZ_PUSH(b->arena, b->graph->inputs, (tz_port){.name = name, .value = value});
    return value;
}

/* Fills b->graph. Its inputs are those of `old`, and `length` is not NULL if that has lengths. */
static void scan_one_sequence(tz_builder *b, const tz_node *old, int states, int scanned) {
    tz_value *length = old->inputs[0] ? add_input(b, NULL) : NULL, *padding = NULL;
    tz_node *scan =
        tz_node_create(b->arena, b->graph, old->op, NULL, old->input_count - 1, old->output_count);
    for (int i = 0; i < scan->input_count; i++)
        scan->inputs[i] = add_input(b, i < states + scanned ? NULL : old->inputs[i + 1]->name);
    scan->attrs = old->attrs;
    scan->capture_count = old->capture_count;
    if (length) {
        tz_value *zero = TZ_INTS(b, 0), *end = tz_emit(b, TZ_IN(length, zero), "Unsqueeze");
        tz_value *longest = tz_emit(b, TZ_IN(scan->inputs[states]), "Shape end=1");
        padding = tz_emit(b, TZ_IN(zero, tz_emit(b, TZ_IN(longest, end), "Sub")), "Concat axis=0");
        for (int i = states; i < states + scanned; i++)
            scan->inputs[i] = tz_emit(b, TZ_IN(scan->inputs[i], zero, end), "Slice");
    }
    tz_emit_node(b, scan);
    for (int i = 0; i < scan->output_count; i++) {
        tz_value *result = scan->outputs[i];
        if (padding && i >= states)
            result = tz_emit(b, TZ_IN(result, padding, NULL, TZ_INTS(b, 0)), "Pad");
        TZ_PUSH(b->arena, b->graph->outputs, (tz_port){.value = result});
    }
}

void tz_upgrade_scan(tz_upgrading *u) {
    tz_node *node = u->node;
    int given = node->input_count - node->capture_count - 1;
    int64_t scanned = tz_attr_int(node, "num_scan_inputs");
    if (scanned < 1 || scanned > given) {
        tz_builder_fail(u->b, TAZZA_BAD_MODEL, "num_scan_inputs is %lld, but must be from 1 to %d",
                        (long long)scanned, given);
        return;
    }
    tz_attr directions;
    if (tz_up_take(u, "directions", TZ_ATTR_INTS, &directions)) {
        directions.name = "scan_input_directions";
        tz_attr_set(u->b->arena, node, directions);
    }
    tz_builder body = *u->b;
    body.graph = tz_graph_create(body.arena, "sequence");
    scan_one_sequence(&body, node, given - (int)scanned, (int)scanned);
    u->b->status = body.status;

    if (!node->inputs[0]) {
        node->inputs++;
        node->input_count--;
    }
    node->attrs = (tz_node){0}.attrs;
    tz_attr_set(body.arena, node,
                (tz_attr){.name = "body", .type = TZ_ATTR_GRAPH, .graph = body.graph});
    tz_attr_set(body.arena, node,
                (tz_attr){.name = "num_scan_inputs",
                          .type = TZ_ATTR_INT,
                          .i = node->input_count - node->capture_count});
}
