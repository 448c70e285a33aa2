/* The command line, read by the commands' tables of flags. */
#include <ctype.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/pool.h"
#include "files.h"

const cli_flag cli_model_flags[] = {
    {"--threads", "N", "threads to run on (default: every CPU allowed)", 0},
    {"--backends", "LIST", "back ends in order of preference (default: cpu,ref)", 0},
    {"--precision", "f32|bf16", "arithmetic of float32 products (default: f32)", 0},
    {"--signature", "KEY", "which entry point of a TFLite model to read", 0},
    {"--weights", "FILE", "a checkpoint, or the init net of a Caffe2 predict net", 0},
    {"--memory-limit", "SIZE", "refuse a model that needs more, such as 512M or 2G", 0},
    {"--map-weights", NULL, "leave large weights in the file, for a quick start", 0},
    {0},
};

const cli_flag cli_help_flags[] = {{"--help", NULL, "show this help", 'h'}, {0}};

tazza_status cli_wrong_usage(cli_call *call, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->err->message, sizeof call->err->message, format, arguments);
    va_end(arguments);
    call->wrong_usage = true;
    return call->err->status = TAZZA_BAD_ARGUMENT;
}

static bool has_flag(const cli_flag *flags, const char *name) {
    for (const cli_flag *flag = flags; flag && flag->name; flag++)
        if (!strcmp(flag->name, name)) return true;
    return false;
}

const cli_flag *cli_flag_at(const cli_command *command, size_t index) {
    const cli_flag *tables[] = {command->flags, command->reads_model ? cli_model_flags : NULL,
                                cli_help_flags};
    for (size_t i = 0; i < TZ_COUNT(tables); i++)
        for (const cli_flag *flag = tables[i]; flag && flag->name; flag++)
            if ((i == 0 || !has_flag(command->flags, flag->name)) && index-- == 0) return flag;
    return NULL;
}

static const cli_setting *last_setting(const cli_call *call, const char *name) {
    for (size_t i = call->settings.count; i-- > 0;)
        if (!strcmp(call->settings.items[i].flag->name, name)) return &call->settings.items[i];
    return NULL;
}

const char *cli_value(const cli_call *call, const char *name) {
    const cli_setting *setting = last_setting(call, name);
    return setting ? setting->value : NULL;
}

cli_names cli_values(const cli_call *call, const char *name) {
    cli_names values = {0};
    for (size_t i = 0; i < call->settings.count; i++)
        if (!strcmp(call->settings.items[i].flag->name, name))
            TZ_PUSH(call->arena, values, call->settings.items[i].value);
    return values;
}

tazza_status cli_integer(cli_call *call, const char *name, int least, int most, int *out) {
    const char *text = cli_value(call, name);
    if (!text) return TAZZA_OK;
    char *end;
    long long value = strtoll(text, &end, 10);
    if (*end || value < least || value > most)
        return cli_wrong_usage(call, "%s takes a whole number from %d to %d, not \"%s\"", name,
                               least, most, text);
    *out = (int)value;
    return TAZZA_OK;
}

tazza_status cli_real(cli_call *call, const char *name, double least, double most, double *out) {
    const char *text = cli_value(call, name);
    if (!text) return TAZZA_OK;
    char *end;
    const double value = strtod(text, &end);
    if (*end || !(value >= least && value <= most))
        return cli_wrong_usage(call, "%s takes a number from %g to %g, not \"%s\"", name, least,
                               most, text);
    *out = value;
    return TAZZA_OK;
}

tazza_status cli_check_output(cli_call *call, const char *flag) {
    const char *path = cli_value(call, flag);
    if (!path) return TAZZA_OK;
    if (!strcmp(path, "-"))
        return cli_wrong_usage(call, "%s writes a file, and not to standard output", flag);
    for (size_t i = 0; i <= call->operands.count; i++) {
        const char *read =
            i < call->operands.count ? call->operands.items[i] : call->options.weights;
        const char *named = read ? strchr(read, '=') : NULL;
        if (read && (cli_same_file(path, read) || (named && cli_same_file(path, named + 1))))
            return cli_wrong_usage(call, "%s would replace %s, which is to be read", flag, path);
    }
    return cli_check_writable(call->arena, path, call->err);
}

bool cli_spells_choices(const char *spelling) {
    return islower((unsigned char)*spelling) && strchr(spelling, '|');
}

static cli_names split_choices(tz_arena *arena, const char *spelling) {
    cli_names choices = {0};
    char *rest, *text = tz_strdup(arena, spelling);
    for (char *word = strtok_r(text, "|", &rest); word; word = strtok_r(NULL, "|", &rest))
        TZ_PUSH(arena, choices, word);
    return choices;
}

tazza_status cli_find_choice(cli_call *call, const char *taker, const char *choices,
                             const char *text, int *out) {
    const cli_names words = split_choices(call->arena, choices);
    tz_label list = {0};
    for (size_t i = 0; i < words.count; i++) {
        if (!strcasecmp(words.items[i], text)) {
            *out = (int)i;
            return TAZZA_OK;
        }
        tz_label_add(&list, "%s%s",
                     i == 0                ? ""
                     : i + 1 < words.count ? ", "
                                           : " or ",
                     words.items[i]);
    }
    return cli_wrong_usage(call, "%s takes %s, not \"%s\"", taker, list.text, text);
}

tazza_status cli_choice(cli_call *call, const char *name, int *out) {
    const cli_setting *setting = last_setting(call, name);
    return setting ? cli_find_choice(call, name, setting->flag->value, setting->value, out)
                   : TAZZA_OK;
}

tazza_status cli_choice_name(cli_call *call, const char *name, const char **out) {
    const char *text = cli_value(call, name);
    TZ_TRY(cli_choice(call, name, &(int){0}));
    if (!text) return TAZZA_OK;
    char *lower = tz_strdup(call->arena, text);
    for (char *c = lower; *c; c++) *c = (char)tolower((unsigned char)*c);
    *out = lower;
    return TAZZA_OK;
}

/* Bytes, or "512M", "1.5 GB" and "2GiB", which are all powers of 1024. */
static tazza_status read_size(cli_call *call, const char *name, size_t *out) {
    static const char prefixes[] = "KMGT";
    const char *text = cli_value(call, name);
    if (!text) return TAZZA_OK;
    char *unit;
    double size = strtod(text, &unit);
    unit += strspn(unit, " ");
    const char *prefix = *unit ? strchr(prefixes, toupper((unsigned char)*unit)) : NULL;
    if (prefix) size = ldexp(size, 10 * (int)(prefix - prefixes + 1));
    if (prefix) unit += strcasecmp(unit + 1, "iB") ? 1 : 2;
    if ((*unit && strcasecmp(unit, "B") != 0) || !(size >= 1 && size < (double)SIZE_MAX))
        return cli_wrong_usage(call, "%s takes a size such as 512M or 2G, not \"%s\"", name, text);
    *out = (size_t)size;
    return TAZZA_OK;
}

/* `name` is "--long" or "-l". */
static const cli_flag *find_flag(const cli_command *command, cli_guess *guess) {
    const char *name = guess->word;
    const cli_flag *flag;
    for (size_t i = 0; (flag = cli_flag_at(command, i)); i++) {
        if (!strcmp(flag->name, name) || (flag->letter && name[1] == flag->letter && !name[2]))
            return flag;
        cli_guess_offer(guess, flag->name);
    }
    return NULL;
}

bool cli_value_is_optional(const cli_flag *flag) {
    return flag->value[0] == '[' && flag->value[strlen(flag->value) - 1] == ']';
}

/* An optional value is never the only word left for the first operand. */
static bool may_be_value(const cli_call *call, const cli_flag *flag, int count, char **words) {
    if (!count || !strncmp(words[0], "--", 2)) return false;
    bool has_operand = !cli_value_is_optional(flag) || call->operands.count;
    for (int i = 1; i < count; i++) has_operand |= words[i][0] != '-';
    return has_operand;
}

/* Reads the flag at words[*at], and moves `*at` to its last word. */
static tazza_status parse_flag(cli_call *call, int count, char **words, int *at) {
    const char *word = words[*at];
    size_t name_size = strcspn(word, "=");
    const char *value = word[name_size] ? word + name_size + 1 : NULL;
    cli_guess guess = {.word = tz_strndup(call->arena, word, name_size)};
    const cli_flag *flag = find_flag(call->command, &guess);
    if (!flag)
        return cli_wrong_usage(call, "unknown flag %s%s", guess.word, cli_show_guess(&guess).text);
    if (!flag->value && value) return cli_wrong_usage(call, "%s takes no value", guess.word);
    if (flag->value && !value && may_be_value(call, flag, count - *at - 1, words + *at + 1))
        value = words[++*at];
    if (flag->value && !cli_value_is_optional(flag) && (!value || !*value))
        return cli_wrong_usage(call, "%s needs a value, as in %s %s", guess.word, guess.word,
                               flag->value);
    TZ_PUSH(call->arena, call->settings, (cli_setting){flag, value ? value : ""});
    return TAZZA_OK;
}

static tazza_status check_operand_count(cli_call *call) {
    const cli_command *command = call->command;
    size_t count = call->operands.count, least = (size_t)command->min_operands;
    if (count < least)
        return cli_wrong_usage(call, "%s needs %s%zu argument%s, but got %zu", command->name,
                               command->max_operands > command->min_operands ? "at least " : "",
                               least, cli_plural(least), count);
    if (count > (size_t)command->max_operands)
        return cli_wrong_usage(call, "unexpected argument \"%s\"",
                               call->operands.items[command->max_operands]);
    return TAZZA_OK;
}

tazza_status cli_parse(cli_call *call, int count, char **words) {
    bool only_operands = false;
    for (int at = 0; at < count; at++) {
        if (only_operands || words[at][0] != '-' || !words[at][1])
            TZ_PUSH(call->arena, call->operands, words[at]);
        else if (!strcmp(words[at], "--"))
            only_operands = true;
        else
            TZ_TRY(parse_flag(call, count, words, &at));
    }
    if (cli_value(call, "--help")) return TAZZA_OK;
    TZ_TRY(check_operand_count(call));

    int threads = 0;
    TZ_TRY(cli_integer(call, "--threads", 0, TZ_MAX_THREADS, &threads));
    call->options = (tazza_options){
        .size = sizeof call->options,
        .threads = threads,
        .backends = cli_value(call, "--backends"),
        .signature = cli_value(call, "--signature"),
        .weights = cli_value(call, "--weights"),
        .map_weights = cli_value(call, "--map-weights") != NULL,
    };
    TZ_TRY(cli_choice_name(call, "--precision", &call->options.precision));
    return read_size(call, "--memory-limit", &call->options.memory_limit);
}
