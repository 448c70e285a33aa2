/* tazza man: the commands' tables as a manual page. */
#include <string.h>

#include "help.h"

/* So that roff takes none of it for a request, and leaves what is typed in a shell as it is. */
static void print_text(const char *text) {
    for (const char *c = text; *c; c++) {
        const bool starts_line = c == text || c[-1] == '\n';
        if (starts_line && *c == '.') fputs("\\&", stdout);
        if (starts_line && *c == '\n') fputs(".PP", stdout);
        switch (*c) {
        case '\\': fputs("\\e", stdout); break;
        case '-': fputs("\\-", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '`': fputs("\\(ga", stdout); break;
        default: putchar(*c);
        }
    }
}

static void print_in(char font, const char *text) {
    printf("\\f%c", font);
    print_text(text);
    fputs("\\fR", stdout);
}

static void print_flags(const cli_flag *flags) {
    for (const cli_flag *flag = flags; flag && flag->name; flag++) {
        puts(".TP");
        if (flag->letter) printf("\\fB\\-%c\\fR, ", flag->letter);
        print_in('B', flag->name);
        if (flag->value) putchar(' '), print_in('I', flag->value);
        putchar('\n');
        print_text(flag->help);
        putchar('\n');
    }
}

static void print_usage(const cli_command *command) {
    printf("\\fBtazza %s\\fR%s", command->name, *command->usage ? " " : "");
    print_text(command->usage);
    putchar('\n');
}

static void print_command(const cli_command *command) {
    printf(".SS \"tazza %s\"\n", command->name);
    print_text(command->summary);
    putchar('\n');
    if (command->details) print_text(command->details);
    print_flags(command->flags);
    puts(".PP\nExamples:\n.RS 4\n.EX");
    print_text(command->examples);
    puts(".EE\n.RE");
}

static tazza_status print_page(cli_call *call) {
    (void)call;
    printf(".TH TAZZA 1 \"\" \"Tazza %s\"\n.nh\n.ad l\n"
           ".SH NAME\ntazza \\- run, inspect, time, convert and train neural networks\n"
           ".SH SYNOPSIS\n",
           tazza_version());
    for (const cli_command *const *command = cli_commands; *command; command++) {
        print_usage(*command);
        puts(".br");
    }
    puts("\\fBtazza \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.SH DESCRIPTION");
    print_text(cli_description);
    print_text("A file's format is found from its content.\n"
               "Results go to standard output; errors, notes and progress go to standard error.\n\n"
               "Flags come anywhere after the command, as --flag value or --flag=value,\n"
               "and -- ends them.\n");
    puts(".SH COMMANDS");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    puts(".SH OPTIONS\nEvery command that reads a model takes these:");
    print_flags(cli_model_flags);
    puts(".PP\nAnd every command takes this:");
    print_flags(cli_help_flags);
    puts(".SH \"EXIT STATUS\"");
    print_text(cli_exit_statuses);
    puts(".SH \"SEE ALSO\"\nThe whole manual is in the folder \\fIdocs\\fR of Tazza's sources.");
    return TAZZA_OK;
}

const cli_command cli_man_command = {
    .name = "man",
    .usage = "",
    .summary = "Print the manual page, for man to read.",
    .examples = "tazza man | man -l -\n",
    .main = print_page,
};
