#include "backends/cuda/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct symbol {
    const char *name;
    size_t offset;
} symbol;

#define SYMBOL(result, name, parameters) {#name, offsetof(tz_cuda_api, name)},

typedef struct library {
    const char *stem;
    const char *package; /* its folder under nvidia/ in the Python packages of CUDA 12 */
    const symbol *symbols;
    const char *advice;
} library;

static const library driver = {"cuda", NULL, (const symbol[]){TZ_CUDA_DRIVER_FUNCTIONS(SYMBOL){0}},
                               "It comes with NVIDIA's driver"};
#define FROM_TOOLKIT "Install it, and if need be name its folder in TAZZA_CUDA_PATH"
static const library nvrtc = {"nvrtc", "cuda_nvrtc",
                              (const symbol[]){TZ_NVRTC_FUNCTIONS(SYMBOL){0}}, FROM_TOOLKIT};
static const library cublas = {"cublasLt", "cublas",
                               (const symbol[]){TZ_CUBLAS_FUNCTIONS(SYMBOL){0}}, FROM_TOOLKIT};
static const library cudnn = {"cudnn", "cudnn", (const symbol[]){TZ_CUDNN_FUNCTIONS(SYMBOL){0}},
                              FROM_TOOLKIT};

static void *open_in(const char *folder, size_t size, const char *below, const char *file) {
    char path[PATH_MAX];
    const int length = snprintf(path, sizeof path, "%.*s%s/%s", (int)size, folder, below, file);
    return size && length < PATH_MAX ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

static void *open_listed(const char *file) {
    void *handle = NULL;
    for (const char *at = secure_getenv("TAZZA_CUDA_PATH"); at && *at && !handle;
         at += *at == ':') {
        const size_t size = strcspn(at, ":");
        handle = open_in(at, size, "", file);
        at += size;
    }
    return handle;
}

/* From the folder of the library in which `address` lies. */
static void *open_beside(const void *address, const char *below, const char *file) {
    Dl_info found;
    const char *slash = dladdr(address, &found) ? strrchr(found.dli_fname, '/') : NULL;
    return slash ? open_in(found.dli_fname, (size_t)(slash - found.dli_fname), below, file) : NULL;
}

/* In a wheel, this plug-in lies in tazza/native, beside NVIDIA's own packages. */
static void *open_packaged(const char *package, const char *file) {
    tz_label below = {0};
    tz_label_add(&below, "/../../nvidia/%s/lib", package);
    return open_beside(&driver, below.text, file);
}

/* `failure` gets what the system's loader said, if it is still empty. */
static void *open_version(const library *wanted, int version, tz_label *failure) {
    tz_label file = {0};
    tz_label_add(&file, "lib%s.so.%d", wanted->stem, version);
    void *handle = open_listed(file.text);
    if (!handle && wanted->package) handle = open_packaged("cu13", file.text);
    if (!handle && wanted->package) handle = open_packaged(wanted->package, file.text);
    if (!handle) handle = dlopen(file.text, RTLD_NOW | RTLD_LOCAL);
    if (!handle && !*failure->text) tz_label_add(failure, "%s", dlerror());
    const char *home = secure_getenv("CUDA_HOME");
    if (!home) home = "/usr/local/cuda";
    return handle || !wanted->package ? handle : open_in(home, strlen(home), "/lib64", file.text);
}

static tazza_status load(tz_cuda_api *api, const library *wanted, int newest, int oldest,
                         tazza_error *err) {
    tz_label failure = {0};
    void *handle = NULL;
    for (int version = newest; version >= oldest && !handle; version--)
        handle = open_version(wanted, version, &failure);
    if (!handle) return tz_fail(err, TAZZA_UNSUPPORTED, "%s. %s", failure.text, wanted->advice);
    for (const symbol *s = wanted->symbols; s->name; s++) {
        void *function = dlsym(handle, s->name);
        if (!function)
            return tz_fail(err, TAZZA_UNSUPPORTED, "lib%s is too old: it has no %s", wanted->stem,
                           s->name);
        memcpy((char *)api + s->offset, (const void *)&function, sizeof function);
    }
    return TAZZA_OK;
}

tazza_status tz_cuda_load_driver(tz_cuda_api *api, tazza_error *err) {
    TZ_TRY(load(api, &driver, 1, 1, err));
    const tazza_status status = tz_cuda_check(api, api->cuInit(0), "starting the driver", err);
    return status ? (err->status = TAZZA_UNSUPPORTED) : TAZZA_OK;
}

/* NVRTC opens this by its bare name when it first compiles. The toolkit's builds, and many of the
 * Python packages', do not look in their own folder, but do find one that is loaded. */
static void open_builtins(const tz_cuda_api *api) {
    int major = 0, minor = 0;
    if (api->nvrtcVersion(&major, &minor)) return;
    tz_label file = {0};
    tz_label_add(&file, "libnvrtc-builtins.so.%d.%d", major, minor);
    open_beside((const void *)api->nvrtcVersion, "", file.text);
}

tazza_status tz_cuda_load_toolkit(tz_cuda_api *api, int newest, tazza_error *err) {
    TZ_TRY(load(api, &nvrtc, newest, 12, err));
    open_builtins(api);
    TZ_TRY(load(api, &cublas, newest, 12, err));
    return load(api, &cudnn, 9, 9, err);
}

tazza_status tz_cuda_check(const tz_cuda_api *api, CUresult result, const char *doing,
                           tazza_error *err) {
    if (result == CUDA_SUCCESS) return TAZZA_OK;
    const char *text = NULL;
    if (api->cuGetErrorString(result, &text) || !text) text = "the driver failed";
    return tz_fail(err, result == CUDA_ERROR_OUT_OF_MEMORY ? TAZZA_NO_MEMORY : TAZZA_BAD_DATA,
                   "%s: %s (CUDA error %d)", doing, text, (int)result);
}
