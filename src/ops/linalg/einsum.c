/* Einsum, as a chain of matrix products from left to right. */
#include <string.h>

#include "ops/derivatives.h"
#include "ops/math/elementwise.h"
#include "ops/nn/compose.h"

/* ---- The equation ---- */

/* A label is its letter, or for an axis under the ellipsis 1 plus its distance from the last such
 * axis. So a term is a C string. */
enum { LABEL_COUNT = 128, MAX_TERM = 2 * TZ_MAX_RANK, MAX_OPERANDS = 256 };

typedef struct term {
    char labels[MAX_TERM + 1];
} term;

typedef struct equation {
    term *inputs, output;
    int last_use[LABEL_COUNT]; /* the last input that has the label; their count for the output */
} equation;

static int rank_of(const term *t) { return (int)strlen(t->labels); }
static bool has(const term *t, char label) { return strchr(t->labels, label); }
static int axis_of(const term *t, char label) {
    return (int)(strchr(t->labels, label) - t->labels);
}
static void append(term *t, char label) { t->labels[rank_of(t)] = label; }
static bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

/* Reads up to the next mark. An ellipsis is left out, and its place goes to `*gap`. */
static bool read_term(const char **at, term *t, int *gap) {
    for (*gap = -1;; ++*at) {
        if (is_letter(**at)) {
            if (rank_of(t) == TZ_MAX_RANK) return false;
            append(t, **at);
        } else if (!strncmp(*at, "...", 3) && *gap < 0) {
            *gap = rank_of(t);
            *at += 2;
        } else if (**at != ' ') {
            return true;
        }
    }
}

static void fill_gap(term *t, int gap, int count) {
    memmove(t->labels + gap + count, t->labels + gap, (size_t)(rank_of(t) - gap));
    for (int i = 0; i < count; i++) t->labels[gap + i] = (char)(count - i);
}

/* These return what is wrong, or NULL. */
static const char *parse_output(const char *at, const int *uses, int spread, term *output) {
    int gap = 0;
    if (!*at) {
        for (int label = 'A'; label <= 'z'; label++)
            if (uses[label] == 1 && rank_of(output) <= TZ_MAX_RANK) append(output, (char)label);
    } else {
        if (strncmp(at, "->", 2) != 0) return "needs one term of letters for each input";
        at += 2;
        if (!read_term(&at, output, &gap) || *at) return "has a malformed output";
    }
    if (rank_of(output) + (gap < 0 ? 0 : spread) > TZ_MAX_RANK) return "gives too many axes";
    if (gap >= 0) fill_gap(output, gap, spread);
    for (const char *label = output->labels; *label; label++) {
        if (!uses[(int)*label]) return "has an output label that no input has";
        if (strchr(label + 1, *label)) return "repeats a label in its output";
    }
    return NULL;
}

static const char *parse(tz_arena *arena, const tz_node *node, const tz_fact *const *in,
                         equation *eq) {
    const char *at = tz_attr_string(node, "equation");
    int uses[LABEL_COUNT] = {0}, spread = 0;
    if (node->input_count > MAX_OPERANDS) return "has more than 256 inputs";
    *eq = (equation){.inputs = TZ_NEW(arena, term, node->input_count)};
    for (int i = 0; i < node->input_count; i++) {
        term *t = &eq->inputs[i];
        int gap, rank = in[i]->rank;
        if ((i && *at++ != ',') || !read_term(&at, t, &gap))
            return "needs one term of letters for each input";
        if (rank == TZ_UNKNOWN && gap >= 0) return "has an ellipsis for an input of unknown rank";
        int missing = rank == TZ_UNKNOWN ? 0 : rank - rank_of(t);
        if (missing < 0 || (missing && gap < 0)) return "needs one label for each axis";
        if (missing) fill_gap(t, gap, missing);
        spread = (int)tz_max(spread, missing);
        for (const char *label = t->labels; *label; label++) {
            uses[(int)*label]++;
            eq->last_use[(int)*label] = i;
        }
    }
    const char *fault = parse_output(at, uses, spread, &eq->output);
    for (const char *label = eq->output.labels; *label; label++)
        eq->last_use[(int)*label] = node->input_count;
    return fault;
}

static const tz_fact **input_facts(tz_arena *arena, const tz_node *node) {
    const tz_fact **in = TZ_NEW(arena, const tz_fact *, node->input_count);
    for (int i = 0; i < node->input_count; i++) in[i] = node->inputs[i]->fact;
    return in;
}

/* ---- Inference ---- */

static tazza_status einsum_infer(tz_infer *cx) {
    equation eq;
    const char *fault = parse(cx->arena, cx->node, cx->in, &eq);
    if (fault) {
        tz_label shapes = {0};
        for (int i = 0; i < cx->in_count; i++)
            tz_label_add(&shapes, " %s", tz_show(cx->in[i]).text);
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "the equation \"%.200s\" %s; the inputs are%s",
                             tz_attr_string(cx->node, "equation"), fault, shapes.text);
    }
    tz_dim sizes[LABEL_COUNT], dims[TZ_MAX_RANK];
    for (int label = 0; label < LABEL_COUNT; label++) sizes[label] = tz_dim_of(1);
    for (int i = 0; i < cx->in_count; i++)
        for (int axis = 0, one = 1; axis < cx->in[i]->rank; axis++) {
            char label = eq.inputs[i].labels[axis];
            tz_dim size = cx->in[i]->dims[axis];
            tz_dim twin = cx->in[i]->dims[axis_of(&eq.inputs[i], label)];
            if (tz_unify(cx, &twin, size) && tz_broadcast(cx, &one, &sizes[(int)label], 1, &twin))
                continue;
            return tz_infer_fail(
                cx, TAZZA_BAD_SHAPE,
                "axis %d of input %d, %s, does not fit the size %s that \"%.200s\" "
                "gives it",
                axis, i, tz_show(cx->in[i]).text, tz_show_dim(sizes[(int)label]).text,
                tz_attr_string(cx->node, "equation"));
        }
    for (int axis = 0; axis < rank_of(&eq.output); axis++)
        dims[axis] = sizes[(int)eq.output.labels[axis]];
    return tz_infer_tensor(cx, 0, cx->in[0]->dtype, rank_of(&eq.output), dims);
}

static tz_dim einsum_multiply_adds(tz_arena *arena, const tz_node *node) {
    const tz_fact **in = input_facts(arena, node);
    equation eq;
    if (parse(arena, node, in, &eq)) return tz_dim_unknown();
    tz_dim sizes[LABEL_COUNT], total = tz_dim_of(0);
    for (int label = 0; label < LABEL_COUNT; label++) sizes[label] = tz_dim_of(1);
    for (int i = 0; i < node->input_count; i++) {
        for (int axis = 0; axis < in[i]->rank; axis++) {
            tz_dim *size = &sizes[(int)eq.inputs[i].labels[axis]];
            *size = tz_dim_broadcast(arena, *size, in[i]->dims[axis]);
        }
        if (i) total = tz_dim_add(arena, total, tz_dim_product(arena, sizes, LABEL_COUNT));
        for (int label = 0; label < LABEL_COUNT; label++)
            if (eq.last_use[label] <= i) sizes[label] = tz_dim_of(1);
    }
    return total;
}

/* ---- The composition ---- */

typedef struct operand {
    tz_value *value;
    term term;
} operand;

/* The labels of `from` that `other` has, or that it lacks. */
static term filter(const term *from, const term *other, bool shared) {
    term result = {0};
    for (const char *label = from->labels; *label; label++)
        if (has(other, *label) == shared) append(&result, *label);
    return result;
}

static term joined(term first, const term *second) {
    for (const char *label = second->labels; *label; label++) append(&first, *label);
    return first;
}

static tz_value *emit_axes(tz_builder *b, const term *of, const term *labels) {
    int64_t axes[MAX_TERM];
    for (int i = 0; i < rank_of(labels); i++) axes[i] = axis_of(of, labels->labels[i]);
    return tz_emit_ints(b, axes, rank_of(labels));
}

static void sum_over(tz_builder *b, operand *x, const term *labels) {
    if (!rank_of(labels)) return;
    x->value = tz_emit(b, TZ_IN(x->value, emit_axes(b, &x->term, labels)), "ReduceSum keepdims=0");
    x->term = filter(&x->term, labels, false);
}

/* `x` with its axes in the given order, and axes of size 1 for the labels that it lacks. */
static tz_value *arrange(tz_builder *b, const operand *x, const term *order) {
    term present = filter(order, &x->term, true), absent = filter(order, &x->term, false);
    tz_value *value = x->value;
    if (strcmp(present.labels, x->term.labels) != 0) {
        tz_label perm = {0};
        for (int i = 0; i < rank_of(&present); i++)
            tz_label_add(&perm, "%s%d", i ? "," : "", axis_of(&x->term, present.labels[i]));
        value = tz_emit(b, TZ_IN(value), "Transpose perm=[%s]", perm.text);
    }
    if (!rank_of(&absent)) return value;
    return tz_emit(b, TZ_IN(value, emit_axes(b, order, &absent)), "Unsqueeze");
}

static operand take_diagonals(tz_builder *b, tz_value *value, const term *t) {
    operand x = {.value = value};
    tz_label axes = {0};
    for (const char *label = t->labels; *label; label++) {
        if (!has(&x.term, *label)) append(&x.term, *label);
        tz_label_add(&axes, "%s%d", axes.text[0] ? "," : "", axis_of(&x.term, *label));
    }
    if (rank_of(&x.term) < rank_of(t))
        x.value = tz_emit(b, TZ_IN(value), "tazza.Diagonal axes=[%s]", axes.text);
    return x;
}

static tz_dim size_of(const operand *x, char label) {
    const tz_fact *fact = x->value->fact;
    bool known = fact->kind == TZ_FACT_TENSOR && fact->rank == rank_of(&x->term);
    return known ? fact->dims[axis_of(&x->term, label)] : tz_dim_unknown();
}

static bool is_unit(const operand *x, char label) { return tz_dim_is(size_of(x, label), 1); }

/* Whether a run may find `x` to have size 1 for one of the labels where `other` has not. */
static bool may_broadcast(const operand *x, const operand *other, const term *labels) {
    for (const char *label = labels->labels; *label; label++) {
        tz_dim size = size_of(x, *label);
        if (!tz_dim_is_const(size) && !tz_dim_equal(size, size_of(other, *label))) return true;
    }
    return false;
}

/* Sums over the finished labels that a product with `other` would not: those that it lacks, and
 * those where one side broadcasts. */
static void sum_alone(tz_builder *b, operand *x, const operand *other, const term *finished) {
    term alone = {0};
    for (const char *label = x->term.labels; *label; label++)
        if (has(finished, *label) &&
            (!has(&other->term, *label) || is_unit(x, *label) != is_unit(other, *label)))
            append(&alone, *label);
    sum_over(b, x, &alone);
}

static tz_value *emit_sizes(tz_builder *b, tz_value *x, int start, int count) {
    return tz_emit(b, TZ_IN(x), "Shape start=%d end=%d", start, start + count);
}

/* Joins the `rows` axes after the first `batch` into one, and the `columns` axes after them. */
static tz_value *as_matrices(tz_builder *b, tz_value *x, int batch, int rows, int columns) {
    if (rows == 1 && columns == 1) return x;
    tz_value *height = tz_emit(b, TZ_IN(emit_sizes(b, x, batch, rows)), "ReduceProd");
    tz_value *width = tz_emit(b, TZ_IN(emit_sizes(b, x, batch + rows, columns)), "ReduceProd");
    return tz_emit_reshape(b, x, TZ_IN(emit_sizes(b, x, 0, batch), height, width));
}

static operand contract(tz_builder *b, const operand *x, const operand *y, const term *finished) {
    term shared = filter(&x->term, &y->term, true);
    term batch = filter(&shared, finished, false), inner = filter(&shared, finished, true);
    term rows = filter(&x->term, &y->term, false), columns = filter(&y->term, &x->term, false);
    operand z = {.term = joined(joined(batch, &rows), &columns)};
    if (rank_of(&z.term) > TZ_MAX_RANK) {
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "a partial product has %d axes; the limit is %d",
                        rank_of(&z.term), TZ_MAX_RANK);
        return *x;
    }
    if (!rank_of(&inner)) {
        tz_value *left = arrange(b, x, &z.term);
        z.value = tz_emit(b, TZ_IN(left, arrange(b, y, &z.term)), "Mul");
        return z;
    }
    term left_order = joined(joined(batch, &rows), &inner);
    term right_order = joined(joined(batch, &inner), &columns);
    tz_value *left = arrange(b, x, &left_order), *right = arrange(b, y, &right_order);
    int lead = rank_of(&batch), m = rank_of(&rows), k = rank_of(&inner), n = rank_of(&columns);
    if (may_broadcast(x, y, &inner))
        left = tz_emit(b, TZ_IN(left, emit_sizes(b, right, lead, k)), "Expand");
    if (may_broadcast(y, x, &inner)) {
        tz_value *sizes = emit_sizes(b, left, lead + m, k);
        sizes = tz_emit(b, TZ_IN(sizes, emit_sizes(b, right, lead + k, n)), "Concat axis=0");
        right = tz_emit(b, TZ_IN(right, sizes), "Expand");
    }
    tz_value *matrices = as_matrices(b, left, lead, m, k);
    z.value = tz_emit(b, TZ_IN(matrices, as_matrices(b, right, lead, k, n)), "MatMul");
    if (m != 1 || n != 1)
        z.value =
            tz_emit_reshape(b, z.value,
                            TZ_IN(emit_sizes(b, z.value, 0, lead), emit_sizes(b, left, lead, m),
                                  emit_sizes(b, right, lead + k, n)));
    return z;
}

/* The labels of `x` and `y` that neither the inputs after `input` nor the output have. */
static term finished_labels(const equation *eq, int input, const term *x, const term *y) {
    term both = joined(*x, y), finished = {0};
    for (const char *label = both.labels; *label; label++)
        if (eq->last_use[(int)*label] <= input) append(&finished, *label);
    return finished;
}

/* ---- An ellipsis over an unknown number of axes ---- */

static bool has_open_ellipsis(const tz_node *node) {
    const char *at = tz_attr_string(node, "equation");
    for (int i = 0, gap; i < node->input_count; i++, at += *at == ',')
        if (read_term(&at, &(term){0}, &gap) && gap >= 0 &&
            node->inputs[i]->fact->rank == TZ_UNKNOWN)
            return true;
    return false;
}

/* Gives each ellipsis all the axes that the letters leave, with sizes of 1 for those that it does
 * not have, and takes them out of the result again. */
static tz_value *emit_with_filled_gaps(tz_builder *b, const tz_node *node) {
    const char *at = tz_attr_string(node, "equation");
    int gap = 0, room = TZ_MAX_RANK;
    for (int c = 'A'; c <= 'z'; c++) room -= is_letter((char)c) && strchr(at, c);
    room = (int)tz_max(room - 2, 1); /* repeated letters, and products, take some more */
    tz_value **inputs = TZ_NEW(b->arena, tz_value *, node->input_count), *spread = TZ_INTS(b, 0);
    tz_value *end = TZ_INTS(b, INT64_MAX);
    tz_value *ones = tz_emit(b, TZ_IN(TZ_INTS(b, 1), TZ_INTS(b, room)), "Expand");
    for (int i = 0; i < node->input_count; i++, at += *at == ',') {
        tz_value *x = inputs[i] = node->inputs[i];
        term t = {0};
        if (!read_term(&at, &t, &gap) || gap < 0) continue;
        tz_value *rank = tz_emit(b, TZ_IN(tz_emit(b, TZ_IN(x), "Shape")), "Shape");
        tz_value *own = tz_emit(b, TZ_IN(rank, TZ_INTS(b, rank_of(&t))), "Sub");
        spread = tz_emit(b, TZ_IN(spread, own), "Max");
        tz_value *head = emit_sizes(b, x, 0, gap), *tail = emit_sizes(b, x, gap, TZ_MAX_RANK);
        tz_value *sizes =
            tz_emit(b, TZ_IN(head, tz_emit_slice(b, ones, 0, own, end), tail), "Concat axis=0");
        sizes = tz_emit(b, TZ_IN(sizes, TZ_INTS(b, rank_of(&t) + room)), "Reshape");
        inputs[i] = tz_emit(b, TZ_IN(x, sizes), "Reshape allowzero=1");
    }
    tz_value *y =
        tz_emit_with(b, node->op, (tz_inputs){inputs, node->input_count}, node, "equation");
    gap = 0;
    if (!strncmp(at, "->", 2)) at += 2, read_term(&at, &(term){0}, &gap);
    if (gap < 0) return y;
    tz_value *first = tz_emit(b, TZ_IN(TZ_INTS(b, gap + room), spread), "Sub");
    tz_value *tail = tz_emit_slice(b, tz_emit(b, TZ_IN(y), "Shape"), 0, first, end);
    return tz_emit_reshape(b, y, TZ_IN(emit_sizes(b, y, 0, gap), tail));
}

static void einsum_expand(tz_builder *b, const tz_node *node) {
    if (has_open_ellipsis(node)) {
        tz_replace(node->outputs[0], emit_with_filled_gaps(b, node));
        return;
    }
    equation eq;
    const char *fault = parse(b->arena, node, input_facts(b->arena, node), &eq);
    if (fault) {
        tz_builder_fail(b, TAZZA_UNSUPPORTED, "the equation \"%.200s\" %s",
                        tz_attr_string(node, "equation"), fault);
        return;
    }
    operand x = take_diagonals(b, tz_emit_widened(b, node->inputs[0]), &eq.inputs[0]);
    for (int i = 1; i < node->input_count; i++) {
        operand y = take_diagonals(b, tz_emit_widened(b, node->inputs[i]), &eq.inputs[i]);
        term finished = finished_labels(&eq, i, &x.term, &y.term);
        sum_alone(b, &x, &y, &finished);
        sum_alone(b, &y, &x, &finished);
        x = contract(b, &x, &y, &finished);
    }
    if (b->status) return;
    term rest = filter(&x.term, &eq.output, false);
    sum_over(b, &x, &rest);
    tz_value *result = arrange(b, &x, &eq.output);
    tz_replace(node->outputs[0], tz_emit_as(b, result, node->inputs[0]->fact->dtype));
}

const tz_op tz_op_einsum = {
    .name = "Einsum",
    .schema = "(Inputs...: T) -> (Output: T); T: number",
    .attributes = "equation: string",
    .doc = "Multiplies the inputs and sums over the labels that the output lacks, in NumPy's "
           "notation, such as \"bij,bjk->bik\". Inputs are multiplied from left to right.",
    .infer = einsum_infer,
    .expand = einsum_expand,
    .multiply_adds = einsum_multiply_adds,
    .gradient = TZ_GRADIENT(tz_gradient_of_expansion),
};

/* ---- Diagonals ---- */

static tazza_status diagonal_infer(tz_infer *cx) {
    const tz_fact *x = cx->in[0];
    int64_t count;
    const int64_t *axes = tz_attr_ints(cx->node, "axes", &count);
    tz_dim dims[TZ_MAX_RANK];
    int rank = 0;
    bool fits = count == x->rank;
    for (int axis = 0; fits && axis < x->rank; axis++) {
        if (axes[axis] == rank)
            dims[rank++] = x->dims[axis];
        else
            fits = axes[axis] >= 0 && axes[axis] < rank &&
                   tz_unify(cx, &dims[axes[axis]], x->dims[axis]);
    }
    if (fits) return tz_infer_tensor(cx, 0, x->dtype, rank, dims);
    return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s has no diagonal along the given axes",
                         tz_show(x).text);
}

static tazza_status diagonal_reference(const tz_call *call) {
    const tz_data *x = call->in[0], *y = call->out[0];
    size_t size = tazza_dtype_size(x->dtype);
    int64_t count, dense[TZ_MAX_RANK], strides[TZ_MAX_RANK] = {0};
    const int64_t *axes = tz_attr_ints(call->node, "axes", &count);
    tz_dense_strides(x->rank, x->dims, (int64_t)size, dense);
    for (int axis = 0; axis < x->rank; axis++) strides[axes[axis]] += dense[axis];
    tz_copy_strided(y->rank, y->dims, size, y->data, NULL, x->data, strides);
    return TAZZA_OK;
}

static void diagonal_gradient(tz_grad *g) { tz_gradient_of_move(g, TZ_INPUT(0)); }

const tz_op tz_op_diagonal = {
    .name = "tazza.Diagonal",
    .schema = "(X: T) -> (Y: T); T: any",
    .attributes = "axes: ints",
    .doc = "The elements whose indices agree along the axes that share a number in `axes`. Those "
           "numbers are the axes of Y, and first appear in order.",
    .infer = diagonal_infer,
    .reference = diagonal_reference,
    .gradient = TZ_GRADIENT(diagonal_gradient),
};
