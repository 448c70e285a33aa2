/* Runs a target on some files, and on seeded mutations of them, with no libFuzzer:
 *
 *     tazza_replay TARGET MUTATIONS SEED FILE_OR_FOLDER...
 *
 * It goes on after a fault, whose input it saves in the folder $TAZZA_FUZZ_FINDINGS, if set. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "files.h"
#include "fuzz.h"

enum { CAPACITY = 1 << 18, MOST_FAULTS = 200 };

/* Shared with the child process that does the work. */
typedef struct progress {
    size_t round, accepted, size;
    char data[CAPACITY];
} progress;

typedef struct replay {
    tz_arena arena;
    const fuzz_target *target;
    TZ_LIST(tazza_string) files;
    size_t rounds;
    uint64_t seed;
    progress *now;
} replay;

static void add_files(replay *r, const char *path) {
    tazza_error err;
    cli_names names = {0};
    tz_storage *file;
    if (cli_is_folder(path)) {
        if (cli_list(&r->arena, path, "*", &names, &err)) fuzz_fail(path, err.message);
        for (size_t i = 0; i < names.count; i++)
            add_files(r, cli_join(&r->arena, path, names.items[i]));
        return;
    }
    tz_arena *scratch = tz_arena_child(&r->arena);
    if (tz_storage_open(scratch, path, &file, &err)) fuzz_fail(path, err.message);
    if (file->size > CAPACITY) fuzz_fail(path, "it is too large");
    const tazza_string copy = {tz_arena_copy(&r->arena, file->data, file->size, 1), file->size};
    TZ_PUSH(&r->arena, r->files, copy);
    tz_arena_release(scratch);
}

/* The first rounds are the files as they are. Each round depends on no other. */
static void prepare(const replay *r, progress *now) {
    const tazza_string file = r->files.items[now->round % r->files.count];
    fuzz_mutation m = {now->data, 0, CAPACITY, .random = r->seed << 32 ^ now->round};
    fuzz_replace(&m, 0, 0, file);
    for (size_t left = now->round < r->files.count ? 0 : 1 + fuzz_below(&m.random, 3); left;
         left--) {
        m.donor = r->files.items[fuzz_below(&m.random, r->files.count)];
        r->target->mutate(&m);
    }
    now->size = m.size;
}

static bool finishes(const replay *r) {
    progress *now = r->now;
    const pid_t child = fork();
    if (child < 0) fuzz_fail("cannot fork", "");
    if (!child) {
        for (; now->round < r->rounds; now->round++) {
            prepare(r, now);
            now->accepted += !fuzz_run(r->target, (tazza_string){now->data, now->size});
        }
        exit(0);
    }
    int status;
    return waitpid(child, &status, 0) == child && !status;
}

static void report(replay *r) {
    const char *folder = getenv("TAZZA_FUZZ_FINDINGS");
    const char *path = tz_format(&r->arena, "%s/%s-%u-%zu", folder ? folder : ".", r->target->name,
                                 (unsigned)r->seed, r->now->round);
    FILE *file = folder ? fopen(path, "wb") : NULL;
    if (file) {
        (void)fwrite(r->now->data, 1, r->now->size, file);
        (void)fclose(file);
    }
    (void)fprintf(stderr, "FAULT: %s%s\n", path, file ? "" : " (not saved)");
}

int main(int count, char **arguments) {
    static replay r;
    if (count < 5) {
        (void)fputs("usage: tazza_replay TARGET MUTATIONS SEED FILE_OR_FOLDER...\n", stderr);
        return 2;
    }
    r = (replay){tz_arena_make(NULL), fuzz_find(arguments[1]),
                 .seed = strtoul(arguments[3], NULL, 10)};
    for (int i = 4; i < count; i++) add_files(&r, arguments[i]);
    if (!r.files.count) fuzz_fail("there are no seeds", arguments[4]);
    r.rounds = r.files.count + strtoul(arguments[2], NULL, 10);
    r.now = mmap(NULL, sizeof *r.now, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (r.now == MAP_FAILED) fuzz_fail("cannot map", "shared memory");
    fuzz_start();
    int faults = 0;
    for (; faults < MOST_FAULTS && !finishes(&r); r.now->round++, faults++) {
        report(&r);
        if (r.now->round >= r.rounds) r.rounds = 0; /* a leak, found at the end */
    }
    (void)printf("%s: %zu seeds, %zu runs, %zu accepted, %d faults\n", r.target->name,
                 r.files.count, r.now->round, r.now->accepted, faults);
    return faults || !r.now->accepted;
}
