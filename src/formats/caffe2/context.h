/* What the translation of one operator is given. A file of ops/ includes this alone.
 *
 * Errors stay in the builder, and nothing here returns NULL because of one, so a translation needs
 * to look at tz_c2_failed only before it relies on what it checked, or on the fact of a value that
 * it emitted. It may rely on its inputs' types and ranks, but a size may be a symbol. */
#ifndef TZ_FORMATS_CAFFE2_CONTEXT_H
#define TZ_FORMATS_CAFFE2_CONTEXT_H

#include "formats/caffe2/schema.h"
#include "formats/caffe2/translate.h"
#include "graph/builder.h"

struct tz_c2_context {
    tz_builder *b; /* infers each node as it is added */
    const tz_c2_op *op;
    const tz_c2_schema *schema;
    const tz_c2_device *device; /* the operator's or its net's; or NULL */
    int in_count, out_count;
    /* At least TZ_MIN_SLOTS of each. Inputs past the count are NULL, and outputs there are ignored.
     */
    tz_value **in, **out;
    const tz_c2_int8 *in_int8;
    tz_c2_int8 *out_int8;
    bool aliases; /* set by a translation whose output is the very memory of input 0 */
    bool frees;   /* and by one whose outputs hold nothing afterwards */
    struct tz_c2_scope *scope;
};

static inline bool tz_c2_failed(const tz_c2_context *c) { return c->b->status != TAZZA_OK; }
static inline int tz_c2_rank(const tz_value *value) { return value->fact->rank; }
static inline tazza_dtype tz_c2_type(const tz_value *value) { return value->fact->dtype; }

/* ---- Arguments ---- */

/* An absent one gives `fallback`. One of another kind is an error: ints and floats never convert.
 */
bool tz_c2_has(const tz_c2_context *c, const char *name);
int64_t tz_c2_int(tz_c2_context *c, const char *name, int64_t fallback); /* must fit in 32 bits */
int64_t tz_c2_long(tz_c2_context *c, const char *name, int64_t fallback);
bool tz_c2_bool(tz_c2_context *c, const char *name, bool fallback);
float tz_c2_float(tz_c2_context *c, const char *name, float fallback);
const char *tz_c2_string(tz_c2_context *c, const char *name, const char *fallback);
/* A list that is absent, or of another kind, is empty. */
const int64_t *tz_c2_ints(const tz_c2_context *c, const char *name, int64_t *count);
const float *tz_c2_floats(const tz_c2_context *c, const char *name, int64_t *count);
const int64_t *tz_c2_nonnegative_ints(tz_c2_context *c, const char *name, int64_t *count);
/* A type, by its number or its name; float32 if the argument is absent. */
tazza_dtype tz_c2_named_type(tz_c2_context *c, const char *name);
/* " seed=7" for a random operator in tz_emit, or "" if the device option has no seed. */
const char *tz_c2_seed(tz_c2_context *c);
/* Refuses an operator that lacks the argument, and tells whether it has it. */
bool tz_c2_needs(tz_c2_context *c, const char *name);
/* Whether `order` is NHWC, and not NCHW, which is the default. */
bool tz_c2_is_nhwc(tz_c2_context *c);

/* ---- Checks ---- */

/* Each tells whether all is well so far. What only a run can settle is checked in the run. */

/* `tz_c2_expect(c, group > 0, "group is %d; expected 1 or more", group)` */
bool tz_c2_expect(tz_c2_context *c, bool condition, const char *format, ...) TZ_PRINTF(3, 4);
/* Against the schema's signature, as is done before each translation. */
bool tz_c2_check_types(tz_c2_context *c);
bool tz_c2_refuse_unknown_rank(tz_c2_context *c, int input);
/* An absent input passes. */
bool tz_c2_expect_rank(tz_c2_context *c, int input, int least, int most);
bool tz_c2_expect_int8(tz_c2_context *c, int input);
/* These two take the positions of inputs. A negative axis counts from the end. */
bool tz_c2_expect_same_shape(tz_c2_context *c, int input, int other);
bool tz_c2_expect_same_size(tz_c2_context *c, int input, int axis, int other, int other_axis);
/* Two 1-D int64 values, such as parts of shapes, must be equal: "`what` is [2,3]; expected [4]". */
bool tz_c2_expect_equal(tz_c2_context *c, tz_value *found, tz_value *expected, const char *what);
/* Every element of a bool value must be true. */
bool tz_c2_expect_true(tz_c2_context *c, tz_value *condition, const char *message);
/* The same for a value that follows from sizes, which is checked once for each plan. */
bool tz_c2_expect_sizes(tz_c2_context *c, tz_value *condition, const char *message);
/* Counts a negative axis from the end. One outside [-rank, rank) is an error, and gives 0. */
int tz_c2_axis(tz_c2_context *c, int64_t axis, int rank);

/* ---- Common pieces ---- */

/* A whole `translate`: the inputs go to the operator that the schema's detail, or else its name,
 * names. */
void tz_c2_plain(tz_c2_context *c);
/* The one element of an input, as a scalar. */
tz_value *tz_c2_only_element(tz_c2_context *c, int input);
tz_value *tz_c2_vector(tz_c2_context *c, tz_value *x);
/* Adds axes of size 1 at the end, until `x` has `rank`. */
tz_value *tz_c2_pad_rank(tz_c2_context *c, tz_value *x, int rank);
tz_value *tz_c2_slice(tz_c2_context *c, tz_value *x, int axis, int64_t begin, int64_t end);
/* The constant begin, ..., end - 1; and 0, ..., count - 1 for a scalar count. Both are int64. */
tz_value *tz_c2_axes(tz_c2_context *c, int begin, int end);
tz_value *tz_c2_count_up(tz_c2_context *c, tz_value *count);
/* The size of an axis over `parts`, as 1-D int64. A remainder is refused with the message. */
tz_value *tz_c2_divide_size(tz_c2_context *c, tz_value *x, int axis, int64_t parts,
                            const char *message);
/* A scalar of the type of `like`. */
tz_value *tz_c2_scalar(tz_c2_context *c, const tz_value *like, double number);
/* `x` itself if it has that type. */
tz_value *tz_c2_cast(tz_c2_context *c, tz_value *x, tazza_dtype dtype);
/* The sizes of axes [begin, end), and that of one axis, as 1-D int64. */
tz_value *tz_c2_sizes(tz_c2_context *c, tz_value *x, int begin, int end);
tz_value *tz_c2_size(tz_c2_context *c, tz_value *x, int axis);
/* A zero in `shape` is a size, and copies nothing. */
tz_value *tz_c2_reshape(tz_c2_context *c, tz_value *x, tz_value *shape);
/* An empty constant of that type and rank, for a blob that holds nothing. */
tz_value *tz_c2_nothing_like(tz_builder *b, const tz_fact *like);
/* A tensor of `shape` that is full of one scalar. */
tz_value *tz_c2_fill(tz_c2_context *c, tz_value *shape, tazza_dtype dtype, double number);
tz_value *tz_c2_transpose(tz_c2_context *c, tz_value *x, const int64_t *perm);
/* Move the last axis to second place, and back, at any rank; if `nhwc` is false they return `x`. */
tz_value *tz_c2_from_nhwc(tz_c2_context *c, tz_value *x, bool nhwc);
tz_value *tz_c2_to_nhwc(tz_c2_context *c, tz_value *x, bool nhwc);
/* "[1,2,3]", for an attribute in tz_emit. */
const char *tz_c2_list(tz_c2_context *c, const int64_t *values, int64_t count);

#endif
