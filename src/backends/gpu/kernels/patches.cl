/* For tiles.cl: a convolution of one image and group. A is the filters, and B has a column for each
 * window, which is gathered as it is loaded. */
const u32 taps = taps_z.size * taps_y.size * taps_x.size, plane = input_z * input_y * input_x;

#define BEGIN(matrix)                                  \
    const u32 w_first = rest(matrix, groups) * m * k;  \
    const u32 x_first = matrix * channels * plane, y_first = matrix * m * n;
#define C_AT(row, column) (y_first + row * n + column)
#define A_ALONG_DEPTH 1
#define B_ALONG_DEPTH 0

/* SOURCE is the input's index for a result's and a tap's. One before the start wraps around, and so
 * is past the end. */
#ifdef TRANSPOSED
#define LOAD_A(to, row, depth)                                       \
    {                                                                \
        const u32 channel = quot(quot(quot(depth, taps_x), taps_y), taps_z); \
        to = W(w_first + (channel * (m - 1) + row) * taps + depth);  \
    }
#define SPREAD(at, stride) (at < 0x80000000u && !rest(at, stride) ? quot(at, stride) : ~0u)
#define SOURCE(a, place, tap) SPREAD((place + before_##a - tap * dilation_##a), stride_##a)
#else
#define LOAD_A(to, row, depth) to = W(w_first + row * k + depth)
#define SOURCE(a, place, tap) (place * stride_##a.size + tap * dilation_##a - before_##a)
#endif

#define LOAD_B(to, depth, column)                                                          \
    {                                                                                      \
        const u32 place_row = quot(column, output_x), tap_row = quot(depth, taps_x);       \
        const u32 tap_plane = quot(tap_row, taps_y);                                       \
        const u32 x = SOURCE(x, rest(column, output_x), rest(depth, taps_x));              \
        const u32 y = SOURCE(y, rest(place_row, output_y), rest(tap_row, taps_y));         \
        const u32 z = SOURCE(z, quot(place_row, output_y), rest(tap_plane, taps_z));       \
        if (x < input_x && y < input_y && z < input_z)                                     \
            to = X(x_first + quot(tap_plane, taps_z) * plane + (z * input_y + y) * input_x + x); \
    }
