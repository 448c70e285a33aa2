/* Choosing the back ends of expressions. */
#include <stdio.h>
#include <string.h>

#include "api/backends.h"
#include "expr/cache.h"
#include "runtime/session.h"

static tazza_status open_backends(tazza_session *session, const char *list, tazza_error *err) {
    const tazza_options options = {.backends = list, .precision = "f32"};
    return tz_choose_backends(&session->arena, &options, &session->host, &session->backends, err);
}

typedef struct trial {
    tazza_session session;
    tz_expr_backends chosen;
    tazza_error *err;
} trial;

/* So that a wrong name is refused now, and not by every later expression. */
static tazza_status try_backends(void *argument) {
    trial *t = argument;
    const tz_backends *opened = &t->session.backends;
    t->session.host.pool = tz_pool_create(&t->session.arena, 1);
    TZ_TRY(open_backends(&t->session, t->chosen.list, t->err));
    for (int i = 0; i < opened->count; i++)
        (void)snprintf(t->chosen.names[i], sizeof t->chosen.names[i], "%s", opened->items[i]->name);
    return TAZZA_OK;
}

tazza_status tazza_expr_set_backends(const char *backends, tazza_error *err) {
    tazza_error ignored;
    trial t = {.session.arena = tz_arena_make(NULL), .err = err ? err : &ignored};
    if (backends && strlen(backends) >= sizeof t.chosen.list)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the list of back ends is longer than %zu bytes",
                       sizeof t.chosen.list - 1);
    tazza_status status = TAZZA_OK;
    if (backends) {
        t.chosen.open = open_backends;
        memcpy(t.chosen.list, backends, strlen(backends) + 1);
        status = tz_guard(try_backends, &t, err);
        tz_arena_release(&t.session.arena);
    }
    if (!status) tz_expr_set_backends(&t.chosen);
    return status;
}
