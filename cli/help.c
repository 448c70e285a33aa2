#include "help.h"

#include <string.h>

enum { FLAG_WIDTH = 22 };

const char cli_description[] =
    "Tazza runs and trains neural networks, from ONNX, Caffe2, TFLite and MindIR files.\n";
const char cli_exit_statuses[] =
    "The exit status is 0 on success, 1 when a model, an input or a check is refused,\n"
    "and 2 for wrong usage.\n";

void cli_print_overview(FILE *stream) {
    fprintf(stream, "%s\nUsage: tazza COMMAND [ARGUMENT]...\n\nCommands:\n", cli_description);
    for (const cli_command *const *command = cli_commands; *command; command++)
        fprintf(stream, "  %-11s %s\n", (*command)->name, (*command)->summary);
    fprintf(stream,
            "\n`tazza COMMAND --help` shows flags and examples; `tazza --version` the version.\n%s",
            cli_exit_statuses);
}

static void print_flag(const cli_flag *flag) {
    tz_label label = {0};
    if (flag->letter) tz_label_add(&label, "-%c, ", flag->letter);
    tz_label_add(&label, "%s", flag->name);
    if (flag->value) tz_label_add(&label, " %s", flag->value);
    const bool fits = strlen(label.text) <= FLAG_WIDTH;
    if (!fits) printf("  %s\n", label.text);
    printf("  %-*s %s\n", FLAG_WIDTH, fits ? label.text : "", flag->help);
}

void cli_print_help(const cli_command *command) {
    printf("Usage: %s\n\n%s\n", cli_show_usage(command).text, command->summary);
    if (command->details) printf("\n%s", command->details);
    puts("\nFlags:");
    for (size_t i = 0; cli_flag_at(command, i); i++) print_flag(cli_flag_at(command, i));
    puts("\nExamples:");
    for (const char *line = command->examples; *line;) {
        size_t size = strcspn(line, "\n");
        printf("  %.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
}

tz_label cli_show_usage(const cli_command *command) {
    tz_label label = {0};
    tz_label_add(&label, "tazza %s%s%s", command->name, *command->usage ? " " : "", command->usage);
    return label;
}
