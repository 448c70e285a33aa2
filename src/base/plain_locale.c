#include "base/plain_locale.h"

static void free_locale(void *slot) {
    if (*(locale_t *)slot) freelocale(*(locale_t *)slot);
}

locale_t tz_plain_locale(tz_arena *arena) {
    locale_t *slot = TZ_NEW(arena, locale_t, 1);
    tz_arena_defer(arena, free_locale, (void *)slot);
    *slot = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!*slot) tz_out_of_memory(sizeof(locale_t));
    return *slot;
}
