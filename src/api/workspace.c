/* Making a workspace from the caller's options. */
#include "workspace/workspace.h"

#include "api/options.h"

typedef struct creation {
    const char *folder;
    tazza_options options;
    tazza_workspace **out;
    tazza_error *err;
    tz_engine *engine;
} creation;

static tazza_status create(void *argument) {
    creation *c = argument;
    tz_engine_create(c->options.allocator, c->folder, &c->engine);
    TZ_TRY(tz_session_configure(&c->engine->model, &c->options, c->err));
    c->engine->precision = tz_strdup(&c->engine->model.arena, c->options.precision);
    c->engine->has_own_list = c->options.backends;
    return tz_workspace_create(c->engine, NULL, c->out, c->err);
}

tazza_status tazza_workspace_create(const char *folder, const tazza_options *options,
                                    tazza_workspace **out, tazza_error *err) {
    if (!out) return tz_fail(err, TAZZA_BAD_ARGUMENT, "out is NULL");
    *out = NULL;
    tazza_error ignored;
    creation c = {.folder = folder, .out = out, .err = err ? err : &ignored};
    tazza_status status = tz_create_with_options(options, NULL, &c.options, create, &c, err);
    tz_engine_drop(c.engine);
    return status;
}
