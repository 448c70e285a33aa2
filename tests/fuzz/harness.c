/* What surrounds every target: limits on memory and time, and checks of how it ended. */
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "fuzz.h"
#include "tensor/data.h"

enum { LARGEST_BLOCK = 2 << 20, MOST_BYTES = 32 << 20, MOST_CPU_SECONDS = 10 };

static char folder[256];

void fuzz_fail(const char *what, const char *detail) {
    (void)fprintf(stderr, "SUMMARY: %s: %s\n", what, detail);
    abort();
}

/* ---- Files ---- */

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *place) {
    (void)info, (void)type, (void)place;
    return remove(path);
}

static pid_t owner;

static void remove_folder(void) {
    if (getpid() == owner) nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_path(tz_arena *arena, const char *name) {
    return tz_format(arena, "%s/%s", folder, name);
}

const char *fuzz_write(tz_arena *arena, const char *name, tazza_string content) {
    const char *path = fuzz_path(arena, name);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(content.data, 1, content.size, file) != content.size || fclose(file))
        fuzz_fail("cannot write", path);
    return path;
}

/* ---- Memory ---- */

static void *allocate(void *used, size_t size, size_t alignment) {
    void *memory = NULL;
    if (size > LARGEST_BLOCK || posix_memalign(&memory, alignment, size)) return NULL;
    *(size_t *)used += size;
    return memory;
}

static void release(void *used, void *memory, size_t size) {
    *(size_t *)used -= size;
    free(memory);
}

static void free_held(void *holder) { free(*(void **)holder); }

tazza_string fuzz_copy(tz_arena *arena, tazza_string bytes) {
    char **holder = TZ_NEW(arena, char *, 1);
    tz_arena_defer(arena, free_held, (void *)holder);
    if (!(*holder = malloc(bytes.size + !bytes.size))) tz_out_of_memory(bytes.size);
    return (tazza_string){memcpy(*holder, bytes.size ? bytes.data : "", bytes.size), bytes.size};
}

static void touch_bytes(const char *bytes, size_t size) {
    static char sink[4096];
    for (size_t at = 0; at < size; at += sizeof sink)
        memcpy(sink, bytes + at, size - at < sizeof sink ? size - at : sizeof sink);
    __asm__ volatile("" : : "r"(sink) : "memory");
}

void fuzz_touch(const tazza_value *value) {
    if (value->kind != TAZZA_TENSOR)
        for (int64_t i = 0; i < value->count; i++) fuzz_touch(&tz_items(value)[i]);
    else if (value->dtype == TAZZA_STRING)
        for (int64_t i = 0; i < value->count; i++)
            touch_bytes(tz_strings(value)[i].data, tz_strings(value)[i].size);
    else
        touch_bytes(value->data, tz_bytes(value));
}

/* ---- Running ---- */

static void give_up(int signal) {
    static const char message[] = "SUMMARY: it takes too long\n";
    (void)signal;
    if (write(STDERR_FILENO, message, sizeof message - 1)) abort();
}

void fuzz_start(void) {
    const char *parent = getenv("TMPDIR");
    (void)snprintf(folder, sizeof folder, "%s/tazza-fuzz-XXXXXX", parent ? parent : P_tmpdir);
    if (!mkdtemp(folder)) fuzz_fail("cannot make", folder);
    owner = getpid();
    (void)atexit(remove_folder);
    (void)signal(SIGPROF, give_up);
}

typedef struct attempt {
    const fuzz_target *target;
    fuzz_call call;
} attempt;

static tazza_status read_copy(void *argument) {
    attempt *a = argument;
    a->call.file = fuzz_copy(a->call.arena, a->call.file);
    return a->target->read(&a->call);
}

/* Time is the CPU's, so that a busy machine makes no difference. */
static void allow_seconds(int seconds) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

tazza_status fuzz_run(const fuzz_target *target, tazza_string file) {
    size_t used = 0;
    const tazza_allocator allocator = {allocate, release, &used};
    tz_arena arena = tz_arena_make(&allocator);
    tazza_error err = {0};
    attempt a = {target,
                 {&arena,
                  {sizeof(tazza_options), &allocator, .threads = 1, .memory_limit = MOST_BYTES},
                  file,
                  0,
                  &err}};
    for (size_t i = 0; i < file.size; i++)
        a.call.random = a.call.random * 131 + (unsigned char)file.data[i];
    allow_seconds(MOST_CPU_SECONDS);
    const tazza_status status = tz_guard(read_copy, &a, &err);
    tz_arena_release(&arena);
    allow_seconds(0);
    if (used) fuzz_fail("memory is lost", err.message);
    if (status && (err.status != status || !*err.message))
        fuzz_fail("a refusal does not say why", err.message);
    if (status && getenv("TAZZA_FUZZ_VERBOSE")) (void)fprintf(stderr, "%s\n", err.message);
    return status;
}
