/* tazza completion: the commands' tables as a script for a shell. */
#include <string.h>

#include "cli.h"

/* What may be typed for a flag's value or an operand, which follows from how the help spells it. */
typedef struct offer {
    enum { NOTHING, FILES, FOLDERS, WORDS } kind;
    const char *words; /* with spaces between */
} offer;

static offer offer_for(tz_arena *arena, const char *spelling) {
    char *first = tz_strndup(arena, spelling, strcspn(spelling, " "));
    if (cli_spells_choices(first)) {
        for (char *bar = first; (bar = strchr(bar, '|'));) *bar = ' ';
        return (offer){WORDS, first};
    }
    const bool is_file = strstr(first, "FILE") || strstr(first, "MODEL") || strstr(first, "OUT");
    return (offer){strstr(first, "DIR") ? FOLDERS : is_file ? FILES : NOTHING, ""};
}

/* With a backslash before each of `special`, for a place inside single quotes. */
static const char *quoted(tz_arena *arena, const char *text, const char *special,
                          const char *quote) {
    tz_text to = {.arena = arena};
    for (const char *c = text; *c; c++) {
        if (*c == '\'')
            tz_text_add(&to, "%s", quote);
        else
            tz_text_add(&to, "%s%c", strchr(special, *c) ? "\\" : "", *c);
    }
    return to.data;
}

/* ---- bash ---- */

static const char *bash_offer(tz_arena *arena, const char *spelling) {
    const offer o = offer_for(arena, spelling);
    return o.kind == FILES ? "FILES" : o.kind == FOLDERS ? "FOLDERS" : o.words;
}

static void print_bash_command(tz_arena *arena, const cli_command *command) {
    const cli_flag *flag;
    printf("    %s)\n        flags='", command->name);
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++)
        printf("%s%s", i ? " " : "", flag->name);
    puts("'\n        case $before in");
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
        if (!flag->value) continue;
        printf("        %s", flag->name);
        if (flag->letter) printf(" | -%c", flag->letter);
        printf(") offer='%s' ;;\n", bash_offer(arena, flag->value));
    }
    printf("        *) offer='%s' ;;\n        esac\n        ;;\n",
           bash_offer(arena, command->usage));
}

static void print_bash(tz_arena *arena) {
    puts("_tazza() {\n"
         "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD-1]}\n"
         "    local command=${COMP_WORDS[1]} flags= offer=\n"
         "    # An equals sign is a word of its own.\n"
         "    if [[ $word == = ]]; then\n"
         "        word=\n"
         "    elif [[ $before == = ]]; then\n"
         "        before=${COMP_WORDS[COMP_CWORD-2]}\n"
         "    fi\n"
         "    ((COMP_CWORD == 1)) && command=help\n"
         "    case $command in");
    fputs("    help) flags='--help --version' offer='", stdout);
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("help' ;;");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_bash_command(arena, *command);
    puts("    esac\n"
         "    [[ $word == -* ]] && offer=$flags\n"
         "    case $offer in\n"
         "    FILES) compopt -o default ;;\n"
         "    FOLDERS) compopt -o dirnames ;;\n"
         "    *) mapfile -t COMPREPLY < <(compgen -W \"$offer\" -- \"$word\") ;;\n"
         "    esac\n"
         "}\n"
         "complete -F _tazza tazza");
}

/* ---- zsh ---- */

static const char *zsh_text(tz_arena *arena, const char *text) {
    return quoted(arena, text, "\\[]:", "'\\''");
}

static const char *zsh_action(tz_arena *arena, const char *spelling) {
    const offer o = offer_for(arena, spelling);
    if (o.kind == WORDS) return tz_format(arena, "(%s)", o.words);
    return o.kind == FILES ? "_tazza_files" : o.kind == FOLDERS ? "_files -/" : " ";
}

static void print_zsh_flag(tz_arena *arena, const cli_flag *flag, const char *name) {
    printf("            '*%s%s[%s]", name, flag->value ? "=" : "", zsh_text(arena, flag->help));
    if (flag->value)
        printf("%s:%s:%s", cli_value_is_optional(flag) ? ":" : "", zsh_text(arena, flag->value),
               zsh_action(arena, flag->value));
    puts("' \\");
}

static void print_zsh(tz_arena *arena) {
    puts("#compdef tazza\n"
         "_tazza_files() {\n"
         "    compset -P '*='\n"
         "    _files\n"
         "}\n"
         "_tazza() {\n"
         "    local -a names=(");
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("        '%s:%s'\n", (*command)->name, zsh_text(arena, (*command)->summary));
    puts("    )\n"
         "    if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
         "        [[ $PREFIX == -* ]] && names=(--help --version)\n"
         "        _describe command names\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("    %s)\n        _arguments -S \\\n", (*command)->name);
        const cli_flag *flag;
        for (size_t i = 0; (flag = cli_flag_at(*command, i)); i++) {
            print_zsh_flag(arena, flag, flag->name);
            if (flag->letter) print_zsh_flag(arena, flag, tz_format(arena, "-%c", flag->letter));
        }
        printf("            '*:argument:%s'\n        ;;\n", zsh_action(arena, (*command)->usage));
    }
    puts("    esac\n"
         "}\n"
         "# This is either found on the fpath, or sourced.\n"
         "if [[ $funcstack[1] == _tazza ]]; then _tazza \"$@\"; else compdef _tazza tazza; fi");
}

/* ---- fish ---- */

static void end_fish_line(tz_arena *arena, const char *spelling, const char *description) {
    const offer o = offer_for(arena, spelling);
    if (o.kind == WORDS) printf(" -a '%s'", o.words);
    if (o.kind == FOLDERS) fputs(" -a '(__fish_complete_directories)'", stdout);
    fputs(o.kind == FILES ? " -F" : " -f", stdout);
    if (description) printf(" -d '%s'", quoted(arena, description, "\\", "\\'"));
    putchar('\n');
}

static void print_fish(tz_arena *arena) {
    puts("function __tazza_is\n"
         "    set -l words (commandline -opc) ''\n"
         "    contains -- $words[2] $argv\n"
         "end\n"
         "complete -c tazza -n \"__tazza_is ''\" -l help -f\n"
         "complete -c tazza -n \"__tazza_is ''\" -l version -f");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        const char *name = (*command)->name;
        printf("complete -c tazza -n \"__tazza_is '' help\" -a %s", name);
        end_fish_line(arena, "", (*command)->summary);
        printf("complete -c tazza -n '__tazza_is %s'", name);
        end_fish_line(arena, (*command)->usage, NULL);
        const cli_flag *flag;
        for (size_t i = 0; (flag = cli_flag_at(*command, i)); i++) {
            printf("complete -c tazza -n '__tazza_is %s' -l %s", name, flag->name + 2);
            if (flag->letter) printf(" -s %c", flag->letter);
            if (flag->value) fputs(" -r", stdout);
            end_fish_line(arena, flag->value ? flag->value : "", flag->help);
        }
    }
}

static tazza_status print_script(cli_call *call) {
    static void (*const printers[])(tz_arena * arena) = {print_bash, print_zsh, print_fish};
    int shell = 0;
    TZ_TRY(
        cli_find_choice(call, "completion", call->command->usage, call->operands.items[0], &shell));
    printers[shell](call->arena);
    return TAZZA_OK;
}

const cli_command cli_completion_command = {
    .name = "completion",
    .usage = "bash|zsh|fish",
    .summary = "Print a script with which a shell completes commands and flags.",
    .details =
        "Put the example for your shell in its start-up file; in that of zsh, after compinit.\n"
        "After `make install`, shells find these scripts by themselves.\n",
    .examples = "tazza completion fish | source\n"
                "eval \"$(tazza completion bash)\"\n"
                "eval \"$(tazza completion zsh)\"\n",
    .min_operands = 1,
    .max_operands = 1,
    .main = print_script,
};
