/* Where each tensor lies. Wishes travel backwards: an output would like to be in the caller's
 * memory, and a part of a Concat in the whole. Then, going forwards, kernels write where it is
 * wished if they can, slices and transposes stay views, and a copy is made only where neither will
 * do. A tensor crosses to another memory when a kernel there first reads it. */
#include "ops/ops.h"
#include "runtime/planner.h"
#include "tensor/strides.h"

static tz_data seen_at(const tz_data *shape, tz_location at) {
    tz_data seen = *shape;
    seen.strides = at.strides;
    return seen;
}

/* Strides are dropped if they are dense, and else kept for as long as the plan. */
static tz_location locate(const tz_planner_state *p, const tz_data *shape, tz_location whole,
                          int64_t offset, const int64_t *strides) {
    tz_location at = {whole.block, whole.offset + (shape->count ? offset : 0), strides};
    const tz_data seen = seen_at(shape, at);
    at.strides = tz_is_dense(&seen)
                     ? NULL
                     : tz_arena_copy(p->plan->arena, strides, (size_t)shape->rank, sizeof *strides);
    return at;
}

static tz_location temporary_on(const tz_planner_state *p, const tz_device *device, size_t size) {
    tz_block *block = TZ_NEW(p->scratch, tz_block, 1);
    block->size = (int64_t)size;
    block->device = device;
    return (tz_location){.block = block};
}

static tz_location temporary(const tz_planner_state *p, size_t size) {
    return temporary_on(p, NULL, size);
}

/* Where to write a value in one memory: as it is wished, if that can be. */
static tz_location room_for(const tz_planner_state *p, const tz_slot *slot, const tz_device *device,
                            bool strided) {
    if (!device && slot->wish.block && (strided || !slot->wish.strides)) return slot->wish;
    tz_block *block = device ? slot->device_wish.block : NULL;
    if (!block || (block->device && block->device != device))
        return temporary_on(p, device, tz_bytes(slot->data));
    if (!block->device) {
        tz_device_buffer *buffer =
            tz_queue_buffer(tz_queue_of(p->request->queues, device), block->kept->id);
        TZ_PUSH(p->plan->arena, p->plan->reservations,
                (tz_reservation){buffer, (int64_t)tz_bytes(slot->data)});
        block->device = device;
        block->base = &buffer->handle;
    }
    return slot->device_wish;
}

static bool lies_at(const tz_slot *slot, tz_location at) {
    const tz_data seen = seen_at(slot->data, at);
    return slot->at.block == at.block && slot->at.offset == at.offset &&
           tz_same_strides(slot->data, &seen);
}

static void settle(tz_planner_state *p, tz_slot *slot, tz_location at) {
    slot->at = at;
    slot->data->strides = at.strides;
    slot->data->device = at.block->device;
    slot->data->offset = 0;
    TZ_PUSH(p->scratch, p->ties,
            (tz_tie){&slot->data->data, at.block, at.offset, &slot->data->offset});
}

/* Keeps a block alive through the next step. The first use claims its memory. */
static void use(tz_planner_state *p, tz_block *block) {
    if (!block) return;
    block->last_step = p->plan->steps.count;
    if (block->written) return;
    block->written = true;
    block->first_step = block->last_step;
    if (block->lasting) TZ_PUSH(p->plan->arena, p->plan->lasting, block->lasting);
    if (!block->base) TZ_PUSH(p->scratch, p->temporaries, block);
}

static tz_call call_of(const tz_planner_state *p, const tz_node *node, const tz_data **in,
                       tz_data **out) {
    tz_call call = p->request->blank->call;
    call.node = node;
    call.in = in;
    call.out = out;
    call.in_count = node->input_count;
    call.out_count = node->output_count;
    return call;
}

/* `facts` are NULL for a copy. */
static void add_step(tz_planner_state *p, const tz_job *job, const tz_kernel *kernel,
                     const tz_device *device, tz_call call, const tz_fact *const *facts) {
    tz_plan_step *added = TZ_NEW(p->plan->arena, tz_plan_step, 1);
    *added = (tz_plan_step){
        {.call = call, .host = p->request->blank->host, .state = job->workload.state},
        job,
        kernel,
        0};
    added->step.queue = device ? tz_queue_of(p->request->queues, device) : NULL;
    added->step.facts = facts;
    if (kernel->plan && !p->status) kernel->plan(&added->step, p->plan->arena);
    if (added->step.refusal) p->status = added->step.refusal;
    added->step.facts = NULL;
    if (added->step.scratch_size) {
        tz_block *block = temporary_on(p, device, added->step.scratch_size).block;
        use(p, block);
        TZ_PUSH(p->scratch, p->ties,
                (tz_tie){&added->step.scratch, block, 0, &added->step.scratch_offset});
    }
    TZ_PUSH(p->plan->arena, p->plan->steps, added);
}

/* The copy counts as work of `job`, and is made by its back end or by the device at one end. */
static tz_slot *copy_to(tz_planner_state *p, const tz_job *job, const tz_slot *from,
                        tz_location to) {
    tz_arena *arena = p->plan->arena;
    tz_slot *copy = TZ_NEW(p->scratch, tz_slot, 1);
    copy->data = tz_arena_copy(arena, from->data, 1, sizeof(tz_data));
    copy->data->storage = NULL;
    settle(p, copy, to);
    use(p, to.block);
    use(p, from->at.block);
    tz_call call = call_of(p, job->node, tz_arena_copy(arena, &from->data, 1, sizeof(tz_data *)),
                           tz_arena_copy(arena, &copy->data, 1, sizeof(tz_data *)));
    call.in_count = call.out_count = 1;
    const tz_device *device = to.block->device ? to.block->device : from->data->device;
    const tz_kernel *kernel = to.block->device ? &tz_upload
                              : device         ? &tz_download
                                               : job->backend->copy;
    if (from->data->count) add_step(p, job, kernel, device, call, NULL);
    return copy;
}

static tz_slot *dense_of(tz_planner_state *p, const tz_job *reader, tz_slot *slot,
                         tz_location wish) {
    if (!slot->at.strides) return slot;
    if (!wish.block || wish.strides) wish = temporary(p, tz_bytes(slot->data));
    if (!slot->dense) slot->dense = copy_to(p, slot->maker ? slot->maker : reader, slot, wish);
    return slot->dense;
}

/* The value in a device's memory, or in the host's for NULL. It crosses each border once. */
static tz_slot *within(tz_planner_state *p, const tz_job *reader, tz_slot *slot,
                       const tz_device *device) {
    if (slot->data->device == device) return slot;
    for (tz_slot *copy = slot->moved; copy; copy = copy->moved)
        if (copy->data->device == device) return copy;
    tz_slot *from = slot;
    if (device) from = dense_of(p, reader, within(p, reader, slot, NULL), slot->wish);
    tz_slot *copy = copy_to(p, device || !slot->maker ? reader : slot->maker, from,
                            room_for(p, slot, device, false));
    copy->fact = slot->fact;
    copy->maker = slot->maker;
    copy->wish = slot->wish;
    copy->moved = slot->moved;
    return slot->moved = copy;
}

static tz_slot *on_host(tz_planner_state *p, const tz_job *reader, int input) {
    return within(p, reader, p->request->slots[reader->node->inputs[input]->id], NULL);
}

/* What the operator's `places` says, given where the whole lies. */
static const tz_place *places_of(const tz_planner_state *p, const tz_node *node,
                                 tz_location whole_at) {
    const tz_data **in = TZ_NEW(p->scratch, const tz_data *, tz_padded_slots(node->input_count));
    tz_data **out = TZ_NEW(p->scratch, tz_data *, tz_padded_slots(node->output_count));
    for (int i = 0; i < node->input_count; i++)
        if (node->inputs[i]) in[i] = tz_slot_of(p, node->inputs[i])->data;
    for (int i = 0; i < node->output_count; i++)
        if (node->outputs[i]) out[i] = tz_slot_of(p, node->outputs[i])->data;
    const bool joins = node->op->flags & TZ_OP_JOINS;
    tz_data whole = seen_at(joins ? out[0] : in[0], whole_at);
    if (joins)
        out[0] = &whole;
    else
        in[0] = &whole;
    tz_place *places = TZ_NEW(p->scratch, tz_place, joins ? node->input_count : node->output_count);
    const tz_call call = call_of(p, node, in, out);
    node->op->places(&call, places);
    return places;
}

static bool has_contiguous_rows(const tz_data *shape, const int64_t *strides) {
    const int last = shape->rank - 1;
    return !strides || shape->dims[last] == 1 ||
           strides[last] == (int64_t)tazza_dtype_size(shape->dtype);
}

static bool is_placed(const tz_job *job) {
    return job->backend != &tz_planner && !job->workload.kernel && job->node->op != &tz_op_identity;
}

/* ---- Backwards ---- */

static tz_location device_target(const tz_planner_state *p, int output) {
    const tz_data *target = &p->request->targets[output];
    tz_block *block = TZ_NEW(p->scratch, tz_block, 1);
    *block = (tz_block){.base = &target->data, .device = target->device};
    return (tz_location){block, target->offset, NULL};
}

static bool may_stay_on_device(const tz_planner_state *p, const tz_export *export) {
    return export->output < 0 && !p->request->program->host_only[export->value->id];
}

/* The caller's buffer is checked here, since no one else knows the shape. */
static tazza_status check_target(const tz_planner_state *p, int output, const tz_slot *slot) {
    const tz_data *target = &p->request->targets[output], *result = slot->data;
    const char *name = p->request->program->graph->outputs.items[output].name;
    if (TZ_WITH(plugins) && target->kind == TAZZA_NONE) return TAZZA_OK; /* it takes any shape */
    if (result->kind != TAZZA_TENSOR || result->dtype != target->dtype ||
        !tz_same_shape(result, target))
        return tz_fail(p->err, result->dtype == target->dtype ? TAZZA_BAD_SHAPE : TAZZA_BAD_TYPE,
                       "output \"%s\" is %s, but the buffer given for it is %s", name,
                       tz_show_data(result).text, tz_show_data(target).text);

    return TAZZA_OK;
}

static tazza_status wish_exports(const tz_planner_state *p) {
    const tz_segment *segment = p->request->segment;
    for (size_t i = 0; i < segment->exports.count; i++) {
        const tz_export *export = &segment->exports.items[i];
        const tz_data *target = p->plan->targets[i];
        tz_slot *slot = tz_slot_of(p, export->value);
        /* An import that Identity passes on may still have to be fetched. */
        if (slot->data->device) slot->maker = &p->request->program->jobs[segment->begin];
        if (target && (target->device || slot->fact)) TZ_TRY(check_target(p, export->output, slot));
        if (target && target->device) {
            if (!slot->device_wish.block || !slot->device_wish.block->device)
                slot->device_wish = device_target(p, export->output);
            continue;
        }
        if (!slot->maker || !slot->fact || slot->wish.block) continue;
        if (may_stay_on_device(p, export) && !slot->device_wish.block)
            (slot->device_wish.block = TZ_NEW(p->scratch, tz_block, 1))->kept = export->value;
        tz_block *block = TZ_NEW(p->scratch, tz_block, 1);
        if (!target) {
            block->lasting = TZ_NEW(p->plan->arena, tz_lasting, 1);
            *block->lasting = (tz_lasting){*slot->data, export->output, NULL};
        }
        block->base = target ? &p->request->targets[export->output].data : &block->lasting->memory;
        slot->wish = locate(p, slot->data, (tz_location){.block = block}, 0,
                            target ? target->strides : NULL);
    }
    return TAZZA_OK;
}

/* As a Transpose does that moves only axes of size 1. */
static bool only_reshapes(const tz_planner_state *p, const tz_node *node) {
    if (node->op->flags & TZ_OP_JOINS || node->output_count != 1) return false;
    const tz_data *source = tz_slot_of(p, node->inputs[0])->data,
                  *view = tz_slot_of(p, node->outputs[0])->data;
    if (source->count != view->count) return false;
    const tz_data seen =
        seen_at(view, (tz_location){.strides = places_of(p, node, (tz_location){0})->strides});
    return tz_is_dense(&seen);
}

static void pass_wishes_on(const tz_planner_state *p, const tz_node *node) {
    tz_slot *result = tz_slot_of(p, node->outputs[0]);
    if (node->op->flags & TZ_OP_VIEW || only_reshapes(p, node)) {
        tz_slot *source = tz_slot_of(p, node->inputs[0]);
        if (!source->wish.block && !result->wish.strides) source->wish = result->wish;
        if (!source->device_wish.block) source->device_wish = result->device_wish;
    } else if (node->op->flags & TZ_OP_JOINS) {
        if (!result->wish.block) result->wish = temporary(p, tz_bytes(result->data));
        const tz_place *places = places_of(p, node, result->wish);
        for (int i = 0; i < node->input_count; i++) {
            tz_slot *part = tz_slot_of(p, node->inputs[i]);
            const tz_location at =
                locate(p, part->data, result->wish, places[i].offset, places[i].strides);
            /* Other readers might need it dense, which would only move the copy. */
            const bool suits = !at.strides || (node->inputs[i]->uses == 1 &&
                                               has_contiguous_rows(part->data, at.strides) &&
                                               part->data->dims[part->data->rank - 1] > 1);
            if (suits && !part->wish.block) part->wish = at;
        }
    }
}

/* ---- Forwards ---- */

static void place_reshape(tz_planner_state *p, const tz_job *job) {
    tz_slot *source = tz_slot_of(p, job->node->inputs[0]),
            *result = tz_slot_of(p, job->node->outputs[0]);
    int64_t strides[TZ_MAX_RANK];
    if (source->dense) source = source->dense;
    if (tz_reshape_strides(source->data, result->data->rank, result->data->dims, strides))
        settle(p, result, locate(p, result->data, source->at, 0, strides));
    else
        settle(p, result, dense_of(p, job, source, result->wish)->at);
    if (source->maker) result->maker = source->maker;
}

static void place_views(tz_planner_state *p, const tz_job *job) {
    const tz_node *node = job->node;
    const tz_slot *source = on_host(p, job, 0);
    const tz_place *places = places_of(p, node, source->at);
    for (int i = 0; i < node->output_count; i++) {
        tz_slot *view = tz_slot_of(p, node->outputs[i]);
        if (view)
            settle(p, view, locate(p, view->data, source->at, places[i].offset, places[i].strides));
    }
}

static void place_join(tz_planner_state *p, const tz_job *job) {
    tz_slot *whole = tz_slot_of(p, job->node->outputs[0]);
    settle(p, whole, whole->wish);
    use(p, whole->at.block);
    const tz_place *places = places_of(p, job->node, whole->at);
    for (int i = 0; i < job->node->input_count; i++) {
        const tz_slot *part = on_host(p, job, i);
        const tz_location at =
            locate(p, part->data, whole->at, places[i].offset, places[i].strides);
        if (!lies_at(part, at) && !(part->dense && lies_at(part->dense, at)))
            copy_to(p, job, part, at);
    }
}

static bool fills_temporary(const tz_slot *slot) {
    const tz_block *block = slot->at.block;
    return block && !block->base && !block->device && !slot->at.strides &&
           block->size == (int64_t)tz_bytes(slot->data);
}

/* Offers the result of the latest step the place of an input that the step can overwrite. */
static void reuse_input(const tz_planner_state *p, const tz_node *node, tz_slot *const *read) {
    const uint32_t spent = p->plan->steps.items[p->plan->steps.count - 1]->step.spent_inputs;
    const tz_slot *result = spent ? tz_slot_of(p, node->outputs[0]) : NULL;
    for (int i = 0; result && i < node->input_count; i++) {
        bool suits = read[i] && tz_mask_has(spent, i) && fills_temporary(read[i]) &&
                     fills_temporary(result) && tz_same_shape(read[i]->data, result->data);
        for (int other = 0; suits && other < node->input_count; other++)
            suits = other == i || !read[other] || read[other]->at.block != read[i]->at.block;
        if (suits) result->at.block->reuses = read[i]->at.block;
    }
}

static void place_kernel(tz_planner_state *p, const tz_job *job) {
    const tz_node *node = job->node;
    const tz_workload *workload = &job->workload;
    const tz_device *device = job->backend->device;
    const tz_data **in =
        TZ_NEW(p->plan->arena, const tz_data *, tz_padded_slots(node->input_count));
    const tz_fact **facts = TZ_NEW(p->scratch, const tz_fact *, node->input_count);
    tz_slot **read = TZ_NEW(p->scratch, tz_slot *, node->input_count);
    for (int i = 0; i < node->input_count; i++) {
        tz_slot *slot = tz_slot_of(p, node->inputs[i]);
        if (!slot) continue;
        facts[i] = slot->fact;
        if (device) in[i] = job->uploaded[i];
        if (in[i] || (workload->unread && workload->unread[i])) continue;
        slot = read[i] = within(p, job, slot, device);
        const bool accepted = tz_mask_has(workload->strided_inputs, i) ||
                              (tz_mask_has(workload->row_inputs, i) &&
                               has_contiguous_rows(slot->data, slot->at.strides));
        if (!accepted || slot->dense) read[i] = dense_of(p, job, slot, slot->wish);
    }
    tz_data **out = TZ_NEW(p->plan->arena, tz_data *, tz_padded_slots(node->output_count));
    for (int i = 0; i < node->input_count; i++) {
        if (!read[i]) continue;
        in[i] = read[i]->data;
        use(p, read[i]->at.block);
    }
    bool has_work = node->op->flags & (TZ_OP_DYNAMIC | TZ_OP_EFFECT);
    for (int i = 0; i < node->output_count; i++) {
        tz_slot *slot = tz_slot_of(p, node->outputs[i]);
        if (slot) out[i] = slot->data;
        if (!slot || !slot->fact) continue;
        settle(p, slot, room_for(p, slot, device, workload->strided_output));
        use(p, slot->at.block);
        has_work |= slot->data->count > 0;
    }
    if (!has_work) return;
    add_step(p, job, workload->kernel, device, call_of(p, node, in, out), facts);
    reuse_input(p, node, read);
}

static const tz_slot *fill_device_target(tz_planner_state *p, const tz_export *export) {
    const tz_data *target = &p->request->targets[export->output];
    tz_slot *slot = p->request->slots[export->value->id];
    if (slot->at.block->base == &target->data) return slot;
    for (const tz_slot *copy = slot->moved; copy; copy = copy->moved)
        if (copy->at.block->base == &target->data) return copy;
    const tz_job *job =
        slot->maker ? slot->maker : &p->request->program->jobs[p->request->segment->begin];
    return copy_to(p, job, dense_of(p, job, within(p, job, slot, NULL), (tz_location){0}),
                   device_target(p, export->output));
}

/* What outlives the segment must be dense and not temporary, or else be in its target. */
static void place_exports(tz_planner_state *p) {
    const tz_segment *segment = p->request->segment;
    p->plan->exports = TZ_NEW(p->plan->arena, const tz_data *, segment->exports.count);
    for (size_t i = 0; i < segment->exports.count; i++) {
        const tz_export *export = &segment->exports.items[i];
        tz_slot *slot = tz_slot_of(p, export->value);
        if (p->plan->targets[i] && p->plan->targets[i]->device) {
            p->plan->exports[i] = fill_device_target(p, export)->data;
            continue;
        }
        if (slot->data->device && !(slot->at.block->base && may_stay_on_device(p, export)))
            slot = within(p, slot->maker, slot, NULL);
        const tz_slot *kept = slot->dense ? slot->dense : slot;
        if (slot->maker && slot->fact && !lies_at(kept, slot->wish)) {
            const bool lasts = kept->at.block->base && !kept->at.strides && !p->plan->targets[i];
            if (!lasts) kept = slot->dense = copy_to(p, slot->maker, kept, slot->wish);
        }
        p->plan->exports[i] = kept->data;
    }
}

tazza_status tz_place_values(tz_planner_state *p) {
    const tz_segment *segment = p->request->segment;
    const tz_job *jobs = p->request->program->jobs;
    TZ_TRY(wish_exports(p));
    for (size_t n = segment->end; n-- > segment->begin;)
        if (is_placed(&jobs[n])) pass_wishes_on(p, jobs[n].node);
    for (size_t n = segment->begin; n < segment->end; n++) {
        const tz_job *job = &jobs[n];
        if (job->workload.kernel) place_kernel(p, job);
        if (!is_placed(job)) continue;
        if (job->node->op->flags & TZ_OP_VIEW)
            place_reshape(p, job);
        else if (job->node->op->flags & TZ_OP_JOINS)
            place_join(p, job);
        else
            place_views(p, job);
    }
    place_exports(p);
    return p->status;
}
