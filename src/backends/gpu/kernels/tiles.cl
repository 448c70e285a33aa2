/* A work-group computes one tile of C = A B, and each of its threads 4 by 4 results. Strips of A and
 * B pass through local memory. The text before this defines BEGIN(matrix), the statements
 * LOAD_A(to, row, depth) and LOAD_B(to, depth, column), and C_AT(row, column). With A_ALONG_DEPTH or
 * B_ALONG_DEPTH, neighbouring threads load along the depth, since that is how the memory lies. */
#define DEPTH 16
#define TILE_N (4 * ACROSS)
#define TILE_M (4 * THREADS / ACROSS)

/* The padding spreads a column over the banks, and keeps rows aligned. */
LOCAL real a_strip[DEPTH][TILE_M + 4] __attribute__((aligned(16)));
LOCAL real b_strip[DEPTH][TILE_N + 4] __attribute__((aligned(16)));

const u32 tile_row = quot(GROUP, tiles_across);
const u32 top = rest(tile_row, tiles_down) * TILE_M, left = rest(GROUP, tiles_across) * TILE_N;
const u32 own_row = THREAD / ACROSS * 4, own_column = THREAD % ACROSS * 4;
BEGIN(quot(tile_row, tiles_down))

real sums[4][4];
#pragma unroll
for (int i = 0; i < 16; i++) sums[i / 4][i % 4] = 0;

for (u32 first = 0; first < k; first += DEPTH) {
    for (u32 e = THREAD; e < DEPTH * TILE_M; e += THREADS) {
        const u32 row = A_ALONG_DEPTH ? e / DEPTH : e % TILE_M;
        const u32 depth = A_ALONG_DEPTH ? e % DEPTH : e / TILE_M;
        real value = 0;
        if (top + row < m && first + depth < k) LOAD_A(value, (top + row), (first + depth));
        a_strip[depth][row] = value;
    }
    for (u32 e = THREAD; e < DEPTH * TILE_N; e += THREADS) {
        const u32 column = B_ALONG_DEPTH ? e / DEPTH : e % TILE_N;
        const u32 depth = B_ALONG_DEPTH ? e % DEPTH : e / TILE_N;
        real value = 0;
        if (left + column < n && first + depth < k) LOAD_B(value, (first + depth), (left + column));
        b_strip[depth][column] = value;
    }
    BARRIER;
    for (int depth = 0; depth < DEPTH; depth++) {
#pragma unroll
        for (int i = 0; i < 16; i++)
            sums[i / 4][i % 4] += a_strip[depth][own_row + i / 4] * b_strip[depth][own_column + i % 4];
    }
    BARRIER;
}

/* Through a copy, the sums stay in registers and the epilogue is compiled once. */
real results[16];
#pragma unroll
for (int i = 0; i < 16; i++) results[i] = sums[i / 4][i % 4];
#pragma unroll 1
for (u32 i = 0; i < 16; i++) {
    const u32 row = top + own_row + i / 4, column = left + own_column + i % 4;
    if (row < m && column < n) STORE(C_AT(row, column), results[i]);
}
