/* The blobs of a net while it is translated: which value each name holds now. */
#ifndef TZ_FORMATS_CAFFE2_SCOPE_H
#define TZ_FORMATS_CAFFE2_SCOPE_H

#include "formats/caffe2/context.h"

typedef struct tz_c2_blob {
    tz_value *value;
    tz_c2_int8 int8;
    bool shared;               /* by Alias, among several names */
    bool freed;                /* so that nothing may read it; `value` is empty */
    struct tz_c2_guess *guess; /* of an input whose type or rank is being guessed */
} tz_c2_blob;

typedef struct tz_c2_scope tz_c2_scope;

/* What all the scopes of one translation share. */
typedef struct tz_c2_translation {
    /* Before each operator that fits its schema; or NULL. */
    void (*prepare)(tz_c2_scope *scope, const tz_c2_op *op, const tz_c2_schema *schema);
    void *context;    /* for `prepare` */
    size_t inner_ops; /* of the nets in arguments; a loop's count each time that they are tried */
    size_t distinct_ops; /* the same, each counted once */
    tz_table inner_nets; /* by address: those that were counted */
} tz_c2_translation;

/* A value of the outer scope, and the input that stands for it in a subgraph. */
typedef struct tz_c2_capture {
    tz_value *outer, *inner;
} tz_c2_capture;

struct tz_c2_scope {
    tz_builder b;
    tz_c2_translation *translation;
    const tz_c2_device *device;
    tz_table blobs;
    tz_c2_scope *outer; /* whose blobs a subgraph sees; or NULL */
    TZ_LIST(tz_c2_capture) captures;
    tz_c2_names written; /* in order, and perhaps more than once */
};

/* NULL if there is none of that name. One of an outer scope is captured. */
tz_c2_blob *tz_c2_blob_find(tz_c2_scope *scope, const char *name);
/* Gives a name its first value. */
void tz_c2_blob_bind(tz_c2_scope *scope, const char *name, tz_c2_blob blob);
void tz_c2_blob_write(tz_c2_scope *scope, const char *name, tz_c2_blob blob);

/* An error stays in the scope's builder. The first emits the nodes of a checked operator, and
 * writes no blob. */
tz_c2_context tz_c2_emit_op(tz_c2_scope *scope, const tz_c2_op *op, const tz_c2_schema *schema);
void tz_c2_translate_op(tz_c2_scope *scope, const tz_c2_op *op, int position);

/* A main graph with the request's inputs. */
void tz_c2_scope_open(tz_c2_scope *scope, tz_arena *arena, const tz_c2_request *request,
                      tazza_error *err);
/* Removes the nodes that no output needs, and the blobs that a branch or loop gives in vain. */
void tz_c2_prune(tz_graph *graph);

#endif
