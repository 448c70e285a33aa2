/* Support vector machines, laid out as in LIBSVM. They work in float64, since squared distances
 * come from a difference of large terms. */
#include <math.h>

#include "ops/ml/common.h"

/* ---- One class against another ---- */

typedef struct machine {
    int64_t classes, pairs;
    const int64_t *sizes; /* how many support vectors each class has */
    tz_data coefficients, rho, prob_a, prob_b;
} machine;

static machine machine_of(const tz_node *node) {
    machine m = {.coefficients = tz_attr_vector(node, "coefficients"),
                 .rho = tz_attr_vector(node, "rho"),
                 .prob_a = tz_attr_vector(node, "prob_a"),
                 .prob_b = tz_attr_vector(node, "prob_b")};
    m.sizes = tz_attr_ints(node, "vectors_per_class", &m.classes);
    m.pairs = m.classes * (m.classes - 1) / 2;
    return m;
}

/* -1 if a class has a negative or absurd number. */
static int64_t count_vectors(const machine *m) {
    int64_t total = 0;
    for (int64_t i = 0; i < m->classes; i++) {
        if (m->sizes[i] < 0 || m->sizes[i] > INT32_MAX) return -1;
        total += m->sizes[i];
    }
    return total;
}

static tazza_status vote_infer(tz_infer *cx) {
    machine m = machine_of(cx->node);
    int64_t vectors = count_vectors(&m);
    TZ_TRY(tz_infer_rank(cx, 0, 2, 2));
    if (m.classes < 2 || vectors < 1 || m.coefficients.count / vectors < m.classes - 1 ||
        m.rho.count < m.pairs || m.prob_a.count != m.prob_b.count ||
        (m.prob_a.count && m.prob_a.count < m.pairs))
        return tz_infer_fail(cx, TAZZA_BAD_MODEL,
                             "%lld coefficients, %lld of rho, %lld of prob_a and %lld of prob_b do "
                             "not fit %lld classes with %lld support vectors",
                             (long long)m.coefficients.count, (long long)m.rho.count,
                             (long long)m.prob_a.count, (long long)m.prob_b.count,
                             (long long)m.classes, (long long)vectors);
    tz_dim dims[] = {cx->in[0]->dims[0], tz_dim_of(vectors)};
    if (!tz_unify(cx, &dims[1], cx->in[0]->dims[1]))
        return tz_infer_fail(cx, TAZZA_BAD_SHAPE, "%s needs a column for each of %lld vectors",
                             tz_show(cx->in[0]).text, (long long)vectors);
    dims[1] = tz_dim_of(m.prob_a.count ? m.classes : m.pairs);
    TZ_TRY(tz_infer_tensor(cx, 0, TAZZA_INT64, 1, dims));
    return tz_infer_tensor(cx, 1, TAZZA_FLOAT32, 2, dims);
}

static double dot(const float *coefficients, const double *kernels, int64_t first, int64_t count) {
    double sum = 0;
    for (int64_t i = first; i < first + count; i++) sum += coefficients[i] * kernels[i];
    return sum;
}

/* Fills in the margin of each pair of classes, and returns the class that wins most often. */
static int64_t hold_duels(const machine *m, const double *kernels, int64_t vectors, double *margins,
                          int64_t *wins) {
    const float *coefficients = m->coefficients.data;
    for (int64_t i = 0; i < m->classes; i++) wins[i] = 0;
    int64_t pair = 0, best = 0;
    for (int64_t i = 0, start = 0; i < m->classes; start += m->sizes[i++]) {
        for (int64_t j = i + 1, other = start + m->sizes[i]; j < m->classes;
             other += m->sizes[j++]) {
            margins[pair] = dot(coefficients + (j - 1) * vectors, kernels, start, m->sizes[i]) +
                            dot(coefficients + i * vectors, kernels, other, m->sizes[j]) +
                            tz_get_f64(&m->rho, pair);
            wins[margins[pair++] > 0 ? i : j]++;
        }
        if (wins[i] > wins[best]) best = i;
    }
    return best;
}

/* The matrix Q for which p'Qp measures how badly p explains the pairs' probabilities. */
static void make_misfit(const machine *m, const double *margins, double *q) {
    const double least = 1e-7;
    int64_t n = m->classes, pair = 0;
    for (int64_t i = 0; i < n; i++) q[i * n + i] = 0;
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = i + 1; j < n; j++, pair++) {
            double logit =
                margins[pair] * tz_get_f64(&m->prob_a, pair) + tz_get_f64(&m->prob_b, pair);
            double first = fmin(fmax(1 / (1 + exp(logit)), least), 1 - least), second = 1 - first;
            q[i * n + i] += second * second;
            q[j * n + j] += first * first;
            q[i * n + j] = q[j * n + i] = -first * second;
        }
}

/* Fills in Qp, and returns p'Qp. */
static double measure(int64_t n, const double *q, const double *p, double *qp) {
    double misfit = 0;
    for (int64_t i = 0; i < n; i++) {
        qp[i] = 0;
        for (int64_t j = 0; j < n; j++) qp[i] += q[i * n + j] * p[j];
        misfit += p[i] * qp[i];
    }
    return misfit;
}

/* Wu, Lin and Weng's second method: coordinate descent on p'Qp, with p summing to 1. It stops where
 * LIBSVM does, which shows in the third digit. */
static void couple(int64_t n, const double *q, double *p, double *qp) {
    for (int64_t i = 0; i < n; i++) p[i] = 1 / (double)n;
    for (int sweep = 0; sweep < 100; sweep++) {
        double misfit = measure(n, q, p, qp), gap = 0;
        for (int64_t i = 0; i < n; i++) gap = fmax(gap, fabs(qp[i] - misfit));
        if (gap < 0.005 / (double)n) return;
        for (int64_t i = 0; i < n; i++) {
            double step = (misfit - qp[i]) / q[i * n + i];
            p[i] += step;
            misfit = 0;
            for (int64_t j = 0; j < n; j++) {
                p[j] /= 1 + step;
                qp[j] = (qp[j] + step * q[i * n + j]) / (1 + step);
                misfit += p[j] * qp[j];
            }
        }
    }
}

static tazza_status vote_reference(const tz_call *call) {
    machine m = machine_of(call->node);
    const tz_data *kernels = call->in[0], *scores = call->out[1];
    int64_t n = m.classes, vectors = kernels->dims[1];
    int64_t *wins = TZ_NEW(call->scratch, int64_t, n);
    double *margins = TZ_NEW(call->scratch, double, m.pairs);
    double *q = TZ_NEW(call->scratch, double, n *(n + 2)), *p = q + n * n, *qp = p + n;
    for (int64_t row = 0; row < kernels->dims[0]; row++) {
        int64_t best = hold_duels(&m, tz_element(kernels, row * vectors), vectors, margins, wins);
        if (call->out[0]) tz_set_i64(call->out[0], row, best);
        if (!scores) continue;
        if (m.prob_a.count) {
            make_misfit(&m, margins, q);
            couple(n, q, p, qp);
        }
        tz_store_reals(scores, row * scores->dims[1], scores->dims[1],
                       m.prob_a.count ? p : margins);
    }
    return TAZZA_OK;
}

#define VOTE_ATTRIBUTES                                                                         \
    "coefficients?: floats, rho?: floats, vectors_per_class?: ints, prob_a?: floats, prob_b?: " \
    "floats"

const tz_op tz_op_pairwise_vote = {
    .name = "tazza.PairwiseVote",
    .schema = "(kernels: float64) -> (winner: int64, scores: float32)",
    .attributes = VOTE_ATTRIBUTES,
    .doc = "The end of SVMClassifier. From the kernel of each sample with each support vector, it "
           "gives the class that beats most others, and the pairs' margins or with prob_a and "
           "prob_b the classes' probabilities.",
    .infer = vote_infer,
    .reference = vote_reference,
};

/* ---- Kernel functions ---- */

static tz_value *with_number(tz_builder *b, tz_value *x, const char *op, double number) {
    return tz_emit(b, TZ_IN(x, tz_emit_scalar(b, TAZZA_FLOAT64, number)), "%s", op);
}

static tz_value *emit_input(tz_builder *b, const tz_node *node) {
    return tz_emit_as(b, tz_emit_samples(b, node->inputs[0]), TAZZA_FLOAT64);
}

static tz_value *emit_rows(tz_builder *b, const tz_node *node, const char *name, int64_t rows) {
    return tz_emit_matrix(b, tz_attr_vector(node, name), name, rows, TAZZA_FLOAT64);
}

/* The kernel of each sample with each of `count` support vectors. */
static tz_value *emit_kernels(tz_builder *b, const tz_node *node, int64_t count) {
    tz_data given = tz_attr_vector(node, "kernel_params");
    double parameters[3] = {0};
    for (int64_t i = 0; i < tz_min(given.count, 3); i++) parameters[i] = tz_get_f64(&given, i);
    double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
    tz_value *x = emit_input(b, node), *vectors = emit_rows(b, node, "support_vectors", count);
    tz_value *dots = tz_emit(b, TZ_IN(x, vectors), "Gemm transB=1");
    if (tz_attr_is(node, "kernel_type", "LINEAR")) return dots;
    if (tz_attr_is(node, "kernel_type", "RBF")) {
        tz_value *axis = TZ_INTS(b, 1), *own = tz_emit(b, TZ_IN(x, axis), "ReduceSumSquare");
        tz_value *theirs = tz_emit(b, TZ_IN(vectors, axis), "ReduceSumSquare keepdims=0");
        tz_value *squares = tz_emit(b, TZ_IN(own, theirs), "Add");
        tz_value *distances = tz_emit(b, TZ_IN(squares, tz_emit_scaled(b, dots, 2)), "Sub");
        return tz_emit(b, TZ_IN(tz_emit_scaled(b, distances, -gamma)), "Exp");
    }
    tz_value *line = with_number(b, tz_emit_scaled(b, dots, gamma), "Add", offset);
    return tz_attr_is(node, "kernel_type", "POLY") ? with_number(b, line, "Pow", degree)
                                                   : tz_emit(b, TZ_IN(line), "Tanh");
}

/* `x` times `count` rows of coefficients, plus the first of rho. */
static tz_value *emit_margins(tz_builder *b, const tz_node *node, tz_value *x, int64_t count) {
    tz_data rho = tz_attr_vector(node, "rho");
    tz_value *y = tz_emit(b, TZ_IN(x, emit_rows(b, node, "coefficients", count)), "Gemm transB=1");
    if (rho.count) y = with_number(b, y, "Add", tz_get_f64(&rho, 0));
    return tz_emit_as(b, y, TAZZA_FLOAT32);
}

#define KERNEL_ATTRIBUTES                                                                \
    "support_vectors?: floats, kernel_type: string = LINEAR (LINEAR|POLY|RBF|SIGMOID), " \
    "kernel_params?: floats, " TZ_POST_TRANSFORM_ATTRIBUTE

static void regressor_expand(tz_builder *b, const tz_node *node) {
    int64_t count = tz_attr_int(node, "n_supports");
    tz_value *y =
        emit_margins(b, node, count ? emit_kernels(b, node, count) : emit_input(b, node), 1);
    if (tz_attr_int(node, "one_class")) {
        tz_value *inside = tz_emit(b, TZ_IN(y, tz_emit_scalar(b, TAZZA_FLOAT32, 0)), "Greater");
        tz_value *one = tz_emit_scalar(b, TAZZA_FLOAT32, 1);
        y = tz_emit(b, TZ_IN(inside, one, tz_emit_scalar(b, TAZZA_FLOAT32, -1)), "Where");
    }
    tz_replace(node->outputs[0], tz_emit_transform(b, y, tz_transform_of(node)));
}

const tz_op tz_op_svm_regressor = {
    .name = "ai.onnx.ml.SVMRegressor",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: float32)",
    .attributes = "coefficients?: floats, rho?: floats, n_supports: int = 0, one_class: int = "
                  "0, " KERNEL_ATTRIBUTES,
    .doc = "For each row of X, rho plus the weighted sum of its kernels with the support vectors, "
           "or of its features if there are none. one_class keeps only the sign. kernel_params is "
           "gamma, coef0 and the degree.",
    .flags = TZ_OP_ANY_RANK,
    .expand = regressor_expand,
};

static tz_value **emit_vote(tz_builder *b, const tz_node *node, tz_value *kernels) {
    static const char *const names[] = {"coefficients", "rho", "vectors_per_class", "prob_a",
                                        "prob_b"};
    tz_node *vote = tz_node_create(b->arena, b->graph, &tz_op_pairwise_vote, &kernels, 1, 2);
    for (size_t i = 0; i < TZ_COUNT(names); i++) {
        const tz_attr *attr = tz_attr_find(node, names[i]);
        if (attr) tz_attr_set(b->arena, vote, *attr);
    }
    tz_emit_node(b, vote);
    return vote->outputs;
}

static void classifier_expand(tz_builder *b, const tz_node *node) {
    tz_data labels = tz_attr_either(node, "classlabels_strings", "classlabels_ints");
    tz_transform transform = tz_transform_of(node);
    machine m = machine_of(node);
    int64_t vectors = count_vectors(&m);
    if (!vectors) {
        tz_value *scores = emit_margins(b, node, emit_input(b, node), labels.count);
        tz_value *chosen = tz_emit_best_class(b, scores);
        tz_finish_classifier(b, node, labels, chosen, tz_emit_transform(b, scores, transform));
        return;
    }
    tz_require_length(b, &labels, "the list of labels", m.classes);
    tz_value **vote = emit_vote(b, node, emit_kernels(b, node, vectors));
    tz_value *scores =
        m.classes == 2 && !m.prob_a.count
            ? tz_emit_two_classes(b, vote[1], transform != TZ_TRANSFORM_NONE, transform)
            : tz_emit_transform(b, vote[1], transform);
    tz_finish_classifier(b, node, labels, vote[0], scores);
}

const tz_op tz_op_svm_classifier = {
    .name = "ai.onnx.ml.SVMClassifier",
    .schema = "(X: " TZ_ML_NUMBERS ") -> (Y: int64|string, Z: float32)",
    .attributes = "classlabels_ints?: ints, classlabels_strings?: strings, " VOTE_ATTRIBUTES
                  ", " KERNEL_ATTRIBUTES,
    .doc = "The label of the class that beats most others, for each row of X. The scores are the "
           "margins of the pairs of classes, or with prob_a and prob_b the classes' probabilities. "
           "With no support vectors, it is a linear model with a score for each class.",
    .flags = TZ_OP_ANY_RANK,
    .expand = classifier_expand,
};
