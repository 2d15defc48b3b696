/*
 * One seized thread, for tracer.c: finds out why it has stopped, and puts right any system call
 * that the stop broke into.
 */
#pragma once

#include <signal.h>

#include "memspy/target/cut_call.h"
#include "memspy/target/stop.h"
#include "memspy/target/stop_clock.h"
#include "memspy/target/watch_step.h"

enum ms_tracee_request {
    MS_TRACEE_NO_REQUEST,
    MS_TRACEE_BY_CLOCK,
    MS_TRACEE_BY_INTERRUPT,
};

struct ms_tracee {
    pid_t pid;
    pid_t tid;
    enum ms_tracee_request request;
    unsigned keepers; /* of enum ms_keeper */
    long options;     /* of ptrace, as they are set */
    pid_t creator;    /* the thread that has just started it, until its first stop is reported */
    unsigned early_stops; /* before that */
    bool ended;           /* it stays listed only for the supervisor to reap */
    bool is_finishing;    /* it is transferring the rest of the call in @cut */
    bool is_guarded;      /* see tracer_signals.c */
    bool stops_at_calls;  /* as a guard, at the entry and the exit of each system call */
    bool has_stop;        /* @stop has been reported, and the thread not yet resumed */
    struct ms_cut_call cut;
    struct ms_watch_step watch_step;
    struct ms_stop stop;
};

/* What the tracees of one tracer have in common. */
struct ms_tracee_shared {
    struct ms_tracer_advisor *advisor;
    struct ms_stop_clocks clocks;
    /* Called while @taker, which has taken such a signal, is still stopped. */
    void (*note_ignored_signal)(struct ms_tracee_shared *shared, const struct ms_tracee *taker);
    /* Whether a guard still has to stop at its calls. */
    bool (*needs_call_stops)(const struct ms_tracee_shared *shared,
                             const struct ms_tracee *guarded);
    uint64_t call_stop_at; /* when a thread last stopped in a system call */
    bool abandons_calls;   /* a call that is being finished has to end at its next stop */
};

/* Whether it is traced as a guard, and for nothing else. */
bool ms_tracee_is_only_guarded(const struct ms_tracee *tracee);
/* Asks it to stop at once, unless it has stopped or is sure to. */
void ms_tracee_interrupt(struct ms_tracee *tracee);
/* Like waitid, but leaves a signal with its thread, so that it is delivered if memspy dies now. */
int ms_tracee_peek(const struct ms_tracee *tracee, siginfo_t *info);
/* Returns whether the thread has ended, or is in a stop to report to the tracer's caller. */
bool ms_tracee_poll(struct ms_tracee *tracee, struct ms_tracee_shared *shared, struct ms_stop *ret);
