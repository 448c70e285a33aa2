/* The products of F(4x4, 3x3) for a layer with few tiles, which would take longer to read its
 * transformed filters than to use them. One row of six points is made in registers at a time. */
#include "backends/cpu/kernels/winograd.h"

enum {
    TILES = TZ_TILE_VECTORS,                 /* six sums for each are a tile's worth of registers */
    FILTER = 9 * TZ_LANES,                   /* floats for one channel */
    CHUNK = 18432 / (FILTER * sizeof(float)) /* channels, which stay in the first-level cache */
};

#define EACH_TILE TZ_UNROLL for (int t = 0; t < TILES; t++)

/* Each point's place, and the factor that its polynomial still lacks. The first and the last point
 * take one row of taps as it is. */
#define AT_A (1 / (2 * A * A * (A * A - B * B)))
#define AT_B (1 / (2 * B * B * (B * B - A * A)))
static const float places[] = {0, A, -A, B, -B, 0};
static const float factors[] = {1 / (A * A * B * B), AT_A, AT_A, AT_B, AT_B, 1};

typedef struct part {
    const float *filters, *inputs[TILES]; /* for the first channel */
    float *sums[TILES];
    int64_t channels;
    const char *ahead; /* of the next chunk's filters */
    bool accumulates;
} part;

TZ_INLINE void add_point(tz_vf *sums, const char *const *inputs, int64_t offset, tz_vf w) {
    EACH_TILE sums[t] = tz_vfma(tz_vsplat(*(const float *)(inputs[t] + offset)), w, sums[t]);
}

TZ_INLINE void multiply_row(const tz_point_products *all, const part *p, int y,
                            const bool is_inner) {
    const int64_t step = all->input_steps[1] * (int64_t)sizeof(float);
    const float *g = p->filters + (y == 5 ? 6 * TZ_LANES : 0), place = places[y];
    const char *near[TILES], *far[TILES], *ahead = p->ahead + y * p->channels * FILTER * 4 / 6;
    tz_vf sums[6][TILES] = {0};
    EACH_TILE near[t] = (const char *)p->inputs[t] + 6 * step * y, far[t] = near[t] + 3 * step;
    for (int64_t left = p->channels; left > 0; left--, g += FILTER, ahead += FILTER * 4 / 6) {
        __builtin_prefetch(ahead, 0, 2);
        if (FILTER * 4 / 6 > 64) __builtin_prefetch(ahead + 64, 0, 2);
        tz_vf h[3];
        TZ_UNROLL for (int64_t x = 0; x < 3; x++) {
            h[x] = tz_vload(g + x * TZ_LANES);
            if (is_inner)
                h[x] = plus(h[x], place,
                            plus(tz_vload(g + (3 + x) * TZ_LANES), place,
                                 tz_vload(g + (6 + x) * TZ_LANES)));
            h[x] = tz_vheld(h[x]);
        }
        EACH_TILE __asm__("" : "+r"(near[t]), "+r"(far[t]));
        add_point(sums[0], near, 0, h[0]);
        add_point(sums[5], far, 2 * step, h[2]);
        const tz_vf even_a = plus(h[0], A * A, h[2]), even_b = plus(h[0], B * B, h[2]);
        add_point(sums[1], near, step, plus(even_a, A, h[1]));
        add_point(sums[2], near, 2 * step, plus(even_a, A, -h[1]));
        add_point(sums[3], far, 0, plus(even_b, B, h[1]));
        add_point(sums[4], far, step, plus(even_b, B, -h[1]));
        EACH_TILE near[t] += sizeof(float), far[t] += sizeof(float);
    }
    TZ_UNROLL for (int x = 0; x < 6; x++) {
        const int64_t at = (6 * y + x) * all->sum_steps[1];
        EACH_TILE sums[x][t] = plus(p->accumulates ? tz_vload(p->sums[t] + at) : tz_vsplat(0),
                                    factors[y] * factors[x], sums[x][t]);
        EACH_TILE tz_vstore(p->sums[t] + at, sums[x][t]);
    }
}

/* The last tile is repeated to fill a group. */
void TZ_ISA(tz_winograd_products)(const tz_point_products *all) {
    for (int64_t c = 0; c < all->channels; c += CHUNK) {
        part p = {all->filters + c * FILTER, .channels = tz_min(all->channels - c, CHUNK),
                  .accumulates = c > 0};
        p.ahead = (const char *)(p.filters + p.channels * FILTER);
        for (int64_t first = 0; first < all->tiles; first += TILES) {
            EACH_TILE {
                const int64_t tile = tz_min(first + t, all->tiles - 1);
                p.inputs[t] = all->inputs + tile * all->input_steps[0] + c;
                p.sums[t] = all->sums + tile * all->sum_steps[0];
            }
            for (int y = 0; y < 6; y++) {
                if (y % 5)
                    multiply_row(all, &p, y, true);
                else
                    multiply_row(all, &p, y, false);
            }
        }
    }
}
