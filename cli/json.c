#include "json.h"

#include <libgen.h>
#include <limits.h>
#include <stdlib.h>

#include "files.h"
#include "formats/weight_files.h"

static void release(void *root) { json_decref(*(json_t **)root); }

tazza_status cli_parse_json(tz_arena *arena, const char *text, json_t **out, tazza_error *err) {
    json_t **root = TZ_NEW(arena, json_t *, 1);
    tz_arena_defer(arena, release, (void *)root);
    json_error_t error;
    *out = *root = json_loads(text, JSON_DECODE_INT_AS_REAL, &error);
    if (*out) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "line %d is not valid JSON: %s", error.line, error.text);
}

tazza_status cli_read_config(tz_arena *arena, const char *path, json_t **out, tazza_error *err) {
    char *text;
    TZ_TRY(cli_read_text(arena, path, &text, err));
    TZ_TRY(tz_blame(err, cli_parse_json(arena, text, out, err), "%s", path));
    if (json_is_object(*out)) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "%s: expected a JSON object, found a list", path);
}

static const char *find_config(tz_arena *arena, const char *model_path, const char *name) {
    const char *folder = dirname(tz_strdup(arena, model_path));
    const char *beside = cli_join(arena, folder, name);
    if (cli_exists(beside)) return beside;
    /* The path itself need not name the folder: it may be "model.onnx", from inside. */
    const char *above = cli_join(arena, cli_join(arena, folder, ".."), name);
    bool inside = cli_same_file(folder, cli_join(arena, folder, "../onnx"));
    return inside && cli_exists(above) ? above : NULL;
}

static bool leads_outside(tz_arena *arena, const char *model_path, const char *path,
                          const char *name) {
    const tz_source source = {.path = model_path, .folder = dirname(tz_strdup(arena, path))};
    char *real = TZ_NEW(arena, char, PATH_MAX);
    return realpath(path, real) && !tz_is_models_own(arena, &source, name, real);
}

tazza_status cli_read_own_config(tz_arena *arena, const char *model_path, const char *stored,
                                 const char *name, json_t **out, const char **source,
                                 tazza_error *err) {
    *out = NULL;
    *source = stored ? tz_format(arena, "the %s inside %s", name, model_path)
                     : find_config(arena, model_path, name);
    if (stored) return tz_blame(err, cli_parse_json(arena, stored, out, err), "%s", *source);
    if (*source && leads_outside(arena, model_path, *source, name))
        return tz_fail(
            err, TAZZA_BAD_FILE,
            "%s is a link that leads outside the model's folder; if you trust it, copy the file in",
            *source);
    return *source ? cli_read_config(arena, *source, out, err) : TAZZA_OK;
}

const char *cli_write_json(tz_arena *arena, json_t *root) {
    if (!root) tz_out_of_memory(sizeof *root);
    tz_arena_defer(arena, release, tz_arena_copy(arena, &root, 1, sizeof root));
    const size_t size = json_dumpb(root, NULL, 0, 0);
    char *text = TZ_NEW(arena, char, size + 1);
    json_dumpb(root, text, size, 0);
    return text;
}
