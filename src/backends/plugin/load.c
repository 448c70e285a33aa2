/* Finding and loading the shared library of a back end. */
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#include "backends/plugin/plugin.h"

/* So that a static program links without the loader, and then simply has none. */
#pragma weak dladdr
#pragma weak dlerror
#pragma weak dlsym

typedef void *opener(const char *path, int flags);

/* glibc warns of any mention of dlopen in a static program, even a weak one. */
static opener *find_dlopen(void) {
    return dlsym && dlerror && dladdr ? (opener *)dlsym(RTLD_DEFAULT, "dlopen") : NULL;
}

/* TAZZA_BACKEND_PATH, and then the folder of the library or program that holds this code. */
static const char *search_path(tz_arena *arena) {
    static const char landmark;
    const char *listed = secure_getenv("TAZZA_BACKEND_PATH");
    Dl_info self;
    const char *slash = dladdr(&landmark, &self) ? strrchr(self.dli_fname, '/') : NULL;
    return tz_format(arena, "%s:%.*s", listed ? listed : "",
                     slash ? (int)(slash - self.dli_fname) : 0, slash ? self.dli_fname : "");
}

/* The file's bare name if no folder has it, which leaves the search to the system's loader. */
static const char *locate(tz_arena *arena, const char *name) {
    const char *file = tz_format(arena, "libtazza-%s.so", name);
    for (const char *at = search_path(arena); *at; at += *at == ':') {
        const size_t size = strcspn(at, ":");
        const char *path = tz_format(arena, "%.*s/%s", (int)size, at, file);
        if (size && !access(path, F_OK)) return path;
        at += size;
    }
    return file;
}

tazza_status tz_plugin_find(tz_arena *scratch, const char *name, const char *symbol,
                            const void **out, tazza_error *err) {
    const bool is_path = strchr(name, '/');
    opener *open_library = find_dlopen();
    *out = NULL;
    if (!open_library)
        return is_path ? tz_fail(err, TAZZA_UNSUPPORTED,
                                 "%s: a static program cannot load a back end; link it in", name)
                       : TAZZA_OK;
    const char *path = is_path ? name : locate(scratch, name);
    void *library = open_library(path, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        const char *reason = dlerror();
        /* The loader's message starts with the name that it was given only if it found no file. */
        if (!strchr(path, '/') && !strncmp(reason, path, strlen(path))) return TAZZA_OK;
        return tz_fail(err, TAZZA_BAD_FILE, "cannot load the back end %s: %s", name, reason);
    }
    if ((*out = dlsym(library, symbol))) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "%s is no back end: it defines no %s", path, symbol);
}

tazza_status tz_plugin_load(tz_arena *scratch, const char *name, const tazza_backend **out,
                            tazza_error *err) {
    const void *table = *out = NULL;
    TZ_TRY(tz_plugin_find(scratch, name, "tazza_backend_entry", &table, err));
    if (table) TZ_TRY(tz_blame(err, tz_plugin_check(table, err), "%s", name));
    *out = table;
    return TAZZA_OK;
}
