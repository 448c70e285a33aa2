/* The Mersenne twister of ops/random/generator.h, a whole state at a time. */
#include "backends/cpu/kernels/training_table.h"
#include "ops/random/generator.h"

enum { SIZE = TZ_TWISTER_SIZE, LEAP = 397, DRAWS = SIZE / 2 };

TZ_INLINE tz_vu load_words(const uint32_t *from) { return (tz_vu)tz_vload((const float *)from); }

/* The state is followed by room for a copy of its start, which spares the loop all wrapping. */
static void renew(uint32_t *state) {
    for (int i = 0; i < SIZE; i += TZ_LANES) {
        const tz_vu x =
            (load_words(state + i) & 0x80000000U) | (load_words(state + i + 1) & 0x7fffffffU);
        const tz_vu far = load_words(state + (i + LEAP < SIZE ? i + LEAP : i + LEAP - SIZE));
        const tz_vf word = (tz_vf)(far ^ x >> 1 ^ (-(x & 1) & 0x9908b0dfU));
        tz_vstore((float *)state + i, word);
        if (!i) tz_vstore((float *)state + SIZE, word);
    }
}

TZ_INLINE uint32_t tempered(uint32_t x) {
    x ^= x >> 11;
    x ^= x << 7 & 0x9d2c5680U;
    x ^= x << 15 & 0xefc60000U;
    return x ^ x >> 18;
}

void TZ_ISA(tz_draw_mask)(const uint32_t *start, uint64_t least, int64_t count, uint8_t *mask) {
    _Static_assert(SIZE % TZ_LANES == 0, "the state is whole vectors");
    enum { PADDED = DRAWS + 8 }; /* a multiple of the widest vector of bytes */
    _Alignas(TZ_ALIGNMENT) uint32_t state[2 * PADDED] = {0};
    memcpy(state, start, SIZE * sizeof *state);
    const int32_t high = (int32_t)(least >> 26), low = (int32_t)(least & ((1 << 26) - 1));
    for (int64_t done = 0; done < count; done += DRAWS) {
        uint8_t kept[PADDED];
        renew(state);
        for (int64_t i = 0; i < PADDED; i++)
            kept[i] = (int32_t)(tempered(state[2 * i]) >> 5) +
                          ((int32_t)(tempered(state[2 * i + 1]) >> 6) >= low) >
                      high;
        memcpy(mask + done, kept, (size_t)tz_min(DRAWS, count - done));
    }
}
