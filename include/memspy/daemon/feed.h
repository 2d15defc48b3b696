/* Makes pprof files from a running session, for --listen (routes.c) and --push (uploads.c). */
#pragma once

#include "memspy/record/session.h"
#include "memspy/report/report.h"

/* A zeroed one with its session is ready. */
struct ms_feed {
    struct ms_session *session;
    struct ms_interval_profile *memory; /* since the start; NULL without --memory */
};

/*
 * Starts the memory profile, or restarts one that has grown too large. Call it regularly once the
 * session has started.
 */
void ms_feed_update(struct ms_feed *feed);
void ms_feed_free(struct ms_feed *feed);

/* Starts collecting the samples of @length nanoseconds from the date @start, or from now if 0. */
struct ms_interval_profile *ms_feed_begin(struct ms_feed *feed, uint64_t start, uint64_t length);
/* Whether the last samples of @interval have arrived. */
bool ms_feed_has_all(const struct ms_feed *feed, const struct ms_interval_profile *interval);
void ms_feed_drop(struct ms_feed *feed, struct ms_interval_profile *interval);

/* Writes @interval as pprof. This and ms_feed_write_memory replace the contents of @ret. */
void ms_feed_write_time(const struct ms_interval_profile *interval, struct ms_report style,
                        ms_buffer *ret);

/* What was allocated up to the last time that memory was written. A zeroed one is ready. */
struct ms_feed_mark {
    uint64_t since; /* the start of the memory profile that it refers to */
    uint64_t date;
    struct ms_tallies allocated;
};

/*
 * Writes as pprof what live processes hold, and what was allocated: since the start, or since @mark
 * if that is given. Advances @mark.
 */
void ms_feed_write_memory(const struct ms_feed *feed, struct ms_report style,
                          struct ms_feed_mark *mark, ms_buffer *ret);
