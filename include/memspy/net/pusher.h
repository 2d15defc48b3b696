/* Sends profiles in order from a thread of its own, and keeps a few while the server is away. */
#pragma once

#include "memspy/net/ingest.h"

struct ms_pusher;

struct ms_push_stats {
    uint64_t sent;
    uint64_t failures; /* of single requests */
    uint64_t dropped;  /* profiles that the server refused, or that the queue had no room for */
    uint64_t queued;
    uint64_t queued_bytes;
    uint64_t last_success;   /* a date, or 0 */
    bool is_failing;         /* the last request did */
    struct ms_error problem; /* of the last that failed */
};

/* Takes over @ingest. */
int ms_pusher_start(struct ms_ingest *ingest, struct ms_pusher **ret, struct ms_error *err);
/* Copies @upload, and never waits. */
void ms_pusher_add(struct ms_pusher *pusher, struct ms_upload upload);
struct ms_push_stats ms_pusher_stats(struct ms_pusher *pusher);
/* Gives what is queued one more try, for a few seconds at most, and frees @pusher. */
struct ms_push_stats ms_pusher_finish(struct ms_pusher *pusher);
