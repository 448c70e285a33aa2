#include "backends/opencl/api.h"

#include <dlfcn.h>

tazza_status tz_cl_load(tz_cl_api *api, tazza_error *err) {
    /* Android and the vendors' own packages for Arm boards have only the second name. */
    void *library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) library = dlopen("libOpenCL.so", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return tz_fail(err, TAZZA_UNSUPPORTED, "no OpenCL driver is installed: %s", dlerror());
#define LOAD(result, name, ...)                                            \
    if (!(api->name = (result(*)(__VA_ARGS__))dlsym(library, "cl" #name))) \
        return tz_fail(err, TAZZA_UNSUPPORTED, "the OpenCL library has no cl" #name);
    TZ_CL_FUNCTIONS(LOAD)
    return TAZZA_OK;
}

tazza_status tz_cl_check(int32_t code, const char *doing, tazza_error *err) {
    switch (code) {
    case 0: return TAZZA_OK;
    case TZ_CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case TZ_CL_INVALID_BUFFER_SIZE:
        return tz_fail(err, TAZZA_NO_MEMORY, "cannot %s: the device is out of memory", doing);
    case TZ_CL_OUT_OF_RESOURCES:
        return tz_fail(err, TAZZA_NO_MEMORY,
                       "cannot %s: the device is out of memory or other resources", doing);
    case TZ_CL_OUT_OF_HOST_MEMORY:
        return tz_fail(err, TAZZA_NO_MEMORY, "cannot %s: the driver is out of memory", doing);
    default: return tz_fail(err, TAZZA_UNSUPPORTED, "cannot %s: OpenCL's error %d", doing, code);
    }
}
