/* Choosing the command, its help, and the exit status. */
#include <errno.h>
#include <string.h>

#include "cli.h"
#include "signals.h"

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

#define ADDRESS(name) &cli_##name##_command,
static const cli_command *const commands[] = {CLI_COMMANDS(ADDRESS)};

typedef struct program {
    int count;
    char **words;
    cli_call call;
} program;

static void print_overview(FILE *stream) {
    fputs("Tazza runs neural networks.\n\nUsage: tazza COMMAND [ARGUMENT]...\n\nCommands:\n",
          stream);
    for (size_t i = 0; i < TZ_COUNT(commands); i++)
        fprintf(stream, "  %-9s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n`tazza COMMAND --help` shows flags and examples; `tazza --version` the version.\n"
          "The exit status is 0 on success, 1 when a model, an input or a check is refused,\n"
          "and 2 for wrong usage.\n",
          stream);
}

static bool has_flag(const cli_flag *flags, const char *name) {
    for (const cli_flag *flag = flags; flag && flag->name; flag++)
        if (!strcmp(flag->name, name)) return true;
    return false;
}

/* `own` are the command's, which take the place of common ones. */
static void print_flags(const cli_flag *flags, const cli_flag *own) {
    for (const cli_flag *flag = flags; flag && flag->name; flag++) {
        if (has_flag(own, flag->name)) continue;
        tz_label label = {0};
        if (flag->letter) tz_label_add(&label, "-%c, ", flag->letter);
        tz_label_add(&label, "%s %s", flag->name, flag->value ? flag->value : "");
        printf("  %-22s %s\n", label.text, flag->help);
    }
}

static void print_help(const cli_command *command) {
    printf("Usage: tazza %s %s\n\n%s\n", command->name, command->usage, command->summary);
    if (command->details) printf("\n%s", command->details);
    puts("\nFlags:");
    print_flags(command->flags, NULL);
    if (command->reads_model) print_flags(cli_model_flags, command->flags);
    print_flags(cli_help_flags, NULL);
    puts("\nExamples:");
    for (const char *line = command->examples; *line;) {
        size_t size = strcspn(line, "\n");
        printf("  %.*s\n", (int)size, line);
        line += size + (line[size] == '\n');
    }
}

static tazza_status find_command(cli_call *call, const char *name) {
    cli_guess guess = {.word = name};
    for (size_t i = 0; i < TZ_COUNT(commands); i++) {
        if (!strcmp(commands[i]->name, name)) {
            call->command = commands[i];
            return TAZZA_OK;
        }
        cli_guess_offer(&guess, commands[i]->name);
    }
    cli_guess_offer(&guess, "--help");
    cli_guess_offer(&guess, "--version");
    if (name[0] == '-' && !guess.best)
        return cli_wrong_usage(call, "expected a command before %s", name);
    return cli_wrong_usage(call, "unknown command \"%s\"%s", name, cli_show_guess(&guess).text);
}

static tazza_status dispatch(void *argument) {
    program *p = argument;
    cli_call *call = &p->call;
    const char *first = p->words[0];
    if (!strcmp(first, "--version") || !strcmp(first, "-V")) {
        printf("tazza %s\n", tazza_version());
        return TAZZA_OK;
    }
    bool help = !strcmp(first, "--help") || !strcmp(first, "-h") || !strcmp(first, "help");
    if (help && p->count == 1) {
        print_overview(stdout);
        return TAZZA_OK;
    }
    TZ_TRY(find_command(call, help ? p->words[1] : first));
    if (!help) TZ_TRY(cli_parse(call, p->count - 1, p->words + 1));
    if (!help && !cli_value(call, "--help")) return call->command->main(call);
    print_help(call->command);
    return TAZZA_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    cli_handle_signals();
    tazza_error err = {0};
    tz_arena arena = tz_arena_make(NULL);
    program p = {.count = argc - 1, .words = argv + 1, .call = {.arena = &arena, .err = &err}};
    tazza_status status = tz_guard(dispatch, &p, &err);
    tz_arena_release(&arena);
    if (!status && (fflush(stdout) || ferror(stdout)))
        status = tz_fail(&err, TAZZA_BAD_FILE, "cannot write the results: %s", strerror(errno));
    if (!status) return 0;

    cli_report(&err);
    if (!p.call.wrong_usage) return EXIT_REFUSED;
    const cli_command *command = p.call.command;
    if (command)
        fprintf(stderr, "Usage: tazza %s %s\nSee `tazza %s --help`.\n", command->name,
                command->usage, command->name);
    else
        fputs("See `tazza --help`.\n", stderr);
    return EXIT_USAGE;
}
