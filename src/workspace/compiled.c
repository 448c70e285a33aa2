#include "workspace/compiled.h"

#include "ops/ops.h"
#include "workspace/overwrite.h"

typedef struct compilation {
    const tz_recipe *recipe;
    tz_compiled *compiled;
    tazza_error *err;
} compilation;

static const tz_fact *fact_of(tz_arena *arena, const tz_operand *operand, bool any_size) {
    const tz_data *tensor = operand->tensor;
    return any_size && !operand->constant ? tz_fact_tensor(arena, tensor->dtype, tensor->rank, NULL)
                                          : tz_fact_of(arena, tensor, operand->constant);
}

static tazza_status translate(tz_arena *arena, const compilation *c, tz_graph **graph) {
    const tz_recipe *recipe = c->recipe;
    tz_c2_port *inputs = TZ_NEW(arena, tz_c2_port, recipe->operand_count);
    tz_c2_port *outputs = TZ_NEW(arena, tz_c2_port, recipe->output_count);
    for (size_t i = 0; i < recipe->operand_count; i++) {
        const tz_operand *operand = &recipe->operands[i];
        inputs[i] = (tz_c2_port){.name = operand->name,
                                 .fact = fact_of(arena, operand, recipe->any_size),
                                 .int8 = operand->int8};
    }
    for (size_t i = 0; i < recipe->output_count; i++) outputs[i].name = recipe->outputs[i];
    tz_c2_request request = {.ops = recipe->ops,
                             .op_count = recipe->op_count,
                             .device = recipe->device,
                             .inputs = inputs,
                             .input_count = recipe->operand_count,
                             .outputs = outputs,
                             .output_count = recipe->output_count};
    TZ_TRY(tz_c2_translate(arena, &request, graph, c->err));
    for (size_t i = 0; i < recipe->output_count; i++) c->compiled->int8[i] = outputs[i].int8;
    return TAZZA_OK;
}

static bool takes_weights(const tz_op *op) {
    return op->multiply_adds || op == &tz_op_batch_normalization;
}

static tazza_status compile(void *argument) {
    compilation *c = argument;
    const tz_recipe *recipe = c->recipe;
    tz_compiled *compiled = c->compiled = tz_allocate(recipe->allocator, sizeof *compiled);
    *compiled =
        (tz_compiled){.keyed = {1, tz_hash(0, recipe->key.data, recipe->key.size), recipe->key},
                      .any_size = recipe->any_size,
                      .session = tz_session_like(recipe->like, recipe->allocator)};
    tz_arena *arena = &compiled->session.arena, *scratch = tz_arena_child(arena);
    compiled->keyed.key.data = tz_arena_copy(arena, recipe->key.data, recipe->key.size, 1);
    compiled->int8 = TZ_NEW(arena, tz_c2_int8, recipe->output_count);
    tz_graph *graph = NULL;
    TZ_TRY(translate(scratch, c, &graph));
    for (size_t n = 0; n < graph->nodes.count; n++)
        compiled->has_weights |= takes_weights(graph->nodes.items[n]->op);
    if (recipe->describe) recipe->describe(&compiled->session, graph);
    TZ_TRY(tz_session_compile(&compiled->session, graph, c->err));
    compiled->overwrites = TZ_NEW(arena, bool, recipe->output_count);
    for (size_t i = 0; recipe->updates && i < recipe->output_count; i++)
        compiled->overwrites[i] = tz_may_overwrite(compiled->session.program, i);
    tz_arena_release(scratch);
    return TAZZA_OK;
}

tazza_status tz_compile_recipe(const tz_recipe *recipe, tz_compiled **out, tazza_error *err) {
    compilation c = {.recipe = recipe, .err = err};
    tazza_status status = tz_guard(compile, &c, err);
    if (status) tz_compiled_drop(c.compiled);
    *out = status ? NULL : c.compiled;
    return status;
}

void tz_compiled_drop(tz_compiled *compiled) {
    if (compiled && !--compiled->keyed.holders)
        tz_session_free_in(&compiled->session, compiled, sizeof *compiled);
}
