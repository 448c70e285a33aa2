/* Writing a TensorProto, against bytes worked out from the format's definition. */
#include <stdlib.h>
#include <unistd.h>

#include "check.h"
#include "formats/tensors/tensors.h"

static void test_narrow_elements_are_packed(void **state) {
    (void)state;
    /* dims [3], data_type INT4, name "w", and raw_data with -1, 2 and -8 from the low bits up */
    static const char expected[] = "\x08\x03\x10\x16\x42\x01w\x4a\x02\x2f\x08";
    tz_arena arena = tz_arena_make(NULL);
    tazza_error err;
    const tz_data *tensor = tz_tensor_create(&arena, TAZZA_INT4, 1, (const int64_t[]){3});
    tz_narrow_i64(tensor, (const int64_t[]){-1, 2, -8});
    char path[] = "/tmp/tazza-test-XXXXXX";
    close(mkstemp(path));
    expect_ok(tz_write_onnx_tensor(&arena, tensor, "w", path, &err), &err);

    tz_storage *file = NULL;
    expect_ok(tz_storage_open(&arena, path, &file, &err), &err);
    unlink(path);
    assert_int_equal(file->size, sizeof expected - 1);
    assert_memory_equal(file->data, expected, file->size);

    tz_data read;
    const char *name = NULL;
    expect_ok(
        tz_read_onnx_value(&arena, file->data, file->size, TAZZA_TENSOR, false, &read, &name, &err),
        &err);
    assert_true(tz_data_equal(&read, tensor));
    assert_string_equal(name, "w");
    tz_arena_release(&arena);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_narrow_elements_are_packed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
