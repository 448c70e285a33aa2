#include "signals.h"

#include <signal.h>

#include "base/clock.h"
#include "base/file.h"

static const double seconds_of_echo = 0.2, seconds_of_grace = 2;
static volatile sig_atomic_t deferred;
static volatile double deferred_at;

void cli_die_of(int number) {
    tz_file_remove_unfinished();
    signal(number, SIG_DFL);
    raise(number);
}

/* Another ends the program at once, unless it is an echo: `timeout` sends each signal twice. */
static void defer(int number) {
    if (!deferred) deferred_at = tz_seconds();
    if (tz_seconds() - deferred_at > seconds_of_echo) cli_die_of(number);
    deferred = number;
}

/* One that is ignored, as under nohup, stays so. */
static void handle(int number, void (*handler)(int)) {
    struct sigaction action = {0};
    if (sigaction(number, NULL, &action) || action.sa_handler == SIG_IGN) return;
    action = (struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART};
    sigaction(number, &action, NULL);
}

void cli_handle_signals(void) {
    handle(SIGINT, cli_die_of);
    handle(SIGTERM, cli_die_of);
    handle(SIGHUP, cli_die_of);
    handle(SIGXFSZ, SIG_IGN); /* the write then fails, as on a full disk */
}

void cli_defer_signals(void) {
    handle(SIGINT, defer);
    handle(SIGTERM, defer);
}

int cli_deferred_signal(void) { return deferred; }

bool cli_signal_is_overdue(void) {
    return deferred && tz_seconds() - deferred_at > seconds_of_grace;
}
