/* Each policy is a factor of base_lr, worked out from the iteration in float64. */
#include <math.h>
#include <string.h>

#include "formats/caffe2/formula.h"

/* Where a policy finds its arguments: those of a part of a composite one have a prefix. */
typedef struct policy {
    tz_c2_context *c;
    const char *prefix;
} policy;

static const char *prefixed(policy p, const char *name) {
    return tz_format(p.c->b->arena, "%s%s", p.prefix, name);
}

static policy within(policy p, const char *prefix) { return (policy){p.c, prefixed(p, prefix)}; }

static double real(policy p, const char *name, float fallback) {
    return tz_c2_float(p.c, prefixed(p, name), fallback);
}

static double whole(policy p, const char *name, int64_t fallback) {
    return (double)tz_c2_long(p.c, prefixed(p, name), fallback);
}

static double positive(policy p, const char *name, int64_t fallback) {
    const double value = whole(p, name, fallback);
    tz_c2_expect(p.c, value > 0, "argument \"%s\" must be given, and be positive",
                 prefixed(p, name));
    return value;
}

static tz_value *number(policy p, double value) {
    return tz_emit_scalar(p.c->b, TAZZA_FLOAT64, value);
}

/* slope * x + offset */
static tz_value *line(policy p, tz_value *x, double slope, double offset) {
    return tz_c2_with(p.c, "Add", tz_c2_with(p.c, "Mul", x, slope), offset);
}

static tz_value *power(policy p, double base, tz_value *exponent) {
    return tz_c2_binary(p.c, "Pow", number(p, base), exponent);
}

static tz_value *whole_periods(policy p, tz_value *t, double period) {
    return tz_c2_unary(p.c, "Floor", tz_c2_with(p.c, "Div", t, period));
}

static tz_value *until(policy p, tz_value *t, double end, tz_value *before, tz_value *after) {
    return tz_c2_where(p.c, tz_c2_with(p.c, "Less", t, end), before, after);
}

/* From `start` at 0 to 1 at `end`, and then `after`. */
static tz_value *ramp(policy p, tz_value *t, double start, double end, tz_value *after) {
    return until(p, t, end, line(p, t, (1 - start) / end, start), after);
}

/* ---- The policies ---- */

static tz_value *fixed(policy p, tz_value *t) {
    (void)t;
    return number(p, 1);
}

static tz_value *step(policy p, tz_value *t) {
    return power(p, real(p, "gamma", 0), whole_periods(p, t, positive(p, "stepsize", 0)));
}

static tz_value *exponential(policy p, tz_value *t) { return power(p, real(p, "gamma", 0), t); }

static tz_value *inverse(policy p, tz_value *t) {
    return tz_c2_with(p.c, "Pow", line(p, t, real(p, "gamma", 0), 1), -real(p, "power", 0));
}

static tz_value *polynomial(policy p, tz_value *t) {
    tz_value *done = tz_c2_with(p.c, "Div", t, positive(p, "max_iter", 0));
    return tz_c2_with(p.c, "Pow", line(p, done, -1, 1), real(p, "power", 0));
}

static tz_value *linear_warmup(policy p, tz_value *t) {
    return ramp(p, t, real(p, "start_multiplier", 0), whole(p, "num_iter", 0), number(p, 1));
}

static tz_value *constant_warmup(policy p, tz_value *t) {
    return until(p, t, whole(p, "num_iter", 0), number(p, real(p, "multiplier", 0.5F)),
                 number(p, 1));
}

static tz_value *piece_warmup(policy p, tz_value *t) {
    tz_value *later = until(p, t, whole(p, "n2", 0), number(p, real(p, "m2", 0.5F)),
                            number(p, real(p, "m3", 0.5F)));
    return until(p, t, whole(p, "n1", 0), number(p, real(p, "m1", 0.5F)), later);
}

static tz_value *gate(policy p, tz_value *t) {
    return until(p, t, whole(p, "num_iter", 0), number(p, real(p, "multiplier_1", 1)),
                 number(p, real(p, "multiplier_2", 1)));
}

static tz_value *alternate(policy p, tz_value *t) {
    const bool first = tz_c2_bool(p.c, prefixed(p, "active_first"), true);
    const double on = whole(p, "active_period", -1), off = whole(p, "inactive_period", -1);
    tz_c2_expect(p.c, on >= 0 && off >= 0 && on + off > 0,
                 "it needs active_period and inactive_period");
    tz_value *phase = tz_c2_with(p.c, "Mod fmod=1", t, on + off);
    return until(p, phase, first ? on : off, number(p, first), number(p, !first));
}

static tz_value *hill(policy p, tz_value *t) {
    const double top = whole(p, "num_iter", 0);
    tz_value *down =
        tz_c2_with(p.c, "Max", inverse(p, line(p, t, 1, -top)), real(p, "end_multiplier", 0));
    return ramp(p, t, real(p, "start_multiplier", 0), top, down);
}

static tz_value *slope(policy p, tz_value *t) {
    const double begin = whole(p, "num_iter_1", 0), end = whole(p, "num_iter_2", 0);
    const double high = real(p, "multiplier_1", 0), low = real(p, "multiplier_2", 0);
    tz_value *down = line(p, line(p, t, 1, -begin), (low - high) / (end - begin), high);
    return until(p, t, begin, number(p, high), tz_c2_with(p.c, "Max", down, low));
}

static tz_value *triangles(policy p, tz_value *t, float default_peak, double half) {
    const double gain = fabs(real(p, "max_lr", default_peak) / tz_c2_float(p.c, "base_lr", 1)) - 1;
    tz_value *phase = line(p, tz_c2_with(p.c, "Mod fmod=1", t, 2 * half), 1 / half, -1);
    tz_value *height = line(p, tz_c2_unary(p.c, "Abs", phase), -1, 1);
    tz_value *fading = power(p, real(p, "decay", 1), whole_periods(p, t, 2 * half));
    return line(p, tz_c2_binary(p.c, "Mul", height, fading), gain, 1);
}

static tz_value *cyclical(policy p, tz_value *t) {
    return triangles(p, t, 0.005F, positive(p, "stepsize", 0));
}

/* Each period is t_mult times as long as the one before. */
static tz_value *cosine(policy p, tz_value *t) {
    tz_c2_context *c = p.c;
    const double period = positive(p, "period", 50), growth = real(p, "t_mult", 1);
    const double low = real(p, "min_lr", 0.1F), high = real(p, "max_lr", 0.5F);
    tz_value *cycle = whole_periods(p, t, period);
    tz_value *start = line(p, cycle, period, 0), *length = number(p, period);
    if (growth != 1) {
        tz_value *grown = line(p, tz_c2_with(c, "Div", t, period), growth - 1, 1);
        cycle = whole_periods(p, tz_c2_unary(c, "Log", grown), log(growth));
        length = line(p, power(p, growth, cycle), period, 0);
        start = line(p, line(p, length, 1, -period), 1 / (growth - 1), 0);
    }
    tz_value *phase = tz_c2_binary(c, "Div", tz_c2_binary(c, "Sub", t, start), length);
    tz_value *wave = tz_c2_unary(c, "Cos", line(p, phase, M_PI, 0));
    return tz_c2_binary(c, "Mul", line(p, wave, (high - low) / 2, (high + low) / 2),
                        power(p, real(p, "lr_shrink", 0.99F), cycle));
}

typedef tz_value *schedule(policy p, tz_value *t);

/* A constant, a ramp, and then another schedule, which starts at its own 0. */
static tz_value *warm_up_to(policy p, tz_value *t, schedule *then, const char *prefix) {
    const double start = real(p, "start_warmup_multiplier", 0.1F);
    const double flat = whole(p, "constant_warmup_num_iter", 10000000);
    const double rising = whole(p, "linear_warmup_num_iter", 10000000);
    tz_value *after = then(within(p, prefix), line(p, t, 1, -flat - rising));
    return until(p, t, flat, number(p, start), ramp(p, line(p, t, 1, -flat), start, rising, after));
}

static tz_value *warm_fixed(policy p, tz_value *t) { return warm_up_to(p, t, fixed, ""); }

static tz_value *later_cycles(policy p, tz_value *t) {
    return triangles(p, t, 0.05F, positive(p, "step_size", 1000000));
}

static tz_value *warm_cyclical(policy p, tz_value *t) {
    return warm_up_to(p, t, later_cycles, "cyclical_");
}

static tz_value *warm_cosine(policy p, tz_value *t) { return warm_up_to(p, t, cosine, "cosine_"); }

static tz_value *factor_of(policy p, tz_value *t);

static tz_value *composite(policy p, tz_value *t) {
    int64_t count = 0;
    const int64_t *lengths = tz_c2_ints(p.c, "sub_policy_num_iters", &count);
    tz_c2_expect(p.c, !*p.prefix, "a composite policy cannot be part of another");
    tz_c2_expect(p.c, count > 0, "argument \"sub_policy_num_iters\" is missing");
    tz_value *result = t;
    double start = 1;
    for (int64_t i = 0; i < count; i++) {
        if (!tz_c2_expect(p.c, lengths[i] > 0, "sub_policy_num_iters must be positive")) break;
        const policy part = within(p, tz_format(p.c->b->arena, "sub_policy_%lld_", (long long)i));
        tz_value *factor = line(p, factor_of(part, t), real(part, "lr_scale", 1), 0);
        result = i ? until(p, t, start, result, factor) : factor;
        start += (double)lengths[i];
    }
    return result;
}

static tz_value *factor_of(policy p, tz_value *t) {
    static const struct {
        const char *name;
        schedule *emit;
    } policies[] = {
        {"fixed", fixed},
        {"step", step},
        {"exp", exponential},
        {"inv", inverse},
        {"poly", polynomial},
        {"linearWarmup", linear_warmup},
        {"constantWarmup", constant_warmup},
        {"pieceWarmup", piece_warmup},
        {"gate", gate},
        {"alter", alternate},
        {"hill", hill},
        {"slope", slope},
        {"cyclical", cyclical},
        {"cosine", cosine},
        {"constantThenLinearWarmup", warm_fixed},
        {"compositeCyclical", warm_cyclical},
        {"compositeCosine", warm_cosine},
        {"composite", composite},
    };
    tz_c2_needs(p.c, prefixed(p, "policy"));
    const char *name = tz_c2_string(p.c, prefixed(p, "policy"), "");
    for (size_t i = 0; i < TZ_COUNT(policies); i++)
        if (!strcmp(policies[i].name, name)) return policies[i].emit(p, t);
    tz_c2_expect(p.c, false, "there is no policy \"%s\"", name);
    return t;
}

static void learning_rate(tz_c2_context *c) {
    tz_c2_needs(c, "base_lr");
    tz_value *factor =
        factor_of((policy){c, ""}, tz_c2_cast(c, tz_c2_only_element(c, 0), TAZZA_FLOAT64));
    c->out[0] =
        tz_c2_cast(c, tz_c2_with(c, "Mul", factor, tz_c2_float(c, "base_lr", 0)), TAZZA_FLOAT32);
}

static const tz_c2_schema schemas[] = {
    {
        .name = "LearningRate",
        .signature = "(iter: int64) -> (lr: float32)",
        .doc = "base_lr times a factor that the policy works out from the iteration t.",
        .operands = "iter: one number\nlr: a scalar\n",
        .arguments =
            "base_lr: float: the rate at a factor of 1; negative for optimisers that add their "
            "step\n"
            "policy: string: one of those that the other arguments name, or fixed, whose factor is "
            "1\n"
            "gamma: float = 0: step is gamma ^ (t // stepsize), and exp is gamma ^ t\n"
            "power: float = 0: inv is (1 + gamma * t) ^ -power\n"
            "max_iter: int: poly is (1 - t / max_iter) ^ power\n"
            "stepsize: int: how long a step, or half a cycle, lasts\n"
            "num_iter: int = 0: when a warm-up ends, or a gate switches\n"
            "start_multiplier: float = 0: linearWarmup rises from this to 1\n"
            "end_multiplier: float = 0: hill is linearWarmup, then inv down to this\n"
            "multiplier: float = 0.5: constantWarmup is this, then 1\n"
            "multiplier_1: float: gate is this, then multiplier_2; both are 1 by default\n"
            "multiplier_2: float: slope falls to this from multiplier_1; both are 0 by default\n"
            "num_iter_1: int = 0: when slope starts to fall\n"
            "num_iter_2: int = 0: when it stops\n"
            "m1: float = 0.5: pieceWarmup is this until n1\n"
            "m2: float = 0.5: then this until n2\n"
            "m3: float = 0.5: then this\n"
            "n1: int = 0: see m1\n"
            "n2: int = 0: see m2\n"
            "active_period: int: alter is 1 for this long\n"
            "inactive_period: int: and 0 for this long, in turn\n"
            "active_first: bool = 1: whether it starts with 1\n"
            "max_lr: float: cyclical goes from base_lr to this (0.005) and back; cosine falls from "
            "this (0.5)\n"
            "decay: float = 1: each cycle is this much as high as the one before\n"
            "min_lr: float = 0.1: cosine falls to this, and starts again\n"
            "period: int = 50: how long its first fall lasts\n"
            "t_mult: float = 1: each lasts this much as long as the one before\n"
            "lr_shrink: float = 0.99: and is this much as high\n"
            "start_warmup_multiplier: float = 0.1: constantThenLinearWarmup stays at this, then "
            "rises to 1\n"
            "constant_warmup_num_iter: int = 10000000: how long it stays\n"
            "linear_warmup_num_iter: int = 10000000: how long it rises\n"
            "cyclical_max_lr: float = 0.05: compositeCyclical is that warm-up, then cyclical\n"
            "cyclical_step_size: int = 1000000: its stepsize; its decay is cyclical_decay\n"
            "cosine_period: int = 50: compositeCosine is that warm-up, then cosine, with cosine_ "
            "before each argument\n"
            "sub_policy_num_iters: ints: composite runs policies for this long each, from t = 1\n"
            "sub_policy_0_policy: string: the first of them; its other arguments have the same "
            "prefix\n"
            "sub_policy_0_lr_scale: float = 1: a further factor of it\n",
        .example = "count = int64([25])\n"
                   "lr = LearningRate(count, base_lr=-0.1, policy='step', stepsize=10, gamma=0.5)\n"
                   "lr == float32(-0.025)\n",
        .translate = learning_rate,
    },
};

TZ_C2_FAMILY(learning_rate, "Optimisers", schemas);
