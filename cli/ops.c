/* tazza ops: the operators' manual, from their descriptors. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"
#include "formats/caffe2/gradient/gradient.h"
#include "formats/onnx/gradient.h"
#include "formats/onnx/upgrade.h"
#include "graph/gradient.h"
#include "graph/schema.h"
#include "ops/ops.h"
#include "ops_manual.h"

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

static const char *gradient_note(const tz_op *op) {
    if (op->gradient == tz_zero_gradient) return "Zero: its outputs count as constants.";
    if (op->gradient) return "Differentiable.";
    return op->expand ? "None of its own: it is differentiated as far as its parts allow."
                      : "Not differentiable.";
}

static const char *manual_entry(tz_arena *arena, const tz_op *op) {
    tz_text text = {.arena = arena};
    tz_op_describe(&text, op);
    tz_text_add(&text, "\nGradient\n  %s\n", gradient_note(op));
    return text.data;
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
        cli_print_opening(ops->items[i]->doc ? ops->items[i]->doc : "", CLI_WIDTH - width - 2);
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
        cli_print_wrapped(manual_entry(arena, ops->items[i]));
        puts("```");
    }
}

typedef struct search {
    cli_guess guess;
    tz_label relatives;
} search;

static bool is_named(search *s, const char *name, const char *short_name) {
    const char *wanted = s->guess.word;
    cli_guess_offer(&s->guess, name);
    cli_guess_offer(&s->guess, short_name);
    if (strlen(wanted) >= 3 && strcasestr(name, wanted))
        tz_label_add(&s->relatives, "%s%s", s->relatives.text[0] ? ", " : "", name);
    return !strcasecmp(name, wanted) || !strcasecmp(short_name, wanted);
}

/* Letter case does not matter, nor does the domain unless the name is in the default one too. An
 * operator of Caffe2's follows its namesake. */
static tazza_status print_named(cli_call *call, const op_list *ops, const char *name) {
    search s = {.guess.word = name};
    bool found = false;
    for (size_t i = 0; i < ops->count && !found; i++) {
        if (!(found = is_named(&s, ops->items[i]->name, short_name(ops->items[i])))) continue;
        printf("%s\n\n", ops->items[i]->name);
        cli_print_wrapped(manual_entry(call->arena, ops->items[i]));
    }
    const tz_c2_schema *schema;
    for (size_t i = 0, j = 0; (schema = cli_caffe2_op(i)) || (schema = tz_c2_gradient_at(j++));
         i++) {
        if (!is_named(&s, tz_format(call->arena, "caffe2.%s", schema->name), schema->name))
            continue;
        printf("%s%s (Caffe2)\n\n", found ? "\n" : "", schema->name);
        cli_print_caffe2_entry(call->arena, schema);
        return TAZZA_OK;
    }
    if (!found && (found = tz_find_upgrades(name) || !strcmp(name, tz_onnx_gradient.name)))
        printf("%s\n\nONNX files may use it. It is read as a constant or as other operators, which "
               "`tazza inspect` shows.\n",
               name);
    if (found) return TAZZA_OK;
    tz_fail(call->err, TAZZA_UNSUPPORTED, "there is no operator \"%s\"", name);
    if (s.relatives.text[0])
        tz_explain(call->err, "; names that hold it: %s", s.relatives.text);
    else
        tz_explain(call->err, "%s",
                   s.guess.best ? cli_show_guess(&s.guess).text : "; `tazza ops` lists all");
    return TAZZA_UNSUPPORTED;
}

static tazza_status describe_ops(cli_call *call) {
    bool markdown = cli_value(call, "--markdown"), caffe2 = cli_value(call, "--caffe2");
    op_list ops = caffe2 ? (op_list){0} : sorted_ops(call->arena);
    if (call->operands.count && markdown)
        return cli_wrong_usage(call, "--markdown prints every operator; give no NAME");
    if (call->operands.count) return print_named(call, &ops, call->operands.items[0]);
    if (markdown && caffe2) {
        cli_print_caffe2_markdown(call->arena);
    } else if (markdown) {
        print_markdown(call->arena, &ops);
    } else {
        print_list(&ops);
        cli_print_caffe2_list();
    }
    return TAZZA_OK;
}

const cli_command cli_ops_command = {
    .name = "ops",
    .usage = "[NAME]",
    .summary = "List the operators, or describe one.",
    .examples = "tazza ops\n"
                "tazza ops Conv\n"
                "tazza ops ConstantFill\n"
                "tazza ops com.microsoft.FusedConv\n",
    .flags = (const cli_flag[]){{"--caffe2", NULL, "only Caffe2's operators", 0},
                                {"--markdown", NULL, "print the whole reference as a page", 0},
                                {0}},
    .max_operands = 1,
    .main = describe_ops,
};
