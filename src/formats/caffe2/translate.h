/* From Caffe2's operators to a graph of the one operator set. */
#ifndef TZ_FORMATS_CAFFE2_TRANSLATE_H
#define TZ_FORMATS_CAFFE2_TRANSLATE_H

#include "formats/caffe2/schema.h"
#include "graph/graph.h"

/* What makes a tensor of codes an Int8 blob: each stands for scale * (code - zero_point). Both
 * numbers always come from some operator's arguments, so they are known when translating, and a
 * graph holds only for those that it was made for. */
typedef struct tz_c2_int8 {
    bool present;
    float scale;
    int32_t zero_point;
} tz_c2_int8;

/* A blob that is there before the first operator, or is wanted after the last. */
typedef struct tz_c2_port {
    const char *name;
    /* Of an input: its type and rank, and whichever sizes are fixed; the graph holds for all
     * others. With a `value`, which is borrowed, it becomes a constant and no input of the graph.
     */
    const tz_fact *fact;
    tz_c2_int8 int8;
} tz_c2_port;

typedef struct tz_c2_request {
    const tz_c2_op *ops;
    size_t op_count;
    int first_position;         /* of ops[0] in its net, for messages */
    const tz_c2_device *device; /* for operators that have none; or NULL */
    const tz_c2_port *inputs;   /* of two with one name, the later counts */
    size_t input_count;
    tz_c2_port *outputs; /* named by the caller; the translation sets `fact` and `int8` */
    size_t output_count;
    size_t done; /* set by the translation: how many operators it got through */
} tz_c2_request;

/* Refuses an operator that has no translation, or does not fit its schema. */
tazza_status tz_c2_check_op(const tz_c2_op *op, int position, const tz_c2_schema **out,
                            tazza_error *err);

/* Checks each operator against its schema, and makes a graph whose ports are the request's, in
 * order. It borrows names and constants from the operators. An error starts with the operator's
 * type and its name or position. */
tazza_status tz_c2_translate(tz_arena *arena, tz_c2_request *request, tz_graph **out,
                             tazza_error *err);

#endif
