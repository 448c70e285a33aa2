/* Text that goes either to a growing tz_text or to a tz_label of fixed size. */
#ifndef TZ_ABSTRACT_PRINTER_H
#define TZ_ABSTRACT_PRINTER_H

#include "abstract/dim.h"

typedef struct tz_printer {
    tz_text *text;
    tz_label *label;
} tz_printer;

#define TZ_PRINT(to, ...) \
    ((to).text ? tz_text_add((to).text, __VA_ARGS__) : tz_label_add((to).label, __VA_ARGS__))

void tz_put(tz_printer to, const char *text);
void tz_put_dim(tz_printer to, tz_dim d);

#endif
