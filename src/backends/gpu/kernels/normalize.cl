/* Gives each line a mean of 0, if CENTRED, and a variance of 1; then scales and shifts it. */
real mean = 0, squares = 0;
#ifdef CENTRED
EACH(j) {
    real x;
    READ(x, own_line, j);
    mean += x;
}
SHARE(shares, mean, SUM);
mean /= (real)extent;
#endif
EACH(j) {
    real x;
    READ(x, own_line, j);
    squares += (x - mean) * (x - mean);
}
SHARE(shares, squares, SUM);
const real inverse = (real)1 / sqrt(squares / (real)extent + EPSILON);
EACH(j) {
    real x, scale, bias = 0;
    READ(x, own_line, j);
    SCALE(scale, AT(own_line, j));
#ifdef BIAS
    BIAS(bias, AT(own_line, j));
#endif
    STORE(AT(own_line, j), (x - mean) * inverse * scale + bias);
}
