/*
 * Talks to daemons, for `status` and `stop`, and for commands that need a daemon to step aside.
 * Anyone can pose as a daemon, so answers are untrusted and waits are bounded.
 */
#pragma once

#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/record/daemon_address.h"

struct ms_daemon_connection {
    int connection;
    pid_t daemon;
    struct ms_watch watch;
};

/* Connects to the daemon of @watch. Returns false if nobody listens there any more. */
bool ms_daemon_call(struct ms_watch watch, struct ms_daemon_connection *ret);
/* Returns the answer, which the caller frees, or NULL. MS_ERR_GONE if the daemon has just ended. */
char *ms_daemon_ask(const struct ms_daemon_connection *call, const char *question,
                    uint64_t patience, struct ms_error *err);
/* Returns once the daemon has exited, or after @patience. */
void ms_daemon_await_end(const struct ms_daemon_connection *call, uint64_t patience);
void ms_daemon_hang_up(struct ms_daemon_connection *call);

/* The daemons that stand aside for this memspy. A zeroed one is ready. */
typedef MS_VEC(struct ms_daemon_connection) ms_aside_daemons;

/*
 * Asks every daemon that might trace @wanted to step aside. If one refuses or does not answer,
 * fails after asking the rest.
 */
int ms_aside_daemons_claim(ms_aside_daemons *aside_daemons, struct ms_watch wanted,
                           struct ms_error *err);
void ms_aside_daemons_release(ms_aside_daemons *aside_daemons);
