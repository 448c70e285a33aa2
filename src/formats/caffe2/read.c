/* A predict net and an init net, to a model: which blobs are its inputs, and which its weights. */
#include <string.h>

#include "formats/caffe2/caffe2.h"
#include "formats/caffe2/fields.h"
#include "formats/caffe2/init.h"
#include "formats/caffe2/model.h"
#include "formats/caffe2/text.h"
#include "formats/identify.h"
#include "formats/protobuf.h"
#include "formats/tensors/safetensors.h"

/* The most elements of a blob that may be a setting, such as a picture's size, and not a weight. */
enum { MAX_SETTING = 8 };

/* ---- Recognising ---- */

static bool has_type(tazza_string op) {
    tz_decoder decoder = {.file = op};
    bool typed = false;
    for (tz_field f = tz_fields(&decoder, op); tz_next_field(&f);)
        typed |= f.number == C2_OP_TYPE && f.wire == TZ_WIRE_BYTES;
    return typed && !decoder.status;
}

static bool is_binary(tazza_string file) {
    tz_decoder decoder = {.file = file};
    bool named = false, has_op = false, has_output = false;
    tz_field f = tz_fields(&decoder, file);
    while (!has_op && tz_next_field(&f)) {
        if (f.number > C2_NET_PARTITION ||
            f.wire != (f.number == C2_NET_NUM_WORKERS ? TZ_WIRE_VARINT : TZ_WIRE_BYTES))
            return false;
        if (f.number == C2_NET_OP && !(has_op = has_type(f.bytes))) return false;
        named |= f.number == C2_NET_NAME;
        has_output |= f.number == C2_NET_EXTERNAL_OUTPUT;
    }
    if (decoder.cut_off) return named && *f.start == (C2_NET_OP << 3 | TZ_WIRE_BYTES);
    return has_op || (named && has_output && !decoder.status);
}

bool tz_is_caffe2_net(tazza_string file) { return is_binary(file) || tz_c2_is_text(file); }

/* ---- The two files ---- */

typedef struct reading {
    tz_arena *arena;
    tazza_error *err;
    tz_c2_model *model;
    tz_c2_survey survey;
    tz_table filled; /* by the init net */
} reading;

static tazza_status read_weights(const reading *r, tazza_string file, tz_c2_net *init) {
    if (!file.size) return tz_fail(r->err, TAZZA_BAD_MODEL, "the file is empty");
    TZ_TRY(tz_refuse_lfs_pointer(file, r->err));
    if (!tz_is_caffe2_net(file)) {
        const char *kind = tz_identify(file);
        return tz_fail(r->err, TAZZA_BAD_MODEL, "not a Caffe2 init net%s%s",
                       kind ? ": it looks like " : "", kind ? kind : "");
    }
    TZ_TRY(tz_c2_to_binary(r->arena, file, &file, r->err));
    return tz_c2_decode_net(r->arena, file, init, r->err);
}

/* The first blob that a net reads and does not write, or NULL. */
static const char *first_need(const tz_c2_survey *survey) {
    for (size_t i = 0; i < survey->blobs.count; i++)
        if (survey->blobs.items[i]->needed) return survey->blobs.items[i]->name;
    return NULL;
}

static tazza_status read_checkpoint(reading *r, tazza_string file) {
    tz_tensor_set set;
    TZ_TRY(tz_read_safetensors(r->arena, file, NULL, &set, r->err));
    for (size_t i = 0; i < set.tensors.count; i++) {
        const char *name = set.tensors.items[i].name;
        if (!tz_table_get(&r->survey.by_name, name, strlen(name))) continue;
        const tz_data *data = tz_data_keep(r->arena, set.tensors.items[i].data, false);
        const tz_c2_filled filled = {
            .port = {.name = name, .fact = tz_fact_of(r->arena, data, true)}};
        tz_table_put(&r->filled, name, strlen(name),
                     tz_arena_copy(r->arena, &filled, 1, sizeof filled));
    }
    return r->filled.count
               ? TAZZA_OK
               : tz_fail(r->err, TAZZA_BAD_MODEL, "it holds no blob that this net uses");
}

static tazza_status fill_weights(reading *r, const tz_source *source) {
    const char *label = source->weights_path ? source->weights_path : "the weights";
    if (TZ_WITH(training) && tz_is_safetensors(source->weights))
        return tz_blame(r->err, read_checkpoint(r, source->weights), "%s", label);
    tz_c2_net init = {0};
    TZ_TRY(tz_blame(r->err, read_weights(r, source->weights, &init), "%s", label));
    tz_c2_survey own = tz_c2_survey_net(r->arena, &init);
    const char *need = first_need(&own), *wanted = first_need(&r->survey);
    if (need && !wanted)
        return tz_fail(r->err, TAZZA_BAD_MODEL,
                       "the two files are swapped: this is the init net, which holds the weights, "
                       "and %s is the predict net",
                       label);
    if (need)
        return tz_fail(r->err, TAZZA_BAD_MODEL,
                       "%s is a predict net too, and not an init net: it reads \"%s\"", label,
                       need);
    if (!wanted && r->survey.only_fills && !r->model->net.external_outputs.count)
        return tz_fail(r->err, TAZZA_BAD_MODEL,
                       "this and %s are both init nets; the predict net is missing", label);
    TZ_TRY(tz_blame(r->err, tz_c2_run_init(r->arena, &init, &r->survey, &r->filled, r->err), "%s",
                    label));
    if (r->filled.count || !wanted) return TAZZA_OK;
    return tz_fail(r->err, TAZZA_BAD_MODEL,
                   "%s is the init net of another model: it fills no blob that this net uses",
                   label);
}

/* ---- Inputs and weights ---- */

typedef enum role { UNUSED, WEIGHT, INPUT, DEFAULTED } role;

static role role_of(const reading *r, const tz_c2_usage *usage, const tz_data **value) {
    const tz_c2_filled *filled = tz_table_get(&r->filled, usage->name, strlen(usage->name));
    *value = filled ? filled->port.fact->value : NULL;
    if (!filled) return usage->needed ? INPUT : usage->declared ? DEFAULTED : UNUSED;
    if (filled->port.int8.present || usage->weight || !usage->needed) return WEIGHT;
    if (filled->placeholder && (usage->data || usage->declared))
        return usage->data ? INPUT : DEFAULTED;
    bool setting = (*value)->dtype == TAZZA_FLOAT32 && (*value)->count <= MAX_SETTING;
    return usage->declared && setting ? DEFAULTED : WEIGHT;
}

/* An init net that was saved from a workspace holds the last picture as if it were a weight. */
static void find_saved_input(const reading *r, role *roles) {
    const tz_c2_net *net = &r->model->net;
    if (!net->ops.count || !net->ops.items[0].inputs.count) return;
    const char *first = net->ops.items[0].inputs.items[0];
    size_t inputs = 0, at = 0;
    for (size_t i = 0; i < r->survey.blobs.count; i++) {
        inputs += roles[i] == INPUT;
        if (!strcmp(r->survey.blobs.items[i]->name, first)) at = i;
    }
    const tz_c2_filled *filled = tz_table_get(&r->filled, first, strlen(first));
    if (!inputs && filled && !filled->port.int8.present && r->survey.blobs.items[at]->declared)
        roles[at] = filled->port.fact->rank >= 4 ? INPUT : DEFAULTED;
}

static void advise(const reading *r, const role *roles, bool has_weights) {
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = r->survey.blobs.count; i-- > 0;) {
        if (roles[i] != INPUT || !r->survey.blobs.items[i]->weight) continue;
        first = r->survey.blobs.items[i]->name;
        count++;
    }
    if (count)
        r->model->as_template.advice =
            tz_format(r->arena, "%s, so %zu weight%s (\"%s\"%s) must be fed%s",
                      has_weights ? "the init net does not fill all that the predict net reads"
                                  : "the init net of this Caffe2 predict net is missing",
                      count, count > 1 ? "s" : "", first, count > 1 ? " and more" : "",
                      has_weights ? "" : "; give it with --weights, or as `weights`");
}

static void sort_blobs(reading *r, bool has_weights) {
    tz_c2_model *model = r->model;
    size_t count = r->survey.blobs.count;
    role *roles = TZ_NEW(r->arena, role, count);
    const tz_data **values = TZ_NEW(r->arena, const tz_data *, count);
    const tz_data *nothing = tz_tensor_create(r->arena, TAZZA_FLOAT32, 1, (int64_t[]){0});
    for (size_t i = 0; i < count; i++) roles[i] = role_of(r, r->survey.blobs.items[i], &values[i]);
    find_saved_input(r, roles);
    advise(r, roles, has_weights);
    for (role turn = WEIGHT; turn <= DEFAULTED; turn++) {
        for (size_t i = 0; i < count; i++) {
            const char *name = r->survey.blobs.items[i]->name;
            if (roles[i] != turn) continue;
            if (turn == WEIGHT)
                TZ_PUSH(r->arena, model->weights,
                        ((const tz_c2_filled *)tz_table_get(&r->filled, name, strlen(name)))->port);
            else
                TZ_PUSH(r->arena, model->inputs,
                        (tz_c2_input){name, turn == INPUT ? NULL
                                            : values[i]   ? values[i]
                                                          : nothing});
        }
    }
}

/* The first GPU that a device option names is the whole graph's. */
static void note_device(tz_arena *arena, const tz_c2_net *net, tz_document *out) {
    const tz_c2_device *device = net->device;
    for (size_t n = 0; n < net->ops.count && !tz_c2_backend_of(device); n++)
        device = net->ops.items[n].device;
    const char *name = tz_c2_backend_of(device);
    if (name && device->id) name = tz_format(arena, "%s:%d", name, (int)device->id);
    if (name) TZ_PUSH(arena, out->properties, (tz_entry){"backend", name});
}

tazza_status tz_read_caffe2(tz_arena *arena, const tz_source *source, tz_document *out,
                            tazza_error *err) {
    tz_c2_model *model = TZ_NEW(arena, tz_c2_model, 1);
    const tz_c2_net *net = &model->net;
    TZ_TRY(
        tz_c2_to_binary(arena, (tazza_string){source->bytes, source->size}, &model->encoded, err));
    TZ_TRY(tz_c2_decode_net(arena, model->encoded, &model->net, err));
    reading r = {arena, err, model, tz_c2_survey_net(arena, net), .filled.arena = arena};
    if (source->weights.data)
        TZ_TRY(fill_weights(&r, source));
    else if (r.survey.only_fills && net->ops.count > 1 && !net->external_outputs.count)
        return tz_fail(
            err, TAZZA_BAD_MODEL,
            "this is a Caffe2 init net, which only holds weights, and the predict net is "
            "missing; name that as the model, and this with --weights, or as `weights`");
    if (!net->ops.count && !net->external_outputs.count)
        return tz_fail(err, TAZZA_BAD_MODEL, "the Caffe2 net has no operators");
    TZ_TRY(tz_c2_check_net(arena, net, err));
    model->outputs = r.survey.outputs;
    sort_blobs(&r, source->weights.data != NULL);
    TZ_TRY(tz_c2_model_finish(arena, model, &out->graph, err));
    out->origin = &model->as_template;
    TZ_PUSH(arena, out->properties, (tz_entry){"format", "Caffe2"});
    TZ_PUSH(arena, out->properties, (tz_entry){"graph_name", net->name ? net->name : ""});
    if (TZ_WITH(plugins)) note_device(arena, net, out);
    return TAZZA_OK;
}
