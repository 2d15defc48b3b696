/* The state of attach --daemon. daemon.c changes it, and health.c reports on it. */
#pragma once

#include "memspy/daemon/memory_triggers.h"
#include "memspy/daemon/routes.h"
#include "memspy/daemon/server.h"
#include "memspy/daemon/stall_triggers.h"
#include "memspy/daemon/uploads.h"
#include "memspy/record/session.h"

struct ms_daemon {
    const struct ms_daemon_settings *settings;
    struct ms_watch watch;
    struct ms_session session;
    struct ms_ring ring;
    struct ms_server server;
    struct ms_feed feed;
    struct ms_routes routes;
    struct ms_uploads uploads;
    struct ms_event_log log;
    struct ms_stall_triggers stall_triggers;
    struct ms_memory_triggers memory_triggers;
    int events;         /* readable when either server has work */
    int starter;        /* -1 in the foreground */
    bool announced;     /* the first tick was taken, and the start was reported */
    uint64_t started;   /* a date */
    uint64_t return_at; /* when to attach again after stepping aside */
    uint64_t next_upkeep;
    uint64_t next_folder_search;
    struct ms_stats window_starts[2]; /* the stats at the start of the last two status windows */
    struct ms_request stop;           /* its connection is -1 until one comes */

    uint64_t dropped_captures;
    uint64_t write_failures;
    char *trouble; /* the latest problem with the disk or a shortage, or NULL */
    uint64_t trouble_said_at;
};
