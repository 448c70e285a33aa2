#include "compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static tz_label show_position(const tz_data *tensor, int64_t index) {
    tz_label label = {0};
    tz_label_add(&label, "[");
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t stride = tz_dims_product(tensor->dims, axis + 1, tensor->rank);
        tz_label_add(&label, "%s%" PRId64, axis ? "," : "", index / stride % tensor->dims[axis]);
    }
    tz_label_add(&label, "]");
    return label;
}

/* The real numbers in a tensor of real or of complex numbers. */
static tz_data reals_of(const tz_data *tensor) {
    tz_data reals = *tensor;
    if (tz_dtype(tensor->dtype)->class_ != TZ_CLASS_COMPLEX) return reals;
    reals.dtype = tensor->dtype == TAZZA_COMPLEX64 ? TAZZA_FLOAT32 : TAZZA_FLOAT64;
    reals.count *= 2;
    return reals;
}

static bool is_inexact(tazza_dtype dtype) {
    return tz_is_float(dtype) || tz_dtype(dtype)->class_ == TZ_CLASS_COMPLEX;
}

static double largest_finite(const tz_data *tensor) {
    tz_data reals = reals_of(tensor);
    double largest = 0;
    for (int64_t i = 0; i < reals.count; i++) {
        double magnitude = fabs(tz_get_f64(&reals, i));
        if (isfinite(magnitude)) largest = fmax(largest, magnitude);
    }
    return largest;
}

static double real_error(double a, double b) {
    if (a == b || (isnan(a) && isnan(b))) return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

/* Zero only for equal elements; never NaN. */
static double element_error(const tz_data *a, int64_t i, const tz_data *b, int64_t j) {
    if (a->dtype == TAZZA_STRING) {
        tazza_string s = tz_strings(a)[i], t = tz_strings(b)[j];
        return s.size != t.size || (s.size > 0 && memcmp(s.data, t.data, s.size) != 0);
    }
    if (tz_is_float(a->dtype)) return real_error(tz_get_f64(a, i), tz_get_f64(b, j));
    if (is_inexact(a->dtype)) {
        tz_data x = reals_of(a), y = reals_of(b);
        return hypot(real_error(tz_get_f64(&x, 2 * i), tz_get_f64(&y, 2 * j)),
                     real_error(tz_get_f64(&x, 2 * i + 1), tz_get_f64(&y, 2 * j + 1)));
    }
    if (tz_get_i64(a, i) == tz_get_i64(b, j)) return 0;
    return fmax(1, fabs(tz_get_f64(a, i) - tz_get_f64(b, j)));
}

/* Where `keys` holds what `wanted` has at `index`; -1 if nowhere. */
static int64_t find_key(const tz_data *keys, const tz_data *wanted, int64_t index) {
    for (int64_t step = 0; step < keys->count; step++) {
        int64_t at = (index + step) % keys->count;
        if (element_error(keys, at, wanted, index) == 0) return at;
    }
    return -1;
}

static tazza_status compare_forms(const tz_data *found, const tz_data *expected, tazza_error *err) {
    bool same = found->kind == expected->kind;
    if (same && found->kind == TAZZA_TENSOR)
        same = found->dtype == expected->dtype && tz_same_shape(found, expected);
    if (!same)
        return tz_fail(err, TAZZA_BAD_DATA, "found %s, expected %s", tz_show_data(found).text,
                       tz_show_data(expected).text);
    if (found->kind == TAZZA_LIST && found->count != expected->count)
        return tz_fail(err, TAZZA_BAD_DATA, "found %" PRId64 " items, expected %" PRId64,
                       found->count, expected->count);
    return TAZZA_OK;
}

/* `keys` is NULL, or for the values of two maps, their keys: found, then expected. */
static tazza_status compare_elements(cli_comparison *comparison, const tz_data *found,
                                     const tz_data *expected, const tz_data *const *keys,
                                     tazza_error *err) {
    const bool loose = is_inexact(expected->dtype) ||
                       (comparison->loose_integers && tz_is_integer(expected->dtype));
    double scale = loose ? largest_finite(expected) : 0;
    double allowed = comparison->tolerance * scale, worst = 0;
    int64_t wrong = 0, worst_found = 0, worst_expected = 0;
    for (int64_t i = 0; i < expected->count; i++) {
        int64_t at = keys ? find_key(keys[0], keys[1], i) : i;
        if (at < 0)
            return tz_fail(err, TAZZA_BAD_DATA, "the expected key %s is missing",
                           cli_show_element(keys[1], i).text);
        double error = element_error(found, at, expected, i);
        wrong += error > allowed;
        if (error <= worst) continue;
        worst = error;
        worst_found = at;
        worst_expected = i;
    }
    if (scale > 0) comparison->worst = fmax(comparison->worst, worst / scale);
    if (!wrong) return TAZZA_OK;
    tz_label place =
        keys ? cli_show_element(keys[1], worst_expected) : show_position(expected, worst_expected);
    tz_fail(err, TAZZA_BAD_DATA,
            "%" PRId64 " of %" PRId64 " elements differ; the worst is at %s: found %s, expected %s",
            wrong, expected->count, place.text, cli_show_element(found, worst_found).text,
            cli_show_element(expected, worst_expected).text);
    if (loose && isfinite(worst)) tz_explain(err, " (error %.3g, allowed %.3g)", worst, allowed);
    return TAZZA_BAD_DATA;
}

/* The readers and the engine limit how deep containers nest. */
tazza_status cli_compare(cli_comparison *comparison, const tz_data *found, const tz_data *expected,
                         tazza_error *err) {
    TZ_TRY(compare_forms(found, expected, err));
    if (found->kind == TAZZA_TENSOR)
        return compare_elements(comparison, found, expected, NULL, err);
    if (found->kind == TAZZA_NONE) return TAZZA_OK;
    const tz_data *a = tz_items(found), *b = tz_items(expected);
    if (found->kind == TAZZA_MAP && a[1].kind == TAZZA_TENSOR) {
        TZ_TRY(tz_blame(err, compare_forms(&a[0], &b[0], err), "keys"));
        TZ_TRY(tz_blame(err, compare_forms(&a[1], &b[1], err), "values"));
        if (a[1].count == a[0].count)
            return compare_elements(comparison, &a[1], &b[1], (const tz_data *[]){a, b}, err);
    }
    for (int64_t i = 0; i < found->count; i++)
        TZ_TRY(tz_blame(err, cli_compare(comparison, &a[i], &b[i], err), "item %" PRId64, i));
    return TAZZA_OK;
}
