/* The operator descriptor, and what its functions are given. */
#ifndef TZ_GRAPH_OP_H
#define TZ_GRAPH_OP_H

#include "graph/graph.h"

/* The `in` and `out` arrays below have at least this many entries, NULL where the node has none. */
enum { TZ_MIN_SLOTS = 20 };

typedef struct tz_builder tz_builder;

/* One node, on abstract values. The same code runs at load, on symbols, and for each plan, on the
 * real sizes, where it must refuse every shape and attribute that the kernel cannot take. */
typedef struct tz_infer tz_infer;
struct tz_infer {
    tz_arena *arena;
    const tz_node *node;
    int in_count, out_count;
    const tz_fact *const *in;
    const tz_fact **out; /* setting one that the node does not have is harmless */
    tazza_error *err;
    /* Infers a subgraph from `arguments`, one for each input before the captures, and leaves facts
     * on its values. If that fails, `results` are tz_fact_never and graph->failure has the reason.
     */
    void (*subgraph)(tz_infer *cx, tz_graph *graph, const tz_fact *const *arguments,
                     const tz_fact **results);
    /* Tells the interpreter that two dimensions are equal in every run that succeeds; or NULL. */
    void (*learn)(tz_infer *cx, tz_dim a, tz_dim b);
    struct tz_interpreter *interpreter;
    const char *clash[2]; /* origins of the last two dimensions that did not fit */
};

/* One node, on data. Outputs arrive shaped and uninitialised, unless the operator is dynamic. They
 * never overlap the inputs. A kernel is not called when all of its outputs are empty. */
typedef struct tz_call tz_call;
struct tz_call {
    const tz_node *node;
    int in_count, out_count;
    const tz_data *const *in;
    tz_data *const *out;
    tz_arena *scratch; /* lasts until the kernel returns */
    /* Lasts until the graph has run: for the bytes of new strings, the items of containers and the
     * outputs of dynamic operators. Inputs' strings and items last as long, and may be shared;
     * their tensor elements do not, and must be copied. */
    tz_arena *results;
    tazza_error *err;
    /* Runs a subgraph on `arguments`, one for each input before the captures. `results` borrow
     * memory, that of the arguments too, until the same subgraph runs again; so they must be
     * copied before they are passed back in. */
    tazza_status (*subgraph)(const tz_call *call, const tz_graph *graph, const tz_data *arguments,
                             tz_data *results);
    /* Two arenas that keep their room from run to run, for the state that a loop carries. */
    tz_arena *spare;
    uint64_t run_count; /* how often this node has been run before; for random operators */
    struct tz_frame *frame;
};

typedef enum tz_op_flags {
    /* One output, each element of which depends on the same element of the broadcast inputs. */
    TZ_OP_ELEMENTWISE = 1 << 0,
    /* The one output is the bytes of input 0 in another shape, so a plan runs nothing. */
    TZ_OP_VIEW = 1 << 1,
    /* Reads the type and shape of its input and no element. Its `infer` sets the output's value. */
    TZ_OP_SHAPE_ONLY = 1 << 2,
    /* The kernel shapes its own outputs, and checks its own inputs, since plans do not call
     * `infer`: sizes depend on data, or it handles containers or subgraphs. */
    TZ_OP_DYNAMIC = 1 << 3,
    TZ_OP_RANDOM = 1 << 4, /* never folded or merged */
    TZ_OP_EFFECT = 1 << 5, /* nor removed */
    /* `infer` copes with inputs of unknown rank. Otherwise it is not called on them, and outputs
     * get an unknown rank and their type from the schema. */
    TZ_OP_ANY_RANK = 1 << 6,
    TZ_OP_COMMUTATIVE = 1 << 7,
    /* Its `places` are those of the inputs in output 0, and not of the outputs in input 0. */
    TZ_OP_JOINS = 1 << 8,
} tz_op_flags;

/* As the `attributes` of an operator that checks its own. */
#define TZ_ANY_ATTRIBUTES "..."

#define TZ_INPUT(index) (1U << (index))
#define TZ_ALL_INPUTS (~0U)

/* Where a part lies in a whole, in bytes. */
typedef struct tz_place {
    int64_t offset, strides[TZ_MAX_RANK];
} tz_place;

/* Emits the gradients of a node's inputs from those of its outputs; see graph/gradient.h. A
 * descriptor has `.gradient = TZ_GRADIENT(function)`, so that a small build links none. */
typedef struct tz_grad tz_grad;
typedef void tz_gradient(tz_grad *g);
#if TZ_WITH(training)
#define TZ_GRADIENT(function) (function)
#define TZ_IF_GRADIENTS(text) text
#else
#define TZ_GRADIENT(function) ((tz_gradient *)TZ_WHEN(0, function) != NULL)
#define TZ_IF_GRADIENTS(text) ""
#endif

/* Where formats differ in which of equal maxima get a gradient, the attribute `ties` says so. A
 * reader ends the operator's spelling with this if each gets all of it. It is never saved. */
#define TZ_ALL_TIES TZ_IF_GRADIENTS(" ties=all")

/* An operator has `infer` and `reference`, or is a composition of others and has `expand` (and may
 * have `infer` too). One with all three runs its kernel, and `expand` only spells it in ONNX. */
struct tz_op {
    /* ONNX's name, after its domain and a dot unless that is the default: "Conv",
     * "com.microsoft.FusedConv". Our own start with "tazza.". */
    const char *name;
    /* "(X: T, W: T, B?: T) -> (Y: T); T: float|int32", with "parts...: T" for one or more and
     * "parts?...: T" for any number. A type is a variable that binds one element type, or a set in
     * place. A set joins with | the names of types and of groups: float (16, 32, 64 and bfloat16),
     * signed, unsigned and int (8 to 64 bits), number (float and int), narrow (floats of 8 bits or
     * fewer, integers of fewer), index (int32 and int64) and any. "value" is anything at all,
     * containers too, and leaves the check to `infer`. */
    const char *schema;
    /* "axis: int = -1, pads?: ints, to: int, mode: string = constant (constant|edge|wrap)"; or
     * NULL. Types are int, float, string, tensor, graph, type, ints, floats and strings; a list is
     * written [1,2]. One with neither ? nor a default is required. A string or int may list its
     * choices. */
    const char *attributes;
    const char *doc;
    unsigned flags;
    /* Inputs whose values decide the outputs' shapes. A plan gives `infer` these values, and
     * `infer` must then leave no dimension open. Bit 31 stands for all later inputs too. */
    uint32_t shape_inputs;
    /* Inputs whose elements are only copied to the outputs, whatever their type. The interpreter
     * runs `reference` to move symbolic elements through such an operator. */
    uint32_t moved_inputs;
#if TZ_WITH(training)
    tz_gradient *gradient; /* NULL if it has none */
#else
    bool gradient; /* false, in what would be padding */
#endif
    tazza_status (*infer)(tz_infer *cx);
    tazza_status (*reference)(const tz_call *call);
    /* For an operator that only picks elements at even steps, so that a plan need not copy them:
     * fills a zeroed entry for each output. Input 0 may have strides, and has no elements yet. */
    void (*places)(const tz_call *call, tz_place *places);
    /* Emits the composition, and gives each output to tz_replace. The inputs have facts. */
    void (*expand)(tz_builder *b, const tz_node *node);
    /* From the facts on the node's values, all of known rank; NULL if there are none to speak of.
     */
    tz_dim (*multiply_adds)(tz_arena *arena, const tz_node *node);
};

static inline bool tz_mask_has(uint32_t mask, int input) {
    return mask >> (input < 31 ? input : 31) & 1;
}

#endif
