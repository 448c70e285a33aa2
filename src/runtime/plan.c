/* Matching a plan to a run, and the first stage of making one: every value's shape. */
#include "graph/schema.h"
#include "ops/ops.h"
#include "runtime/planner.h"
#include "tensor/strides.h"

static bool same_layout(const tz_data *a, const tz_data *b) {
    return a->kind == b->kind && a->dtype == b->dtype && tz_same_shape(a, b) &&
           a->device == b->device && a->offset == b->offset &&
           (a->strides == b->strides || tz_same_strides(a, b));
}

static const tz_data *target_of(const tz_plan_request *request, size_t export) {
    const int output = request->segment->exports.items[export].output;
    return output >= 0 && request->targets[output].data ? &request->targets[output] : NULL;
}

bool tz_plan_fits(const tz_plan *plan, const tz_plan_request *request) {
    const tz_segment *segment = request->segment;
    if (!plan->ready) return false;
    for (size_t i = 0; i < segment->imports.count; i++) {
        const tz_import *import = &segment->imports.items[i];
        const tz_data *data = request->current[import->value->id];
        if (import->dependence != TZ_ON_NOTHING && !same_layout(&plan->imports[i], data))
            return false;
        if (import->dependence == TZ_ON_VALUE && !tz_data_equal(plan->values[i], data))
            return false;
    }
    for (size_t i = 0; i < segment->exports.count; i++) {
        const tz_data *old = plan->targets[i], *target = target_of(request, i);
        if (old && target ? !same_layout(old, target) : old != target) return false;
    }
    return true;
}

static tz_slot *add_slot(const tz_planner_state *p, const tz_value *value, const tz_data *data,
                         const tz_fact *fact) {
    tz_slot *slot = TZ_NEW(p->scratch, tz_slot, 1);
    *slot = (tz_slot){.data = (tz_data *)data, .fact = fact};
    return p->request->slots[value->id] = slot;
}

/* For what has memory of its own. */
static void add_given(const tz_planner_state *p, const tz_value *value, const tz_data *data,
                      const tz_fact *fact) {
    tz_slot *slot = add_slot(p, value, data, fact);
    if (data->kind != TAZZA_TENSOR || !fact) return;
    slot->at = (tz_location){TZ_NEW(p->scratch, tz_block, 1), data->offset,
                             tz_is_dense(data) ? NULL : data->strides};
    slot->at.block->base = &data->data;
    slot->at.block->device = data->device;
}

static tz_data header_of(tz_arena *arena, const tz_data *data) {
    tz_data header = *data;
    if (data->strides)
        header.strides = tz_arena_copy(arena, data->strides, (size_t)data->rank, sizeof(int64_t));
    return header;
}

static void add_imports(const tz_planner_state *p) {
    const tz_segment *segment = p->request->segment;
    tz_plan *plan = p->plan;
    plan->imports = TZ_NEW(plan->arena, tz_data, segment->imports.count);
    plan->values = TZ_NEW(plan->arena, const tz_data *, segment->imports.count);
    for (size_t i = 0; i < segment->imports.count; i++) {
        const tz_import *import = &segment->imports.items[i];
        const tz_data *data = p->request->current[import->value->id];
        const tz_fact *fact = NULL;
        plan->imports[i] = header_of(plan->arena, data);
        if (import->dependence == TZ_ON_VALUE) {
            tz_data copy = tz_data_copy(plan->arena, data);
            plan->values[i] = tz_arena_copy(plan->arena, &copy, 1, sizeof copy);
            fact = tz_fact_of(p->scratch, plan->values[i], true);
        } else if (import->dependence == TZ_ON_SHAPE) {
            fact = tz_fact_of(p->scratch, data, false);
        }
        add_given(p, import->value, &plan->imports[i], fact);
    }
    plan->targets = TZ_NEW(plan->arena, const tz_data *, segment->exports.count);
    for (size_t i = 0; i < segment->exports.count; i++) {
        if (!target_of(p->request, i)) continue;
        const tz_data header = header_of(plan->arena, target_of(p->request, i));
        plan->targets[i] = tz_arena_copy(plan->arena, &header, 1, sizeof header);
    }
}

static tazza_status infer_outputs(const tz_planner_state *p, const tz_job *job,
                                  const tz_fact ***out) {
    const tz_node *node = job->node;
    const tz_fact **in = TZ_NEW(p->scratch, const tz_fact *, tz_padded_slots(node->input_count));
    *out = TZ_NEW(p->scratch, const tz_fact *, tz_padded_slots(node->output_count));
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) in[i] = tz_slot_of(p, node->inputs[i])->fact;
    if (job->types_unchecked)
        TZ_TRY(tz_node_check_types(
            node, in, TZ_NEW(p->scratch, tazza_dtype, tz_padded_slots(node->output_count)),
            p->err));
    return tz_infer_static(p->scratch, node, in, *out, p->err);
}

static tazza_status evaluate(const tz_planner_state *p, const tz_job *job) {
    const tz_node *node = job->node;
    const tz_data **out = TZ_NEW(p->scratch, const tz_data *, tz_padded_slots(node->output_count));
    if (node->op->flags & TZ_OP_SHAPE_ONLY) {
        const tz_fact **facts = NULL;
        TZ_TRY(infer_outputs(p, job, &facts));
        tz_data *result = tz_tensor_create(p->plan->arena, facts[0]->dtype, facts[0]->rank,
                                           (int64_t[]){tz_fact_count(facts[0])});
        for (int64_t i = 0; i < result->count; i++)
            tz_set_i64(result, i, tz_fact_element(facts[0], i).value);
        out[0] = result;
    } else {
        const tz_data **in =
            TZ_NEW(p->scratch, const tz_data *, tz_padded_slots(node->input_count));
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) in[i] = tz_slot_of(p, node->inputs[i])->fact->value;
        TZ_TRY(tz_evaluate(p->plan->arena, node, in, out, p->err));
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            add_given(p, node->outputs[i], out[i], tz_fact_of(p->scratch, out[i], true));
    return TAZZA_OK;
}

/* An Expand may need no memory, and so a tiny file could have a kernel read it for hours. A huge
 * one has to be one that could be stored, unless it is a result, which is stored in any case. */
static void require_room_for_view(const tz_planner_state *p, const tz_value *value) {
    enum { FREE_BYTES = 1 << 30 };
    const tz_segment *segment = p->request->segment;
    const size_t size = tz_bytes(tz_slot_of(p, value)->data);
    if (size <= FREE_BYTES) return;
    for (size_t i = 0; i < segment->exports.count; i++)
        if (segment->exports.items[i].value == value) return;
    tz_release(&p->scratch->allocator, tz_allocate(&p->scratch->allocator, size), size);
}

static tazza_status shape_outputs(const tz_planner_state *p, const tz_job *job) {
    const tz_node *node = job->node;
    for (int i = 0; i < node->input_count; i++) {
        const tz_value *input = node->inputs[i];
        if (input && input->constant) add_given(p, input, input->constant, input->fact);
    }
    if (job->backend == &tz_planner) return evaluate(p, job);
    if (node->op == &tz_op_identity) { /* the one view that also takes containers */
        p->request->slots[node->outputs[0]->id] = tz_slot_of(p, node->inputs[0]);
        return TAZZA_OK;
    }
    const tz_fact **facts = NULL;
    if (!(node->op->flags & TZ_OP_DYNAMIC)) TZ_TRY(infer_outputs(p, job, &facts));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        tz_data *data = TZ_NEW(p->plan->arena, tz_data, 1);
        int64_t dims[TZ_MAX_RANK];
        if (facts && tz_fact_is_static(facts[i], dims))
            *data = tz_tensor_view(facts[i]->dtype, facts[i]->rank, dims, NULL);
        add_slot(p, node->outputs[i], data, facts ? facts[i] : NULL)->maker = job;
    }
    if (TZ_WITH(expand) && node->op == &tz_op_expand) require_room_for_view(p, node->outputs[0]);
    return TAZZA_OK;
}

tazza_status tz_plan_make(tz_plan *plan, const tz_plan_request *request, tazza_error *err) {
    *plan = (tz_plan){.arena = plan->arena};
    tz_arena_reset(plan->arena);
    tz_planner_state p = {
        .plan = plan, .request = request, .scratch = request->blank->call.scratch, .err = err};
    add_imports(&p);
    for (size_t n = request->segment->begin; n < request->segment->end; n++)
        TZ_TRY(shape_outputs(&p, &request->program->jobs[n]));
    TZ_TRY(tz_place_values(&p));
    tz_choose_offsets(&p);
    plan->ready = true;
    return TAZZA_OK;
}
