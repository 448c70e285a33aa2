#include "check.h"

#include <string.h>

void expect_ok(tazza_status status, const tazza_error *err) {
    if (status) fail_msg("%s", err->message);
}

void expect_contains(const char *text, const char *part) {
    if (!strstr(text, part)) fail_msg("\"%s\" does not contain \"%s\"", text, part);
}

uint64_t random_next(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (*state ^ *state >> 32) * 0x9e3779b97f4a7c15U >> 11;
}

int64_t random_between(uint64_t *state, int64_t low, int64_t high) {
    return low + (int64_t)(random_next(state) % (uint64_t)(high - low + 1));
}
