/* Antialiased resizing. Models were trained on Pillow's results, so this rounds where Pillow does:
 * weights to 22 bits, and pixels to bytes between the two passes, which go in Pillow 13's order. */
#include <math.h>

#include "picture.h"

enum { WEIGHT_BITS = 22 };

static double sinc(double x) { return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x); }

static double filter_radius(cli_filter filter) {
    switch (filter) {
    case CLI_LANCZOS: return 3;
    case CLI_BICUBIC: return 2;
    case CLI_BOX: return 0.5;
    default: return 1;
    }
}

static double filter_weight(cli_filter filter, double offset) {
    if (filter == CLI_BOX) return offset > -0.5 && offset <= 0.5;
    double x = fabs(offset);
    if (x >= filter_radius(filter)) return 0;
    switch (filter) {
    case CLI_LANCZOS: return sinc(x) * sinc(x / 3);
    case CLI_HAMMING: return sinc(x) * (0.54 + 0.46 * cos(M_PI * x));
    case CLI_BICUBIC: /* Keys' cubic with a = -1/2 */
        return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : -0.5 * (((x - 5) * x + 8) * x - 4);
    default: return 1 - x;
    }
}

/* The source pixels that make one pixel; none for one outside the picture. */
typedef struct taps {
    int64_t first, count;
    int32_t *weights;
} taps;

static taps filter_taps(tz_arena *arena, cli_filter filter, int64_t size, double step,
                        int64_t position) {
    double centre = ((double)position + 0.5) * step, stretch = fmax(step, 1);
    double reach = filter_radius(filter) * stretch, shrink = 1 / stretch, sum = 0;
    taps t = {.first = tz_max((int64_t)(centre - reach + 0.5), 0)};
    t.count = tz_min((int64_t)(centre + reach + 0.5), size) - t.first;
    t.weights = TZ_NEW(arena, int32_t, t.count);
    for (int64_t i = 0; i < t.count; i++)
        sum += filter_weight(filter, ((double)(t.first + i) - centre + 0.5) * shrink);
    for (int64_t i = 0; i < t.count && sum != 0; i++) {
        double weight = filter_weight(filter, ((double)(t.first + i) - centre + 0.5) * shrink);
        t.weights[i] = (int32_t)lround(weight / sum * (1 << WEIGHT_BITS));
    }
    return t;
}

/* Only the pixels inside the crop are worked out, however long a thin picture becomes. */
static const taps *plan_axis(tz_arena *arena, cli_filter filter, int64_t size, int64_t resized,
                             int64_t crop) {
    taps *all = TZ_NEW(arena, taps, crop);
    int32_t *whole = TZ_NEW(arena, int32_t, 1);
    *whole = 1 << WEIGHT_BITS;
    int64_t start = resized >= crop ? (resized - crop) / 2 : -tz_ceil_div(crop - resized, 2);
    int64_t end = tz_min(start + crop, resized);
    double step = (double)size / (double)resized;
    if (filter == CLI_NEAREST || size == resized) {
        double centre = step / 2; /* summed, since that decides the ties */
        for (int64_t i = 0; i < end; i++) {
            if (i >= start) all[i - start] = (taps){tz_min((int64_t)centre, size - 1), 1, whole};
            centre += step;
        }
        return all;
    }
    for (int64_t i = tz_max(start, 0); i < end; i++)
        all[i - start] = filter_taps(arena, filter, size, step, i);
    return all;
}

static uint8_t blend(const taps *t, const uint8_t *pixels, int64_t offset, int64_t stride) {
    int64_t sum = 1 << (WEIGHT_BITS - 1);
    for (int64_t i = 0; i < t->count; i++)
        sum += (int64_t)t->weights[i] * pixels[offset + (t->first + i) * stride];
    return (uint8_t)tz_min(tz_max(sum, 0) >> WEIGHT_BITS, UINT8_MAX);
}

/* Fills `to` by resizing one axis of `from`, whose first pixel is `shift` pixels before `to`'s. */
static void resize_axis(const cli_picture *from, const cli_picture *to, bool vertical,
                        const taps *plan, cli_size shift) {
    int64_t channels = from->channels, row_size = from->width * channels;
    int64_t origin = shift.height * row_size + shift.width * channels;
    uint8_t *out = to->pixels;
    for (int64_t y = 0; y < to->height; y++)
        for (int64_t x = 0; x < to->width; x++)
            for (int64_t c = 0; c < channels; c++)
                *out++ = vertical
                             ? blend(&plan[y], from->pixels, origin + x * channels + c, row_size)
                             : blend(&plan[x], from->pixels, origin + y * row_size + c, channels);
}

/* How many source pixels a plan reads, from `*first` on. */
static int64_t extent(const taps *plan, int64_t count, int64_t *first) {
    int64_t end = 0;
    *first = INT64_MAX;
    for (int64_t i = 0; i < count; i++) {
        if (plan[i].count == 0) continue;
        *first = tz_min(*first, plan[i].first);
        end = tz_max(end, plan[i].first + plan[i].count);
    }
    *first = tz_min(*first, end);
    return end - *first;
}

tazza_status cli_resize(tz_arena *arena, cli_picture *picture, cli_size resized, cli_size crop,
                        cli_filter filter, tazza_error *err) {
    if (picture->height == resized.height && picture->width == resized.width &&
        crop.height == resized.height && crop.width == resized.width)
        return TAZZA_OK;
    cli_picture out, half;
    TZ_TRY(cli_picture_create(arena, crop.height, crop.width, picture->channels, &out, err));
    const taps *columns = plan_axis(arena, filter, picture->width, resized.width, crop.width);
    const taps *rows = plan_axis(arena, filter, picture->height, resized.height, crop.height);
    int64_t lost_rows = picture->height - resized.height;
    bool rows_first = lost_rows > 0 && lost_rows > 2 * (picture->width - resized.width);

    cli_size size = crop, shift = {0};
    if (rows_first)
        size.width = extent(columns, crop.width, &shift.width);
    else
        size.height = extent(rows, crop.height, &shift.height);
    TZ_TRY(cli_picture_create(arena, size.height, size.width, picture->channels, &half, err));
    resize_axis(picture, &half, rows_first, rows_first ? rows : columns, shift);
    resize_axis(&half, &out, !rows_first, rows_first ? columns : rows,
                (cli_size){-shift.height, -shift.width});
    *picture = out;
    return TAZZA_OK;
}
