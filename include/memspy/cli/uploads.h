/* --push: a profile for each interval, with no gap between them. */
#pragma once

#include "memspy/cli/feed.h"
#include "memspy/net/pusher.h"

struct ms_daemon;

/* A zeroed one sends nothing. */
struct ms_uploads {
    struct ms_pusher *pusher;
    char *service;
    /* The last samples of one interval come after the first of the next. */
    MS_VEC(struct ms_excerpt *) intervals;
    struct ms_feed_mark mark;
    bool was_failing;
    uint64_t said_at;
};

/* These do nothing without --push. */
int ms_uploads_open(struct ms_daemon *daemon, struct ms_error *err);
void ms_uploads_work(struct ms_daemon *daemon);
/* Sends the interval that is under way too. */
void ms_uploads_close(struct ms_daemon *daemon);
