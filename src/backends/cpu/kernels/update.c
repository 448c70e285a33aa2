/* The optimisers, each in one pass over a weight, its gradient and its moments. */
#include "backends/cpu/update.h"

#include <float.h>

#include "backends/cpu/kernels/vector.h"

/* float64 is for checking, and goes one element at a time. */
typedef double tz_vd __attribute__((vector_size(8)));

TZ_INLINE tz_vf load_float(const float *from, int64_t count) {
    return count < TZ_LANES ? tz_vload_first(from, count) : tz_vload(from);
}
TZ_INLINE void store_float(float *to, int64_t count, tz_vf v) {
    if (count < TZ_LANES)
        tz_vstore_first(to, count, v);
    else
        tz_vstore(to, v);
}
TZ_INLINE tz_vf root_float(tz_vf v) { return tz_vsqrt(v); }
TZ_INLINE tz_vf clamp_float(tz_vf v, float limit) {
    return tz_vmax(tz_vmin(v, tz_vsplat(limit)), tz_vsplat(-limit));
}
/* A moment whose gradient stays 0 would decay into subnormal numbers, which are slow, and stay. */
TZ_INLINE tz_vf flush_float(tz_vf v) {
    const float least = FLT_MIN * 1024;
    return (tz_vf)((tz_vi)v & ((v >= least) | (v <= -least)));
}

TZ_INLINE tz_vd load_double(const double *from, int64_t count) {
    return (void)count, (tz_vd){*from};
}
TZ_INLINE void store_double(double *to, int64_t count, tz_vd v) { (void)count, *to = v[0]; }
TZ_INLINE tz_vd root_double(tz_vd v) { return (tz_vd){sqrt(v[0])}; }
TZ_INLINE tz_vd clamp_double(tz_vd v, double limit) {
    return (tz_vd){fmax(fmin(v[0], limit), -limit)};
}
TZ_INLINE tz_vd flush_double(tz_vd v) { return v; }

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and statements
/* Runs `body` on whole vectors, for which `n` is a constant, and then on what is left. */
#define EACH_VECTOR(lanes, body)                                  \
    int64_t i = 0;                                                \
    for (const int64_t n = (lanes); i + n <= count; i += n) body; \
    for (const int64_t n = count - i; i < count; i += n) body

#define DEFINE_KERNELS(T, V, lanes)                                                             \
    static double sum_squares_##T(int64_t count, const void *values) {                          \
        V sums = {0};                                                                           \
        EACH_VECTOR(lanes, {                                                                    \
            const V x = load_##T((const T *)values + i, n);                                     \
            sums += x * x;                                                                      \
        })                                                                                      \
        double total = 0;                                                                       \
        for (int lane = 0; lane < (lanes); lane++) total += sums[lane];                         \
        return total;                                                                           \
    }                                                                                           \
                                                                                                \
    static void add_##T(int64_t count, const void *values, double share, bool starts,           \
                        void *sums) {                                                           \
        EACH_VECTOR(lanes, {                                                                    \
            const V part = load_##T((const T *)values + i, n) * (T)share;                       \
            store_##T((T *)sums + i, n, starts ? part : part + load_##T((T *)sums + i, n));     \
        })                                                                                      \
    }                                                                                           \
                                                                                                \
    static void update_##T(const tz_update *how, int64_t count, const void *gradients,          \
                           void *weights, void *const moments[2]) {                             \
        const tz_update_kind kind = how->kind;                                                  \
        const T scale = (T)how->scale, limit = (T)how->limit, decay = (T)how->decay;            \
        const T kept = (T)how->kept, rate = (T)how->rate, epsilon = (T)how->epsilon;            \
        const T beta1 = (T)how->betas[0], new1 = (T)(1 - how->betas[0]), boost = (T)how->boost; \
        const T beta2 = (T)how->betas[1], new2 = (T)(1 - how->betas[1]);                        \
        T *const first = moments[0], *const second = moments[1];                                \
        EACH_VECTOR(lanes, {                                                                    \
            const V w = load_##T((T *)weights + i, n);                                          \
            V g = clamp_##T(load_##T((const T *)gradients + i, n) * scale, limit) + decay * w;  \
            V m = kind == TZ_UPDATE_PLAIN ? g : load_##T(first + i, n);                         \
            if (kind == TZ_UPDATE_ADAM) {                                                       \
                const V v = load_##T(second + i, n) * beta2 + new2 * g * g;                     \
                store_##T(second + i, n, flush_##T(v));                                         \
                m += new1 * (g - m);                                                            \
                g = m / (root_##T(v) * boost + epsilon);                                        \
            } else if (kind == TZ_UPDATE_ADAGRAD) {                                             \
                m += g * g;                                                                     \
                g /= root_##T(m) + epsilon;                                                     \
            } else if (kind != TZ_UPDATE_PLAIN) {                                               \
                m = m * beta1 + g;                                                              \
                g = kind == TZ_UPDATE_NESTEROV ? g + beta1 * m : m;                             \
            }                                                                                   \
            if (kind != TZ_UPDATE_PLAIN) store_##T(first + i, n, flush_##T(m));                 \
            store_##T((T *)weights + i, n, w * kept - rate * g);                                \
        })                                                                                      \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_KERNELS(float, tz_vf, TZ_LANES)
DEFINE_KERNELS(double, tz_vd, 1)

const tz_update_kernels TZ_ISA(tz_update_kernels)[2] = {
    {sum_squares_float, add_float, update_float},
    {sum_squares_double, add_double, update_double},
};
