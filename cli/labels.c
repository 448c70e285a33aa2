#include "labels.h"

#include <string.h>
#include <strings.h>

#include "json.h"

static void split_lines(tz_arena *arena, char *text, cli_names *out) {
    char *rest;
    for (char *line = strtok_r(text, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        line += strspn(line, " \t");
        size_t size = strlen(line);
        while (size > 0 && strchr(" \t", line[size - 1])) line[--size] = '\0';
        if (size > 0) TZ_PUSH(arena, *out, line);
    }
}

/* ["cat", "dog"] or {"0": "cat", "1": "dog"}. Keras writes each name as ["n02123045", "tabby"]. */
static tazza_status read_table(tz_arena *arena, const json_t *table, cli_names *out,
                               tazza_error *err) {
    size_t count = json_array_size(table) + json_object_size(table);
    for (size_t i = 0; i < count; i++) {
        const json_t *name = json_is_array(table)
                                 ? json_array_get(table, i)
                                 : json_object_get(table, tz_format(arena, "%zu", i));
        if (json_is_array(name)) name = json_array_get(name, json_array_size(name) - 1);
        if (json_is_string(name))
            TZ_PUSH(arena, *out, json_string_value(name));
        else if (json_is_number(name))
            TZ_PUSH(arena, *out, tz_format(arena, "%.15g", json_number_value(name)));
        else
            return tz_fail(err, TAZZA_BAD_FILE, "class %zu of %zu has no name", i, count);
    }
    return TAZZA_OK;
}

static tazza_status read_config(tz_arena *arena, const json_t *config, cli_labels *out,
                                tazza_error *err) {
    const char *problem = json_string_value(json_object_get(config, "problem_type"));
    out->independent = problem && !strcmp(problem, "multi_label_classification");
    return read_table(arena, json_object_get(config, "id2label"), &out->names, err);
}

static tazza_status parse_labels(tz_arena *arena, char *text, cli_labels *out, tazza_error *err) {
    const char *ending = strrchr(out->path, '.');
    json_t *root;
    tazza_status status = cli_parse_json(arena, text, &root, err);
    if (status && ending && !strcasecmp(ending, ".json")) return status;
    if (status)
        split_lines(arena, text, &out->names);
    else if (json_object_get(root, "id2label"))
        TZ_TRY(read_config(arena, root, out, err));
    else
        TZ_TRY(read_table(arena, root, &out->names, err));
    return out->names.count ? TAZZA_OK : tz_fail(err, TAZZA_BAD_FILE, "the file holds no labels");
}

tazza_status cli_read_labels(tz_arena *arena, const char *path, const char *model_path,
                             const cli_configs *configs, cli_labels *out, tazza_error *err) {
    *out = (cli_labels){.path = path};
    if (path) {
        char *text;
        TZ_TRY(cli_read_text(arena, path, &text, err));
        return tz_blame(err, parse_labels(arena, text, out, err), "%s", path);
    }
    /* Nobody asked for this file, so it cannot stop a run. */
    json_t *config;
    if (cli_read_own_config(arena, model_path, configs->config, "config.json", &config, &path,
                            err) ||
        (config && tz_blame(err, read_config(arena, config, out, err), "%s", path))) {
        cli_note("%s; going on without names for classes", err->message);
        *out = (cli_labels){0};
    }
    return TAZZA_OK;
}

tazza_status cli_write_labels(tz_arena *arena, const cli_names *names, const char **out,
                              tazza_error *err) {
    json_t *table = json_object();
    for (size_t i = 0; i < names->count; i++) {
        tz_label number = {0};
        tz_label_add(&number, "%zu", i);
        if (!json_object_set_new(table, number.text, json_string(names->items[i]))) continue;
        json_decref(table);
        return tz_fail(err, TAZZA_BAD_FILE, "the name of the class \"%s\" is not UTF-8",
                       names->items[i]);
    }
    *out = cli_write_json(arena, json_pack("{s:o}", "id2label", table));
    return TAZZA_OK;
}
