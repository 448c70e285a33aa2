/* The frame of the `tazza` command: what a command declares, and what it is given. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <stdio.h>

#include "tazza/abstract.h"
#include "tensor/data.h"

typedef struct cli_call cli_call;

/* Written `--name VALUE`, `--name=VALUE` or `-l VALUE`. The parser, the help, the manual page and
 * the shells' completions all come from these. */
typedef struct cli_flag {
    const char *name; /* with its dashes */
    /* As the help calls it, in brackets if optional; NULL for a switch. FILE and DIR stand for
     * paths, and "one|two" lists choices. */
    const char *value;
    const char *help;
    char letter; /* or 0 */
} cli_flag;

typedef struct cli_command {
    const char *name;
    const char *usage;   /* what follows the name: "MODEL [--json]" */
    const char *summary; /* one line */
    const char *details; /* lines that end in newlines, or NULL */
    const char *examples;
    const cli_flag *flags;          /* ends with {0}; or NULL */
    int min_operands, max_operands; /* INT_MAX for any number */
    bool reads_model;               /* so it takes the common flags, which fill `options` */
    /* Runs under tz_guard. On failure the frame prints `err`, unless its message is empty, and
     * exits with 1, or with 2 after cli_wrong_usage. */
    tazza_status (*main)(cli_call *call);
} cli_command;

/* In the order of the help. X(name) is the cli_command `cli_name_command`. */
// clang-format off
#define CLI_COMMANDS(X) \
    X(run)              \
    X(inspect)          \
    X(check)            \
    X(bench)            \
    X(convert)          \
    X(train)            \
    X(needs)            \
    X(ops)              \
    X(completion)       \
    X(man)
// clang-format on

#define CLI_DECLARE_COMMAND(name) extern const cli_command cli_##name##_command;
CLI_COMMANDS(CLI_DECLARE_COMMAND)
extern const cli_command *const cli_commands[]; /* ends with NULL */

typedef TZ_LIST(const char *) cli_names;

typedef struct cli_setting {
    const cli_flag *flag;
    const char *value; /* "" for a switch */
} cli_setting;

struct cli_call {
    const cli_command *command;
    tz_arena *arena; /* lasts until the command returns */
    tazza_error *err;
    cli_names operands;
    TZ_LIST(cli_setting) settings;
    tazza_options options;
    bool wrong_usage;
};

/* ---- Arguments ---- */

extern const cli_flag cli_model_flags[], cli_help_flags[];

/* The command's own flags, and then the common ones that they do not replace. NULL past the last.
 */
const cli_flag *cli_flag_at(const cli_command *command, size_t index);
/* Of a flag that is no switch. */
bool cli_value_is_optional(const cli_flag *flag);

/* Sorts the words after the command's name into operands and settings, and fills the options. */
tazza_status cli_parse(cli_call *call, int count, char **words);
/* Like tz_fail, for a command line that makes no sense whatever the files hold. */
tazza_status cli_wrong_usage(cli_call *call, const char *format, ...) TZ_PRINTF(2, 3);

/* The last value of the flag `name`, as in "--top"; "" for a switch; NULL if it was not given. */
const char *cli_value(const cli_call *call, const char *name);
/* Every value of a flag that may be repeated. */
cli_names cli_values(const cli_call *call, const char *name);
/* These leave `*out` as it is if the flag was not given. */
tazza_status cli_integer(cli_call *call, const char *name, int least, int most, int *out);
tazza_status cli_real(cli_call *call, const char *name, double least, double most, double *out);
/* One of the choices that the flag's table lists, in any letter case: its position, or its name. */
tazza_status cli_choice(cli_call *call, const char *name, int *out);
tazza_status cli_choice_name(cli_call *call, const char *name, const char **out);
/* Refuses a path that cannot be written, or that is also a file to read. It changes nothing. */
tazza_status cli_check_output(cli_call *call, const char *flag);

/* Whether a value is spelt like "one|two". */
bool cli_spells_choices(const char *spelling);
/* The position of `text` among those. The error says that `taker` takes them. */
tazza_status cli_find_choice(cli_call *call, const char *taker, const char *choices,
                             const char *text, int *out);

/* One `--shape NAME=1x3xHxW`. */
typedef struct cli_shape {
    const char *name;
    int rank;
    int64_t dims[TZ_MAX_RANK];        /* -1 where there is a symbol */
    const char *symbols[TZ_MAX_RANK]; /* NULL where there is a number */
} cli_shape;
typedef TZ_LIST(cli_shape) cli_shapes;

/* Every --shape, in order. No two have one name. */
tazza_status cli_parse_shapes(cli_call *call, cli_shapes *out);
/* As the library takes them. `batch=8` becomes a shape for each input that has that symbol. */
typedef TZ_LIST(tazza_input_shape) cli_pins;
cli_pins cli_pins_of(tz_arena *arena, const cli_shapes *given, const tazza_port *inputs,
                     size_t input_count);
/* The part after the equals sign; false if it is no shape. */
bool cli_parse_dims(tz_arena *arena, const char *text, cli_shape *out);

/* The candidate that a mistyped word most likely stands for. `cli_guess guess = {.word = word};` */
typedef struct cli_guess {
    const char *word;
    const char *best; /* NULL while no candidate is near */
    size_t distance;
} cli_guess;

void cli_guess_offer(cli_guess *guess, const char *candidate);
/* "; did you mean --top?", or nothing. */
tz_label cli_show_guess(const cli_guess *guess);

/* ---- Models ---- */

/* These follow the common flags. What they make is freed with `arena`. */
tazza_status cli_load_model(cli_call *call, tz_arena *arena, const char *path, tazza_model **out);

/* What `tazza train` keeps in a model's metadata: the texts of a config.json and of a
 * preprocessor_config.json. Each is NULL if the model has none. */
#define CLI_CONFIG_KEY "tazza.config"
#define CLI_RECIPE_KEY "tazza.preprocessor_config"
typedef struct cli_configs {
    const char *config, *recipe;
} cli_configs;

cli_configs cli_configs_of(tz_arena *arena, const tazza_model *model);

/* A session, with room for the values of one run. */
typedef struct cli_runner {
    tazza_session *session;
    size_t input_count, output_count;
    size_t plain_input_count; /* those without a default, which come first */
    tazza_value **inputs;     /* borrowed; NULL until they are set */
    tazza_value **outputs;    /* overwritten by each run, and freed with the arena */
    cli_configs configs;
} cli_runner;

tazza_status cli_open_runner(cli_call *call, tz_arena *arena, const char *path, cli_runner **out);
tazza_status cli_run(const cli_runner *runner, tazza_error *err);
/* "float32[batch,3,?,?]" */
tz_label cli_show_port(const tazza_port *port);

/* ---- Output ---- */

/* Prints `err` to standard error, and empties its message. */
void cli_report(tazza_error *err);
/* Tells the user, on standard error, of something that does not stop the command. */
void cli_note(const char *format, ...) TZ_PRINTF(1, 2);
/* For a rank that would only repeat another's notes. Errors are still reported. */
void cli_mute_notes(bool mute);
/* A bar on standard error, if that is a terminal. Hide it before printing to standard output. */
void cli_show_progress(size_t done, size_t total);
/* The same, with a few words after it. */
void cli_show_progress_and(size_t done, size_t total, const char *words);
void cli_hide_progress(void);
/* One element of a tensor of any type. */
tz_label cli_show_element(const tz_data *tensor, int64_t index);
static inline const char *cli_plural(size_t count) { return count == 1 ? "" : "s"; }

#endif
