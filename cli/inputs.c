#include "inputs.h"

#include <string.h>

#include "files.h"
#include "formats/tensors/tensors.h"
#include "npz.h"
#include "runtime/call/variants.h"

typedef enum format { NPY, NPZ, JPEG, PNG, FOREIGN, PROTOBUF } format;

typedef struct signature {
    size_t offset;
    const char *bytes;
    format format;
    const char *name; /* of a foreign format */
} signature;

static const signature signatures[] = {
    {0, "\x93NUMPY", NPY, NULL},
    {0, "PK\3\4", NPZ, NULL},
    {0, "PK\5\6", NPZ, NULL},
    {0, "\xff\xd8\xff", JPEG, NULL},
    {0, "\x89PNG", PNG, NULL},
    {0, "version https://git-lfs", FOREIGN, "a Git LFS pointer, which `git lfs pull` replaces"},
    {0, "GIF8", FOREIGN, "a GIF picture"},
    {0, "II*", FOREIGN, "a TIFF picture"},
    {8, "WEBPVP8", FOREIGN, "a WebP picture"},
    {8, "WAVEfmt", FOREIGN, "a WAV sound"},
    {4, "ftyphei", FOREIGN, "a HEIC picture"},
    {4, "ftypavif", FOREIGN, "an AVIF picture"},
    {0, "", PROTOBUF, NULL}, /* which has no signature */
};

static const char known_formats[] = ".npy, .npz, TensorProto, JPEG or PNG";

typedef struct source {
    const char *path;
    const uint8_t *bytes;
    size_t size;
    format format;
} source;

static tazza_status open_source(tz_arena *arena, const char *path, source *out, tazza_error *err) {
    tz_storage *file;
    TZ_TRY(tz_storage_open(arena, path, &file, err));
    *out = (source){path, file->data, file->size, PROTOBUF};
    if (file->size == 0) return tz_fail(err, TAZZA_BAD_FILE, "%s: the file is empty", path);
    const signature *s = signatures;
    while (s->offset + strlen(s->bytes) > out->size ||
           memcmp(out->bytes + s->offset, s->bytes, strlen(s->bytes)) != 0)
        s++;
    out->format = s->format;
    if (s->format != FOREIGN) return TAZZA_OK;
    return tz_fail(err, TAZZA_BAD_FILE, "%s: the file is %s; expected %s", path, s->name,
                   known_formats);
}

static tazza_status find_recipe(cli_feeder *feeder, const tazza_port *port) {
    if (feeder->has_recipe) return TAZZA_OK;
    const tazza_status status = cli_find_recipe(feeder->call, feeder->model_path,
                                                &feeder->runner->configs, port, &feeder->recipe);
    feeder->recipe_failed = status != TAZZA_OK;
    feeder->has_recipe = !status;
    return status;
}

static tazza_status read_picture(cli_feeder *feeder, tz_arena *arena, const source *file,
                                 const tazza_port *port, tz_data *out) {
    tazza_error *err = feeder->call->err;
    cli_picture picture;
    tazza_status status = (file->format == JPEG ? cli_read_jpeg : cli_read_png)(
        arena, file->bytes, file->size, &picture, err);
    TZ_TRY(tz_blame(err, status, "%s", file->path));
    TZ_TRY(find_recipe(feeder, port));
    feeder->fed_picture = true;
    status = cli_picture_to_tensor(arena, picture, &feeder->recipe, port, out, err);
    return tz_blame(err, status, "%s", file->path);
}

/* The place for the value of input `index`. */
static tazza_status claim(const cli_feeder *feeder, tz_arena *arena, size_t index, tz_data **out) {
    const cli_runner *runner = feeder->runner;
    if (runner->inputs[index])
        return tz_fail(feeder->call->err, TAZZA_BAD_ARGUMENT, "input \"%s\" is given twice",
                       tazza_session_input(runner->session, index)->name);
    *out = runner->inputs[index] = TZ_NEW(arena, tz_data, 1);
    return TAZZA_OK;
}

/* The array called `name`, or the only one. */
static tazza_status read_one_array(tz_arena *arena, const source *file, const char *name,
                                   tz_data *out, tazza_error *err) {
    cli_members members;
    TZ_TRY(cli_list_npz(arena, file->bytes, file->size, &members, err));
    tz_label names = {0};
    for (size_t i = 0; i < members.count; i++) {
        if (members.count == 1 || !strcmp(members.items[i].name, name))
            return cli_read_member(arena, &members.items[i], out, err);
        tz_label_add(&names, "%s\"%s\"", i ? ", " : "", members.items[i].name);
    }
    return tz_fail(err, TAZZA_BAD_ARGUMENT, "no array is called \"%s\"; there are %s", name,
                   names.text);
}

static tazza_status feed_one(cli_feeder *feeder, tz_arena *arena, const source *file,
                             size_t index) {
    tazza_error *err = feeder->call->err;
    const tazza_port *port = tazza_session_input(feeder->runner->session, index);
    tz_data *value = NULL;
    TZ_TRY(claim(feeder, arena, index, &value));
    tazza_status status;
    switch (file->format) {
    case JPEG:
    case PNG: return read_picture(feeder, arena, file, port, value);
    case NPY: status = tz_read_npy(arena, file->bytes, file->size, value, err); break;
    case NPZ: status = read_one_array(arena, file, port->name, value, err); break;
    default:
        status = tz_read_onnx_value(arena, file->bytes, file->size, port->kind, port->optional,
                                    value, NULL, err);
        tz_blame(err, status, "the file is not %s (read as ONNX data", known_formats);
        if (status) tz_explain(err, ")");
    }
    return tz_blame(err, status, "%s", file->path);
}

/* The input count if every input has a value. */
static size_t first_free_input(const cli_runner *runner) {
    size_t index = 0;
    while (index < runner->input_count && runner->inputs[index]) index++;
    return index;
}

/* NULL if none is. */
static const tazza_port *next_missing(const cli_runner *runner, size_t *index) {
    for (; *index < runner->plain_input_count; ++*index) {
        const tazza_port *port = tazza_session_input(runner->session, *index);
        if (!runner->inputs[*index] && !port->optional) return port;
    }
    return NULL;
}

/* Arrays that numpy.savez was given without names go by position. Those that name no input are
 * an error only while an input is missing, since people keep the targets in the same file. */
static tazza_status feed_archive(cli_feeder *feeder, tz_arena *arena, const source *file) {
    tazza_error *err = feeder->call->err;
    const cli_runner *runner = feeder->runner;
    cli_members members;
    TZ_TRY(cli_list_npz(arena, file->bytes, file->size, &members, err));
    const char *stray = NULL;
    for (size_t i = 0; i < members.count; i++) {
        const cli_member *member = &members.items[i];
        size_t index;
        if (tazza_session_find_input(runner->session, member->name, &index, NULL)) {
            index = first_free_input(runner);
            if (strncmp(member->name, "arr_", 4) != 0 || index >= runner->plain_input_count) {
                stray = stray ? stray : member->name;
                continue;
            }
        }
        tz_data *value = NULL;
        TZ_TRY(claim(feeder, arena, index, &value));
        TZ_TRY(cli_read_member(arena, member, value, err));
    }
    size_t index = 0;
    if (!stray) return TAZZA_OK;
    if (next_missing(runner, &index))
        return tazza_session_find_input(runner->session, stray, &index, err);
    cli_note("%s: arrays that name no input, such as \"%s\", are not used", file->path, stray);
    return TAZZA_OK;
}

/* The size of NAME in NAME=FILE, or 0. Names may hold an equals sign, and so may paths. */
static size_t name_size(const cli_runner *runner, const char *operand) {
    size_t longest = 0;
    for (size_t i = 0; i < runner->input_count; i++) {
        const char *name = tazza_session_input(runner->session, i)->name;
        size_t size = strlen(name);
        if (size > longest && !strncmp(operand, name, size) && operand[size] == '=') longest = size;
    }
    if (longest || cli_exists(operand) || !strchr(operand, '=')) return longest;
    return strcspn(operand, "=");
}

bool cli_is_named(const cli_runner *runner, const char *operand) {
    return name_size(runner, operand) > 0;
}

static tazza_status feed_operand(cli_feeder *feeder, tz_arena *arena, const char *operand) {
    tazza_error *err = feeder->call->err;
    const cli_runner *runner = feeder->runner;
    size_t size = name_size(runner, operand), index = first_free_input(runner);
    if (size > 0)
        TZ_TRY(tazza_session_find_input(runner->session, tz_strndup(arena, operand, size), &index,
                                        err));
    source file;
    TZ_TRY(open_source(arena, size > 0 ? operand + size + 1 : operand, &file, err));
    if (size == 0 && file.format == NPZ)
        return tz_blame(err, feed_archive(feeder, arena, &file), "%s", file.path);
    if (size == 0 && index >= runner->plain_input_count)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "%s is one file too many: the model has %zu input%s", file.path,
                       runner->plain_input_count, cli_plural(runner->plain_input_count));
    return feed_one(feeder, arena, &file, index);
}

tazza_status cli_feed(cli_feeder *feeder, tz_arena *arena, const char *const *operands,
                      size_t count) {
    const cli_runner *runner = feeder->runner;
    feeder->fed_picture = false;
    for (size_t i = 0; i < runner->input_count; i++) runner->inputs[i] = NULL;
    for (size_t i = 0; i < count; i++)
        if (cli_is_named(runner, operands[i])) TZ_TRY(feed_operand(feeder, arena, operands[i]));
    for (size_t i = 0; i < count; i++)
        if (!cli_is_named(runner, operands[i])) TZ_TRY(feed_operand(feeder, arena, operands[i]));
    return TAZZA_OK;
}

tazza_status cli_require_inputs(tz_arena *arena, const cli_runner *runner, tazza_error *err) {
    tz_text names = {.arena = arena};
    size_t missing = 0;
    const tazza_port *port;
    for (size_t i = 0; (port = next_missing(runner, &i)); i++)
        tz_text_add(&names, "%s\"%s\" (%s)", missing++ ? ", " : "", port->name,
                    cli_show_port(port).text);
    if (!missing) return TAZZA_OK;
    const char *advice = tz_variants_advice(runner->session);
    if (advice) return tz_fail(err, TAZZA_BAD_ARGUMENT, "%s", advice);
    return tz_fail(err, TAZZA_BAD_ARGUMENT,
                   "missing input%s %s; give a file by position, or as NAME=FILE",
                   cli_plural(missing), names.data);
}
