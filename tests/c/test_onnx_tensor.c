/* Writing a TensorProto, against bytes worked out from the format's definition. */
#include "check.h"
#include "formats/onnx/encode.h"
#include "formats/tensors/tensors.h"

static void test_narrow_elements_are_packed(void **state) {
    (void)state;
    /* dims [3], data_type INT4, name "w", and raw_data with -1, 2 and -8 from the low bits up */
    static const char expected[] = "\x08\x03\x10\x16\x42\x01w\x4a\x02\x2f\x08";
    tz_arena arena = tz_arena_make(NULL);
    tazza_error err;
    const tz_data *tensor = tz_tensor_create(&arena, TAZZA_INT4, 1, (const int64_t[]){3});
    tz_narrow_i64(tensor, (const int64_t[]){-1, 2, -8});
    tz_encoder e = {.bytes.arena = &arena};
    tz_onnx_put_tensor(&e, tensor, "w", NULL);
    char bytes[sizeof expected - 1];
    assert_int_equal(tz_encoded_size(&e), sizeof bytes);
    tz_encoder_copy(&e, bytes);
    assert_memory_equal(bytes, expected, sizeof bytes);

    tz_data read;
    const char *name = NULL;
    expect_ok(
        tz_read_onnx_value(&arena, bytes, sizeof bytes, TAZZA_TENSOR, false, &read, &name, &err),
        &err);
    assert_true(tz_data_equal(&read, tensor));
    assert_string_equal(name, "w");
    tz_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_narrow_elements_are_packed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
