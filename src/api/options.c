#include "api/options.h"

#include <string.h>
#include <strings.h>

#include "base/budget.h"
#include "base/pool.h"

enum { FIRST_SIZE = offsetof(tazza_options, skip_optimization) + sizeof(int32_t), MAX_SIZE = 4096 };

const char *tazza_version(void) { return TAZZA_VERSION; }

tazza_status tz_copy_known_fields(const void *given, const char *type, size_t least, void *out,
                                  size_t known, tazza_error *err) {
    const size_t size = *(const size_t *)given;
    if (size < least || size > MAX_SIZE)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the field `size` is %zu; set it to sizeof(%s)",
                       size, type);
    for (size_t i = known; i < size; i++)
        if (((const char *)given)[i])
            return tz_fail(err, TAZZA_UNSUPPORTED, "an option is set that Tazza %s does not have",
                           TAZZA_VERSION);
    memcpy(out, given, size < known ? size : known);
    return TAZZA_OK;
}

static tazza_status resolve(const tazza_options *given, tazza_options *out, tazza_error *err) {
    *out = (tazza_options){0};
    if (given)
        TZ_TRY(tz_copy_known_fields(given, "tazza_options", FIRST_SIZE, out, sizeof *out, err));
    out->size = sizeof *out;
    if (!out->allocator) out->allocator = &tz_system_allocator;
    if (!out->precision) out->precision = "f32";
    if (!out->plan_cache_size) out->plan_cache_size = 16;
    if (!out->allocator->allocate || !out->allocator->release)
        return tz_fail(err, TAZZA_BAD_ARGUMENT, "the allocator needs both allocate and release");
    if (out->threads < 0 || out->threads > TZ_MAX_THREADS)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "threads is %d; expected 1 to %d, or 0 for the default", out->threads,
                       TZ_MAX_THREADS);
    if (out->plan_cache_size < 0)
        return tz_fail(err, TAZZA_BAD_ARGUMENT,
                       "plan_cache_size is %d; expected 1 or more, or 0 for the default",
                       out->plan_cache_size);
    if (strcasecmp(out->precision, "f32") != 0 && strcasecmp(out->precision, "bf16") != 0)
        return tz_fail(err, TAZZA_UNSUPPORTED,
                       "precision \"%s\" is not available; expected \"f32\" or \"bf16\"",
                       out->precision);
    return TAZZA_OK;
}

tazza_status tz_create_with_options(const tazza_options *given, const tazza_allocator *kin,
                                    tazza_options *out, tazza_status (*create)(void *argument),
                                    void *argument, tazza_error *err) {
    TZ_TRY(resolve(given, out, err));
    tazza_allocator allocator = *out->allocator;
    TZ_TRY(tz_budget_open(&allocator, out->memory_limit, kin, err));
    out->allocator = &allocator;
    const tazza_status status = tz_guard(create, argument, err);
    out->allocator = NULL;
    tz_budget_close(&allocator);
    return status;
}
