/* Makes pprof files from a running session, for --listen (routes.c) and --push (uploads.c). */
#pragma once

#include "memspy/daemon/fleet_profile.h"
#include "memspy/daemon/settings.h"
#include "memspy/record/session.h"

/* A zeroed one with its first three members is ready. */
struct ms_feed {
    struct ms_session *session;
    const struct ms_fleet_options *options;
    struct ms_thread_labels labels;

    struct ms_interval_profile *memory; /* NULL without --memory */
    /* What each reader has been told of the allocations in @memory. */
    struct ms_tallies pushed;
    struct ms_tallies served;
    /*
     * All that has been served. Alloy subtracts each scrape from the next, and Pyroscope discards
     * a sample that comes out negative, so no sum here falls, even when @memory restarts.
     */
    struct ms_fleet_profile totals;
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

/* These three replace the contents of @ret with a pprof file. */
void ms_feed_write_time(struct ms_feed *feed, const struct ms_interval_profile *interval,
                        ms_buffer *ret);
/* Writes what live processes hold now, and all that has been allocated. */
void ms_feed_write_memory(struct ms_feed *feed, ms_buffer *ret);
/*
 * Writes what live processes hold now, and what was allocated since the last call, with the dates
 * of @interval. Leaves @ret empty if both are nothing.
 */
void ms_feed_write_new_memory(struct ms_feed *feed, const struct ms_interval_profile *interval,
                              ms_buffer *ret);
