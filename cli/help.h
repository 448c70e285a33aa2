/* The commands' tables as help; man.c and completion.c write them in other forms. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "cli.h"

/* Whole lines. */
extern const char cli_description[], cli_exit_statuses[];

void cli_print_overview(FILE *stream);
void cli_print_help(const cli_command *command);
/* "tazza ops [NAME]" */
tz_label cli_show_usage(const cli_command *command);

#endif
