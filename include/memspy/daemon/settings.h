/* How a daemon records, serves and pushes. The command line fills this in. */
#pragma once

#include "memspy/daemon/ring.h"
#include "memspy/net/endpoint.h"
#include "memspy/net/ingest.h"
#include "memspy/record/session.h"

#define MS_TOKEN_VARIABLE "MEMSPY_LISTEN_TOKEN"

/* The settings of --listen and --push. */
struct ms_fleet_options {
    bool listens;
    union ms_endpoint address;
    const char *token_file;        /* or NULL */
    struct ms_ingest_options push; /* without a URL if there is none */
    uint64_t push_interval;
    bool by_thread; /* pushed profiles have a label for the thread */
};

struct ms_daemon_settings {
    pid_t pid;
    struct ms_session_settings session;
    const char *folder; /* NULL for the default */
    struct ms_ring_limits ring;
    struct ms_fleet_options fleet;
};
