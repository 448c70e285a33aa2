/* The driver's own declarations of OpenCL, against the Khronos headers. */
#include "backends/opencl/api.h"
#include "check.h"

#if __has_include(<CL/cl.h>)
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#define SAME_VALUE(name, value) assert_int_equal(CL_##name, TZ_CL_##name);
#define SAME_TYPE(result, name, ...) \
    assert_true(__builtin_types_compatible_p(__typeof__(&cl##name), result (*)(__VA_ARGS__)));

static void test_declarations(void **state) {
    (void)state;
    TZ_CL_CONSTANTS(SAME_VALUE)
    TZ_CL_FUNCTIONS(SAME_TYPE)
}
#else
static void test_declarations(void **state) {
    (void)state;
    print_message("the OpenCL headers are not installed\n");
    skip();
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_declarations)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
