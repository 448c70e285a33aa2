#include "formats/caffe2/guess.h"

#include <string.h>

#include "formats/caffe2/scope.h"
#include "graph/schema.h"

enum {
    RANKS = 6,
    MOST_OPEN = 64,    /* inputs of one operator; the rest keep their first guess */
    MOST_TRIALS = 256, /* for one operator; fewer if it has more operands than */
    FEW_OPERANDS = 16,
    MOST_PROOFS = 8, /* inputs for which every other type and rank is ruled out */
};

/* In order of preference: for an operator's first input, and for the others. */
static const int data_ranks[RANKS] = {2, 4, 1, 3, 0, 5}, other_ranks[RANKS] = {1, 2, 4, 0, 3, 5};
static const tazza_dtype dtypes[] = {TAZZA_FLOAT32, TAZZA_INT32,   TAZZA_INT64,   TAZZA_UINT8,
                                     TAZZA_BOOL,    TAZZA_FLOAT64, TAZZA_FLOAT16, TAZZA_STRING,
                                     TAZZA_INT8,    TAZZA_INT16,   TAZZA_UINT16};

typedef struct tz_c2_guess {
    const tz_fact *given; /* with the shape, or NULL */
    tz_value *value;      /* the graph's input, which has the guess as its fact */
    bool made, settled;
} guess;

typedef struct guesser {
    int attempt;
    bool proving;
} guesser;

/* The inputs of one operator that have not been guessed yet. */
typedef struct trial {
    tz_c2_scope *scope;
    const tz_c2_op *op;
    const tz_c2_schema *schema;
    int attempt, count;
    tz_c2_blob *blobs[MOST_OPEN];
    int positions[MOST_OPEN];
} trial;

static void assume(tz_arena *arena, const tz_c2_blob *blob, tazza_dtype dtype, int rank) {
    const tz_fact *given = blob->guess->given;
    blob->value->fact = blob->guess->value->fact =
        given ? tz_fact_tensor(arena, dtype, given->rank, given->dims)
              : tz_fact_tensor(arena, dtype, rank, NULL);
}

static bool works(const trial *t) {
    tz_builder *b = &t->scope->b;
    size_t nodes = b->graph->nodes.count;
    tz_c2_emit_op(t->scope, t->op, t->schema);
    bool worked = !b->status;
    b->status = TAZZA_OK;
    b->graph->nodes.count = nodes;
    return worked;
}

static tazza_dtype preferred_type(int attempt, size_t choice) {
    size_t first = (size_t)(attempt / RANKS);
    return dtypes[!choice ? first : choice <= first ? choice - 1 : choice];
}

/* For each, the first type that the schema allows beside the others. */
static void choose_types(const trial *t) {
    tz_arena *arena = t->scope->b.arena;
    const tz_op op = {.schema = t->schema->signature};
    const tz_node node = {.op = &op, .input_count = (int)t->op->inputs.count};
    const tz_fact **facts = TZ_NEW(arena, const tz_fact *, node.input_count);
    for (int i = 0; i < node.input_count; i++) {
        const tz_c2_blob *blob = tz_c2_blob_find(t->scope, t->op->inputs.items[i]);
        if (blob) facts[i] = blob->value->fact;
    }
    for (int k = 0; k < t->count; k++)
        for (int i = 0; i < node.input_count; i++)
            if (!strcmp(t->op->inputs.items[i], t->op->inputs.items[t->positions[k]]))
                facts[i] = NULL;
    for (int k = 0; k < t->count; k++) {
        for (size_t choice = 0; choice < TZ_COUNT(dtypes); choice++) {
            assume(arena, t->blobs[k], preferred_type(t->attempt, choice), 0);
            facts[t->positions[k]] = t->blobs[k]->value->fact;
            if (!tz_node_check_types(&node, facts, NULL, NULL)) break;
        }
    }
}

/* The digits of `number` choose the ranks; or with `alike`, its last digit chooses them all. */
static void choose_ranks(const trial *t, int number, bool alike) {
    for (int k = 0; k < t->count; k++) {
        int choice = number % RANKS;
        bool is_data = !t->positions[alike ? 0 : k];
        int rank = is_data ? data_ranks[(choice + t->attempt) % RANKS] : other_ranks[choice];
        assume(t->scope->b.arena, t->blobs[k], tz_c2_type(t->blobs[k]->value), rank);
        if (!alike) number /= RANKS;
    }
}

static bool find_ranks(const trial *t) {
    const int64_t operands = (int64_t)(t->op->inputs.count + t->op->outputs.count);
    const int64_t trials = tz_ceil_div(MOST_TRIALS * FEW_OPERANDS, tz_max(operands, FEW_OPERANDS));
    for (int number = 0, limit = 1, k = 0; number < trials; number++) {
        if (number == limit && k++ == t->count) break;
        if (number == limit) limit *= RANKS;
        choose_ranks(t, number, false);
        if (works(t)) return true;
    }
    for (int number = RANKS; number-- > 0;) {
        choose_ranks(t, number, true);
        if (works(t)) return true;
    }
    choose_ranks(t, 0, false);
    return false;
}

static bool is_only_choice(const trial *t) {
    const tz_c2_blob *blob = t->blobs[0];
    const tz_fact *chosen = blob->value->fact;
    bool only = t->count == 1;
    for (int rank = 0; only && rank <= TZ_MAX_RANK; rank++) {
        assume(t->scope->b.arena, blob, chosen->dtype, rank);
        only = rank == chosen->rank || !works(t);
    }
    for (size_t i = 0; only && i < TZ_COUNT(dtypes); i++) {
        assume(t->scope->b.arena, blob, dtypes[i], chosen->rank);
        only = dtypes[i] == chosen->dtype || !works(t);
    }
    assume(t->scope->b.arena, blob, chosen->dtype, chosen->rank);
    return only;
}

static void guess_for(tz_c2_scope *scope, const tz_c2_op *op, const tz_c2_schema *schema) {
    const guesser *g = scope->translation->context;
    trial t = {scope, op, schema, .attempt = g->attempt};
    /* The operators of a branch or a loop guess for themselves. */
    size_t count = !schema->runs_nets ? op->inputs.count : strcmp(op->type, "Do") != 0;
    for (size_t i = 0; i < count && t.count < MOST_OPEN; i++) {
        tz_c2_blob *blob = tz_c2_blob_find(scope, op->inputs.items[i]);
        if (!blob || !blob->guess || blob->guess->made) continue;
        blob->guess->made = true;
        t.positions[t.count] = (int)i;
        t.blobs[t.count++] = blob;
    }
    if (!t.count) return;
    if (schema->runs_nets) {
        assume(scope->b.arena, t.blobs[0], TAZZA_BOOL, 0);
        return;
    }
    choose_types(&t);
    if (find_ranks(&t) && g->proving) t.blobs[0]->guess->settled = is_only_choice(&t);
}

tazza_status tz_c2_guess_inputs(tz_arena *arena, tz_arena *scratch, const tz_c2_request *request,
                                tz_c2_port *inputs, int attempt, bool *settled, tazza_error *err) {
    tz_c2_scope scope;
    tz_c2_scope_open(&scope, scratch, request, err);
    guess *guesses = TZ_NEW(scratch, guess, request->input_count);
    size_t open = 0;
    *settled = true;
    for (size_t i = 0; i < request->input_count; i++) {
        const tz_fact *given = inputs[i].fact;
        *settled &= !given || given->value;
        if (given && given->dtype) continue;
        tz_c2_blob *blob = tz_c2_blob_find(&scope, inputs[i].name);
        guesses[i] = (guess){.given = given, .value = blob->value};
        blob->guess = &guesses[i];
        assume(scratch, blob, preferred_type(attempt, 0), data_ranks[attempt % RANKS]);
        open++;
    }
    guesser g = {attempt, *settled && open <= MOST_PROOFS};
    *scope.translation = (tz_c2_translation){.prepare = guess_for, .context = &g};
    for (size_t n = 0, next = 0; n < request->op_count && !scope.b.status; n++) {
        while (next < request->input_count && (!guesses[next].value || guesses[next].made)) next++;
        if (next == request->input_count) break;
        tz_c2_translate_op(&scope, &request->ops[n], (int)n);
    }
    for (size_t i = 0; i < request->input_count; i++) {
        if (!guesses[i].value) continue;
        const tz_fact *found = guesses[i].value->fact, *given = guesses[i].given;
        inputs[i].fact =
            tz_fact_tensor(arena, found->dtype, found->rank, given ? given->dims : NULL);
        *settled &= guesses[i].settled;
    }
    return scope.b.status;
}
