/*
 * Handles memspy's own signals while it may have threads stopped. Each signal becomes a request,
 * which the main loop in record/, daemon/ or cli/ acts on when that is safe.
 */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct ms_signal_requests {
    int quit;           /* the signal that asked memspy to quit, or 0 */
    bool from_keyboard; /* it was Ctrl-C, which the whole foreground job received */
    bool suspend;
    bool resized;
};

/* Installs the handlers, and blocks SIGCHLD as the tracer requires. */
void ms_signals_catch(void);
/*
 * Restores the default actions, so that Ctrl-C and Ctrl-Z act at once. Call it when no thread is
 * stopped any more.
 */
void ms_signals_restore(void);
/*
 * Restores only Ctrl-C and Ctrl-Z. SIGTERM and SIGHUP stay requests, for work whose result must not
 * be lost.
 */
void ms_signals_restore_keyboard(void);
/*
 * Polls @fds for up to @timeout nanoseconds, and returns and clears the requests. Returns at once
 * if a signal has come since the last call.
 */
struct ms_signal_requests ms_signals_poll(struct pollfd *fds, nfds_t count, uint64_t timeout);
/* Whether a request to quit is waiting, for long work between two polls. */
bool ms_signals_quit_is_pending(void);
/* Stops memspy as Ctrl-Z would, and returns once it is continued. */
void ms_signals_suspend(void);
