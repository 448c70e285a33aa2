/* What each Caffe2 operator takes and gives, under its own name. */
#ifndef TZ_FORMATS_CAFFE2_SCHEMA_H
#define TZ_FORMATS_CAFFE2_SCHEMA_H

#include "formats/caffe2/net.h"

typedef struct tz_c2_context tz_c2_context;

typedef struct tz_c2_schema {
    const char *name;
    /* Counts and types, spelt like the `schema` of a tz_op: "(X: T, W: T, b?: T) -> (Y: T); T:
     * float32". An Int8 blob has the type of its codes, and a blob that is no tensor has "value".
     */
    const char *signature;
    /* Which output may be the same blob as which input, as "input>output" pairs: "0>0 1>0". A pair
     * with = in place of > must be. "n>n" is each input with the output at its position, and "*>*"
     * is any pair. NULL allows none. */
    const char *in_place;
    const char *doc;
    /* A line for each input and output that needs words: "W: the filter, MxCxHxW\n". */
    const char *operands;
    /* A line for each argument: "axis: int = 1: where to flatten\n". Only people read these. */
    const char *arguments;
    /* Lines of Python, which the tests run. NumPy's names are in scope; assigning the call of an
     * operator runs it on the blobs of those names; any other assignment feeds a blob; and each
     * expression must be true, where == compares type, shape and elements:
     *
     *     "X = float32([1, -2])\n"
     *     "Y = LeakyRelu(X, alpha=0.5)\n"
     *     "Y == float32([1, -1])\n"
     *
     * Int8(codes, scale, zero_point) is an Int8 blob, and Net("Y = Relu(X)") a net. */
    const char *example;
    /* Emits its nodes and sets each output. NULL for an operator that only a workspace can run. */
    void (*translate)(tz_c2_context *c);
    /* For `translate`, where several operators share it: the ONNX operator, say. */
    const char *detail;
    /* `translate` copes with inputs of unknown rank. Otherwise they are refused before it. */
    bool any_rank;
    /* Its arguments hold nets, so `translate` reads and writes blobs by name, and has no `in`. */
    bool runs_nets;
    /* It changes weights or their state, which a workspace then writes where they lie. So it makes
     * its checks before it computes any output. */
    bool updates;
} tz_c2_schema;

/* One file of ops/ defines one, with TZ_C2_FAMILY, and is named in ops/list.h. */
typedef struct tz_c2_family {
    const char *title; /* neighbours in the list may share it */
    const tz_c2_schema *schemas;
    size_t count;
} tz_c2_family;

#define TZ_C2_FAMILY(name, title, schemas) \
    const tz_c2_family tz_c2_family_##name = {title, schemas, TZ_COUNT(schemas)}

/* NULL if there is none of that name. */
const tz_c2_schema *tz_c2_schema_find(const char *name);
/* NULL past the last. */
const tz_c2_family *tz_c2_family_at(size_t index);

typedef struct tz_c2_counts {
    int min_inputs, max_inputs, min_outputs, max_outputs; /* INT_MAX for no limit */
} tz_c2_counts;

tz_c2_counts tz_c2_schema_counts(const tz_c2_schema *schema);
bool tz_c2_allows_in_place(const tz_c2_schema *schema, int input, int output);
bool tz_c2_requires_in_place(const tz_c2_schema *schema, int input, int output);

/* Checks the counts, the in-place pairs, and that no argument is given twice with two values. The
 * caller adds which operator it is to an error. */
tazza_status tz_c2_schema_check(const tz_c2_schema *schema, const tz_c2_op *op, tazza_error *err);

/* Adds the manual entry, without the name. */
void tz_c2_schema_describe(tz_text *text, const tz_c2_schema *schema);

#endif
