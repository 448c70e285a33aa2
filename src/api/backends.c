#include "api/backends.h"

#include <strings.h>

#include "backends/cpu/cpu.h"
#include "backends/plugin/plugin.h"
#include "backends/ref/ref.h"

/* In the default order of preference. */
static const tz_backend *const built_in[] = {
#if TZ_WITH(cpu)
    &tz_backend_cpu,
#endif
    &tz_backend_ref};

typedef struct chooser {
    tz_arena *arena, *scratch;
    const tazza_options *options;
    const tz_host *host;
    tz_backends *list;
    tazza_error *err;
} chooser;

static bool is_listed(const tz_backends *list, const char *name) {
    for (int i = 0; i < list->count; i++)
        if (!strcasecmp(list->items[i]->name, name)) return true;
    return false;
}

static tazza_status add(const chooser *c, const tz_backend *backend) {
    if (!backend || is_listed(c->list, backend->name)) return TAZZA_OK;
    if (c->list->count == TZ_MAX_BACKENDS)
        return tz_fail(c->err, TAZZA_BAD_ARGUMENT, "a session has at most %d back ends",
                       TZ_MAX_BACKENDS);
    c->list->items[c->list->count++] = backend;
    return TAZZA_OK;
}

static const tazza_backend *linked(const chooser *c, size_t index) {
    return c->options->linked_backends ? c->options->linked_backends[index] : NULL;
}

static tazza_status refuse_unknown(const chooser *c, const char *name) {
    tz_fail(c->err, TAZZA_BAD_ARGUMENT, "there is no back end \"%s\"; expected one of", name);
    for (size_t i = 0; i < TZ_COUNT(built_in); i++)
        tz_explain(c->err, "%s %s", i ? "," : "", built_in[i]->name);
    for (size_t i = 0; linked(c, i); i++) tz_explain(c->err, ", %s", linked(c, i)->name);
    tz_explain(c->err, ", or a library libtazza-%s.so in TAZZA_BACKEND_PATH", name);
    return TAZZA_BAD_ARGUMENT;
}

static tazza_status find_table(const chooser *c, char *name, const tazza_backend **out) {
    for (size_t i = 0; (*out = linked(c, i)); i++)
        if (!strcasecmp((*out)->name, name)) return TAZZA_OK;
    TZ_TRY(tz_plugin_load(c->scratch, name, out, c->err));
    if (*out || strchr(name, '/')) return TAZZA_OK;
    char *lower = tz_strdup(c->scratch, name);
    for (char *at = lower; *at; at++)
        if (*at >= 'A' && *at <= 'Z') *at += 'a' - 'A';
    if (strcmp(lower, name) != 0) TZ_TRY(tz_plugin_load(c->scratch, lower, out, c->err));
    return *out ? TAZZA_OK : refuse_unknown(c, name);
}

/* `item` is a name or a path, and then perhaps a colon and an argument. */
static tazza_status add_named(const chooser *c, char *item) {
    for (size_t i = 0; i < TZ_COUNT(built_in); i++)
        if (!strcasecmp(item, built_in[i]->name)) return add(c, built_in[i]);
    if (is_listed(c->list, item)) return TAZZA_OK;
    char *slash = strrchr(item, '/'), *colon = strchr(slash ? slash : item, ':');
    if (colon) *colon = 0;
    for (size_t i = 0; i < TZ_COUNT(built_in); i++)
        if (!strcasecmp(item, built_in[i]->name))
            return tz_fail(c->err, TAZZA_BAD_ARGUMENT, "the back end %s takes no argument", item);
    if (!TZ_WITH(plugins))
        return tz_fail(c->err, TAZZA_UNSUPPORTED, "this small build has no back end \"%s\"", item);
    const tazza_backend *table = NULL;
    const tz_backend *backend = NULL;
    TZ_TRY(find_table(c, item, &table));
    for (size_t i = 0; i < TZ_COUNT(built_in); i++)
        if (!strcasecmp(table->name, built_in[i]->name))
            return tz_fail(c->err, TAZZA_BAD_ARGUMENT, "%s: the name %s is a built-in back end's",
                           item, table->name);
    TZ_TRY(tz_plugin_open(c->arena, table, c->host, colon ? colon + 1 : "", c->options->precision,
                          &backend, c->err));
    return add(c, backend);
}

/* Names are parted by commas or spaces. A path may hold spaces, and so ends only at a comma. */
static size_t item_size(const char *at) {
    const size_t word = strcspn(at, ", ");
    size_t size = memchr(at, '/', word) ? strcspn(at, ",") : word;
    while (at[size - 1] == ' ') size--;
    return size;
}

tazza_status tz_choose_backends(tz_arena *arena, const tazza_options *options, const tz_host *host,
                                tz_backends *out, tazza_error *err) {
    const chooser c = {arena, tz_arena_child(arena), options, host, out, err};
    for (size_t i = 0; TZ_WITH(plugins) && linked(&c, i); i++)
        TZ_TRY(tz_blame(err, tz_plugin_check(linked(&c, i), err), "linked back end %zu", i));
    for (size_t i = 0; !options->backends && i < TZ_COUNT(built_in); i++)
        TZ_TRY(add(&c, built_in[i]));
    for (const char *at = options->backends; at && *(at += strspn(at, ", "));) {
        const size_t size = item_size(at);
        TZ_TRY(add_named(&c, tz_strndup(c.scratch, at, size)));
        at += size;
    }
    for (int i = 0; i < out->count; i++) TZ_TRY(add(&c, out->items[i]->fallback));
    if (TZ_WITH(cpu) && out->count && out->items[0] == built_in[0])
        out->halves = host->optimize ? TZ_HALVES_KEPT_WIDE : TZ_HALVES_ROUNDED;
    tz_arena_release(c.scratch);
    return out->count ? TAZZA_OK
                      : tz_fail(err, TAZZA_BAD_ARGUMENT, "the list of back ends is empty");
}
