/* A fuzzing target for each reader. Any file is read or refused; all else aborts. */
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include "base/arena.h"

/* In a target's input, what follows this is the model's file of weights. */
#define FUZZ_WEIGHTS_MARK "\n--weights--\n"

typedef struct fuzz_call {
    tz_arena *arena;       /* under a guard, and on the allocator of the options */
    tazza_options options; /* with one thread, and little memory */
    tazza_string file;     /* in a block of just that size */
    uint64_t random;       /* from the file's content */
    tazza_error *err;
} fuzz_call;

/* A file that is being changed. */
typedef struct fuzz_mutation {
    char *data;
    size_t size, capacity;
    tazza_string donor; /* another file, to take parts from */
    uint64_t random;
} fuzz_mutation;

typedef struct fuzz_target {
    const char *name;
    tazza_status (*read)(fuzz_call *call);
    void (*mutate)(fuzz_mutation *m);
} fuzz_target;

/* From 0 to `count` - 1, the same on every machine. */
static inline size_t fuzz_below(uint64_t *random, size_t count) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((*random ^ *random >> 32) * 0x9e3779b97f4a7c15U >> 11) % count;
}
#define FUZZ_PICK(random, array) ((array)[fuzz_below(random, TZ_COUNT(array))])

/* ---- targets.c ---- */

/* Exits if there is none of that name. */
const fuzz_target *fuzz_find(const char *name);

/* ---- harness.c ---- */

/* Makes a temporary folder, which goes at exit. */
void fuzz_start(void);
tazza_status fuzz_run(const fuzz_target *target, tazza_string file);
_Noreturn void fuzz_fail(const char *what, const char *detail);
/* In the temporary folder. */
const char *fuzz_path(tz_arena *arena, const char *name);
const char *fuzz_write(tz_arena *arena, const char *name, tazza_string content);
/* A copy whose end the sanitizer guards. */
tazza_string fuzz_copy(tz_arena *arena, tazza_string bytes);
/* Reads every element. */
void fuzz_touch(const tazza_value *value);

/* ---- model.c ---- */

/* Reads a model, and runs it on made-up inputs, both optimised on `cpu` and as it is on `ref`. */
tazza_status fuzz_model(fuzz_call *call);

/* While it is on, a run that goes on for long is cancelled. */
void fuzz_limit_loops(bool limited);

/* ---- workspace.c ---- */

/* Runs a Caffe2 net in an empty workspace, unless it may use files or other processes. */
tazza_status fuzz_net(fuzz_call *call);
/* Reads a database both as batches and as saved blobs. */
tazza_status fuzz_minidb(fuzz_call *call);

/* ---- Mutators ---- */

void fuzz_mutate_bytes(fuzz_mutation *m);
/* Also changes the numbers that are spelt out. */
void fuzz_mutate_text(fuzz_mutation *m);
/* Changes one field, and keeps the lengths around it right. */
void fuzz_mutate_protobuf(fuzz_mutation *m);
void fuzz_mutate_minidb(fuzz_mutation *m);
void fuzz_mutate_tflite(fuzz_mutation *m);
/* The same, or else a new model altogether. */
void fuzz_mutate_onnx(fuzz_mutation *m);

/* A number that is near `old`, small, or at the edge of some type. */
int64_t fuzz_odd_int(uint64_t *random, int64_t old);
float fuzz_odd_float(uint64_t *random);
/* Puts `bytes` in the place of `size` bytes at `at`, if there is room. */
void fuzz_replace(fuzz_mutation *m, size_t at, size_t size, tazza_string bytes);

#endif
