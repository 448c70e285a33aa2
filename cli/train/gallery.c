#include "gallery.h"

#include <string.h>
#include <strings.h>

enum { DEEPEST = 16 }; /* which also ends a loop of links */

typedef struct walk {
    tz_arena *arena;
    cli_gallery *gallery;
    const char *class_name; /* NULL at the top */
    const char *stray;      /* the first file that is left out */
    size_t strays;
    tazza_error *err;
} walk;

static bool is_picture(const char *name) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
    const char *dot = strrchr(name, '.');
    for (size_t i = 0; dot && i < TZ_COUNT(endings); i++)
        if (!strcasecmp(dot, endings[i])) return true;
    return false;
}

static tazza_status add_folder(walk *w, const char *folder, int depth) {
    if (depth > DEEPEST)
        return tz_fail(w->err, TAZZA_BAD_FILE, "%s: folders nest more than %d deep", folder,
                       DEEPEST);
    cli_names names;
    TZ_TRY(cli_list(w->arena, folder, "*", &names, w->err));
    for (size_t i = 0; i < names.count; i++) {
        const char *path = cli_join(w->arena, folder, names.items[i]);
        if (cli_is_folder(path)) {
            if (depth == 0) w->class_name = names.items[i];
            TZ_TRY(add_folder(w, path, depth + 1));
        } else if (depth > 0 && is_picture(path)) {
            TZ_PUSH(w->arena, w->gallery->paths, path);
            TZ_PUSH(w->arena, w->gallery->classes, w->class_name);
        } else if (!w->strays++) {
            w->stray = path;
        }
    }
    return TAZZA_OK;
}

/* A data set's parts would pass for two classes. */
static bool holds_parts(tz_arena *arena, const char *folder) {
    static const char *const others[] = {"val", "valid", "validation", "test"};
    bool has_other = false;
    for (size_t i = 0; i < TZ_COUNT(others); i++)
        has_other |= cli_is_folder(cli_join(arena, folder, others[i]));
    return has_other && cli_is_folder(cli_join(arena, folder, "train"));
}

tazza_status cli_gallery_open(tz_arena *arena, const char *folder, cli_gallery *out,
                              tazza_error *err) {
    *out = (cli_gallery){0};
    if (holds_parts(arena, folder))
        return tz_fail(err, TAZZA_BAD_FILE,
                       "%s holds the parts of a data set; name one, such as %s", folder,
                       cli_join(arena, folder, "train"));
    walk w = {.arena = arena, .gallery = out, .err = err};
    TZ_TRY(add_folder(&w, folder, 0));
    if (!out->paths.count)
        return tz_fail(err, TAZZA_BAD_FILE,
                       "%s: expected a folder of JPEG or PNG pictures for each class, as in %s",
                       folder, cli_join(arena, folder, "cats/1.jpg"));
    if (w.strays)
        cli_note("leaving out %zu file%s, such as %s: only JPEG and PNG pictures in the folder of "
                 "a class count",
                 w.strays, cli_plural(w.strays), w.stray);
    return TAZZA_OK;
}

tazza_status cli_load_picture(tz_arena *arena, const char *path, cli_picture *out,
                              tazza_error *err) {
    tz_storage *file;
    TZ_TRY(tz_storage_open(arena, path, &file, err));
    const bool png = file->size >= 4 && !memcmp(file->data, "\x89PNG", 4);
    if (!png && (file->size < 3 || memcmp(file->data, "\xff\xd8\xff", 3) != 0))
        return tz_fail(err, TAZZA_BAD_FILE, "%s: the file is %s", path,
                       file->size ? "neither a JPEG nor a PNG picture" : "empty");
    const tazza_status status =
        (png ? cli_read_png : cli_read_jpeg)(arena, file->data, file->size, out, err);
    return tz_blame(err, status, "%s", path);
}
