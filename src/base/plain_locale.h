/* The C locale, for numbers in files: the program's own may write a comma for the point. */
#ifndef TZ_BASE_PLAIN_LOCALE_H
#define TZ_BASE_PLAIN_LOCALE_H

#include <locale.h>

#include "base/arena.h"

/* It is freed with the arena. */
locale_t tz_plain_locale(tz_arena *arena);

#endif
