/* Talking to daemons. Anyone can pose as one, so answers are untrusted and waits are bounded. */
#pragma once

#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/record/daemon_address.h"

struct ms_call_to_daemon {
    int connection;
    pid_t daemon;
    struct ms_watch watch;
};

/* False if nobody listens there any more. */
bool ms_daemon_call(struct ms_watch watch, struct ms_call_to_daemon *ret);
/* Returns the answer, which the caller frees, or NULL. MS_ERR_GONE if the daemon has just ended. */
char *ms_daemon_ask(const struct ms_call_to_daemon *call, const char *question, uint64_t patience,
                    struct ms_error *err);
/* Returns once the daemon has exited, or after @patience. */
void ms_daemon_await_end(const struct ms_call_to_daemon *call, uint64_t patience);
void ms_daemon_hang_up(struct ms_call_to_daemon *call);

/* The daemons that stand aside for this memspy. A zeroed one is ready. */
typedef MS_VEC(struct ms_call_to_daemon) ms_aside_daemons;

/* Asks every daemon that might trace what is @wanted. Fails, having asked all, if one will not. */
int ms_aside_daemons_claim(ms_aside_daemons *aside_daemons, struct ms_watch wanted,
                           struct ms_error *err);
void ms_aside_daemons_release(ms_aside_daemons *aside_daemons);
