/* How the command ends on Ctrl-C and its like. */
#ifndef CLI_SIGNALS_H
#define CLI_SIGNALS_H

#include <stdbool.h>

/* They end the program at once, and leave no temporary file. */
void cli_handle_signals(void);
/* From now on the first SIGINT or SIGTERM is only noted, for the caller to wind up. */
void cli_defer_signals(void);
/* Its number, or 0. */
int cli_deferred_signal(void);
/* An interrupt hook: whether that signal has waited for some seconds. */
bool cli_signal_is_overdue(void);
void cli_die_of(int number);

#endif
