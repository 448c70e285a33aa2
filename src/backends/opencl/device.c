#include "backends/opencl/device.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_FOUND = 64 };

/* Of all platforms, with the GPUs first. A platform that has none of a type answers with an error.
 */
static uint32_t list_devices(const tz_cl_api *cl, tz_cl_device *devices) {
    static const uint64_t types[] = {TZ_CL_DEVICE_TYPE_GPU, TZ_CL_DEVICE_TYPE_ACCELERATOR,
                                     TZ_CL_DEVICE_TYPE_CPU};
    tz_cl_platform platforms[MOST_FOUND];
    uint32_t platform_count = 0, count = 0;
    if (cl->GetPlatformIDs(MOST_FOUND, platforms, &platform_count)) return 0;
    for (size_t type = 0; type < TZ_COUNT(types); type++)
        for (int64_t i = 0; i < tz_min(platform_count, MOST_FOUND) && count < MOST_FOUND; i++) {
            uint32_t more = 0;
            if (!cl->GetDeviceIDs(platforms[i], types[type], MOST_FOUND - count, devices + count,
                                  &more))
                count = (uint32_t)tz_min(count + more, MOST_FOUND);
        }
    return count;
}

/* A fact that the device will not tell stays as it was. */
#define ASK(device, fact, value) \
    (void)(device)->cl.GetDeviceInfo((device)->id, TZ_CL_##fact, sizeof(value), &(value), NULL)

static tazza_status choose(tz_opencl_device *device, const char *argument, tazza_error *err) {
    tz_cl_device devices[MOST_FOUND];
    const uint32_t count = list_devices(&device->cl, devices);
    const unsigned long index = strtoul(argument, NULL, 10);
    if (!count) return tz_fail(err, TAZZA_UNSUPPORTED, "no OpenCL driver has found a device");
    if (index < count) {
        device->id = devices[index];
        return TAZZA_OK;
    }
    tz_fail(err, TAZZA_UNSUPPORTED, "there is no OpenCL device %s; expected", argument);
    for (uint32_t i = 0; i < count; i++) {
        char name[256] = "";
        device->id = devices[i];
        ASK(device, DEVICE_NAME, name);
        tz_explain(err, "%s %u for %s", i ? "," : "", (unsigned)i, name);
    }
    return TAZZA_UNSUPPORTED;
}

static tazza_status describe(tz_opencl_device *device, tz_gpu_limits *limits, tazza_error *err) {
    char name[256] = "", version[256] = "", driver[256] = "";
    size_t group = 1, items[MOST_FOUND] = {1}, parameters = 0;
    uint32_t units = 1, compiles = 0;
    uint64_t local_size = 0, buffer_size = 0, singles = 0, doubles = 0;
    ASK(device, DEVICE_NAME, name);
    ASK(device, DEVICE_VERSION, version);
    ASK(device, DRIVER_VERSION, driver);
    ASK(device, DEVICE_MAX_WORK_GROUP_SIZE, group);
    ASK(device, DEVICE_MAX_WORK_ITEM_SIZES, items);
    ASK(device, DEVICE_MAX_PARAMETER_SIZE, parameters);
    ASK(device, DEVICE_MAX_COMPUTE_UNITS, units);
    ASK(device, DEVICE_COMPILER_AVAILABLE, compiles);
    ASK(device, DEVICE_LOCAL_MEM_SIZE, local_size);
    ASK(device, DEVICE_MAX_MEM_ALLOC_SIZE, buffer_size);
    ASK(device, DEVICE_GLOBAL_MEM_SIZE, device->memory_size);
    ASK(device, DEVICE_SINGLE_FP_CONFIG, singles);
    ASK(device, DEVICE_DOUBLE_FP_CONFIG, doubles);
    if (strcmp(version, "OpenCL 1.2") < 0 || !compiles || parameters < TZ_GPU_MAX_SIZES)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "%s has %s, with %s compiler and %zu bytes for arguments; expected 1.2 or "
                       "later, with a compiler and %d",
                       name, version, compiles ? "a" : "no", parameters, TZ_GPU_MAX_SIZES);
    device->options = singles & TZ_CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT
                          ? "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"
                          : "-cl-std=CL1.2 -w";
    (void)snprintf(limits->name, sizeof limits->name, "%.127s", name);
    (void)snprintf(limits->identity, sizeof limits->identity, "%.140s; %.160s; %.140s; %.60s", name,
                   version, driver, device->options);
    limits->threads = (int)tz_min(tz_min((int64_t)group, (int64_t)items[0]), INT32_MAX);
    limits->units = (int)units;
    limits->local_size = (size_t)local_size;
    limits->buffer_size = buffer_size < SIZE_MAX ? (size_t)buffer_size : SIZE_MAX;
    limits->doubles = doubles != 0;
    return TAZZA_OK;
}

static tazza_status start(tz_opencl_device *device, const char *argument, tz_gpu_limits *limits,
                          tazza_error *err) {
    if (argument[strspn(argument, "0123456789")])
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "\"%s\" is not the number of a device, as in opencl:0", argument);
    TZ_TRY(tz_cl_load(&device->cl, err));
    TZ_TRY(choose(device, argument, err));
    TZ_TRY(describe(device, limits, err));
    int32_t code = 0;
    intptr_t platform = 0; /* without it, the standard leaves open which one is meant */
    ASK(device, DEVICE_PLATFORM, platform);
    const intptr_t properties[] = {TZ_CL_CONTEXT_PLATFORM, platform, 0};
    device->context = device->cl.CreateContext(properties, 1, &device->id, NULL, NULL, &code);
    return tz_cl_check(code, "open the device", err);
}

tazza_status tz_opencl_open(const char *argument, void **out, tz_gpu_limits *limits,
                            tazza_error *err) {
    tz_opencl_device *device = calloc(1, sizeof *device);
    if (!device) return tz_fail(err, TAZZA_NO_MEMORY, "out of memory: cannot open a device");
    const tazza_status status = start(device, argument, limits, err);
    if (status)
        free(device);
    else
        *out = device;
    return status;
}
