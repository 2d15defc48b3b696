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
    bool by_thread; /* profiles have a label for the thread */
};

/* The size of --heap-at. At most one member is set. */
struct ms_heap_threshold {
    uint64_t bytes;
    double share; /* of the cgroup's limit */
};

struct ms_daemon_settings {
    pid_t pid;
    struct ms_session_settings session;
    const char *folder; /* NULL for the default */
    struct ms_ring_limits ring;
    uint64_t dump_after; /* 0 for never */
    struct ms_heap_threshold heap_at;
    struct ms_fleet_options fleet;
};
