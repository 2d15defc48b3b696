/*
 * Tells the sampler whether a runnable thread is on a CPU, was preempted or has just woken. /proc
 * says only "running" for all three, but it counts both the thread's arrivals on a CPU and its
 * departures.
 */
#pragma once

#include "memspy/target/status.h"

enum ms_cpu_state {
    MS_ON_CPU,
    MS_PREEMPTED,
    MS_WOKEN, /* from a wait, and has not run since */
};

/* What earlier polls of one thread showed. A zeroed one is ready. */
struct ms_run_history {
    uint64_t switches;
    uint64_t preemptions;
    uint64_t stops;          /* memspy's own, since the two counts above were read */
    bool left_to_wait;       /* its last departure was voluntary, as far as the counts tell */
    int64_t missed_arrivals; /* the kernel fails to count one now and then */
    bool wants_calibration;
    unsigned looks_without_call; /* polls in a row with no wait or kernel time between them */
};

/* Updates @history and returns the thread's state. @run_count must be read before @status. */
enum ms_cpu_state ms_run_history_judge(struct ms_run_history *history, uint64_t run_count,
                                       const struct ms_status *status);
/* Notes a stop by memspy, which the kernel counts as a voluntary switch although it is no wait. */
void ms_run_history_note_stop(struct ms_run_history *history, bool was_asleep);
/* Notes that a sample found the thread in the kernel. */
void ms_run_history_note_call(struct ms_run_history *history);
/* Whether the thread has done nothing but compute for many samples. */
bool ms_run_history_only_computes(const struct ms_run_history *history);
/* Corrects for missed arrivals, when the thread is known to be on a CPU or off one. */
void ms_run_history_calibrate(struct ms_run_history *history, uint64_t run_count,
                              const struct ms_status *status, bool is_on_cpu);
