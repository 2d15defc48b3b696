/* Makes pprof files of a running session, for other tools. */
#pragma once

#include "memspy/record/session.h"
#include "memspy/report/report.h"

/* A zeroed one with its session is ready. */
struct ms_feed {
    struct ms_session *session;
    struct ms_interval_profile *memory; /* since the start; NULL without --memory */
};

/* Once the session has started, and then now and then. */
void ms_feed_update(struct ms_feed *feed);
void ms_feed_free(struct ms_feed *feed);

/* The samples of @length from the date @start; or from now, if that is 0. */
struct ms_interval_profile *ms_feed_begin(struct ms_feed *feed, uint64_t start, uint64_t length);
/* Whether the last of them have come in. */
bool ms_feed_has_all(const struct ms_feed *feed, const struct ms_interval_profile *interval);
void ms_feed_drop(struct ms_feed *feed, struct ms_interval_profile *interval);

/* These replace the contents of @ret. */
void ms_feed_write_time(const struct ms_interval_profile *interval, struct ms_report style,
                        ms_buffer *ret);

/* What was allocated up to the last time that memory was written. A zeroed one is ready. */
struct ms_feed_mark {
    uint64_t since; /* the start of the excerpt that it is of */
    uint64_t date;
    struct ms_tallies allocated;
};

/* What live processes hold, and what was allocated: since the start, or since @mark if given. */
void ms_feed_write_memory(const struct ms_feed *feed, struct ms_report style,
                          struct ms_feed_mark *mark, ms_buffer *ret);
