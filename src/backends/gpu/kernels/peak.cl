/* Finds the peak of each line, and then its place, a softmax, or the logarithm of one. */
real peak = IDENTITY;
EACH(j) {
    real x;
    READ(x, own_line, j);
    peak = COMBINE(peak, x);
}
SHARE(shares, peak, COMBINE);

#ifdef FINDS_PLACE
LOCAL u32 places[THREADS];
u32 nearest = ~0u; /* from the start, or with `last` from the end */
EACH(j) {
    real x;
    READ(x, own_line, j);
    const u32 distance = last ? extent - 1 - j : j;
    if ((x == peak || x != x) && distance < nearest) nearest = distance;
}
SHARE(places, nearest, LEAST);
if (leads) STORE(own_line, last ? extent - 1 - nearest : nearest);
#elif defined(WEIGHT)
real sum = 0;
EACH(j) {
    real x;
    READ(x, own_line, j);
    sum += exp(x - peak);
}
SHARE(shares, sum, SUM);
EACH(j) {
    real x;
    READ(x, own_line, j);
    STORE(AT(own_line, j), WEIGHT(x - peak, sum));
}
#else
/* The peak's 1 stays out of the sum, where it would swallow the small terms. */
real others = 0, peaks = 0;
EACH(j) {
    real x;
    READ(x, own_line, j);
    if (x - peak == 0)
        peaks += 1;
    else
        others += exp(x - peak);
}
SHARE(shares, others, SUM);
SHARE(shares, peaks, SUM);
const real shift = log1p(others + (peaks - 1));
#ifdef REDUCES
if (leads) STORE(own_line, isfinite(peak) ? peak + shift : peak);
#else
EACH(j) {
    real x;
    READ(x, own_line, j);
    STORE(AT(own_line, j), x - peak - shift);
}
#endif
#endif
