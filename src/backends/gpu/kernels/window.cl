/* A thread for each window. With WEIGHTED this is a convolution, with LOWEST a MaxPool, and else an
 * AveragePool. A place before the start wraps around, and so is past the end. */
#define START(a, place) (place * stride_##a.size - before_##a)
#define EACH_TAP(a) \
    for (u32 tap_##a = 0, a = start_##a; tap_##a < taps_##a.size; tap_##a++, a += dilation_##a)
#define IS_PADDED(a) (a + before_##a < before_##a + input_##a + after_##a)

const u32 element = GROUP * THREADS + THREAD;
if (element < count) {
    const u32 row = quot(element, output_x), sheet = quot(row, output_y);
    const u32 start_x = START(x, rest(element, output_x)), start_y = START(y, rest(row, output_y));
    const u32 start_z = START(z, rest(sheet, output_z));
    const u32 result_plane = quot(sheet, output_z);
    real total = 0;
#ifdef WEIGHTED
    const u32 group = quot(result_plane, filters);
    const u32 filter = rest(group, groups) * filters.size + rest(result_plane, filters);
    u32 weight = filter * channels * taps_z.size * taps_y.size * taps_x.size;
    for (u32 plane = group * channels; plane < (group + 1) * channels; plane++)
#else
    const u32 plane = result_plane;
    u32 seen = 0, padded = 0;
#endif
        EACH_TAP(z) EACH_TAP(y) EACH_TAP(x) {
            const bool inside = x < input_x && y < input_y && z < input_z;
            const real value = inside ? X(((plane * input_z + z) * input_y + y) * input_x + x) : 0;
#if defined(WEIGHTED)
            if (inside) total += value * W(weight);
            weight++;
#elif defined(LOWEST)
            if (inside && (!seen++ || value > total || total != total)) total = value;
#else
            total += value;
            seen += inside;
            padded += IS_PADDED(x) && IS_PADDED(y) && IS_PADDED(z);
#endif
        }
#if defined(LOWEST)
    if (!seen) total = LOWEST;
#elif !defined(WEIGHTED)
    total /= (real)(counts_padding || !seen ? padded : seen);
#endif
    STORE(element, total);
}
