#include "runtime/plan.h"

#include "graph/schema.h"
#include "runtime/offsets.h"

/* What the planner knows of one value. */
typedef struct tz_slot slot;
struct tz_slot {
    tz_data *data;
    const tz_fact *fact; /* NULL if only the run will tell */
    slot *owner;         /* of its memory, if this plan is to find that: itself, or what it views */
    size_t last_step;    /* that reads the memory */
    size_t lasting;      /* one more than its index in that list; 0 for a temporary */
    tz_range range;
};

typedef struct planner {
    tz_plan *plan;
    const tz_plan_request *request;
    tz_arena *scratch;
    tazza_error *err;
} planner;

bool tz_plan_fits(const tz_plan *plan, const tz_segment *segment, const tz_data *const *current) {
    for (size_t i = 0; plan->ready && i < segment->imports.count; i++) {
        const tz_import *import = &segment->imports.items[i];
        const tz_data *old = &plan->imports[i], *new = current[import->value->id];
        if (import->dependence == TZ_ON_NOTHING) continue;
        if (old->kind != new->kind || old->dtype != new->dtype || !tz_same_shape(old, new))
            return false;
        if (import->dependence == TZ_ON_VALUE && !tz_data_equal(plan->values[i], new)) return false;
    }
    return plan->ready;
}

static slot *add_slot(const planner *p, const tz_value *value, const tz_data *data,
                      const tz_fact *fact) {
    slot *added = TZ_NEW(p->scratch, slot, 1);
    *added = (slot){.data = (tz_data *)data, .fact = fact};
    return p->request->slots[value->id] = added;
}

/* NULL for an absent value. */
static slot *slot_of(const planner *p, const tz_value *value) {
    if (!value) return NULL;
    return value->constant ? add_slot(p, value, value->constant, value->fact)
                           : p->request->slots[value->id];
}

static void add_imports(const planner *p) {
    const tz_segment *segment = p->request->segment;
    tz_plan *plan = p->plan;
    plan->imports = TZ_NEW(plan->arena, tz_data, segment->imports.count);
    plan->values = TZ_NEW(plan->arena, const tz_data *, segment->imports.count);
    for (size_t i = 0; i < segment->imports.count; i++) {
        const tz_import *import = &segment->imports.items[i];
        const tz_data *data = p->request->current[import->value->id];
        const tz_fact *fact = NULL;
        plan->imports[i] = *data;
        if (import->dependence == TZ_ON_VALUE) {
            tz_data copy = tz_data_copy(plan->arena, data);
            plan->values[i] = tz_arena_copy(plan->arena, &copy, 1, sizeof copy);
            fact = tz_fact_of(p->scratch, plan->values[i], true);
        } else if (import->dependence == TZ_ON_SHAPE) {
            fact = tz_fact_of(p->scratch, data, false);
        }
        add_slot(p, import->value, &plan->imports[i], fact);
    }
}

static size_t padded(int count) { return (size_t)tz_max(count, TZ_MIN_SLOTS); }

static tazza_status infer_outputs(const planner *p, const tz_job *job, const tz_fact ***out) {
    const tz_node *node = job->node;
    const tz_fact **in = TZ_NEW(p->scratch, const tz_fact *, padded(node->input_count));
    *out = TZ_NEW(p->scratch, const tz_fact *, padded(node->output_count));
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) in[i] = slot_of(p, node->inputs[i])->fact;
    if (job->types_unchecked)
        TZ_TRY(tz_node_check_types(
            node, in, TZ_NEW(p->scratch, tazza_dtype, padded(node->output_count)), p->err));
    return tz_infer_static(p->scratch, node, in, *out, p->err);
}

static tazza_status evaluate(const planner *p, const tz_job *job) {
    const tz_node *node = job->node;
    const tz_data **out = TZ_NEW(p->scratch, const tz_data *, padded(node->output_count));
    if (node->op->flags & TZ_OP_SHAPE_ONLY) {
        const tz_fact **facts = NULL;
        TZ_TRY(infer_outputs(p, job, &facts));
        tz_data *result = tz_tensor_create(p->plan->arena, facts[0]->dtype, facts[0]->rank,
                                           (int64_t[]){tz_fact_count(facts[0])});
        for (int64_t i = 0; i < result->count; i++)
            tz_set_i64(result, i, tz_fact_element(facts[0], i).value);
        out[0] = result;
    } else {
        const tz_data **in = TZ_NEW(p->scratch, const tz_data *, padded(node->input_count));
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]) in[i] = slot_of(p, node->inputs[i])->fact->value;
        TZ_TRY(tz_evaluate(p->plan->arena, node, in, out, p->err));
    }
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i])
            add_slot(p, node->outputs[i], out[i], tz_fact_of(p->scratch, out[i], true));
    return TAZZA_OK;
}

static slot *add_shaped(const planner *p, const tz_value *value, const tz_fact *fact) {
    int64_t dims[TZ_MAX_RANK];
    tz_fact_is_static(fact, dims);
    tz_data *data = tz_arena_take(p->plan->arena, 1, sizeof *data);
    *data = tz_tensor_view(fact->dtype, fact->rank, dims, NULL);
    return add_slot(p, value, data, fact);
}

static void bind(tz_plan *plan, void **pointer, void *const *base, int64_t offset) {
    TZ_PUSH(plan->arena, plan->bindings, (tz_binding){pointer, base, offset});
}

static tazza_status add_view(const planner *p, const tz_job *job) {
    const tz_node *node = job->node;
    slot *source = slot_of(p, node->inputs[0]);
    if (source->data->kind != TAZZA_TENSOR) { /* only Identity takes a container */
        p->request->slots[node->outputs[0]->id] = source;
        return TAZZA_OK;
    }
    const tz_fact **facts = NULL;
    TZ_TRY(infer_outputs(p, job, &facts));
    add_shaped(p, node->outputs[0], facts[0])->owner = source->owner;
    return TAZZA_OK;
}

static tazza_status add_step(const planner *p, const tz_job *job, tz_plan_step **made) {
    const tz_node *node = job->node;
    tz_plan *plan = p->plan;
    const tz_fact **facts = NULL;
    if (!(node->op->flags & TZ_OP_DYNAMIC)) TZ_TRY(infer_outputs(p, job, &facts));
    const tz_data **in = TZ_NEW(plan->arena, const tz_data *, padded(node->input_count));
    tz_data **out = TZ_NEW(plan->arena, tz_data *, padded(node->output_count));
    bool has_work = !facts || node->op->flags & TZ_OP_EFFECT;
    for (int i = 0; i < node->output_count; i++) {
        if (!node->outputs[i]) continue;
        slot *output = facts ? add_shaped(p, node->outputs[i], facts[i])
                             : add_slot(p, node->outputs[i], TZ_NEW(plan->arena, tz_data, 1), NULL);
        if (facts) output->owner = output;
        output->last_step = (size_t)(job - p->request->program->jobs);
        out[i] = output->data;
        has_work |= out[i]->count > 0;
    }
    for (int i = 0; i < node->input_count; i++) {
        const slot *input = slot_of(p, node->inputs[i]);
        in[i] = input ? input->data : NULL;
        if (input && input->owner)
            input->owner->last_step = (size_t)(job - p->request->program->jobs);
    }
    if (!has_work) return TAZZA_OK;
    tz_plan_step *added = *made = tz_arena_take(plan->arena, 1, sizeof *added);
    *added = (tz_plan_step){*p->request->blank, job};
    tz_call *call = &added->step.call;
    call->node = node;
    call->in = in;
    call->out = out;
    call->in_count = node->input_count;
    call->out_count = node->output_count;
    added->step.state = job->workload.state;
    if (job->workload.kernel->plan) job->workload.kernel->plan(&added->step, plan->arena);
    TZ_PUSH(plan->arena, plan->steps, added);
    return TAZZA_OK;
}

static void add_exports(const planner *p) {
    const tz_segment *segment = p->request->segment;
    tz_plan *plan = p->plan;
    plan->exports = TZ_NEW(plan->arena, const tz_data *, segment->exports.count);
    for (size_t i = 0; i < segment->exports.count; i++) {
        const slot *exported = slot_of(p, segment->exports.items[i]);
        plan->exports[i] = exported->data;
        if (!exported->owner || exported->owner->lasting) continue;
        TZ_PUSH(plan->arena, plan->lasting, (tz_lasting){exported->owner->data, NULL, -1});
        exported->owner->lasting = plan->lasting.count;
    }
    /* The first output that views a tensor decides where the tensor lives. */
    const tz_graph *graph = p->request->program->graph;
    for (size_t i = graph->outputs.count; i-- > 0;) {
        const slot *output = p->request->slots[graph->outputs.items[i].value->id];
        if (output && output->owner)
            plan->lasting.items[output->owner->lasting - 1] =
                (tz_lasting){output->owner->data, output->data, (int)i};
    }
}

static void release_dead(const planner *p, tz_offsets *offsets, tz_value *const *values, int count,
                         size_t n) {
    for (int i = 0; i < count; i++) {
        slot *owner = values[i] ? slot_of(p, values[i])->owner : NULL;
        if (!owner || owner->last_step != n) continue;
        tz_offsets_give_back(offsets, owner->range);
        owner->range.size = 0;
    }
}

static void place_tensors(const planner *p, tz_plan_step *const *steps) {
    const tz_segment *segment = p->request->segment;
    tz_plan *plan = p->plan;
    tz_offsets offsets = {.arena = p->scratch};
    for (size_t n = segment->begin; n < segment->end; n++) {
        const tz_job *job = &p->request->program->jobs[n];
        const tz_node *node = job->node;
        if (job->backend == &tz_planner) continue;
        if (!job->workload.kernel) {
            tz_data *view = slot_of(p, node->outputs[0])->data,
                    *source = slot_of(p, node->inputs[0])->data;
            if (view != source) bind(plan, &view->data, &source->data, 0);
            continue;
        }
        for (int i = 0; i < node->output_count; i++) {
            slot *output = slot_of(p, node->outputs[i]);
            if (!output || !output->owner || output->lasting) continue;
            output->range = tz_offsets_take(&offsets, (int64_t)tz_bytes(output->data));
            bind(plan, &output->data->data, &plan->work, output->range.offset);
        }
        tz_plan_step *step = steps[n - segment->begin];
        if (step && step->step.scratch_size) {
            tz_range range = tz_offsets_take(&offsets, (int64_t)step->step.scratch_size);
            bind(plan, &step->step.scratch, &plan->work, range.offset);
            tz_offsets_give_back(&offsets, range);
        }
        release_dead(p, &offsets, node->inputs, node->input_count, n);
        release_dead(p, &offsets, node->outputs, node->output_count, n);
    }
    plan->work_size = (size_t)offsets.size;
}

tazza_status tz_plan_make(tz_plan *plan, const tz_plan_request *request, tazza_error *err) {
    *plan = (tz_plan){.arena = plan->arena};
    tz_arena_reset(plan->arena);
    const planner p = {plan, request, request->scratch, err};
    const tz_segment *segment = request->segment;
    const tz_graph *graph = request->program->graph;
    for (size_t i = 0; i < graph->outputs.count; i++)
        request->slots[graph->outputs.items[i].value->id] = NULL;
    add_imports(&p);
    tz_plan_step **steps = TZ_NEW(p.scratch, tz_plan_step *, segment->end - segment->begin);
    for (size_t n = segment->begin; n < segment->end; n++) {
        const tz_job *job = &request->program->jobs[n];
        TZ_TRY(job->backend == &tz_planner ? evaluate(&p, job)
               : job->workload.kernel      ? add_step(&p, job, &steps[n - segment->begin])
                                           : add_view(&p, job));
    }
    add_exports(&p);
    place_tensors(&p, steps);
    plan->ready = true;
    return TAZZA_OK;
}
