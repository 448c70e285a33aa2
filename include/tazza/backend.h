/* Back ends from outside the library: another processor, a vendor's library, or a few kernels.
 *
 * A back end is a table of functions. It calls nothing in libtazza, so it needs only this header.
 * Its work has four stages, so that each decision is made as seldom as it can be:
 *
 *   refusal   once for each node: can it run here?
 *   prepare   once for each node that it was given: weights, and what else depends on no size
 *   plan      once for each set of input shapes: sizes
 *   run       addresses
 *
 * `plan`, `run`, `release_plan` and the functions of its memory may be called by several threads at
 * once, though never for the same step or stream. One that fails returns a status and writes
 * `err->message`, to which the library adds the names of the back end and the node.
 *
 * Later versions add fields only at the ends of these structs. */
#ifndef TAZZA_BACKEND_H
#define TAZZA_BACKEND_H

#include <string.h>

#include "tazza.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The library loads back ends that were built for its own version or an earlier one. */
#define TAZZA_BACKEND_VERSION 1

/* ---- What a back end is shown ---- */

/* Always dense and in C order. Types narrower than a byte take one for each element. */
typedef struct tazza_backend_tensor {
    /* Its number within the outermost node: the inputs by position, and then all others. */
    int index;
    tazza_dtype dtype;
    size_t element_size;
    /* Before a plan, these three hold -1 where they depend on the inputs. */
    int rank;
    const int64_t *dims;
    int64_t count;
    /* Its elements in host memory, perhaps unaligned; or NULL. They are not for `run`. Before a
     * plan, all constants have them; in `plan`, small constants and inputs that decide a shape. */
    const void *known;
    /* Set for `run` on the outermost node's inputs and outputs. In host memory, `data` is the first
     * element; in a back end's own, it is a buffer, in which that lies `offset` bytes in. An output
     * overlaps no input. */
    void *data;
    size_t offset;
} tazza_backend_tensor;

/* One of the four pointers is set. A single value is a list of one. */
typedef struct tazza_backend_attribute {
    const char *name;
    size_t count;
    const int64_t *ints;
    const double *floats;
    const tazza_string *strings; /* these end in NUL */
    const tazza_backend_tensor *tensor;
} tazza_backend_attribute;

/* Along one axis of a convolution or pool, tap k of result o reads o * stride + k * dilation -
 * before. A ConvTranspose has the window of the convolution that it transposes. */
typedef struct tazza_backend_window {
    int64_t kernel, stride, dilation, before, after;
} tazza_backend_window;

/* Where a part lies in a dense whole, counted in elements, with a stride for each of its axes. */
typedef struct tazza_backend_place {
    int64_t offset;
    const int64_t *strides;
} tazza_backend_place;

/* One axis that is resampled. Without weights, result i is the input's element sources[i], or the
 * padding if that is -1. With them, it sums the taps from first[i] up to first[i + 1]. */
typedef struct tazza_backend_filter {
    int axis;
    const int64_t *sources, *first;
    const double *weights;
} tazza_backend_filter;

/* A node of the simplified graph, or a group of them. It lasts until the function that is given it
 * returns; the node of a step lasts as long as the step. */
typedef struct tazza_backend_node tazza_backend_node;
struct tazza_backend_node {
    /* As `tazza ops` lists it; or "tazza.Fused" or "tazza.Subgraph" for a group. */
    const char *op;
    const char *name;                                           /* or NULL */
    const tazza_backend_tensor *const *inputs, *const *outputs; /* NULL where one is absent */
    const tazza_backend_attribute *const *attributes;           /* defaults included */
    /* Of a group, in running order. They share its tensors, and have more of their own. */
    const tazza_backend_node *const *members;
    size_t input_count, output_count, attribute_count, member_count;
    size_t tensor_count; /* of the outermost node: one more than the highest index */

    /* From `plan` on, what the attributes and sizes come to, so that no back end works it out. */
    const tazza_backend_window *windows; /* for each spatial axis */
    /* Of the outputs of Slice, Split, Transpose and Expand in input 0, and of Concat's inputs in
     * its output. */
    const tazza_backend_place *places;
    const tazza_backend_filter *filters; /* of Pad, and of a Resize that does not crop, in order */
    size_t filter_count;
};

/* NULL if the node has none of that name. */
static inline const tazza_backend_attribute *tazza_backend_find(const tazza_backend_node *node,
                                                                const char *name) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (!strcmp(node->attributes[i]->name, name)) return node->attributes[i];
    return NULL;
}

/* One back end in one session. */
typedef struct tazza_backend_context tazza_backend_context;
struct tazza_backend_context {
    /* From the library. */
    const char *argument;  /* what follows the colon in "cuda:1"; or "" */
    const char *precision; /* as in tazza_options */
    int threads;
    /* Runs tasks 0 to count-1 on the session's threads, and returns when all are done. `thread` is
     * below `threads`, and no two tasks of one call have it at once. */
    void (*parallel)(const tazza_backend_context *context, int64_t count,
                     void (*task)(const void *argument, int64_t task, int thread),
                     const void *argument);

    /* For `open` to set. Zero is the default of the last three. */
    void *state;
    size_t alignment;       /* of offsets in a buffer; 64 by default */
    size_t max_buffer_size; /* the memory plan is spread over buffers of at most this size */
    int max_fused_nodes;    /* the members of a "tazza.Fused" node; at most 32, and by default */
};

/* ---- What a back end makes ---- */

typedef enum tazza_fusion {
    TAZZA_FUSE_NEVER = 0,
    TAZZA_FUSE_ELEMENTWISE = 1,
    TAZZA_FUSE_CLOSING = 2, /* a reduction, which can be a group's last member */
    TAZZA_FUSE_ANCHOR = 3,  /* a product or the like, which can be a group's first member */
} tazza_fusion;

typedef struct tazza_workload {
    void *state;
    /* One for each input, false at first. `run` gets no `data` for those that `prepare` sets, so
     * they are not copied to the back end, and weights that it has packed are not kept twice. */
    bool *unread;
} tazza_workload;

/* A node at one set of shapes. */
typedef struct tazza_backend_step {
    const tazza_backend_node *node;
    void *workload; /* the state from `prepare` */
    /* For `plan` to set. */
    void *state;
    size_t scratch_size;
    /* For `run`. The scratch lies where the tensors do, and is the step's own while it runs. */
    void *scratch;
    size_t scratch_offset;
    void *stream; /* NULL for a back end that works in host memory */
} tazza_backend_step;

/* Memory that the host cannot read. A buffer is any pointer or handle but NULL: the library neither
 * reads through it nor adds to it. Runs that are in progress at once have a stream each. Work on a
 * stream takes effect in order, but need not start before the next `download` or `finish`. */
typedef struct tazza_backend_memory {
    tazza_status (*allocate)(const tazza_backend_context *context, size_t size, void **buffer,
                             tazza_error *err);
    /* No stream is using the buffer any more. */
    void (*release)(const tazza_backend_context *context, void *buffer);
    /* `from` may change once this returns. */
    tazza_status (*upload)(const tazza_backend_context *context, void *stream, void *buffer,
                           size_t offset, const void *from, size_t size, tazza_error *err);
    /* Returns when the bytes have arrived. */
    tazza_status (*download)(const tazza_backend_context *context, void *stream, void *buffer,
                             size_t offset, void *to, size_t size, tazza_error *err);
    /* These three may be NULL, if all work is done before its function returns. */
    tazza_status (*open_stream)(const tazza_backend_context *context, void **stream,
                                tazza_error *err);
    tazza_status (*finish)(const tazza_backend_context *context, void *stream, tazza_error *err);
    void (*close_stream)(const tazza_backend_context *context, void *stream);
} tazza_backend_memory;

/* Only `version`, `name`, `refusal` and `run` are required. */
typedef struct tazza_backend {
    uint32_t version; /* TAZZA_BACKEND_VERSION */
    const char *name;
    const tazza_backend_memory *memory; /* NULL to work in host memory */

    /* TAZZA_UNSUPPORTED says that the driver or device is missing, and leaves the work to the other
     * listed back ends. Any other failure is the session's. `close` follows only a success. */
    tazza_status (*open)(tazza_backend_context *context, tazza_error *err);
    void (*close)(const tazza_backend_context *context);

    /* NULL if it runs the node at every size that the node can have; else the reason in words,
     * which must last until its next call in this session. */
    const char *(*refusal)(const tazza_backend_context *context, const tazza_backend_node *node);
    /* Is offered the nodes that it was given, in groups as large as can run without a break. True
     * makes a group one "tazza.Subgraph" node. */
    bool (*claims)(const tazza_backend_context *context, const tazza_backend_node *group);
    /* Is asked of its remaining nodes that have one output. Each that has a role becomes a member
     * of a "tazza.Fused" node, whose one output is that of its last member. */
    tazza_fusion (*fusion)(const tazza_backend_context *context, const tazza_backend_node *node);

    /* Each `release` is given the state from a call that succeeded, unless that is NULL. */
    tazza_status (*prepare)(const tazza_backend_context *context, const tazza_backend_node *node,
                            tazza_workload *workload, tazza_error *err);
    void (*release_workload)(const tazza_backend_context *context, void *state);
    tazza_status (*plan)(const tazza_backend_context *context, tazza_backend_step *step,
                         tazza_error *err);
    /* No stream is running the step any more. */
    void (*release_plan)(const tazza_backend_context *context, void *state);
    /* Is not called if all of the outputs are empty. */
    tazza_status (*run)(const tazza_backend_context *context, const tazza_backend_step *step,
                        tazza_error *err);
} tazza_backend;

/* What a shared library defines. That of the back end NAME is called libtazza-NAME.so. */
TAZZA_API extern const tazza_backend tazza_backend_entry;

/* ---- For the users of a back end ---- */

/* A tensor over a buffer of the caller's, in the memory of one of the session's back ends. As an
 * input or output of that session's runs it is used in place, so it can stay there between them.
 * An output must have the result's type and shape, and overlap no input. tazza_value_data gives the
 * buffer; no other function may be given the tensor's elements to read. */
TAZZA_API tazza_status tazza_session_wrap(const tazza_session *session, const char *backend,
                                          tazza_dtype dtype, int rank, const int64_t *dims,
                                          void *buffer, size_t offset, tazza_value **out,
                                          tazza_error *err);

#ifdef __cplusplus
}
#endif
#endif
