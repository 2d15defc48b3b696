/*
 * The samples and gauges that top accumulates (the history), and the copy of them that is on the
 * screen (the picture). cli/top.c feeds it; view.c, screen.c and batch.c read the picture.
 */
#pragma once

#include "memspy/analysis/leak_estimate.h"
#include "memspy/base/clock.h"

#define MS_TOP_RECENT (10 * MS_SECOND)

/* Gauges for one refresh interval. Shares are in percent, of one CPU or of the time. */
struct ms_top_moment {
    double cpu;
    double active;
    double gil;
    uint64_t resident; /* with shared pages once */
};

/* The data on the screen. It changes only in ms_top_picture_refresh, so that top can pause. */
struct ms_top_picture {
    struct ms_recording recording;
    struct ms_tallies since_start; /* a plain copy: do not call ms_tallies_add on it */
    struct ms_tallies recent;
    MS_VEC(struct ms_top_moment) moments;
    struct ms_leak_estimate estimate;
    struct ms_end last_end;
};

/* To initialize it, zero it and set @profile. */
struct ms_top_history {
    struct ms_profile *profile;
    uint64_t since; /* the date of the last reset, or 0 */
    struct ms_tallies since_start;
    ms_timed_samples recent;
    MS_VEC(struct ms_top_moment) moments;

    struct ms_end last_end; /* of the target, or of a process that was killed; undated if none */
    uint64_t cpu_time;      /* since the last moment */
    uint64_t gauged_from;
    uint64_t gauged_until;
    struct ms_stats at_last_moment;
};

void ms_top_history_add(struct ms_top_history *history, struct ms_timed_sample sample);
void ms_top_history_add_gauge(struct ms_top_history *history, struct ms_resident_size size,
                              uint64_t cpu_time);
/*
 * Closes the current interval, and drops samples older than MS_TOP_RECENT. Call it once a second.
 */
void ms_top_history_end_moment(struct ms_top_history *history);
/* Forgets the samples. */
void ms_top_history_reset(struct ms_top_history *history);
void ms_top_history_free(struct ms_top_history *history);

void ms_top_picture_refresh(struct ms_top_picture *picture, const struct ms_top_history *history);
/* Returns the latest moment, or zeros if there is none yet. */
struct ms_top_moment ms_top_picture_now(const struct ms_top_picture *picture);
void ms_top_picture_free(struct ms_top_picture *picture);
