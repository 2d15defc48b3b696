/* Runs --push for daemon.c: queues one profile for each interval, with no gap between them. */
#pragma once

#include "memspy/daemon/feed.h"
#include "memspy/daemon/settings.h"
#include "memspy/net/pusher.h"

/* A zeroed one with its first two members is ready, and sends nothing until it is opened. */
struct ms_uploads {
    struct ms_feed *feed;
    const struct ms_fleet_options *options;

    struct ms_pusher *pusher;
    char *service;
    /* Several are open at once: the last samples of one arrive after the first of the next. */
    MS_VEC(struct ms_interval_profile *) intervals;
    bool was_failing;
    uint64_t said_at;
    uint64_t drops_said;
    uint64_t drops_said_at;
};

/* These do nothing without --push. */
int ms_uploads_open(struct ms_uploads *uploads, struct ms_error *err);
void ms_uploads_work(struct ms_uploads *uploads);
/* Sends what is left, including the unfinished interval, and frees everything. */
void ms_uploads_close(struct ms_uploads *uploads);
