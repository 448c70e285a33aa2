#ifndef TZ_FORMATS_UTF8_H
#define TZ_FORMATS_UTF8_H

#include "base/status.h"

/* Reads the character at `text`, and returns its bytes: 0 if it is not valid. `size` is not 0. */
size_t tz_utf8_decode(const char *text, size_t size, uint32_t *code);
/* Writes up to four bytes, and returns how many: 0 if `code` is not a character. */
size_t tz_utf8_encode(uint32_t code, char *text);

#endif
