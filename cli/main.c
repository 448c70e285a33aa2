/* Choosing the command, and the exit status. */
#include <errno.h>
#include <string.h>

#include "files.h"
#include "help.h"
#include "signals.h"

enum { EXIT_REFUSED = 1, EXIT_USAGE = 2 };

#define ADDRESS(name) &cli_##name##_command,
const cli_command *const cli_commands[] = {CLI_COMMANDS(ADDRESS) NULL};

typedef struct program {
    int count;
    char **words;
    cli_call call;
} program;

static tazza_status find_command(cli_call *call, const char *name) {
    cli_guess guess = {.word = name};
    for (const cli_command *const *command = cli_commands; *command; command++) {
        if (!strcmp((*command)->name, name)) {
            call->command = *command;
            return TAZZA_OK;
        }
        cli_guess_offer(&guess, (*command)->name);
    }
    cli_guess_offer(&guess, "--help");
    cli_guess_offer(&guess, "--version");
    if (!guess.best && cli_exists(name))
        return cli_wrong_usage(call, "expected a command, as in tazza inspect %s", name);
    if (name[0] == '-' && !guess.best)
        return cli_wrong_usage(call, "expected a command before %s", name);
    return cli_wrong_usage(call, "unknown command \"%s\"%s", name, cli_show_guess(&guess).text);
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static tazza_status dispatch(void *argument) {
    program *p = argument;
    cli_call *call = &p->call;
    const char *first = p->words[0];
    if (!strcmp(first, "--version") || !strcmp(first, "-V")) {
        printf("tazza %s\n", tazza_version());
        return TAZZA_OK;
    }
    const bool help = asks_for_help(first);
    if (help && (p->count == 1 || asks_for_help(p->words[1]))) {
        cli_print_overview(stdout);
        return TAZZA_OK;
    }
    TZ_TRY(find_command(call, help ? p->words[1] : first));
    if (!help) TZ_TRY(cli_parse(call, p->count - 1, p->words + 1));
    if (!help && !cli_value(call, "--help")) return call->command->main(call);
    cli_print_help(call->command);
    return TAZZA_OK;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        cli_print_overview(stderr);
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
        fprintf(stderr, "Usage: %s\nSee `tazza %s --help`.\n", cli_show_usage(command).text,
                command->name);
    else
        fputs("See `tazza --help`.\n", stderr);
    return EXIT_USAGE;
}
