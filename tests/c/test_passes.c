/* Each pass fires where it should and nowhere else, and leaves the results as they were. */
#include <math.h>
#include <string.h>

#include "check.h"
#include "passes/passes.h"
#include "sketch.h"

typedef struct row {
    const char *name, *text, *left;
} row;

static tz_graph *simplified(tz_arena *arena, const tz_graph *source, bool optimize) {
    tazza_error *err = TZ_NEW(arena, tazza_error, 1);
    tz_graph *graph = tz_graph_clone(arena, source);
    tz_interpreter *interpreter = tz_interpreter_create(arena, err);
    tz_infer_inputs(interpreter, graph, TZ_SYMBOLS_DISTINCT);
    expect_ok(tz_infer_graph(interpreter, graph), err);
    expect_ok(tz_simplify(interpreter, graph, optimize, TZ_HALVES_AS_THEY_ARE), err);
    return graph;
}

static const tz_data *data_of(const tz_data **known, const tz_value *value) {
    return !value ? NULL : value->constant ? value->constant : known[value->id];
}

/* Runs the graph on seeded inputs, in which a symbol's size follows from its letter. */
static const tz_data **run(tz_arena *arena, const tz_graph *graph) {
    const tz_data **known = TZ_NEW(arena, const tz_data *, graph->value_count);
    uint64_t seed = 7;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tz_fact *fact = graph->inputs.items[i].declared;
        int64_t dims[TZ_MAX_RANK];
        for (int a = 0; a < fact->rank; a++)
            dims[a] = fact->dims[a].expr ? 2 + tz_show_dim(fact->dims[a]).text[0] % 4
                                         : fact->dims[a].value;
        tz_data *data = tz_tensor_create(arena, fact->dtype, fact->rank, dims);
        for (int64_t e = 0; e < data->count; e++)
            tz_set_f64(data, e,
                       fact->dtype == TAZZA_BOOL ? (double)random_between(&seed, 0, 1)
                                                 : (double)random_between(&seed, -99, 99) / 40);
        known[graph->inputs.items[i].value->id] = data;
    }
    for (size_t n = 0; n < graph->nodes.count; n++) {
        const tz_node *node = graph->nodes.items[n];
        const tz_data *in[TZ_MIN_SLOTS], *out[TZ_MIN_SLOTS];
        for (int i = 0; i < node->input_count; i++) in[i] = data_of(known, node->inputs[i]);
        tazza_error err;
        expect_ok(tz_evaluate(arena, node, in, out, &err), &err);
        for (int i = 0; i < node->output_count; i++) known[node->outputs[i]->id] = out[i];
    }
    const tz_data **results = TZ_NEW(arena, const tz_data *, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        results[i] = data_of(known, graph->outputs.items[i].value);
    return results;
}

static void expect_close(const char *name, const tz_data *got, const tz_data *expected) {
    if (got->dtype != expected->dtype || !tz_same_shape(got, expected))
        fail_msg("%s: %s, not %s", name, tz_show_data(got).text, tz_show_data(expected).text);
    for (int64_t i = 0; i < got->count; i++) {
        double a = tz_get_f64(got, i), b = tz_get_f64(expected, i);
        if (a != b && !(isnan(a) && isnan(b)) && !(fabs(a - b) <= 1e-5 * (1 + fabs(b))))
            fail_msg("%s: element %d is %g, not %g", name, (int)i, a, b);
    }
}

static void check_rows(const row *rows, size_t count, bool running) {
    for (const row *r = rows; r < rows + count; r++) {
        tz_arena arena = tz_arena_make(NULL);
        const tz_graph *source = sketch(&arena, r->text, NULL);
        const tz_graph *plain = simplified(&arena, source, false);
        const tz_data **expected =
            running ? run(&arena, plain) : NULL; /* before any pass can harm */
        const tz_graph *graph = simplified(&arena, source, true);
        const char *left = sketch_operators(&arena, graph);
        if (strcmp(left, r->left) != 0) fail_msg("%s: \"%s\", not \"%s\"", r->name, left, r->left);
        const tz_data **got = running ? run(&arena, graph) : NULL;
        for (size_t i = 0; running && i < graph->outputs.count; i++)
            expect_close(r->name, got[i], expected[i]);
        tz_arena_release(&arena);
    }
}

#define CHECK(rows) check_rows(rows, TZ_COUNT(rows), true)
#define X "x=float32[N,3,4];"

static void test_folding(void **state) {
    (void)state;
    static const row rows[] = {
        {"chain", X "w=float32[100,4]:; a=Exp(w); b=ReduceSum(a,{0}); y=Add(x,b); >y", "Add"},
        {"static size", X "s=Shape(x); c=Gather(s,#1); f=Cast(c) to=1; y=Mul(x,f); >y", "Mul"},
        {"open size", X "s=Shape(x); c=Gather(s,#0); >c", "Shape Gather"},
        {"dynamic", "w=float32[70]:0,1; y=NonZero(w); >y", ""},
        {"dead", X "a=Relu(x); b=Exp(a); y=Neg(x); >y", "Neg"},
        {"composition", X "y=Mish(x); >y", "Softplus Tanh Mul"},
        {"dequantised",
         "x=float32[2,300]; q=int8[300,300]:1,-2,3; w=DequantizeLinear(q,0.5);"
         "y=MatMul(x,w); >y",
         "tazza.MatMulCoded"},
        {"dequantised for another use",
         "x=float32[1,300]; q=int8[300,300]:1,-2,3; w=DequantizeLinear(q,0.5); y=Add(x,w); >y",
         "Add"},
        {"small transposed factor", X "w=float32[5,4]:; t=Transpose(w); y=MatMul(x,t); >y",
         "MatMul"},
        {"large transposed factor", X "w=float32[5000,4]:; t=Transpose(w); y=MatMul(x,t); >y",
         "Transpose MatMul"},
        {"read elsewhere too", X "w=float32[5000,4]:; t=Transpose(w); y=MatMul(x,t); >y,t",
         "MatMul"},
    };
    CHECK(rows);
    static const row unrun[] = {
        {"random", "a=RandomNormal() shape=[3]; b=RandomNormal() shape=[3]; y=Sub(a,b); >y",
         "RandomNormal RandomNormal Sub"},
        {"huge", "y=Expand(1,{30000,30000}); >y", "Expand"},
        {"slow", "w=float32[600,600]:1; y=MatMul(w,w); >y", "MatMul"},
        {"failing", "w=float32[3,100]:; i=int64[100]:7; y=Gather(w,i); >y", "Gather"},
    };
    check_rows(unrun, TZ_COUNT(unrun), false);
}

static void test_folding_is_bounded_in_total(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    tz_text text = {.arena = &arena};
    tz_text_add(&text, "a=float32[1]:1;");
    for (int i = 0; i < 36; i++) tz_text_add(&text, "a=Concat(a,a) axis=0;");
    tz_text_add(&text, ">a");
    const tz_graph *graph = simplified(&arena, sketch(&arena, text.data, NULL), true);
    assert_in_range(graph->nodes.count, 12, 16);
    tz_arena_release(&arena);
}

static void test_views_share_their_constant(void **state) {
    (void)state;
    tz_arena arena = tz_arena_make(NULL);
    const tz_graph *source =
        sketch(&arena, "w=float32[100,100]:; a=Reshape(w,{-1}); b=Unsqueeze(a,{0}); >w,b", NULL);
    const tz_port *outputs = simplified(&arena, source, true)->outputs.items;
    assert_ptr_equal(outputs[0].value->constant->data, outputs[1].value->constant->data);
    assert_string_equal(tz_show_data(outputs[1].value->constant).text, "float32[1,10000]");
    tz_arena_release(&arena);
}

static void test_identities(void **state) {
    (void)state;
    static const row rows[] = {
        {"identity", X "a=Identity(x); b=Dropout(a); c=Cast(b) to=1; d=Concat(c) axis=0; >d", ""},
        {"lossy casts", X "a=Cast(x) to=6; y=Cast(a) to=1; >y", "Cast Cast"},
        {"saturating cast", "x=float8_e5m2[3]; y=Cast(x) to=19; >y", "Cast"},
        {"same shape", X "a=Reshape(x,{0,3,4}); b=Expand(a,{1,4}); y=Tile(b,{1,1,1}); >y", ""},
        {"expand to sizes from data", "x=float32[4,3]; s=int64[2]; y=Expand(x,s); >y", "Expand"},
        {"expand adds an axis", X "y=Expand(x,{1,1,1,1}); >y", "Expand"},
        {"whole slice", X "y=Slice(x,{0},{9223372036854775807},{0}); >y", ""},
        {"flip", X "y=Slice(x,{-1},{-99},{1},{-1}); >y", "Slice"},
        {"no pads", X "y=Pad(x,{0,0,0,0,0,0}) mode=edge; >y", ""},
        {"shifting pads", X "y=Pad(x,{0,1,0,0,-1,0}); >y", "Pad"},
        {"one choice", X "c=bool[3,1]:0; y=Where(c,0,x); >y", ""},
        {"both choices", X "c=bool[3,1]:0,1; y=Where(c,0,x); >y", "Where"},
        {"a choice that is enlarged", X "c=bool[3,1]:1; y=Where(c,0,x); >y", "Where"},
        {"times one", X "y=Mul(1,x); >y", ""},
        {"one adds an axis", X "w=float32[1,1,1,1]:1; y=Mul(x,w); >y", "Mul"},
        {"transposes merge", X "a=Transpose(x) perm=[1,0,2]; y=Transpose(a) perm=[0,2,1]; >y",
         "Transpose"},
        {"transposes cancel", X "a=Transpose(x) perm=[1,2,0]; y=Transpose(a) perm=[2,0,1]; >y", ""},
        {"square transpose", "x=float32[3,3]; y=Transpose(x); >y", "Transpose"},
        {"copied size", X "s=Shape(x) end=1; t=Concat(s,{12}) axis=0; y=Reshape(x,t); >y",
         "Reshape"},
        {"one moved size", X "s=Shape(x) end=1; t=Concat({12},s) axis=0; y=Reshape(x,t); >y",
         "Reshape"},
        {"two moved sizes", "x=float32[N,M]; a=Transpose(x); s=Shape(a); y=Reshape(x,s); >y",
         "Transpose Shape Reshape"},
        {"wrapped transpose",
         "x=float32[N,2,S,5]; s=Shape(x); l=Slice(s,{0},{2}); m=Slice(s,{2},{3});"
         "f=Concat({-1},m,{5}) axis=0; a=Reshape(x,f); t=Transpose(a) perm=[0,2,1];"
         "g=Concat(l,{5},m) axis=0; y=Reshape(t,g); >y",
         "Transpose"},
        {"sizes stay simple past a wrapped transpose",
         "x=float32[N,2,S,5]; s=Shape(x); l=Slice(s,{0},{2}); m=Slice(s,{2},{3});"
         "f=Concat({-1},m,{5}) axis=0; a=Reshape(x,f); t=Transpose(a) perm=[0,2,1];"
         "g=Concat(l,{5},m) axis=0; r=Reshape(t,g); n=Neg(r); y=Expand(n,g); >y",
         "Transpose Neg"},
        {"another regrouping",
         "x=float32[2,2,3,6]; a=Reshape(x,{4,6,3}); t=Transpose(a) perm=[0,2,1];"
         "y=Reshape(t,{2,2,6,3}); >y",
         "Reshape Transpose Reshape"},
    };
    CHECK(rows);
}

#define POWERS X "m=ReduceMax(x,{1}); d=Sub(x,m); e=Exp(d);"

static void test_softmax(void **state) {
    (void)state;
    static const row rows[] = {
        {"plain", POWERS "s=ReduceSum(e,{-2}); y=Div(e,s); >y", "Softmax"},
        {"logarithm", POWERS "s=ReduceSum(e,{1}); l=Log(s); y=Sub(d,l); >y", "LogSoftmax"},
        {"axes put back",
         X "m=ReduceMax(x,{2}) keepdims=0; n=Max(m,-inf); u=Unsqueeze(n,{2}); d=Sub(x,u); e=Exp(d);"
           "s=ReduceSum(e,{2}) keepdims=0; t=Reshape(s,{0,3,1}); y=Div(e,t); >y",
         "Softmax"},
        {"axis put back elsewhere",
         "x=float32[3,3]; m=ReduceMax(x,{1}); d=Sub(x,m); e=Exp(d);"
         "s=ReduceSum(e,{1}) keepdims=0; t=Unsqueeze(s,{0}); y=Div(e,t); >y",
         "ReduceMax Sub Exp ReduceSum Unsqueeze Div"},
        {"another axis", POWERS "s=ReduceSum(e,{2}); y=Div(e,s); >y",
         "ReduceMax Sub Exp ReduceSum Div"},
        {"more axes", POWERS "s=ReduceSum(e,{1,2}); y=Div(e,s); >y",
         "ReduceMax Sub Exp ReduceSum Div"},
        {"not shifted", POWERS "s=ReduceSum(e,{1}); l=Log(s); y=Sub(x,l); >y",
         "ReduceMax Sub Exp ReduceSum Log Sub"},
        {"dropped axis",
         "x=float32[3,3]; m=ReduceMax(x,{1}); d=Sub(x,m); e=Exp(d);"
         "s=ReduceSum(e,{1}) keepdims=0; y=Div(e,s); >y",
         "ReduceMax Sub Exp ReduceSum Div"},
        {"within attention",
         "q=float32[N,3,4]; k=float32[N,4,5]; v=float32[N,5,2]; x=MatMul(q,k); m=ReduceMax(x,{2});"
         "d=Sub(x,m); e=Exp(d); s=ReduceSum(e,{2}); p=Div(e,s); y=MatMul(p,v); >y",
         "tazza.Attend"},
    };
    CHECK(rows);
}

static void test_duplicates(void **state) {
    (void)state;
    static const row rows[] = {
        {"equal constants", X "a=Add(x,2); b=Add(x,2); y=Mul(a,b); >y", "Add Mul"},
        {"other constants", X "a=Add(x,2); b=Add(x,3); >a,b", "Add Add"},
        {"other order", X "a=Sub(x,2); b=Sub(2,x); >a,b", "Sub Sub"},
        {"other attributes", X "a=Softmax(x) axis=1; b=Softmax(x) axis=2; >a,b", "Softmax Softmax"},
        {"other outputs", X "a=MaxPool(x) kernel_shape=[2]; b,i=MaxPool(x) kernel_shape=[2]; >a,i",
         "MaxPool MaxPool"},
        {"equal sizes", X "a=Shape(x); r=Relu(x); b=Shape(r); >a,b", "Shape"},
        {"other sizes", X "z=float32[M,3,4]; a=Shape(x); b=Shape(z); >a,b", "Shape Shape"},
    };
    CHECK(rows);
}

#define IMAGE \
    "x=float32[N,4,5,4]; w=float32[4,4,2,3]:; s=float32[4]:; t=float32[4]:; k=float32[4,1,1]:;"
#define NORM(of) "BatchNormalization(" of ",s,t,t,s)"

static void test_padding(void **state) {
    (void)state;
    static const row rows[] = {
        {"zeros", IMAGE "p=Pad(x,{0,0,1,2,0,0,0,3}); y=Conv(p,w) pads=[1,0,2,0] strides=[2,1]; >y",
         "Conv"},
        {"by axes", IMAGE "p=Pad(x,{1,2},0,{-1}); y=Conv(p,w) auto_pad=VALID; >y", "Conv"},
        {"channels last",
         "x=float32[1,5,6,2]; w=float32[3,2,2,2]:; p=Pad(x,{0,1,2,0,0,0,3,0}); t=Transpose(p) "
         "perm=[0,3,1,2]; y=Conv(t,w); >y",
         "Transpose Conv"},
        {"integers",
         "x=int8[1,2,4,4]; z=int8[]:5; w=int8[3,2,2,2]:1,-2,3; p=Pad(x,{1,2},z,{-1}); "
         "y=ConvInteger(p,w,z); >y",
         "ConvInteger"},
        {"not their zero",
         "x=int8[1,2,4,4]; z=int8[]:5; w=int8[3,2,2,2]:1,-2,3; p=Pad(x,{1,2},_,{-1}); "
         "y=ConvInteger(p,w,z); >y",
         "Pad ConvInteger"},
        {"ones", IMAGE "p=Pad(x,{1,2},1,{-1}); y=Conv(p,w); >y", "Pad Conv"},
        {"edge", IMAGE "p=Pad(x,{1,2},_,{-1}) mode=edge; y=Conv(p,w); >y", "Pad Conv"},
        {"cropping", IMAGE "p=Pad(x,{-1,2},_,{-1}); y=Conv(p,w); >y", "Pad Conv"},
        {"batch", IMAGE "p=Pad(x,{1,0},_,{0}); y=Conv(p,w); >y", "Pad Conv"},
        {"same", IMAGE "p=Pad(x,{1,2},_,{2}); y=Conv(p,w) auto_pad=SAME_UPPER; >y", "Pad Conv"},
        {"pool", IMAGE "p=Pad(x,{1,1},_,{2}); y=MaxPool(p) kernel_shape=[2,2]; >y", "Pad MaxPool"},
    };
    CHECK(rows);
}

static void test_affine(void **state) {
    (void)state;
    static const row rows[] = {
        {"conv", IMAGE "c=Conv(x,w,t); y=" NORM("c") "; >y", "Conv"},
        {"chain", IMAGE "c=Conv(x,w); n=" NORM("c") "; a=Mul(k,n); b=Sub(a,k); y=Div(b,4); >y",
         "Conv"},
        {"grouped transpose",
         IMAGE "g=float32[4,2,2,2]:; c=ConvTranspose(x,g) group=2; y=" NORM("c") "; >y",
         "ConvTranspose"},
        {"gemm",
         IMAGE "a=float32[N,3]; m=float32[3,4]:; c=Gemm(a,m,t) alpha=2 beta=3;"
               "y=" NORM("c") "; >y",
         "Gemm"},
        {"transposed gemm",
         IMAGE "a=float32[N,4]; m=float32[4,4]:; c=Gemm(a,m) transB=1;"
               "y=Mul(c,s); >y",
         "Gemm"},
        {"bias by row",
         IMAGE "a=float32[4,4]; m=float32[4,4]:; r=float32[4,1]:; c=Gemm(a,m,r);"
               "y=Mul(c,s); >y",
         "Gemm Mul"},
        {"shared weights", IMAGE "c=Conv(x,w); y=" NORM("c") "; z=Conv(x,w,t); >y,z,w",
         "Conv Conv"},
        {"result read twice", IMAGE "c=Conv(x,w); y=" NORM("c") "; >y,c", "Conv Mul Add"},
        {"after an activation", IMAGE "c=Conv(x,w); r=Relu(c); y=" NORM("r") "; >y",
         "Conv Relu Mul Add"},
        {"training", IMAGE "c=Conv(x,w); y=" NORM("c") " training_mode=1; >y",
         "Conv BatchNormalization"},
        {"parameters that vary", IMAGE "m=float32[4]; y=BatchNormalization(x,s,t,m,s); >y",
         "Reshape Sub Mul Add"},
        {"along the width", IMAGE "c=Conv(x,w) pads=[0,1,0,1]; y=Mul(c,s); >y", "Conv Mul"},
        {"constant first", IMAGE "c=Conv(x,w); y=Sub(k,c); >y", "Conv Sub"},
        {"division by zero", IMAGE "c=Conv(x,w); y=Div(c,0); >y", "Conv Div"},
        {"more axes", IMAGE "c=Conv(x,w); e=float32[1,1,4,1,1]:; y=Add(c,e); >y", "Conv Add"},
    };
    CHECK(rows);
}

#define ERF "d=Div(x,1.4142135); e=Erf(d); g=Add(e,1);"
#define TANH "i=Mul(0.7978846,p); t=Tanh(i); g=Add(1,t);"

static void test_gelu(void **state) {
    (void)state;
    static const row rows[] = {
        {"half last", X ERF "m=Mul(x,g); y=Mul(m,0.5); >y", "Gelu"},
        {"half of x", X ERF "m=Mul(x,0.5); y=Mul(m,g); >y", "Gelu"},
        {"half of the gate", X ERF "m=Mul(0.5,g); y=Mul(m,x); >y", "Gelu"},
        {"complement",
         X "n=Neg(x); d=Mul(n,0.70710678); e=Erf(d); g=Sub(1,e); m=Mul(0.5,x);"
           "y=Mul(m,g); >y",
         "Gelu"},
        {"power",
         X "c=Pow(x,3); k=Mul(c,0.044715); p=Add(x,k);" TANH "m=Mul(x,0.5); y=Mul(m,g); >y",
         "Gelu"},
        {"products",
         X "q=Mul(x,x); c=Mul(x,q); k=Mul(0.044715,c); p=Add(x,k);" TANH
           "m=Mul(x,g); y=Mul(0.5,m); >y",
         "Gelu"},
        {"factored",
         X "a=Mul(x,0.044715); q=Mul(a,x); k=Add(q,1); p=Mul(x,k);" TANH
           "m=Mul(x,0.5); y=Mul(m,g); >y",
         "Gelu"},
        {"another factor", X ERF "m=Mul(x,g); y=Mul(m,0.51); >y", "Div Erf Add Mul Mul"},
        {"another input", X ERF "r=Relu(x); m=Mul(r,g); y=Mul(m,0.5); >y",
         "Div Erf Add Relu Mul Mul"},
        {"another slope", X "d=Div(x,1.41); e=Erf(d); g=Add(e,1); m=Mul(x,g); y=Mul(m,0.5); >y",
         "Div Erf Add Mul Mul"},
        {"more axes", X ERF "h=float32[1,1,1,1]:0.5; m=Mul(x,g); y=Mul(m,h); >y",
         "Div Erf Add Mul Mul"},
    };
    CHECK(rows);
}

static void test_hard_swish(void **state) {
    (void)state;
    static const row rows[] = {
        {"sixth last", X "a=Add(x,3); c=Clip(a,0,6); m=Mul(x,c); y=Div(m,6); >y", "HardSwish"},
        {"sixth of the gate", X "a=Add(3,x); c=Clip(a,0,6); g=Mul(c,0.16666667); y=Mul(g,x); >y",
         "HardSwish"},
        {"hard sigmoid", X "g=HardSigmoid(x) alpha=0.16666667; y=Mul(x,g); >y", "HardSwish"},
        {"another slope", X "g=HardSigmoid(x); y=Mul(x,g); >y", "HardSigmoid Mul"},
        {"another bound", X "a=Add(x,3); c=Clip(a,0,5); m=Mul(x,c); y=Div(m,6); >y",
         "Add Clip Mul Div"},
        {"no upper bound", X "a=Add(x,3); c=Clip(a,0); m=Mul(x,c); y=Div(m,6); >y",
         "Add Clip Mul Div"},
    };
    CHECK(rows);
}

#define PARAMETERS X "s=float32[4]:; t=float32[1,1,4]:;"
#define ROOT(axes) "q=Pow(d,2); v=ReduceMean(q," axes "); e=Add(v,1e-3); r=Sqrt(e);"
#define CENTRED(axes) "m=ReduceMean(x," axes "); d=Sub(x,m);"

static void test_norms(void **state) {
    (void)state;
    static const row rows[] = {
        {"layer", PARAMETERS CENTRED("{-1}") ROOT("{2}") "n=Div(d,r); a=Mul(n,s); y=Add(t,a); >y",
         "LayerNormalization"},
        {"two axes", X CENTRED("{2,1}") ROOT("{1,2}") "y=Div(d,r); >y", "LayerNormalization"},
        {"distributed",
         PARAMETERS CENTRED("{2}") ROOT("{2}") "i=Reciprocal(r); k=Mul(i,s);"
                                               "a=Mul(x,k); b=Mul(m,k); c=Sub(t,b); y=Add(a,c); >y",
         "LayerNormalization"},
        {"rms", PARAMETERS "d=Identity(x);" ROOT("{-1}") "i=Div(1,r); n=Mul(x,i); y=Mul(s,n); >y",
         "RMSNormalization"},
        {"rms takes no bias", PARAMETERS "d=Identity(x);" ROOT("{-1}") "n=Div(x,r); y=Add(n,s); >y",
         "RMSNormalization Add"},
        {"bias before scale",
         PARAMETERS CENTRED("{2}") ROOT("{2}") "n=Div(d,r); a=Add(n,t);"
                                               "y=Mul(a,s); >y",
         "LayerNormalization Mul"},
        {"scaled already", PARAMETERS "n=LayerNormalization(x,s); y=Mul(n,s); >y",
         "LayerNormalization Mul"},
        {"scale by row", X CENTRED("{2}") ROOT("{2}") "n=Div(d,r); s=float32[3,1]:; y=Mul(n,s); >y",
         "LayerNormalization Mul"},
        {"mean of other axes", X CENTRED("{1,2}") ROOT("{2}") "y=Div(d,r); >y",
         "ReduceMean Sub RMSNormalization"},
        {"middle axis", X CENTRED("{1}") ROOT("{1}") "y=Div(d,r); >y",
         "ReduceMean Sub Pow ReduceMean Add Sqrt Div"},
    };
    CHECK(rows);
}

#define HEADS                                                     \
    "a=float32[N,S,2,4]; b=float32[N,T,2,4]; c=float32[N,T,2,3];" \
    "q=Transpose(a) perm=[0,2,1,3]; k=Transpose(b) perm=[0,2,3,1]; v=Transpose(c) perm=[0,2,1,3];"
#define FLAT "q=float32[2,3,4]; k=float32[2,4,5]; v=float32[2,5,3]; s=MatMul(q,k);"
#define WEIGH(of) "p=Softmax(" of "); y=MatMul(p,v);"

static void test_attention(void **state) {
    (void)state;
    static const row rows[] = {
        {"bias",
         HEADS "m=float32[N,1,1,T]; s=MatMul(q,k); d=Div(s,2); l=Add(m,d);" WEIGH(
             "l") "z=Transpose(y) perm=[2,0,3,1]; >z",
         "tazza.Attend"},
        {"scaled inputs", HEADS "e=Mul(q,0.7); f=Mul(0.6,k); s=MatMul(e,f);" WEIGH("s") ">y",
         "tazza.Attend"},
        {"keep",
         FLAT "m=bool[3,5]; b=float32[5]:-3e38,0; w=Where(m,s,-3e38); l=Add(w,b);" WEIGH("l") ">y",
         "tazza.Attend"},
        {"hide", FLAT "m=bool[3,5]; l=Where(m,-1e4,s);" WEIGH("l") ">y", "Not tazza.Attend"},
        {"swallowed scores", FLAT "l=Add(s,-1e9);" WEIGH("l") ">y", "tazza.Attend"},
        {"hidden rows", FLAT "m=float32[3,1]:-inf,0; l=Add(s,m);" WEIGH("l") ">y", "tazza.Attend"},
        {"hidden rows give zeros",
         FLAT "m=float32[3,1]:-inf,0; l=Add(s,m); p=Softmax(l);"
              "n=IsNaN(p); w=Where(n,0,p); y=MatMul(w,v); >y",
         "tazza.Attend"},
        {"bias enlarges the scores",
         "q=float32[1,1,4]; k=float32[1,4,1]; v=float32[1,5,3];"
         "m=float32[2,3,5]; s=MatMul(q,k); l=Add(s,m);" WEIGH("l") ">y",
         "tazza.Attend"},
        {"no keys",
         "q=float32[2,3,4]; k=float32[2,4,0]; v=float32[2,0,3]; s=MatMul(q,k);" WEIGH("s") ">y",
         "tazza.Attend"},
        {"result read twice", FLAT WEIGH("s") "z=Transpose(y); >y,z", "tazza.Attend Transpose"},
        {"weights read twice", FLAT WEIGH("s") ">y,p", "MatMul Softmax MatMul"},
        {"another axis", FLAT "p=Softmax(s) axis=1; y=MatMul(p,v); >y", "MatMul Softmax MatMul"},
        {"bias adds an axis", FLAT "m=float32[2,1,1,5]; l=Add(s,m);" WEIGH("l") ">y",
         "MatMul Add Softmax MatMul"},
    };
    CHECK(rows);
}

static void test_branches(void **state) {
    (void)state;
    static const char *const branches[] = {
        "x=float32[]; w=float32[]; u=float32[]; e=Exp(w); m=Mul(x,e); y=Mish(m); >y",
        "x=float32[]; w=float32[]; u=float32[]; >x",
    };
    static const row rows[] = {
        {"open", "c=bool[];", "If{Mul Softplus Tanh Mul}{}"},
        {"true", "c=bool[]:1;", "Mul Softplus Tanh Mul"},
        {"false by shape", "s=Shape(x) start=2; c=Equal(s,{5});", ""},
    };
    for (const row *r = rows; r < rows + TZ_COUNT(rows); r++) {
        tz_arena arena = tz_arena_make(NULL);
        const char *text =
            tz_format(&arena, X "w=float32[100,1,1,4]:; u=Relu(x); %s y=If(c|x,w,u); >y", r->text);
        const tz_graph *graph = simplified(&arena, sketch(&arena, text, branches), true);
        assert_string_equal(sketch_operators(&arena, graph), r->left);
        if (r == rows) assert_int_equal(graph->nodes.items[0]->capture_count, 1);
        tz_arena_release(&arena);
    }
}

/* Scales are powers of two, so that both ways give the same codes. */
static void test_quantization(void **state) {
    (void)state;
#define CODES \
    "x=float32[2,2,5,5]; z=int8[]:3; q=QuantizeLinear(x,0.125,z); d=DequantizeLinear(q,0.125,z);"
#define FILTERS(axis) \
    "k=int8[2,2,3,3]:1,-7,5,0,9; s=float32[2]:0.25,0.125; w=DequantizeLinear(k,s) axis=" #axis ";"
    static const row rows[] = {
        {"convolution",
         CODES FILTERS(
             0) "b=float32[2]:0.5,-2; c=Conv(d,w,b); r=Relu(c); y=QuantizeLinear(r,0.5,z); >y",
         "QuantizeLinear ConvInteger Add Cast Mul Round Add Clip Cast"},
        {"float result", CODES FILTERS(0) "y=Conv(d,w); >y", "QuantizeLinear ConvInteger Cast Mul"},
        {"scales across the depth", CODES FILTERS(1) "y=Conv(d,w); >y",
         "QuantizeLinear DequantizeLinear Conv"},
        {"transposed weights",
         CODES "k=uint8[900,5]:1,200,7; s=float32[900]:0.25,0.5; w=DequantizeLinear(k,s) axis=0; "
               "t=Transpose(w); y=MatMul(d,t); >y",
         "QuantizeLinear MatMulInteger Cast Mul"},
        {"same codes", CODES "p=MaxPool(d) kernel_shape=[2,2]; y=QuantizeLinear(p,0.125,z); >y",
         "QuantizeLinear MaxPool"},
        {"other codes", CODES "p=Transpose(d); y=QuantizeLinear(p,0.25,z); >y",
         "QuantizeLinear DequantizeLinear Transpose QuantizeLinear"},
    };
    check_rows(rows, TZ_COUNT(rows), true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_folding),
        cmocka_unit_test(test_folding_is_bounded_in_total),
        cmocka_unit_test(test_views_share_their_constant),
        cmocka_unit_test(test_identities),
        cmocka_unit_test(test_duplicates),
        cmocka_unit_test(test_padding),
        cmocka_unit_test(test_affine),
        cmocka_unit_test(test_softmax),
        cmocka_unit_test(test_gelu),
        cmocka_unit_test(test_hard_swish),
        cmocka_unit_test(test_norms),
        cmocka_unit_test(test_attention),
        cmocka_unit_test(test_quantization),
        cmocka_unit_test(test_branches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
