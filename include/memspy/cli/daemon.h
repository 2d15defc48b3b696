/* The state of attach --daemon, and what it says of itself. */
#pragma once

#include "memspy/cli/routes.h"
#include "memspy/cli/session.h"
#include "memspy/cli/uploads.h"
#include "memspy/daemon/server.h"

struct ms_daemon {
    const struct ms_options *options;
    struct ms_watch watch;
    struct ms_session session;
    struct ms_ring ring;
    struct ms_server server;
    struct ms_feed feed;
    struct ms_routes routes;
    struct ms_uploads uploads;
    int events;  /* readable when either server has work */
    int starter; /* -1 in the foreground */
    bool announced;
    uint64_t started; /* a date */
    uint64_t return_at;
    uint64_t next_upkeep;
    struct ms_figures stretch_starts[2];
    struct ms_request stop; /* its connection is -1 until one comes */

    uint64_t dropped_captures;
    uint64_t write_failures;
    char *trouble; /* the latest with the disk */
    uint64_t trouble_said_at;
};

/* The caller frees these: JSON for `memspy status`, and Prometheus's text. */
char *ms_daemon_status(const struct ms_daemon *daemon);
char *ms_daemon_metrics(const struct ms_daemon *daemon);
