#include "ops_manual.h"

#include <stdio.h>
#include <string.h>

#include "base/status.h"

enum { HANGING = 6 };

void cli_print_wrapped(const char *text) {
    for (int indent = 0; *text;) {
        int size = (int)strcspn(text, "\n"), cut = size;
        if (indent + size > CLI_WIDTH) {
            const char *space = memrchr(text, ' ', (size_t)(CLI_WIDTH - indent) + 1);
            if (space && space > text) cut = (int)(space - text);
        }
        printf("%*s%.*s\n", indent, "", cut, text);
        indent = cut < size && (indent || *text == ' ') ? HANGING : 0;
        text += cut + (text[cut] != '\0');
    }
}

void cli_print_opening(const char *doc, int room) {
    int size = (int)strcspn(doc, "\n");
    const char *stop = memmem(doc, (size_t)size, ". ", 2);
    if (stop) size = (int)(stop - doc) + 1;
    const char *cut = size > room ? memrchr(doc, ' ', (size_t)tz_max(room - 3, 0)) : NULL;
    printf("%.*s%s\n", cut ? (int)(cut - doc) : size, doc, cut ? " ..." : "");
}
