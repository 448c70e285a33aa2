#include "files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <iconv.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

char *cli_join(tz_arena *arena, const char *folder, const char *name) {
    size_t size = strlen(folder);
    return tz_format(arena, "%s%s%s", folder, size && folder[size - 1] != '/' ? "/" : "", name);
}

bool cli_has_suffix(const char *path, const char *suffix) {
    const char *dot = strrchr(path, '.');
    return dot && !strcasecmp(dot, suffix);
}

bool cli_exists(const char *path) { return access(path, F_OK) == 0; }

bool cli_is_folder(const char *path) {
    struct stat info;
    return !stat(path, &info) && S_ISDIR(info.st_mode);
}

bool cli_same_file(const char *first, const char *second) {
    struct stat a, b;
    return !stat(first, &a) && !stat(second, &b) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

bool cli_same_place(tz_arena *arena, const char *a, const char *b) {
    return cli_same_file(a, b) ||
           (!strcmp(basename(tz_strdup(arena, a)), basename(tz_strdup(arena, b))) &&
            cli_same_file(dirname(tz_strdup(arena, a)), dirname(tz_strdup(arena, b))));
}

static void close_folder(void *folder) {
    if (*(DIR **)folder) closedir(*(DIR **)folder);
}

static int by_version(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

void cli_sort_names(const cli_names *names) {
    if (names->count) qsort((void *)names->items, names->count, sizeof *names->items, by_version);
}

tazza_status cli_list(tz_arena *arena, const char *folder, const char *pattern, cli_names *out,
                      tazza_error *err) {
    *out = (cli_names){0};
    tz_arena *reading = tz_arena_child(arena);
    DIR **stream = TZ_NEW(reading, DIR *, 1);
    tz_arena_defer(reading, close_folder, (void *)stream);
    *stream = opendir(folder);
    if (!*stream)
        return tz_fail(err, TAZZA_BAD_FILE, "cannot open the folder %s: %s", folder,
                       strerror(errno));
    for (const struct dirent *entry; (entry = readdir(*stream));)
        if (!fnmatch(pattern, entry->d_name, FNM_PERIOD))
            TZ_PUSH(arena, *out, tz_strdup(arena, entry->d_name));
    tz_arena_release(reading);
    cli_sort_names(out);
    return TAZZA_OK;
}

tazza_status cli_make_folder(tz_arena *arena, const char *path, tazza_error *err) {
    char *prefix = cli_join(arena, path, "");
    for (char *slash = prefix; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        struct stat found;
        int failure = mkdir(prefix, 0777) ? errno : 0;
        if (failure && !stat(prefix, &found)) failure = S_ISDIR(found.st_mode) ? 0 : EEXIST;
        if (failure)
            return tz_fail(err, TAZZA_BAD_FILE, "cannot make the folder %s: %s", prefix,
                           strerror(failure));
        *slash = '/';
    }
    return TAZZA_OK;
}

tazza_status cli_check_writable(tz_arena *arena, const char *path, tazza_error *err) {
    struct stat info;
    if (!stat(path, &info) && !S_ISREG(info.st_mode))
        return tz_fail(err, TAZZA_BAD_FILE, "cannot write \"%s\": it is %s", path,
                       S_ISDIR(info.st_mode) ? "a folder" : "not a regular file");
    tz_arena *trial = tz_arena_child(arena);
    const tazza_status status = tz_file_create(trial, path, &(tz_file *){NULL}, err);
    tz_arena_release(trial);
    return status;
}

tazza_status cli_write_file(tz_arena *arena, const char *path, tazza_string content,
                            tazza_error *err) {
    tz_file *file;
    TZ_TRY(tz_file_create(arena, path, &file, err));
    tz_file_write(file, content.data, content.size);
    return tz_file_commit(file, err);
}

tazza_status cli_read_text(tz_arena *arena, const char *path, char **out, tazza_error *err) {
    tz_storage *file;
    TZ_TRY(tz_storage_open(arena, path, &file, err));
    char *bytes = file->data;
    size_t size = file->size, room = 2 * size;
    bool wide = size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2));
    char *text = TZ_NEW(arena, char, room + 1), *end = text;
    iconv_t decoder = iconv_open("UTF-8", wide ? "UTF-16" : "UTF-8");
    if ((intptr_t)decoder == -1)
        return tz_fail(err, TAZZA_UNSUPPORTED, "%s: this system cannot decode the text", path);
    if (size > 0) iconv(decoder, &bytes, &size, &end, &room);
    iconv_close(decoder);
    if (size > 0 || text + strlen(text) != end) {
        size_t line = 1;
        for (const char *c = text; *c; c++) line += *c == '\n';
        return tz_fail(err, TAZZA_BAD_FILE, "%s: line %zu is not text in UTF-8; save it as that",
                       path, line);
    }
    *out = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
    return TAZZA_OK;
}
