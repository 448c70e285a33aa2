#include "ops/random/generator.h"

#include <math.h>
#include <time.h>
#include <unistd.h>

#include "base/table.h"

static uint64_t fresh_key(const tz_call *call) {
    uint64_t key;
    if (!getentropy(&key, sizeof key)) return key;
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    return tz_hash((uintptr_t)call->node ^ (uint64_t)getpid() << 40, &now, sizeof now);
}

static uint64_t seed_key(const tz_attr *seed) {
    if (seed->type == TZ_ATTR_INT) return (uint64_t)seed->i;
    bool whole = seed->f >= 0 && seed->f < 0x1p64 && seed->f == floor(seed->f);
    return whole ? (uint64_t)seed->f : tz_hash(0, &seed->f, sizeof seed->f);
}

tz_generator *tz_generator_start(const tz_call *call) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const tz_attr *seed = tz_attr_find(call->node, "seed");
    uint64_t key = seed ? seed_key(seed) + call->run_count * golden_ratio : fresh_key(call);
    tz_generator *g = tz_arena_take(call->scratch, 1, sizeof *g);
    g->state[0] = (uint32_t)key;
    for (uint32_t i = 1; i < TZ_TWISTER_SIZE; i++) {
        uint32_t last = g->state[i - 1];
        g->state[i] = 1812433253U * (last ^ last >> 30) + i + (uint32_t)(key >> 32);
    }
    g->next = 0;
    return g;
}

/* Renews one word of the state, and tempers it. */
static uint32_t next_word(tz_generator *g) {
    int at = g->next;
    g->next = (at + 1) % TZ_TWISTER_SIZE;
    uint32_t x = (g->state[at] & 0x80000000U) | (g->state[g->next] & 0x7fffffffU);
    x = g->state[(at + 397) % TZ_TWISTER_SIZE] ^ x >> 1 ^ (x & 1) * 0x9908b0dfU;
    g->state[at] = x;
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680U;
    x ^= x << 15 & 0xefc60000U;
    return x ^ x >> 18;
}

double tz_uniform(tz_generator *generator) {
    uint64_t high = next_word(generator) >> 5, low = next_word(generator) >> 6;
    return (double)(high << 26 | low) * 0x1p-53;
}
