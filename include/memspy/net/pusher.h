/*
 * Queues profiles for --push and sends them from a thread of its own, retrying while the server is
 * unavailable. daemon/uploads.c adds the profiles, and daemon/health.c reports the counters.
 */
#pragma once

#include "memspy/net/ingest.h"

struct ms_pusher;

struct ms_push_stats {
    uint64_t sent;
    uint64_t failures; /* failed requests, including each retry */
    uint64_t dropped;  /* profiles that were refused, kept failing, or found no room */
    uint64_t queued;
    uint64_t queued_bytes;
    uint64_t last_success;       /* nanoseconds since 1970, or 0 */
    bool is_failing;             /* the last request failed */
    struct ms_error problem;     /* the error of the last request that failed */
    struct ms_error drop_reason; /* of the last profile that was dropped */
};

/* Starts the thread. Takes over @ingest, even on failure. */
int ms_pusher_start(struct ms_ingest *ingest, struct ms_pusher **ret, struct ms_error *err);
/* Queues a copy of @upload, and drops the oldest profiles if the queue is full. Never waits. */
void ms_pusher_add(struct ms_pusher *pusher, struct ms_upload upload);
struct ms_push_stats ms_pusher_stats(struct ms_pusher *pusher);
/* Gives what is queued one more try, for a few seconds at most, and frees @pusher. */
struct ms_push_stats ms_pusher_finish(struct ms_pusher *pusher);
