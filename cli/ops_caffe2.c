#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "ops_manual.h"

enum { NAME_WIDTH = 36 };

const tz_c2_schema *cli_caffe2_op(size_t index) {
    const tz_c2_family *family;
    for (size_t f = 0; (family = tz_c2_family_at(f)); index -= family->count, f++)
        if (index < family->count) return &family->schemas[index];
    return NULL;
}

void cli_print_caffe2_entry(tz_arena *arena, const tz_c2_schema *schema) {
    tz_text text = {.arena = arena};
    tz_c2_schema_describe(&text, schema);
    char *example = strstr(text.data, "\nExample\n");
    /* Code is not wrapped, so that it can be copied. */
    cli_print_wrapped(example ? tz_strndup(arena, text.data, (size_t)(example - text.data))
                              : text.data);
    fputs(example ? example : "", stdout);
}

void cli_print_caffe2_list(void) {
    const tz_c2_schema *schema;
    for (size_t i = 0; (schema = cli_caffe2_op(i)); i++) {
        int used = printf("caffe2.%-*s  ", NAME_WIDTH - 7, schema->name);
        cli_print_opening(schema->doc, CLI_WIDTH - used);
    }
}

void cli_print_caffe2_markdown(tz_arena *arena) {
    puts(
        "# Caffe2's operators\n\n"
        "What each takes and gives, under its own name; [caffe2.md](caffe2.md) is about whole "
        "nets.\n"
        "`tazza ops NAME` prints one entry. An example is Python with NumPy's names: a call of an\n"
        "operator runs it on the blobs of those names, and each other line feeds a blob or is "
        "true.\n\n"
        "\"Gradient\" lists what [`AddGradientOperators`](from-caffe2.md#training) may add: the "
        "first "
        "line\n"
        "whose operands exist and whose flag is set. `X_grad[indices]` is a sparse gradient.\n\n"
        "This page is generated from the operators' schemas:\n\n"
        "    build/tazza ops --caffe2 --markdown > docs/caffe2-operators.md");
    const tz_c2_family *family;
    for (size_t f = 0; (family = tz_c2_family_at(f)); f++) {
        if (!f || strcmp(family->title, tz_c2_family_at(f - 1)->title) != 0)
            printf("\n**%s:**\n", family->title);
        for (size_t i = 0; i < family->count; i++) {
            printf("[%s](#", family->schemas[i].name);
            for (const char *c = family->schemas[i].name; *c; c++)
                putchar(tolower((unsigned char)*c));
            puts(")");
        }
    }
    const tz_c2_schema *schema;
    for (size_t i = 0; (schema = cli_caffe2_op(i)); i++) {
        printf("\n## %s\n\n```text\n", schema->name);
        cli_print_caffe2_entry(arena, schema);
        puts("```");
    }
}
