#include "backends/cpu/gemm.h"

#include "backends/cpu/amx.h"
#include "backends/cpu/gemm_rows.h"

/* A piece of B, one panel wide, stays in the second-level cache while a block of A's rows passes
 * over it, and meanwhile the next piece is prefetched. A is not packed, since a tile reads only one
 * float of it for each panel row of B. It is copied only to be crossed, rounded or gated. */

/* The tiles in a block, when all of B stays in cache. Rows of A or of the result that are used
 * twice should stay in the first level. */
static int64_t small_block(const tz_gemm *g) {
    enum { LEAST = 8, MOST = 32, FLOATS = 4096 };
    if (g->by_amx) return 4;
    const bool rereads = g->source || g->crossing || g->columns > g->kernels->panel;
    const int64_t row =
        (rereads ? g->tap_count * g->depth : 0) + (g->epilogue.on_tiles ? g->columns : 0);
    return tz_min(tz_max(FLOATS / tz_max(row, 1) / TZ_TILE_ROWS / LEAST, 1) * LEAST, MOST);
}

/* On more rows, decoding a piece once is quicker. */
static bool multiplies_codes(const tz_gemm *g) { return g->coded && g->rows <= 4; }

static bool packs_pieces(const tz_gemm *g) {
    return !g->packed && !g->by_dots && !multiplies_codes(g);
}

static int64_t tile_rows(const tz_gemm *g) {
    return g->crossing ? TZ_CROSSED_ROWS : g->by_amx ? TZ_AMX_ROWS : TZ_TILE_ROWS;
}

/* Of crossed or copied rows. */
static int64_t own_pitch(const tz_gemm *g) {
    return g->crossing ? tz_crossed_pitch(g->crossing) : g->grid_strides[0];
}

/* Several tasks then need the same crossed or copied rows, so all are made beforehand. */
static bool shares_rows(const tz_gemm *g) {
    return (g->crossing || g->source) && g->column_blocks > 1 &&
           tz_dims_product(g->batch, 0, g->batch_rank) == 1;
}

static int64_t even_part(int64_t total, int64_t most) {
    return total ? tz_ceil_div(total, tz_ceil_div(total, tz_max(most, 1))) : 1;
}

static void choose_blocks(tz_gemm *g, const tz_host *host) {
    const tz_kernels *kernels = g->kernels;
    const int64_t cache = host->l2_size / (int64_t)sizeof(float),
                  inner = tz_max(g->tap_count * g->depth, 1);
    const int64_t tiles = tz_ceil_div(g->rows, tile_rows(g)),
                  batch = tz_dims_product(g->batch, 0, g->batch_rank);
    /* A single tile uses nothing twice, and streams B best in one go. */
    const int64_t piece = (tiles == 1 && g->packed) || g->by_dots || multiplies_codes(g) ? inner
                          : g->coded && tiles <= 2                                       ? 96
                                                   : tz_min(cache / 4 / kernels->panel, 2048);
    g->block_depth = even_part(g->depth, piece);
    if (g->coded) g->block_depth = tz_round_up(g->block_depth, 8);
    if (g->by_amx) g->block_depth = tz_round_up(g->block_depth, TZ_AMX_DEPTH);
    g->block_taps = even_part(g->tap_count, piece / g->block_depth);
    if (g->crossing) g->block_depth = g->crossing->piece, g->block_taps = 1;
    g->panels = tz_ceil_div(g->columns, kernels->panel);

    const bool b_stays = (g->packed || g->by_dots) && inner * g->columns <= cache / 4;
    const int64_t block_tiles =
        b_stays ? small_block(g)
                : tz_max(cache / 2 / (g->block_depth * g->block_taps) / tile_rows(g),
                         g->by_amx ? 8 : 40);
    g->row_blocks = tz_ceil_div(tiles, block_tiles);

    const double cycles = (double)batch * (double)tz_max(g->rows, 4) * (double)g->columns *
                          (double)inner / kernels->lanes;
    const int64_t tasks = tz_ceil_div(tz_task_count(host, cycles), batch);
    g->column_blocks =
        b_stays && g->rows > g->columns ? 1 : tz_min(g->panels, tz_ceil_div(tasks, g->row_blocks));
    g->row_blocks =
        tz_max(g->row_blocks, tz_min(b_stays ? tiles : tz_ceil_div(tiles, g->by_amx ? 2 : 8),
                                     tz_ceil_div(tasks, g->column_blocks)));
    g->threaded = tz_task_count(host, cycles) > 1;
    g->prefetches = !b_stays;
    g->ends_blocks = b_stays && g->column_blocks == 1 && g->epilogue.flat_columns == g->columns;
}

/* Both sides are the cycles for a tile's rows. */
bool tz_prefers_dots(tz_isa isa, int64_t runs, int64_t depth, int64_t columns) {
    const tz_kernels *kernels = tz_kernels_for(isa);
    const int64_t together = kernels->panel / kernels->lanes, alone = columns % together;
    const int64_t steps = runs * tz_ceil_div(depth, kernels->lanes);
    return columns <= kernels->lanes / 2 &&
           (columns + alone) * steps * TZ_TILE_ROWS + columns * 48 < runs * depth * 4;
}

/* AMX reads a whole tile of rows, wherever it starts. */
static void reserve_rows(tz_gemm *g, tz_step *step) {
    const int64_t spare = g->by_amx ? TZ_AMX_ROWS : 0, pitch = own_pitch(g);
    int64_t tiles = tz_ceil_div(tz_ceil_div(g->rows, tile_rows(g)), tz_max(g->row_blocks, 1));
    if (shares_rows(g)) {
        g->shared = tz_reserve_floats(step, (g->rows + spare) * pitch,
                                      g->crossing ? g->crossing->pieces : 1);
        tiles = 0;
    }
    if (g->by_rows) tiles = tz_max(tiles, small_block(g));
    g->thread_scratch = tz_round_up((tiles * tile_rows(g) + spare) * pitch, TZ_ALIGNMENT);
}

static bool has_one_piece(const tz_gemm *g) {
    return g->crossing ? g->crossing->pieces == 1
                       : g->block_taps == g->tap_count && g->block_depth >= g->depth;
}

void tz_gemm_plan(tz_gemm *g, tz_step *step) {
    if (g->crossing && g->rows <= TZ_CROSSED_ROWS) {
        g->uncrossed = (tz_crossing){g->tap_count * g->depth, 1, .factors = g->crossing->factors,
                                     .scales = g->crossing->scales};
        g->crossing = &g->uncrossed;
    }
    const tz_kernels *kernels = g->kernels;
    g->by_amx = g->pairing.suits_amx && g->rows > TZ_TILE_ROWS;
    choose_blocks(g, step->host);
    g->tile = g->crossing           ? kernels->crossed_tile
              : multiplies_codes(g) ? kernels->coded_tile
              : g->by_dots          ? kernels->dots
              : g->pairing.depth    ? kernels->tile_of_pairs
                                    : kernels->tile;
    if (!(g->packed && g->prefetches) && !g->by_amx)
        g->run = g->pairing.depth           ? kernels->run_of_pairs
                 : g->tile == kernels->tile ? kernels->tile_run
                                            : NULL;
    if (g->crossing || g->source) reserve_rows(g, step);
    if (packs_pieces(g)) g->thread_scratch = g->block_depth * kernels->panel;
    g->scratch = tz_reserve_floats(step, g->thread_scratch, tz_pool_size(step->host->pool));
    if (has_one_piece(g)) step->spent_inputs = tz_epilogue_spent_inputs(&g->epilogue);
}

/* One task: a block of rows and a run of panels, of one product of the batch. */
typedef struct block {
    const tz_gemm *gemm;
    const tz_step *step;
    const tz_kernels *kernels;
    const float *a, *b;
    float *scratch;
    float *shared; /* or NULL: see shares_rows */
    int64_t row, rows;
    int64_t skipped;                 /* rows that `a` starts after */
    int64_t first_row, first_column; /* of this product in the result */
} block;

static int64_t panel_columns(const block *k, int64_t column) {
    return tz_min(k->kernels->panel, k->gemm->columns - column);
}

static const float *packed_piece(const block *k, int64_t column, int64_t b_row) {
    return k->b + column * k->gemm->tap_count * k->gemm->depth +
           b_row * tz_packed_width(k->kernels, panel_columns(k, column));
}

static void fetch_codes(const block *k, int64_t column, int64_t b_row, tz_tile *tile,
                        tz_coded *panel) {
    const tz_coded_matrix *matrix = k->gemm->coded;
    *panel = matrix->first;
    panel->codes += column * matrix->words;
    panel->scales += column * matrix->blocks;
    panel->zeros += column * matrix->blocks;
    panel->width = tile->b_step;
    tile->coded = panel;
    tile->b = k->scratch ? k->scratch : panel->codes;
    if (k->scratch) k->kernels->decode(panel, b_row, tile->depth, k->scratch);
}

static void fetch_packed(const block *k, int64_t column, int64_t b_row, tz_tile *tile) {
    tile->columns = (int)panel_columns(k, column);
    tile->b_step = tz_packed_width(k->kernels, tile->columns);
    tile->b = packed_piece(k, column, b_row);
}

static void fetch_piece(const block *k, int64_t column, int64_t b_row, tz_tile *tile,
                        tz_coded *panel) {
    const tz_gemm *g = k->gemm;
    if (g->packed) {
        fetch_packed(k, column, b_row, tile);
        return;
    }
    tile->columns = (int)panel_columns(k, column);
    tile->b_step = tz_packed_width(k->kernels, tile->columns);
    if (g->coded) {
        fetch_codes(k, column, b_row, tile, panel);
        return;
    }
    tz_matrix piece = {k->b + b_row * g->b_row_step + column * g->b_column_step, tile->depth,
                       tile->columns, g->b_row_step, g->b_column_step};
    if (g->by_dots) {
        tile->b = piece.data;
        tile->b_step = piece.column_step;
    } else if (k->rows <= TZ_TILE_ROWS && piece.column_step == 1 && piece.columns == tile->b_step) {
        tile->b = piece.data; /* it is read once, so packing would not pay */
        tile->b_step = piece.row_step;
    } else {
        tz_pack_panel(k->kernels, &piece, k->scratch);
        tile->b = k->scratch;
    }
}

/* Passes the block's rows over one piece of B, in tiles of nearly equal height. `a` is at the
 * piece's first column of A, or is the block's crossed rows. */
static void sweep_rows(const block *k, tz_tile *tile, const float *a, int64_t column, bool is_last,
                       const float *next_piece) {
    const tz_gemm *g = k->gemm;
    const int64_t tiles = tz_ceil_div(k->rows, tile_rows(g)), height = k->rows / tiles,
                  taller = k->rows % tiles, pitch = g->crossing ? own_pitch(g) : 0;
    tz_row_walk rows;
    tz_seek_row(g, a, k->row - k->skipped, &rows);
    int64_t row = k->first_row + k->row;
    column += k->first_column;
    tile->c = tz_epilogue_target(&g->epilogue, k->step) + row * tile->c_step + column;
    tile->ahead = (const char *)(next_piece ? next_piece : tile->b);
    tile->ahead_step =
        next_piece ? tz_ceil_div(k->kernels->panel * (int64_t)sizeof(float), tiles) : 0;
    tile->finish = (tz_finish){0};
    const int last = g->grid_rank - 1;
    for (int64_t t = 0, count = 1; t < tiles; t += count) {
        /* On short sums, a call for each tile would take as long as the tile. */
        count = !g->run                      ? 1
                : height == TZ_TILE_ROWS     ? tiles - t
                : height == TZ_TILE_ROWS - 1 ? taller - t
                                             : 1;
        if (count > 1) count = tz_min(count, (g->grid[last] - rows.index[last]) / TZ_TILE_ROWS);
        count = tz_max(count, 1);
        tile->rows = (int)(height + (t < taller));
        const int64_t done = count * tile->rows;
        if (is_last) tz_epilogue_head(&g->epilogue, k->step, row, column, &tile->finish);
        if (count > 1 || g->by_amx) {
            tile->a[0] = tz_take_rows(g, &rows, done);
            if (g->by_amx)
                tz_amx_tile(k->kernels, tile, g->grid_strides[last]);
            else
                g->run(tile, count, g->grid_strides[last]);
        } else {
            for (int i = 0; i < tile->rows; i++, a += pitch)
                tile->a[i] = pitch ? a : tz_take_rows(g, &rows, 1);
            g->tile(tile);
        }
        if (is_last && g->epilogue.on_tiles && !g->ends_blocks)
            tz_epilogue_block(&g->epilogue, k->step, row, column, done, tile->columns);
        row += done;
        tile->c += done * tile->c_step;
        tile->ahead += tile->ahead_step * tile->tap_count * tile->depth;
    }
}

/* The packed piece that is needed after this one, if it is worth prefetching. */
static const float *piece_after(const block *k, int64_t column, int64_t begin, int64_t end,
                                int64_t b_row, int64_t next_b_row) {
    const tz_gemm *g = k->gemm;
    if (!g->packed || !g->prefetches || k->rows <= tile_rows(g)) return NULL;
    if (column + k->kernels->panel < end) return packed_piece(k, column + k->kernels->panel, b_row);
    if (next_b_row < g->tap_count * g->depth) return packed_piece(k, begin, next_b_row);
    return packed_piece(k, end < g->columns ? end : 0, 0);
}

static float *shared_rows(const block *k, int64_t piece) {
    return k->shared + (piece * k->gemm->rows + k->row) * own_pitch(k->gemm);
}

static tz_row_range range_of(const block *k) {
    const float *gates = k->gemm->gated_rows ? k->step->call.in[2]->data : NULL;
    return (tz_row_range){k->a, gates, k->row, k->rows};
}

static void make_shared_rows(const void *argument, int64_t begin, int64_t end, int thread) {
    (void)thread;
    block k = *(const block *)argument;
    const tz_gemm *g = k.gemm;
    k.row = begin, k.rows = end - begin;
    if (g->source) tz_copy_block(g, range_of(&k), shared_rows(&k, 0));
    for (int64_t piece = 0; g->crossing && piece < g->crossing->pieces; piece++)
        tz_cross_block(g, range_of(&k), piece * g->crossing->piece, shared_rows(&k, piece));
}

/* Part of the next block's rows of A, if they are dense: crossing them would wait for memory. */
static const float *rows_after(const block *k, int64_t b_row) {
    const tz_gemm *g = k->gemm;
    if (g->grid_rank > 1 || g->grid_strides[0] != g->tap_count * g->depth ||
        k->row + 2 * k->rows > g->rows)
        return NULL;
    return k->a + (k->row + k->rows) * g->depth + b_row * k->rows;
}

static void multiply_crossed(const block *k, tz_tile *tile, int64_t begin, int64_t end) {
    const tz_gemm *g = k->gemm;
    const int64_t inner = g->tap_count * g->depth;
    tile->tap_count = 1;
    for (int64_t piece = 0, b_row = 0; b_row < inner; piece++, b_row += tile->depth) {
        float *rows = k->shared ? shared_rows(k, piece) : k->scratch;
        if (!k->shared) tz_cross_block(g, range_of(k), b_row, rows);
        tile->depth = tz_min(g->crossing->piece, inner - b_row);
        tile->accumulates = b_row > 0;
        for (int64_t column = begin; column < end; column += k->kernels->panel) {
            fetch_packed(k, column, b_row, tile);
            tz_aim_crossed_tile(g->crossing, piece, column, tile);
            const float *next = piece_after(k, column, begin, end, b_row, b_row + tile->depth);
            sweep_rows(k, tile, rows, column, b_row + tile->depth == inner,
                       next || column > begin ? next : rows_after(k, b_row));
        }
    }
}

static void multiply_plain(const block *k, tz_tile *tile, int64_t begin, int64_t end) {
    const tz_gemm *g = k->gemm;
    tz_coded codes;
    for (int64_t tap = 0; tap < g->tap_count; tap += g->block_taps) {
        for (int64_t offset = 0; offset < tz_max(g->depth, 1); offset += g->block_depth) {
            tile->taps = g->taps + tap;
            tile->tap_count = tz_min(g->block_taps, g->tap_count - tap);
            tile->depth = tz_min(g->block_depth, g->depth - offset);
            const int64_t b_row = tap * g->depth + offset,
                          next_b_row = b_row + tile->tap_count * tile->depth;
            tile->accumulates = b_row > 0;
            for (int64_t column = begin; column < end; column += k->kernels->panel) {
                fetch_piece(k, column, b_row, tile, &codes);
                sweep_rows(k, tile, k->a + offset, column, next_b_row == g->tap_count * g->depth,
                           piece_after(k, column, begin, end, b_row, next_b_row));
            }
        }
    }
}

static void multiply_copies(const block *k, tz_tile *tile, int64_t begin, int64_t end) {
    block dense = *k;
    dense.a = k->shared ? shared_rows(k, 0) : k->scratch;
    dense.skipped = k->row;
    if (!k->shared) tz_copy_block(k->gemm, range_of(k), k->scratch);
    multiply_plain(&dense, tile, begin, end);
}

static void multiply_block(const block *k, int64_t begin, int64_t end) {
    const tz_gemm *g = k->gemm;
    tz_tile tile;
    tile.c_step = g->epilogue.pitch;
    tile.fetches_results = !g->by_rows; /* bands are in the cache, or are written in order */
    (g->crossing ? multiply_crossed
     : g->source ? multiply_copies
                 : multiply_plain)(k, &tile, begin, end);
    if (g->ends_blocks)
        tz_epilogue_block(&g->epilogue, k->step, k->first_row + k->row, 0, k->rows, g->columns);
}

static float *scratch_of(const block *k, int thread) {
    const tz_gemm *g = k->gemm;
    return g->thread_scratch ? (float *)k->step->scratch + g->scratch + thread * g->thread_scratch
                             : NULL;
}

static void run_task(const void *argument, int64_t task, int thread) {
    block k = *(const block *)argument;
    const tz_gemm *g = k.gemm;
    const int64_t blocks = g->row_blocks * g->column_blocks, product = task / blocks;
    const int64_t row_block = task % blocks / g->column_blocks,
                  column_block = task % g->column_blocks;
    int64_t index[TZ_MAX_RANK];
    tz_unravel(g->batch_rank, g->batch, product, index);
    k.a += tz_offset(g->batch_rank, index, g->batch_strides[0]);
    k.b += tz_offset(g->batch_rank, index, g->batch_strides[1]);
    k.first_row = g->side_by_side ? 0 : product * g->rows;
    k.first_column = g->side_by_side ? product * g->columns : 0;
    const int64_t tiles = tz_ceil_div(g->rows, tile_rows(g)), panel = k.kernels->panel;
    k.row = tiles * row_block / g->row_blocks * tile_rows(g);
    k.rows = tz_min(tiles * (row_block + 1) / g->row_blocks * tile_rows(g), g->rows) - k.row;
    k.scratch = scratch_of(&k, thread);
    tz_amx_configuration before;
    if (g->by_amx) tz_amx_enter(&before);
    multiply_block(&k, g->panels * column_block / g->column_blocks * panel,
                   tz_min(g->panels * (column_block + 1) / g->column_blocks * panel, g->columns));
    if (g->by_amx) tz_amx_leave(&before);
}

void tz_gemm_run_rows(const tz_gemm *g, const tz_step *step, const float *a, const float *b,
                      int64_t row, int64_t rows, int thread) {
    block k = {.gemm = g, .step = step, .kernels = g->kernels, .a = a, .b = b};
    k.scratch = scratch_of(&k, thread);
    tz_amx_configuration before;
    if (g->by_amx) tz_amx_enter(&before);
    for (k.row = row; k.row < row + rows; k.row += k.rows) {
        k.rows = tz_min(small_block(g) * tile_rows(g), row + rows - k.row);
        multiply_block(&k, 0, g->columns);
    }
    if (g->by_amx) tz_amx_leave(&before);
}

tazza_status tz_gemm_run(const tz_gemm *g, const tz_step *step, const float *a, const float *b) {
    block whole = {.gemm = g, .step = step, .kernels = g->kernels, .a = a, .b = b};
    const int64_t tasks =
        tz_dims_product(g->batch, 0, g->batch_rank) * g->row_blocks * g->column_blocks;
    if (shares_rows(g)) {
        whole.shared = (float *)step->scratch + g->shared;
        tz_split(step->host, g->rows, g->tap_count * g->depth / 2, make_shared_rows, &whole);
    }
    tz_parallel(g->threaded ? step->host->pool : NULL, tasks, run_task, &whole);
    return tz_epilogue_end(&g->epilogue, step);
}
