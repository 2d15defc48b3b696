/*
 * Tells whether a runnable thread is on a CPU, and if not, why it left. /proc says only "running"
 * of all three, but it counts both the thread's arrivals on a CPU and its departures.
 */
#pragma once

#include "memspy/target/status.h"

enum ms_cpu_state {
    MS_ON_CPU,
    MS_PREEMPTED,
    MS_WOKEN, /* from a wait, and has not run since */
};

/* What earlier looks at one thread showed. A zeroed one is ready. */
struct ms_run_history {
    uint64_t switches;
    uint64_t preemptions;
    uint64_t stops;          /* since those were read */
    bool left_to_wait;       /* at its last departure, as far as the counts tell */
    int64_t missed_arrivals; /* the kernel fails to count one now and then */
    bool wants_calibration;
    unsigned looks_without_call; /* in a row, with no wait and no time in the kernel between them */
};

/* @run_count has to be read before @status. */
enum ms_cpu_state ms_run_history_judge(struct ms_run_history *history, uint64_t run_count,
                                       const struct ms_status *status);
/* The kernel counts a stop of memspy's as a wait, which it is not. */
void ms_run_history_note_stop(struct ms_run_history *history, bool was_asleep);
/* For a sample that found the thread in the kernel. */
void ms_run_history_note_call(struct ms_run_history *history);
/* Whether the thread has done nothing but compute for many samples. */
bool ms_run_history_only_computes(const struct ms_run_history *history);
/* For a thread that is known to be off a CPU, or on one, whatever the counts say. */
void ms_run_history_calibrate(struct ms_run_history *history, uint64_t run_count,
                              const struct ms_status *status, bool is_on_cpu);
