/* Folders, and the small text files that people edit. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include "cli.h"

char *cli_join(tz_arena *arena, const char *folder, const char *name);
/* In any letter case. `suffix` starts with its dot. */
bool cli_has_suffix(const char *path, const char *suffix);
bool cli_exists(const char *path);
bool cli_is_folder(const char *path);
bool cli_same_file(const char *first, const char *second);
/* The same for paths that need not exist yet. */
bool cli_same_place(tz_arena *arena, const char *a, const char *b);
/* Sorts with numbers in order: 10 follows 9. */
void cli_sort_names(const cli_names *names);
/* The names in a folder that match a shell pattern, in that order. */
tazza_status cli_list(tz_arena *arena, const char *folder, const char *pattern, cli_names *out,
                      tazza_error *err);
/* Makes a folder and its parents, unless they exist. */
tazza_status cli_make_folder(tz_arena *arena, const char *path, tazza_error *err);
/* Whether a file could be written there, or replaced. It changes nothing. */
tazza_status cli_check_writable(tz_arena *arena, const char *path, tazza_error *err);
/* Whole or not at all. */
tazza_status cli_write_file(tz_arena *arena, const char *path, tazza_string content,
                            tazza_error *err);
/* A text in UTF-8, or in UTF-16 with a byte-order mark, as UTF-8 without one. */
tazza_status cli_read_text(tz_arena *arena, const char *path, char **out, tazza_error *err);

#endif
