/* Text into a buffer of fixed size. It allocates nothing, so messages can use it. */
#ifndef TZ_ABSTRACT_PRINTER_H
#define TZ_ABSTRACT_PRINTER_H

#include "abstract/dim.h"

typedef struct tz_printer {
    char *buffer;
    size_t capacity;
    size_t size; /* of the whole text, even if it does not fit */
} tz_printer;

void tz_put(tz_printer *to, const char *text);
void tz_print(tz_printer *to, const char *format, ...) TZ_PRINTF(2, 3);
void tz_put_dim(tz_printer *to, tz_dim d);

#endif
