/* Finds the peak of each line, and then its place, or the sum of exponentials below it. */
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
#else
real sum = 0;
EACH(j) {
    real x;
    READ(x, own_line, j);
    sum += exp(x - peak);
}
SHARE(shares, sum, SUM);
#ifdef REDUCES
if (leads) STORE(own_line, isfinite(peak) ? peak + log(sum) : peak);
#else
EACH(j) {
    real x;
    READ(x, own_line, j);
    STORE(AT(own_line, j), RESULT(x - peak, sum));
}
#endif
#endif
