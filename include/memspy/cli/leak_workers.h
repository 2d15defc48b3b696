/*
 * Chooses which process of a tree `memspy leak` examines, and afterwards says how many of the
 * others share its cause. For leak.c.
 */
#pragma once

#include "memspy/analysis/leak_answer.h"
#include "memspy/cli/options.h"
#include "memspy/sample/sharing.h"

struct ms_worker {
    pid_t pid;
    struct ms_sharing_reading first; /* the lowest as the survey began */
    int64_t growth;                  /* of its private bytes since then */
    uint64_t cpu_time;
    bool has_ended;
};

/* A zeroed one is empty. */
struct ms_workers {
    MS_VEC(struct ms_worker) all; /* empty if the target has no descendant that runs Python */
    pid_t chosen;
    uint64_t survey_time;
};

/* Sets @workers->chosen to the process that grows most, or else the busiest, or else the target. */
void ms_workers_survey(struct ms_workers *workers, const struct ms_options *options);
/* Fills in the counts of workers, and their notes. Takes a snapshot of a few, if @may_snapshot. */
void ms_workers_compare(struct ms_workers *workers, const struct ms_options *options,
                        bool may_snapshot, struct ms_leak_answer *answer);
