/* memspy's own signals, while it is sampling. Each becomes a request that the main loop answers. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

struct ms_signal_requests {
    int quit;           /* the signal that asked for it, or 0 */
    bool from_keyboard; /* and so sent to the whole foreground job */
    bool suspend;
    bool resized;
};

void ms_signals_catch(void);
/* From now on Ctrl-C and Ctrl-Z act at once again: no thread is held any more. */
void ms_signals_restore(void);
/* The same, but SIGTERM and SIGHUP stay requests, for work whose result must not be lost. */
void ms_signals_restore_keyboard(void);
/* poll() that returns at once if a signal has come since the last call. */
struct ms_signal_requests ms_signals_poll(struct pollfd *fds, nfds_t count, uint64_t timeout);
/* For long work between two polls. */
bool ms_signals_quit_is_pending(void);
/* Stops memspy as Ctrl-Z would, and returns once it is continued. */
void ms_signals_suspend(void);
