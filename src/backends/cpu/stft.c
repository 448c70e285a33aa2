/* STFT of a real signal, with a frame in each lane of a vector. */
#include <math.h>
#include <string.h>

#include "backends/cpu/workloads.h"
#include "ops/signal/fft.h"

enum { SIGNAL, FRAME_STEP, WINDOW, FRAME_LENGTH };
enum { LONGEST = 1 << 14, LARGEST_FACTOR = 13 };

/* Zero if it is not known before the run. */
static int64_t frame_length(const tz_node *node) {
    const tz_value *window = tz_input(node, WINDOW), *length = tz_input(node, FRAME_LENGTH);
    if (length) return length->constant ? tz_get_i64(length->constant, 0) : 0;
    return window ? tz_max(tz_fact_count(window->fact), 0) : 0;
}

bool tz_has_quick_frames(const tz_node *node) {
    const tz_fact *x = node->inputs[SIGNAL]->fact;
    int64_t rest = frame_length(node);
    if (rest < 1 || rest > LONGEST) return false;
    for (int64_t factor = 2; factor <= LARGEST_FACTOR; factor++)
        while (rest % factor == 0) rest /= factor;
    return rest == 1 && x->dtype == TAZZA_FLOAT32 &&
           (x->rank == 2 || (x->rank == 3 && tz_dim_is(x->dims[2], 1)));
}

typedef struct stft {
    int64_t length;
    float *roots;
    double *exact_roots;
} stft;

static int64_t room_of(const tz_step *step) {
    return tz_round_up(2 * ((const stft *)step->state)->length * tz_kernels_of(step)->lanes,
                       TZ_ALIGNMENT);
}

static void plan(tz_step *step, tz_arena *arena) {
    (void)arena;
    tz_reserve_floats(step, 2 * room_of(step), tz_pool_size(step->host->pool));
}

static float size_of(const float *bin) { return fabsf(bin[0]) + fabsf(bin[1]); }

/* Models take the phase of every bin, as atan(imaginary / real). In one that is lost in the
 * rounding of the others, that would be noise or NaN, so it is summed again in double precision. */
static void refine_faint_bins(const stft *s, const float *frame, const float *window, int64_t bins,
                              float *out) {
    float loudest = 0;
    for (int64_t bin = 0; bin < bins; bin++)
        loudest = size_of(out + 2 * bin) > loudest ? size_of(out + 2 * bin) : loudest;
    for (int64_t bin = 0; bin < bins; bin++) {
        if (!(size_of(out + 2 * bin) < loudest * 0x1p-22F)) continue;
        double real = 0, imaginary = 0;
        for (int64_t i = 0, at = 0; i < s->length; i++) {
            const double x = (double)frame[i] * (window ? window[i] : 1);
            real += x * s->exact_roots[2 * at];
            imaginary += x * s->exact_roots[2 * at + 1];
            at += at + bin < s->length ? bin : bin - s->length;
        }
        out[2 * bin] = (float)real, out[2 * bin + 1] = (float)imaginary;
    }
}

static void transform_frames(const void *argument, int64_t begin, int64_t end, int thread) {
    const tz_step *step = argument;
    const stft *s = step->state;
    const tz_kernels *kernels = tz_kernels_of(step);
    const tz_data *x = step->call.in[SIGNAL], *y = step->call.out[0];
    const float *window = step->call.in[WINDOW] ? step->call.in[WINDOW]->data : NULL;
    const int64_t lanes = kernels->lanes, hop = tz_get_i64(step->call.in[FRAME_STEP], 0),
                  bins = y->dims[2];
    const int64_t frames = y->dims[1], groups = tz_ceil_div(frames, lanes);
    float *values = (float *)step->scratch + thread * 2 * room_of(step);
    for (int64_t group = begin; group < end; group++) {
        const int64_t signal = group / groups, first = group % groups * lanes,
                      count = tz_min(lanes, frames - first);
        memset(values, 0, (size_t)room_of(step) * sizeof(float));
        kernels->transpose(count, s->length,
                           (const float *)x->data + signal * x->dims[1] + first * hop,
                           count > 1 ? hop : 0, values, 2 * lanes);
        for (int64_t i = 0; window && i < s->length; i++)
            for (int64_t lane = 0; lane < lanes; lane += 4)
                for (int j = 0; j < 4; j++) values[2 * i * lanes + lane + j] *= window[i];
        kernels->transpose(
            2 * bins, count, kernels->fourier(s->length, s->roots, values, values + room_of(step)),
            lanes, (float *)y->data + (signal * frames + first) * 2 * bins, 2 * bins);
        for (int64_t frame = first; frame < first + count; frame++) {
            float *out = (float *)y->data + (signal * frames + frame) * 2 * bins;
            refine_faint_bins(s, (const float *)x->data + signal * x->dims[1] + frame * hop, window,
                              bins, out);
            out[1] = (float)tz_real_bin_imaginary(out[0]);
            if (s->length % 2 == 0)
                out[s->length + 1] = (float)tz_real_bin_imaginary(out[s->length]);
        }
    }
}

static tazza_status run(const tz_step *step) {
    const tz_data *y = step->call.out[0];
    tz_split(step->host, y->dims[0] * tz_ceil_div(y->dims[1], tz_kernels_of(step)->lanes),
             ((const stft *)step->state)->length * 60, transform_frames, step);
    return TAZZA_OK;
}

tz_workload tz_prepare_stft(tz_arena *arena, const tz_host *host, const tz_node *node) {
    (void)host;
    static const tz_kernel kernel = {"stft", plan, run};
    stft *s = TZ_NEW(arena, stft, 1);
    s->length = frame_length(node);
    s->roots = TZ_NEW(arena, float, 2 * s->length);
    s->exact_roots = TZ_NEW(arena, double, 2 * s->length);
    for (int64_t i = 0; i < s->length; i++) {
        const double angle = 2 * M_PI * (double)i / (double)s->length;
        s->exact_roots[2 * i] = 4 * i % (2 * s->length) == s->length ? 0 : cos(angle);
        s->exact_roots[2 * i + 1] = 2 * i % s->length ? -sin(angle) : 0;
    }
    for (int64_t i = 0; i < 2 * s->length; i++) s->roots[i] = (float)s->exact_roots[i];
    return (tz_workload){.kernel = &kernel, .state = s};
}
