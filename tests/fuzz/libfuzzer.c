/* libFuzzer's entries. TAZZA_FUZZ_TARGET names the target. */
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

TAZZA_API int LLVMFuzzerTestOneInput(const char *data, size_t size);
TAZZA_API size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(char *data, size_t size, size_t capacity);

/* A mutator is shown only one file, so some that went by are kept as donors. */
static struct {
    char data[4096];
    size_t size;
} donors[1024];
static size_t donor_count;

static const fuzz_target *target(void) {
    static const fuzz_target *chosen;
    if (!chosen) {
        chosen = fuzz_find(getenv("TAZZA_FUZZ_TARGET"));
        fuzz_start();
    }
    return chosen;
}

static void keep_as_donor(const char *data, size_t size) {
    static uint64_t random;
    if (size > sizeof donors->data) return;
    const size_t slot =
        donor_count < TZ_COUNT(donors) ? donor_count++ : fuzz_below(&random, donor_count);
    memcpy(donors[slot].data, data, size);
    donors[slot].size = size;
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    if (!fuzz_run(target(), (tazza_string){data, size})) keep_as_donor(data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t capacity, unsigned seed) {
    fuzz_mutation m = {data, size, capacity, .random = seed};
    if (!fuzz_below(&m.random, 16)) return LLVMFuzzerMutate(data, size, capacity);
    const size_t slot = fuzz_below(&m.random, donor_count + !donor_count);
    m.donor = (tazza_string){donors[slot].data, donors[slot].size};
    target()->mutate(&m);
    return m.size;
}
