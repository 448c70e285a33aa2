/* The loss curve as SVG, with the accuracy in a panel below it. */
#include <math.h>

#include "files.h"
#include "history.h"

enum { WIDTH = 720, LEFT = 64, RIGHT = 696, TOP = 44, GAP = 64, BOTTOM_MARGIN = 50 };
enum { LOSS_HEIGHT = 270, ACCURACY_HEIGHT = 140, MOST_DOTS = 40, MOST_TICKS = 12 };

static const char training_colour[] = "#2166ac", validation_colour[] = "#d95f02";

/* On a logarithmic axis, the limits and the step are exponents of ten. */
typedef struct axis {
    double low, high, step;
    bool logarithmic;
} axis;

typedef struct panel {
    tz_text *svg;
    axis x, y;
    double top, height;
} panel;

/* 1, 2 or 5 times a power of ten, for about `ticks` in the span. */
static double round_step(double span, int ticks) {
    const double rough = span / ticks, unit = pow(10, floor(log10(rough)));
    return unit * (rough <= unit ? 1 : rough <= 2 * unit ? 2 : rough <= 5 * unit ? 5 : 10);
}

static axis fit_axis(const cli_series *first, const cli_series *second, int ticks, bool is_loss) {
    double low = INFINITY, high = -INFINITY;
    for (int i = 0; i < first->count + (second ? second->count : 0); i++) {
        const double value =
            i < first->count ? first->points[i].value : second->points[i - first->count].value;
        low = fmin(low, value), high = fmax(high, value);
    }
    if (low > high) low = 0, high = 1;
    if (is_loss && low > 0 && high > 50 * low) {
        low = floor(log10(low)), high = ceil(log10(high));
        const double step = ceil((high - low) / ticks);
        return (axis){low, low + step * ceil((high - low) / step), step, true};
    }
    if (is_loss && low > 0 && low < high / 2) low = 0;
    const double step = round_step(fmax(high - low, fmax(fabs(high), 1e-30) / 100), ticks);
    const double top = step * ceil(high / step);
    return (axis){fmin(step * floor(low / step), top - step), top, step, false};
}

static double share(const axis *a, double position) {
    return (position - a->low) / (a->high - a->low);
}

static double x_of(const panel *p, double epoch) {
    return LEFT + (RIGHT - LEFT) * share(&p->x, epoch);
}

static double y_of(const panel *p, double position) {
    return p->top + p->height * (1 - share(&p->y, position));
}

static void draw_frame(const panel *p, const char *title, const char *unit) {
    const double bottom = p->top + p->height;
    tz_text_add(p->svg, "<text x='%d' y='%g' font-size='14' font-weight='bold'>%s</text>\n", LEFT,
                p->top - 14, title);
    for (int i = 0; i <= MOST_TICKS && i * p->y.step <= (p->y.high - p->y.low) * 1.001; i++) {
        const double position = (round(p->y.low / p->y.step * 1e6) / 1e6 + i) * p->y.step;
        tz_text_add(p->svg, "<path d='M%d %.1fH%d' stroke='#e2e2e2'/>", LEFT, y_of(p, position),
                    RIGHT);
        tz_text_add(p->svg, "<text x='%d' y='%.1f' text-anchor='end'>%g%s</text>\n", LEFT - 8,
                    y_of(p, position) + 4, p->y.logarithmic ? pow(10, position) : position, unit);
    }
    tz_text_add(p->svg, "<path d='M%d %gH%d' stroke='#555'/>\n", LEFT, bottom, RIGHT);
    for (int i = 0; i <= MOST_TICKS && i * p->x.step <= p->x.high * 1.001; i++) {
        const double x = x_of(p, i * p->x.step);
        tz_text_add(p->svg, "<path d='M%.1f %gv4' stroke='#555'/>", x, bottom);
        tz_text_add(p->svg, "<text x='%.1f' y='%g' text-anchor='middle'>%g</text>\n", x,
                    bottom + 18, i * p->x.step);
    }
}

static void draw_series(const panel *p, const cli_series *series, const char *colour, bool dotted) {
    tz_text line = {.arena = p->svg->arena};
    for (const cli_point *at = series->points; at < series->points + series->count; at++) {
        const double x = x_of(p, at->epoch);
        const double y = y_of(p, p->y.logarithmic ? log10(at->value) : at->value);
        tz_text_add(&line, "%s%.1f,%.1f", line.size ? " " : "", x, y);
        if (series->count == 1 || (dotted && series->count <= MOST_DOTS))
            tz_text_add(p->svg, "<circle cx='%.1f' cy='%.1f' r='3' fill='%s'/>\n", x, y, colour);
    }
    if (line.size)
        tz_text_add(p->svg,
                    "<polyline points='%s' fill='none' stroke='%s' stroke-width='1.6' "
                    "stroke-linejoin='round'/>\n",
                    line.data, colour);
}

static void draw_key(tz_text *svg, int x, const char *colour, const char *name) {
    tz_text_add(svg, "<path d='M%d %dh18' stroke='%s' stroke-width='2.5'/>", x, TOP - 18, colour);
    tz_text_add(svg, "<text x='%d' y='%d'>%s</text>\n", x + 24, TOP - 14, name);
}

tazza_status cli_history_plot(tz_arena *arena, const cli_history *history, double epochs,
                              const char *path, tazza_error *err) {
    const bool has_accuracy = history->accuracy.count > 0;
    const int height =
        TOP + LOSS_HEIGHT + (has_accuracy ? GAP + ACCURACY_HEIGHT : 0) + BOTTOM_MARGIN;
    tz_text svg = {.arena = arena};
    tz_text_add(
        &svg,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' viewBox='0 0 %d %d' "
        "font-family='sans-serif' font-size='12' fill='#222'>\n"
        "<rect width='100%%' height='100%%' fill='white'/>\n",
        WIDTH, height, WIDTH, height);
    panel p = {&svg,
               {0, epochs, fmax(round_step(epochs, 10), epochs < 2 ? 0 : 1), false},
               fit_axis(&history->loss, &history->validation_loss, 6, true),
               TOP,
               LOSS_HEIGHT};
    draw_frame(&p, "Loss", "");
    draw_series(&p, &history->loss, training_colour, false);
    draw_series(&p, &history->validation_loss, validation_colour, true);
    if (history->validation_loss.count) {
        draw_key(&svg, RIGHT - 180, training_colour, "training");
        draw_key(&svg, RIGHT - 86, validation_colour, "validation");
    }
    if (has_accuracy) {
        p = (panel){&svg, p.x, fit_axis(&history->accuracy, NULL, 4, false),
                    TOP + LOSS_HEIGHT + GAP, ACCURACY_HEIGHT};
        draw_frame(&p, "Accuracy in validation", "%");
        draw_series(&p, &history->accuracy, validation_colour, true);
    }
    tz_text_add(&svg, "<text x='%d' y='%d' text-anchor='middle'>epochs</text>\n</svg>\n",
                (LEFT + RIGHT) / 2, height - 12);
    return cli_write_file(arena, path, (tazza_string){svg.data, svg.size}, err);
}
