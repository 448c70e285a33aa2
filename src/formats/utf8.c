#include "formats/utf8.h"

/* The bytes of a character; 0 for a surrogate, or past the last. */
static size_t length_of(uint32_t code) {
    if (code > 0x10ffff || (code >= 0xd800 && code < 0xe000)) return 0;
    return code < 0x80 ? 1 : code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
}

size_t tz_utf8_decode(const char *text, size_t size, uint32_t *code) {
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (*code < 0x80) return 1;
    size_t length = *code >= 0xf0 ? 4 : *code >= 0xe0 ? 3 : 2;
    if (*code < 0xc0 || *code > 0xf7 || length > size) return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80) return 0;
        *code = *code << 6 | (bytes[i] & 0x3fU);
    }
    return length_of(*code) == length ? length : 0;
}

size_t tz_utf8_encode(uint32_t code, char *text) {
    size_t length = length_of(code);
    if (!length) return 0;
    for (size_t i = length - 1; i > 0; i--, code >>= 6) text[i] = (char)(0x80 | (code & 0x3f));
    text[0] = (char)(length == 1 ? code : code | 0xf00U >> length);
    return length;
}
