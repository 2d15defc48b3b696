/*
 * Gathers the evidence of `memspy leak` for one process: it records, and pauses the recording for
 * each heap snapshot, since a thread has only one tracer. For leak.c.
 */
#pragma once

#include "memspy/analysis/leak_answer.h"
#include "memspy/cli/options.h"
#include "memspy/record/session.h"

struct ms_leak_watch {
    const struct ms_options *options;
    struct ms_sampled_process *sampled;
    struct ms_session session;
    bool has_session;
    ms_aside_daemons aside_daemons;
    struct ms_leak_evidence evidence;
    uint64_t duration; /* as planned, which is longer than asked for if snapshots are costly */
    size_t planned;    /* snapshots */
    bool cannot_watch_lengths;
    bool was_cut_short;
    struct ms_error cause; /* of that */
};

/*
 * Watches @pid for about @duration. Fails only if there is no evidence at all. Close @watch in any
 * case.
 */
int ms_leak_watch_run(struct ms_leak_watch *watch, const struct ms_options *options, pid_t pid,
                      uint64_t duration, struct ms_error *err);
/* Adds what limited the evidence, and what it cost the process, to the notes of @answer. */
void ms_leak_watch_add_notes(const struct ms_leak_watch *watch, struct ms_leak_answer *answer);
void ms_leak_watch_close(struct ms_leak_watch *watch);
