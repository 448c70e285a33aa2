#include "specimens.h"

#define MINDIR "tests/mindir/2.10/"

const specimen specimens[] = {
    {"tests/models/layers.onnx", .data = "layers.data"},
    {"tests/models/layers.tflite", .data = NULL},
    {"tests/models/predict_net.pbtxt", .weights = "tests/models/init_net.pbtxt"},
    {MINDIR "weights/untrained.mindir", .weights = MINDIR "weights/tiny.ckpt"},
    {MINDIR "weights/split_graph.mindir", .data = "split_variables/data_0"},
    {MINDIR "cache.mindir", .has_state = true},
    {0},
};

tazza_options specimen_options(const specimen *s, int threads) {
    return (tazza_options){
        .size = sizeof(tazza_options), .threads = threads, .weights = s->weights};
}

tazza_session *specimen_open(const specimen *s, int threads) {
    const tazza_options options = specimen_options(s, threads);
    tazza_session *session = NULL;
    tazza_error err;
    expect_ok(tazza_session_open(s->path, &options, &session, &err), &err);
    return session;
}

values specimen_inputs(const tazza_session *session, int64_t size) {
    values made = {0};
    uint64_t seed = (uint64_t)size;
    for (const tazza_port *port;
         (port = tazza_session_input(session, made.count)) && !port->has_default; made.count++) {
        int64_t dims[TZ_MAX_RANK];
        for (int axis = port->rank, open = 0; axis-- > 0;)
            dims[axis] = port->dims[axis] >= 0 ? port->dims[axis] : open++ ? 2 : size;
        tazza_error err;
        assert_true(made.count < MOST_PORTS);
        expect_ok(tazza_tensor_create(port->dtype, port->rank, dims, &made.items[made.count], &err),
                  &err);
        fill_randomly(made.items[made.count], &seed);
    }
    return made;
}

tazza_status specimen_run(const tazza_session *session, const values *inputs, values *outputs,
                          tazza_error *err) {
    while (outputs->count < MOST_PORTS && tazza_session_output(session, outputs->count))
        outputs->count++;
    return tazza_session_run(session, inputs->items, inputs->count, outputs->items, outputs->count,
                             err);
}

bool values_equal(const values *a, const values *b) {
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && i < a->count; i++) equal = tz_data_equal(a->items[i], b->items[i]);
    return equal;
}

void values_free(values *all) {
    for (size_t i = 0; i < all->count; i++) tazza_value_free(all->items[i]);
    *all = (values){0};
}

values results_of(const tazza_session *session, int64_t size) {
    values inputs = specimen_inputs(session, size), outputs = {0};
    tazza_error err;
    expect_ok(specimen_run(session, &inputs, &outputs, &err), &err);
    values_free(&inputs);
    return outputs;
}

values usual_results(const specimen *s, int64_t size) {
    tazza_session *session = specimen_open(s, 1);
    const values outputs = results_of(session, size);
    tazza_session_free(session);
    return outputs;
}

void expect_usual(const specimen *s, int64_t size, values got) {
    values want = usual_results(s, size);
    if (!values_equal(&got, &want)) fail_msg("%s gives other results", s->path);
    values_free(&want);
    values_free(&got);
}
