/* tazza ops: the operators' manual, from their descriptors. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"
#include "graph/schema.h"
#include "ops/ops.h"

enum { WIDTH = 96, HANGING = 6 };

typedef TZ_LIST(const tz_op *) op_list;

/* "FusedConv" of "com.microsoft.FusedConv" */
static const char *short_name(const tz_op *op) {
    const char *dot = strrchr(op->name, '.');
    return dot ? dot + 1 : op->name;
}

static size_t domain_size(const tz_op *op) { return (size_t)(short_name(op) - op->name); }

static int compare_domains(const tz_op *a, const tz_op *b) {
    size_t a_size = domain_size(a), b_size = domain_size(b);
    int order = strncmp(a->name, b->name, a_size < b_size ? a_size : b_size);
    return order ? order : (a_size > b_size) - (a_size < b_size);
}

static int by_domain_and_name(const void *first, const void *second) {
    const tz_op *a = *(const tz_op *const *)first, *b = *(const tz_op *const *)second;
    int order = compare_domains(a, b);
    return order ? order : strcasecmp(a->name, b->name);
}

static op_list sorted_ops(tz_arena *arena) {
    op_list ops = {0};
    for (const tz_op *op; (op = tz_op_at(ops.count));) TZ_PUSH(arena, ops, op);
    if (ops.count) qsort((void *)ops.items, ops.count, sizeof(const tz_op *), by_domain_and_name);
    return ops;
}

static const char *manual_entry(tz_arena *arena, const tz_op *op) {
    tz_text text = {.arena = arena};
    tz_op_describe(&text, op);
    return text.data;
}

/* Breaks long lines at spaces, and indents the rest of an indented line further. */
static void print_wrapped(const char *text) {
    for (int indent = 0; *text;) {
        int size = (int)strcspn(text, "\n"), cut = size;
        if (indent + size > WIDTH) {
            const char *space = memrchr(text, ' ', (size_t)(WIDTH - indent) + 1);
            if (space && space > text) cut = (int)(space - text);
        }
        printf("%*s%.*s\n", indent, "", cut, text);
        indent = cut < size && (indent || *text == ' ') ? HANGING : 0;
        text += cut + (text[cut] != '\0');
    }
}

/* The first sentence, or those of its words that fit. */
static void print_opening(const char *doc, int room) {
    int size = (int)strcspn(doc, "\n");
    const char *stop = memmem(doc, (size_t)size, ". ", 2);
    if (stop) size = (int)(stop - doc) + 1;
    const char *cut = size > room ? memrchr(doc, ' ', (size_t)tz_max(room - 3, 0)) : NULL;
    printf("%.*s%s\n", cut ? (int)(cut - doc) : size, doc, cut ? " ..." : "");
}

static void print_list(const op_list *ops) {
    int width = 0;
    for (size_t i = 0; i < ops->count; i++) {
        if (i == 0 || compare_domains(ops->items[i - 1], ops->items[i])) {
            width = 0;
            for (size_t j = i; j < ops->count && !compare_domains(ops->items[i], ops->items[j]);)
                width = (int)tz_max(width, (int64_t)strlen(ops->items[j++]->name));
        }
        printf("%-*s  ", width, ops->items[i]->name);
        print_opening(ops->items[i]->doc ? ops->items[i]->doc : "", WIDTH - width - 2);
    }
}

static void print_link(const tz_op *op) {
    printf("[%s](#", short_name(op));
    for (const char *c = op->name; *c; c++)
        if (*c != '.') putchar(tolower((unsigned char)*c));
    puts(")");
}

static void print_markdown(tz_arena *arena, const op_list *ops) {
    printf("# Operators\n\n"
           "The %zu operators of Tazza's one operator set. They follow ONNX's newest opset; older\n"
           "ones are upgraded as a model is read. `tazza ops NAME` prints one entry.\n\n"
           "This page is generated from the operators' descriptors:\n\n"
           "    build/tazza ops --markdown > docs/operators.md\n",
           ops->count);
    for (size_t i = 0; i < ops->count; i++) {
        const tz_op *op = ops->items[i];
        int size = (int)domain_size(op);
        if (i == 0 || compare_domains(ops->items[i - 1], op))
            printf("\n**%.*s:**\n", size ? size - 1 : 4, size ? op->name : "ONNX");
        print_link(op);
    }
    for (size_t i = 0; i < ops->count; i++) {
        printf("\n## %s\n\n```text\n", ops->items[i]->name);
        print_wrapped(manual_entry(arena, ops->items[i]));
        puts("```");
    }
}

/* Letter case does not matter, nor does the domain unless the name is in the default one too. */
static tazza_status find_op(const op_list *ops, const char *name, const tz_op **out,
                            tazza_error *err) {
    cli_guess guess = {.word = name};
    tz_label relatives = {0};
    for (size_t i = 0; i < ops->count; i++) {
        *out = ops->items[i];
        if (!strcasecmp((*out)->name, name) || !strcasecmp(short_name(*out), name)) return TAZZA_OK;
        cli_guess_offer(&guess, (*out)->name);
        cli_guess_offer(&guess, short_name(*out));
        if (strlen(name) >= 3 && strcasestr((*out)->name, name))
            tz_label_add(&relatives, "%s%s", relatives.text[0] ? ", " : "", (*out)->name);
    }
    tz_fail(err, TAZZA_UNSUPPORTED, "there is no operator \"%s\"", name);
    if (relatives.text[0])
        tz_explain(err, "; names that hold it: %s", relatives.text);
    else
        tz_explain(err, "%s", guess.best ? cli_show_guess(&guess).text : "; `tazza ops` lists all");
    return TAZZA_UNSUPPORTED;
}

static tazza_status describe_ops(cli_call *call) {
    op_list ops = sorted_ops(call->arena);
    bool markdown = cli_value(call, "--markdown");
    if (call->operands.count == 0) {
        if (markdown)
            print_markdown(call->arena, &ops);
        else
            print_list(&ops);
        return TAZZA_OK;
    }
    if (markdown) return cli_wrong_usage(call, "--markdown prints every operator; give no NAME");
    const tz_op *op;
    TZ_TRY(find_op(&ops, call->operands.items[0], &op, call->err));
    printf("%s\n\n", op->name);
    print_wrapped(manual_entry(call->arena, op));
    return TAZZA_OK;
}

const cli_command cli_ops_command = {
    .name = "ops",
    .usage = "[NAME]",
    .summary = "List the operators, or describe one.",
    .examples = "tazza ops\n"
                "tazza ops Conv\n"
                "tazza ops com.microsoft.FusedConv\n",
    .flags =
        (const cli_flag[]){{"--markdown", NULL, "print the whole reference as a page", 0}, {0}},
    .max_operands = 1,
    .main = describe_ops,
};
