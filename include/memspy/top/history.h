/* What top remembers of a recording, and the picture of it that is on show. */
#pragma once

#include "memspy/analysis/leak_estimate.h"
#include "memspy/base/clock.h"

#define MS_TOP_RECENT (10 * MS_SECOND)

/* From one refresh to the next. Shares are in percent, of one CPU or of the time. */
struct ms_top_moment {
    double cpu;
    double active;
    double gil;
    uint64_t resident;
};

/* It changes only when it is refreshed. */
struct ms_top_picture {
    struct ms_recording recording;
    struct ms_tallies since_start; /* these two cannot be added to */
    struct ms_tallies recent;
    MS_VEC(struct ms_top_moment) moments;
    struct ms_leak_estimate estimate; /* with --memory */
};

/* A zeroed one with its profile is ready. */
struct ms_top_history {
    struct ms_profile *profile;
    uint64_t since; /* the date of the last reset, or 0 */
    struct ms_tallies since_start;
    ms_timed_samples recent;
    MS_VEC(struct ms_top_moment) moments;

    MS_VEC(uint64_t) resident_sizes; /* by process */
    uint64_t cpu_time;               /* since the last moment */
    uint64_t gauged_from;
    uint64_t gauged_until;
    struct ms_stats at_last_moment;
};

void ms_top_history_add(struct ms_top_history *history, struct ms_timed_sample sample);
void ms_top_history_add_gauge(struct ms_top_history *history, struct ms_resident_size size,
                              uint64_t cpu_time);
/* Call it once a second. */
void ms_top_history_end_moment(struct ms_top_history *history);
/* Forgets the samples. */
void ms_top_history_reset(struct ms_top_history *history);
void ms_top_history_free(struct ms_top_history *history);

void ms_top_picture_refresh(struct ms_top_picture *picture, const struct ms_top_history *history);
/* Zeros before the first. */
struct ms_top_moment ms_top_picture_now(const struct ms_top_picture *picture);
void ms_top_picture_free(struct ms_top_picture *picture);
