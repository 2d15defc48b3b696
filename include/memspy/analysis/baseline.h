/*
 * Prepares a profile and an earlier one, the baseline, for comparison.h: the baseline's samples are
 * translated into the frames and stacks of the later one.
 */
#pragma once

#include "memspy/profile/profile.h"

enum ms_comparing {
    MS_COMPARE_AS_FITS,
    MS_COMPARE_TOTALS, /* in seconds, for whole runs */
    MS_COMPARE_RATES,  /* in seconds for each second recorded, for stretches of a service */
};

/* The ids of threads differ between recordings, so only their names are kept. */
struct ms_baseline_thread {
    const char *name;
    const char *role; /* of its process */
};

struct ms_baseline {
    const char *name;
    struct ms_recording recording;
    struct ms_tallies tallies; /* whose threads are those below */
    MS_VEC(struct ms_baseline_thread) threads;
    bool compares_totals;
    bool has_idle_threads; /* which were taken out of both */
};

/*
 * Adds the stacks of @base to @profile. A file that has moved is taken for the same file. In wall
 * mode, takes out of both the places where a thread only slept.
 */
struct ms_baseline ms_baseline_import(struct ms_profile *profile, const struct ms_profile *base,
                                      const char *name, enum ms_comparing comparing);
/* Whether `memspy run` recorded the program from its start to its exit. */
bool ms_is_whole_run(const struct ms_profile *profile);
void ms_baseline_free(struct ms_baseline *baseline);
/* Returns a name by which a process can be matched with those of another recording. */
const char *ms_process_role(const struct ms_profile *profile, uint32_t process);

/* Returns the factor that makes a weight of the baseline comparable with those of @profile. */
double ms_baseline_scale(const struct ms_profile *profile, const struct ms_baseline *baseline);

/* A weight in each of the two profiles: in seconds, or in seconds for each second observed. */
struct ms_change {
    double before;
    double after;
    bool is_noise; /* sampling alone could explain the difference */
};

/* Compares a weight in the baseline, @before, with one in @profile, @after. */
struct ms_change ms_change_of(const struct ms_profile *profile, const struct ms_baseline *baseline,
                              uint64_t before, uint64_t after);
