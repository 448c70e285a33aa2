/* Damaged Caffe2 nets, in binary and in text, through to a run. */
#include <string.h>

#include "damage.h"
#include "formats/caffe2/text.h"

static const char predict[] =
    "name: 'net' external_input: ['x', 'w'] external_output: ['y', 'z']\n"
    "op { type: 'Conv' input: ['x', 'w', 'b'] output: 'h' arg { name: 'kernels' ints: [1, 2] }\n"
    "     arg { name: 'pad' i: 1 } arg { name: 'order' s: 'NHWC' } }\n"
    "op { type: 'MaxPool' input: 'h' output: 'p' arg { name: 'kernel' i: 2 }\n"
    "     arg { name: 'legacy_pad' i: 3 } arg { name: 'order' s: 'NHWC' } }\n"
    "op { type: 'Mul' input: ['p', 'b'] output: 'p' arg { name: 'broadcast' i: 1 }\n"
    "     arg { name: 'axis' i: 3 } }\n"
    "op { type: 'Reshape' input: 'p' output: ['r', 'o'] arg { name: 'shape' ints: [0, -1] } }\n"
    "op { type: 'Slice' input: 'r' output: 'y' arg { name: 'starts' ints: [0, 1] }\n"
    "     arg { name: 'ends' ints: [-1, -2] } }\n"
    "op { type: 'IsEmpty' input: 'y' output: 'c' }\n"
    "op { type: 'If' input: 'c' arg { name: 'then_net' n { op { type: 'Sqr' input: 'y' output: 'y' "
    "} } } }\n"
    "op { type: 'While' input: 'c' arg { name: 'loop_net' n { op { type: 'IsEmpty' input: 'x' "
    "output: "
    "'c' } } } }\n"
    "op { type: 'TopK' input: 'y' output: ['v', 'z'] arg { name: 'k' i: 2 } }\n";

static const char init[] =
    "op { type: 'GivenTensorFill' output: 'w' arg { name: 'shape' ints: [2, 1, 2, 1] }\n"
    "     arg { name: 'values' floats: [1, -2.5, 3e-1, 4] } }\n"
    "op { type: 'UniformFill' output: 'b' arg { name: 'shape' ints: 1 }\n"
    "     device_option { random_seed: 1 } }\n"
    "op { type: 'Tile' input: 'b' output: 't' arg { name: 'tiles' i: 2 } arg { name: 'axis' i: 0 } "
    "}\n"
    "op { type: 'Copy' input: 't' output: 'b' }\n";

static tazza_status run_once(const tazza_session *session, tazza_error *err) {
    tazza_value *x = NULL, *outputs[2] = {0};
    TZ_TRY(tazza_tensor_create(TAZZA_FLOAT32, 4, (int64_t[]){1, 1, 3, 1}, &x, err));
    tazza_status status = tazza_session_run(session, &x, 1, outputs, 2, err);
    tazza_value_free(x);
    for (int i = 0; i < 2; i++) tazza_value_free(outputs[i]);
    return status;
}

static tazza_status run_nets(tazza_string net, tazza_string weights, tazza_error *err) {
    const tazza_options options = {.size = sizeof options,
                                   .threads = 1,
                                   .weights_bytes = weights.data,
                                   .weights_size = weights.size};
    tazza_model *model = NULL;
    tazza_session *session = NULL;
    TZ_TRY(tazza_model_read(net.data, net.size, &options, &model, err));
    tazza_status status = tazza_session_create(model, &options, &session, err);
    tazza_model_free(model);
    if (!status) status = run_once(session, err);
    tazza_session_free(session);
    return status;
}

static tazza_status read_predict(const void *bytes, size_t size, tazza_error *err) {
    return run_nets((tazza_string){bytes, size}, (tazza_string){init, sizeof init - 1}, err);
}

static tazza_status read_init(const void *bytes, size_t size, tazza_error *err) {
    return run_nets((tazza_string){predict, sizeof predict - 1}, (tazza_string){bytes, size}, err);
}

static void damage_binary(reader *parse, const char *text) {
    tz_arena arena = tz_arena_make(NULL);
    tazza_string binary;
    tazza_error err;
    expect_ok(tz_c2_to_binary(&arena, (tazza_string){text, strlen(text)}, &binary, &err), &err);
    damage(parse, binary, false);
    tz_arena_release(&arena);
}

static void test_predict_net(void **state) {
    (void)state;
    damage_binary(read_predict, predict);
}

static void test_init_net(void **state) {
    (void)state;
    damage_binary(read_init, init);
}

static void test_text(void **state) {
    (void)state;
    damage(read_predict, (tazza_string){predict, sizeof predict - 1}, false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_predict_net),
        cmocka_unit_test(test_init_net),
        cmocka_unit_test(test_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
