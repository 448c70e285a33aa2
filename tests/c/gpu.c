#include "gpu.h"

#include <stdlib.h>

#include "engine.h"

void require_device(const char *backend, const tazza_backend *const *linked) {
    tz_arena arena = tz_arena_make(NULL);
    tazza_session *session = NULL;
    tazza_error err;
    const tazza_status status = session_try(
        inferred_sketch(&arena, "x = float32[2]; y = Relu(x); > y", NULL),
        (tazza_options){.backends = backend, .linked_backends = linked}, &session, &err);
    tazza_session_free(session);
    tz_arena_release(&arena);
    if (status != TAZZA_UNSUPPORTED || getenv("TAZZA_GPU")) {
        expect_ok(status, &err);
        return;
    }
    print_message("%s\n", err.message);
    skip();
}

/* PoCL and its compiler keep memory until the process ends. */
const char *__lsan_default_suppressions(void); /* NOLINT: the sanitizer's name */
__attribute__((visibility("default"))) const char *__lsan_default_suppressions(void) { /* NOLINT */
    return "leak:libpocl\nleak:libLLVM\nleak:libclang\nleak:libstdc++\n";
}
