/* Caffe2's way of working: operators and nets that run on named blobs. The conventions are those of
 * tazza.h. A definition is a serialized OperatorDef or NetDef, binary or text, and is copied.
 *
 * Threads may share a workspace, as long as none reads a blob while another writes it. One thread
 * at a time runs an operator or a net. Handles may be freed in any order. */
#ifndef TAZZA_WORKSPACE_H
#define TAZZA_WORKSPACE_H

#include "abstract.h"
#include "observer.h"
#include "stream.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tazza_workspace tazza_workspace;
typedef struct tazza_blob tazza_blob; /* lasts as long as its workspace */
typedef struct tazza_operator tazza_operator;
typedef struct tazza_net tazza_net;
typedef struct tazza_predictor tazza_predictor;

/* ---- Workspaces ---- */

/* `folder` is where Save and Load find relative paths; NULL is the current one. */
TAZZA_API tazza_status tazza_workspace_create(const char *folder, const tazza_options *options,
                                              tazza_workspace **out, tazza_error *err);
/* A child reads and writes its parent's blobs, and keeps those that it adds to itself. */
TAZZA_API tazza_status tazza_workspace_create_child(tazza_workspace *parent, tazza_workspace **out,
                                                    tazza_error *err);
TAZZA_API void tazza_workspace_free(tazza_workspace *workspace);

/* NULL if neither the workspace nor an ancestor has it. */
TAZZA_API tazza_blob *tazza_workspace_find(tazza_workspace *workspace, const char *name);
/* Finds the blob, or adds an empty one. */
TAZZA_API tazza_status tazza_workspace_add(tazza_workspace *workspace, const char *name,
                                           tazza_blob **out, tazza_error *err);
/* Empties and hides one of the workspace's own blobs; false if it has none of that name. */
TAZZA_API bool tazza_workspace_remove(tazza_workspace *workspace, const char *name);
/* Like snprintf, it stores what fits and returns how many blobs there are, in no special order. */
TAZZA_API size_t tazza_workspace_blobs(tazza_workspace *workspace, bool with_ancestors,
                                       tazza_blob **blobs, size_t capacity);

/* Creates, runs and frees. What was compiled for an operator is kept for the next such call. A
 * failure names the operator's type, position and blobs; what earlier ones wrote stays. */
TAZZA_API tazza_status tazza_workspace_run_operator(tazza_workspace *workspace,
                                                    const void *definition, size_t size,
                                                    tazza_error *err);
TAZZA_API tazza_status tazza_workspace_run_net(tazza_workspace *workspace, const void *definition,
                                               size_t size, tazza_error *err);
/* The position in its net of the operator that failed last, or -1. */
TAZZA_API int tazza_workspace_failed_position(const tazza_workspace *workspace);

typedef struct tazza_blob_shape {
    const char *name;
    tazza_dtype dtype;
    int rank;            /* -1 if unknown */
    const int64_t *dims; /* -1 where unknown */
} tazza_blob_shape;

/* Infers nets, one after another, from `given` and from the workspace's other tensors. It runs and
 * changes nothing. `found` is called for each tensor that is known at the end. */
TAZZA_API tazza_status tazza_workspace_infer(
    tazza_workspace *workspace, const tazza_string *definitions, size_t definition_count,
    const tazza_blob_shape *given, size_t given_count,
    void (*found)(void *context, const tazza_blob_shape *shape), void *context, tazza_error *err);

/* ---- Blobs ---- */

typedef enum tazza_blob_kind {
    TAZZA_BLOB_EMPTY = 0,
    TAZZA_BLOB_TENSOR = 1,
    TAZZA_BLOB_INT8 = 2,  /* a tensor with a scale and a zero point */
    TAZZA_BLOB_BYTES = 3, /* one string, read as a tensor of rank 0 */
    TAZZA_BLOB_OBJECT = 4,
} tazza_blob_kind;

/* Its address tells one type from another, so it must outlive the blobs. */
typedef struct tazza_object_type {
    const char *name;
    void (*destroy)(void *object); /* may be NULL */
} tazza_object_type;

TAZZA_API const char *tazza_blob_name(const tazza_blob *blob);
TAZZA_API tazza_blob_kind tazza_blob_kind_of(const tazza_blob *blob);
/* "nothing", "tensor", "Int8 tensor", "bytes", or the name of an object's type. */
TAZZA_API const char *tazza_blob_type_name(const tazza_blob *blob);
/* NULL for an empty blob or an object. It is valid until the blob is next written. */
TAZZA_API const tazza_value *tazza_blob_tensor(const tazza_blob *blob);
/* False unless it is an Int8 tensor. */
TAZZA_API bool tazza_blob_quantization(const tazza_blob *blob, float *scale, int32_t *zero_point);
/* NULL unless it holds an object of this type. */
TAZZA_API void *tazza_blob_object(const tazza_blob *blob, const tazza_object_type *type);

/* Copies a tensor in. NULL empties the blob. */
TAZZA_API tazza_status tazza_blob_set(tazza_blob *blob, const tazza_value *tensor,
                                      tazza_error *err);
/* Makes it a tensor, of any type but string, for the caller to fill through `*data`. The elements
 * are kept if the type and the count stay the same, and are otherwise unspecified. Call it before
 * each write: operators that have packed a blob's weights would not notice one otherwise. */
TAZZA_API tazza_status tazza_blob_resize(tazza_blob *blob, tazza_dtype dtype, int rank,
                                         const int64_t *dims, void **data, tazza_error *err);
/* Turns its uint8, int8 or int32 tensor into an Int8 tensor. */
TAZZA_API tazza_status tazza_blob_set_quantization(tazza_blob *blob, float scale,
                                                   int32_t zero_point, tazza_error *err);
TAZZA_API tazza_status tazza_blob_set_bytes(tazza_blob *blob, const void *bytes, size_t size,
                                            tazza_error *err);
/* The blob owns the object from now on. */
TAZZA_API void tazza_blob_set_object(tazza_blob *blob, const tazza_object_type *type, void *object);

/* A BlobProto, in a uint8 tensor that the caller frees; and the way back. */
TAZZA_API tazza_status tazza_blob_serialize(const tazza_blob *blob, tazza_value **out,
                                            tazza_error *err);
TAZZA_API tazza_status tazza_blob_deserialize(tazza_blob *blob, const void *bytes, size_t size,
                                              tazza_error *err);

/* ---- Operators ---- */

/* Checks the definition against its schema, finds its inputs and adds its outputs. */
TAZZA_API tazza_status tazza_operator_create(tazza_workspace *workspace, const void *definition,
                                             size_t size, tazza_operator **out, tazza_error *err);
/* Waits for a run that is in progress. */
TAZZA_API void tazza_operator_free(tazza_operator *op);
/* Returns once all of it is done, an asynchronous part too. */
TAZZA_API tazza_status tazza_operator_run(tazza_operator *op, tazza_error *err);
/* Queues a run, whose outcome goes to the operator's event. It is refused while that is pending. */
TAZZA_API tazza_status tazza_operator_run_async(tazza_operator *op, tazza_stream *stream,
                                                tazza_error *err);
/* The operator's own event, which each run resets and finishes; NULL while it is disabled. */
TAZZA_API tazza_event *tazza_operator_event(tazza_operator *op);
/* An operator with an asynchronous part needs its event. */
TAZZA_API tazza_status tazza_operator_enable_event(tazza_operator *op, bool enable,
                                                   tazza_error *err);
/* Makes the next run wait for these events, such as other operators', and fail unstarted if one of
 * them fails. Each counts with the outcome that it has, or will have next. NULL is skipped. */
TAZZA_API tazza_status tazza_operator_after(tazza_operator *op, tazza_event *const *events,
                                            size_t count, tazza_error *err);
/* As for a session. Both refuse during a run. The observer sees one step in each run. */
TAZZA_API tazza_status tazza_operator_attach(tazza_operator *op, const tazza_observer *observer,
                                             tazza_error *err);
TAZZA_API bool tazza_operator_detach(tazza_operator *op, const tazza_observer *observer);

/* The library owns it, and later releases may add fields at its end. */
typedef struct tazza_operator_info {
    const char *type, *name;
    /* The first of the definition's engines, which commas separate, that has a kernel; "" for the
     * default. The name of a back end is an engine of each operator that is compiled. */
    const char *engine;
    int position;            /* in its net, or -1 */
    tazza_string definition; /* binary; empty for a node of a model */
    tazza_blob *const *inputs, *const *outputs;
    size_t input_count, output_count;
    /* Its device option, or else its net's. */
    int32_t device_type, device_id;
    int64_t random_seed; /* -1 if there is none */
    bool asynchronous;
    void *context;              /* of the caller's own type of operator */
    tazza_workspace *workspace; /* borrowed; NULL for a node of a model */
} tazza_operator_info;

TAZZA_API const tazza_operator_info *tazza_operator_describe(const tazza_operator *op);

typedef enum tazza_argument_type {
    TAZZA_ARGUMENT_ABSENT = 0,
    TAZZA_ARGUMENT_INT = 1,
    TAZZA_ARGUMENT_FLOAT = 2,
    TAZZA_ARGUMENT_STRING = 3,
    TAZZA_ARGUMENT_INTS = 4,
    TAZZA_ARGUMENT_FLOATS = 5,
    TAZZA_ARGUMENT_STRINGS = 6,
    TAZZA_ARGUMENT_EMPTY = 7, /* an empty list, of any type */
    TAZZA_ARGUMENT_OTHER = 8, /* a net or a tensor */
} tazza_argument_type;

/* NULL past the last one. */
TAZZA_API const char *tazza_argument_name(const tazza_operator *op, size_t index);
TAZZA_API tazza_argument_type tazza_argument_type_of(const tazza_operator *op, const char *name);
/* An absent argument leaves the results as they are, so set them to the default first. One of
 * another type is an error. What these point to lasts as long as the operator. */
TAZZA_API tazza_status tazza_argument_int(const tazza_operator *op, const char *name,
                                          int64_t *value, tazza_error *err);
TAZZA_API tazza_status tazza_argument_float(const tazza_operator *op, const char *name,
                                            float *value, tazza_error *err);
TAZZA_API tazza_status tazza_argument_string(const tazza_operator *op, const char *name,
                                             tazza_string *value, tazza_error *err);
TAZZA_API tazza_status tazza_argument_ints(const tazza_operator *op, const char *name,
                                           const int64_t **values, size_t *count, tazza_error *err);
TAZZA_API tazza_status tazza_argument_floats(const tazza_operator *op, const char *name,
                                             const float **values, size_t *count, tazza_error *err);
TAZZA_API tazza_status tazza_argument_strings(const tazza_operator *op, const char *name,
                                              const tazza_string **values, size_t *count,
                                              tazza_error *err);

/* ---- Types of operator ---- */

#define TAZZA_ANY_COUNT INT32_MAX

typedef struct tazza_operator_type {
    size_t size; /* sizeof(tazza_operator_type), so that later releases can add fields */
    /* With a domain, as in "com.example.Swish", ONNX models that are read later can use it too. */
    const char *name;
    /* NULL for the default. Another engine of a known operator keeps that one's schema. */
    const char *engine;
    const char *doc;
    int32_t min_inputs, max_inputs, min_outputs, max_outputs;
    bool in_place; /* an output may be one of the inputs */
    /* A `run` that succeeds has only started the work, and any thread must later finish the
     * operator's event. */
    bool asynchronous;
    void *context;
    /* Reads the inputs and sets the outputs, which tazza_operator_describe gives. A failure fills
     * `err`. All the other functions may be NULL. */
    tazza_status (*run)(tazza_operator *op, void *state, tazza_error *err);
    /* Makes the state of one operator. TAZZA_UNSUPPORTED passes it on to the next engine. */
    tazza_status (*create)(tazza_operator *op, void **state, tazza_error *err);
    void (*destroy)(void *state);
    /* Stops an asynchronous part whose run is cancelled, before the event fails. */
    void (*cancel)(tazza_operator *op, void *state);
    /* Sets each output that it can tell to a new abstract value. `op` has no state, and its blobs
     * are empty. */
    tazza_status (*infer)(const tazza_operator *op, const tazza_abstract *const *inputs,
                          tazza_abstract **outputs, tazza_error *err);
} tazza_operator_type;

/* Copies the type, for the rest of the process. A name and engine that are taken are refused. */
TAZZA_API tazza_status tazza_operator_type_register(const tazza_operator_type *type,
                                                    tazza_error *err);
/* The name of a built-in or registered operator; NULL past the last one. */
TAZZA_API const char *tazza_operator_type_name(size_t index);
/* Fills the name, documentation and counts of `*out`, whose size is set; false if it is unknown. */
TAZZA_API bool tazza_operator_type_find(const char *name, tazza_operator_type *out);
/* Its entry in the manual: inputs, outputs, arguments and example. Like snprintf, it writes what
 * fits and returns the size of the whole text, which is 0 for an unknown name or without memory. */
TAZZA_API size_t tazza_operator_type_manual(const char *name, char *buffer, size_t capacity);

/* ---- Nets ---- */

/* Creates each operator. Types "dag" and "async_scheduling" run independent ones at once, on
 * `num_workers` threads; others run in order. */
TAZZA_API tazza_status tazza_net_create(tazza_workspace *workspace, const void *definition,
                                        size_t size, tazza_net **out, tazza_error *err);
/* Waits for runs that are queued or in progress. */
TAZZA_API void tazza_net_free(tazza_net *net);
TAZZA_API const char *tazza_net_name(const tazza_net *net);
/* It belongs to the net; NULL past the last one. */
TAZZA_API tazza_operator *tazza_net_operator(tazza_net *net, size_t position);
TAZZA_API tazza_status tazza_net_run(tazza_net *net, tazza_error *err);
TAZZA_API tazza_status tazza_net_run_async(tazza_net *net, tazza_stream *stream,
                                           tazza_event **event, tazza_error *err);
/* Any thread may ask the run that is in progress, if there is one, to stop. */
TAZZA_API void tazza_net_cancel(tazza_net *net);
/* As for a session. Both refuse during a run. It sees each run, and a step for each operator. */
TAZZA_API tazza_status tazza_net_attach(tazza_net *net, const tazza_observer *observer,
                                        tazza_error *err);
TAZZA_API bool tazza_net_detach(tazza_net *net, const tazza_observer *observer);

/* ---- Predictors ---- */

/* A net as one fused graph, which keeps only its external outputs. What a run does not feed, it
 * takes from the workspace, as constants. Any number of threads may run one predictor at once. */
TAZZA_API tazza_status tazza_predictor_create(tazza_workspace *workspace, const void *definition,
                                              size_t size, tazza_predictor **out, tazza_error *err);
TAZZA_API void tazza_predictor_free(tazza_predictor *predictor);
/* The names of the external inputs and outputs; NULL past the last one. */
TAZZA_API const char *tazza_predictor_input(const tazza_predictor *predictor, size_t index);
TAZZA_API const char *tazza_predictor_output(const tazza_predictor *predictor, size_t index);
/* Like tazza_session_run. NULL `names` are the first external inputs. */
TAZZA_API tazza_status tazza_predictor_run(tazza_predictor *predictor, const char *const *names,
                                           tazza_value *const *inputs, size_t input_count,
                                           tazza_value **outputs, size_t output_count,
                                           tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
