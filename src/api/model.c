#include "api/model.h"

#include <string.h>
#include <sys/stat.h>

#include "api/options.h"
#include "formats/caffe2/caffe2.h"
#include "formats/mindir/mindir.h"
#include "infer/infer.h"
#include "runtime/call/nesting.h"
#include "train/checkpoint.h"

typedef struct loading {
    tz_source source;
    tazza_options options;
    tz_arena arena; /* moves into the model once that is whole */
    tz_storage *weights;
    tazza_model *model;
    tazza_error *err;
} loading;

static tazza_status open_file(loading *l) {
    tz_source *source = &l->source;
    struct stat info;
    if (!stat(source->path, &info) && S_ISDIR(info.st_mode))
        return tz_fail(l->err, TAZZA_BAD_FILE, "%s: this is a folder, not a model file",
                       source->path);
    TZ_TRY(tz_storage_open(&l->arena, source->path, &source->storage, l->err));
    source->bytes = source->storage->data;
    source->size = source->storage->size;
    const char *slash = strrchr(source->path, '/');
    if (!source->folder)
        source->folder =
            slash ? tz_strndup(&l->arena, source->path, (size_t)tz_max(slash - source->path, 1))
                  : ".";
    return TAZZA_OK;
}

static tazza_status infer(tz_arena *arena, tz_graph *graph, tz_symbols symbols, tazza_error *err) {
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    tz_infer_inputs(interpreter, graph, symbols);
    return tz_infer_graph(interpreter, graph);
}

tazza_status tz_model_infer(tz_arena *arena, tz_graph *graph, tazza_error *err) {
    tazza_error first = {0};
    tazza_status status = infer(arena, graph, TZ_SYMBOLS_DECLARED, err);
    if (status != TAZZA_BAD_SHAPE) return status;
    /* The clash may only be that the file uses one name for sizes that differ. */
    if (err) first = *err;
    if (!infer(arena, graph, TZ_SYMBOLS_DISTINCT, err)) return TAZZA_OK;
    if (err) *err = first;
    return status;
}

/* Caffe2's reader takes a checkpoint as it takes an init net, and MindIR's takes MindSpore's own.
 */
static bool has_checkpoint(const tz_source *source) {
    const tazza_string file = {source->bytes, source->size};
    return TZ_WITH(training) && tz_is_safetensors(source->weights) && !tz_is_caffe2_net(file) &&
           (!tz_is_mindir_model(file) || tz_is_own_checkpoint(source->weights));
}

static tazza_status read_and_infer(loading *l, tz_document *document) {
    const tazza_string weights = l->source.weights;
    const bool restores = has_checkpoint(&l->source);
    if (restores) l->source.weights = (tazza_string){0};
    TZ_TRY(tz_read_model(&l->arena, &l->source, document, l->err));
    if (restores)
        TZ_TRY(tz_restore_weights(&l->arena, document, weights, l->weights, l->options.weights,
                                  l->err));
    return tz_model_infer(&l->arena, document->graph, l->err);
}

/* The file of weights that the options give; its `data` is NULL if there is none. `*storage` is
 * NULL unless that holds it. */
static tazza_status open_weights(tz_arena *arena, const tazza_options *options, tazza_string *file,
                                 tz_storage **storage, tazza_error *err) {
    if (options->weights && options->weights_bytes)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "both weights and weights_bytes are set");
    *file = (tazza_string){options->weights_bytes, options->weights_size};
    *storage = NULL;
    if (!options->weights) return TAZZA_OK;
    TZ_TRY(tz_blame(err, tz_storage_open(arena, options->weights, storage, err), "the weights"));
    *file = (tazza_string){(*storage)->size ? (*storage)->data : "", (*storage)->size};
    return TAZZA_OK;
}

tazza_status tz_model_copy_graph(tz_arena *arena, const tazza_model *model,
                                 const tazza_options *options, tz_graph **out, tazza_error *err) {
    tz_document document = model->document;
    *out = document.graph = tz_graph_clone(arena, document.graph);
    tazza_string file = {0};
    tz_storage *storage = NULL;
    if (model->is_built) TZ_TRY(open_weights(arena, options, &file, &storage, err));
    if (file.data)
        TZ_TRY(tz_restore_weights(arena, &document, file, storage, options->weights, err));
    return tz_model_infer(arena, *out, err);
}

static tazza_status load(void *argument) {
    loading *l = argument;
    const char *path = l->source.path;
    l->arena = tz_arena_make(l->options.allocator);
    l->source.signature = l->options.signature;
    l->source.folder = l->options.weights_folder;
    if (path) TZ_TRY(open_file(l));
    TZ_TRY(open_weights(&l->arena, &l->options, &l->source.weights, &l->weights, l->err));
    l->source.weights_path = l->options.weights;
    tazza_model *model = l->model = TZ_NEW(&l->arena, tazza_model, 1);
    model->label = path ? tz_strdup(&l->arena, path) : "model";
    tazza_status status = read_and_infer(l, &model->document);
    if (status) return path ? tz_blame(l->err, status, "%s", path) : status;
    model->inputs = tz_ports_describe(&l->arena, model->document.graph, false);
    model->outputs = tz_ports_describe(&l->arena, model->document.graph, true);
    if (TZ_WITH(format_mindir))
        model->nest = tz_nest_create(&l->arena, model->document.nesting, model->document.graph,
                                     model->inputs, model->outputs);
    return TAZZA_OK;
}

static tazza_status make_model(tz_source source, const tazza_options *options, tazza_model **out,
                               tazza_error *err) {
    loading l = {.source = source, .err = err};
    tazza_status status = tz_create_with_options(options, NULL, &l.options, load, &l, err);
    if (status) {
        tz_arena_release(&l.arena);
        return status;
    }
    l.model->arena = l.arena;
    *out = l.model;
    return TAZZA_OK;
}

tazza_status tazza_model_load(const char *path, const tazza_options *options, tazza_model **out,
                              tazza_error *err) {
    if (out) *out = NULL;
    if (!path || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "tazza_model_load: path and out must not be NULL");
    return make_model((tz_source){.path = path}, options, out, err);
}

tazza_status tazza_model_read(const void *bytes, size_t size, const tazza_options *options,
                              tazza_model **out, tazza_error *err) {
    if (out) *out = NULL;
    if ((!bytes && size) || !out)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "tazza_model_read: bytes and out must not be NULL");
    return make_model((tz_source){.bytes = bytes, .size = size}, options, out, err);
}

tazza_status tz_model_require_graph(const tazza_model *model, tazza_error *err) {
    const tz_template *origin = model->document.origin;
    if (!origin || !origin->failure) return TAZZA_OK;
    return tz_fail(
        err, origin->failure->status,
        "%s%sthe net declares no types or shapes, and none that were tried for its inputs work: %s",
        origin->advice ? origin->advice : "", origin->advice ? "; " : "", origin->failure->message);
}

typedef struct saving {
    const tazza_model *model;
    const char *path;
    tz_arena arena;
    tazza_error *err;
} saving;

static tazza_status save(void *argument) {
    saving *s = argument;
    TZ_TRY(tz_model_require_graph(s->model, s->err));
    if (!TZ_WITH(format_onnx))
        return tz_fail(s->err, TAZZA_UNSUPPORTED,
                       "this small build leaves out ONNX, so cannot save");
    return tz_write_onnx(&s->arena, &s->model->document, s->path, s->err);
}

tazza_status tazza_model_save(const tazza_model *model, const char *path, tazza_error *err) {
    if (!model || !path)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "tazza_model_save: model and path must not be NULL");
    saving s = {model, path, tz_arena_make(&model->arena.allocator), err};
    tazza_status status = tz_guard(save, &s, err);
    tz_arena_release(&s.arena);
    return status;
}

void tazza_model_free(tazza_model *model) {
    if (!model) return;
    tz_arena arena = model->arena;
    tz_arena_release(&arena);
}

const tazza_port *tazza_model_input(const tazza_model *model, size_t index) {
    if (TZ_WITH(format_mindir) && model->nest) return tz_nest_port(model->nest, TZ_INPUTS, index);
    return index < tz_plain_inputs(model->document.graph) ? &model->inputs[index] : NULL;
}

const tazza_port *tazza_model_output(const tazza_model *model, size_t index) {
    if (TZ_WITH(format_mindir) && model->nest) return tz_nest_port(model->nest, TZ_OUTPUTS, index);
    return index < tz_plain_outputs(model->document.graph) ? &model->outputs[index] : NULL;
}

const char *tazza_model_metadata(const tazza_model *model, size_t index, const char **value) {
    tz_entry entry = {0};
    if (index < model->document.metadata.count) entry = model->document.metadata.items[index];
    if (value) *value = entry.value;
    return entry.key;
}

const char *tazza_model_property(const tazza_model *model, const char *key) {
    static const char *const keys[] = {"format",     "producer_name",     "producer_version",
                                       "domain",     "version",           "description",
                                       "graph_name", "graph_description", "signatures"};
    for (size_t i = 0; key && i < TZ_COUNT(keys); i++)
        if (!strcmp(key, keys[i])) return tz_document_property(&model->document, key);
    return NULL;
}
