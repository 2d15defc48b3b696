/*
 * What the tracer's files share. tracer.c stops threads, tracer_signals.c keeps ignored signals
 * from harming them, and tracer_shifts.c runs both.
 */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/vec.h"
#include "memspy/target/tracee.h"

/* How long an interrupted thread has to get a CPU, at the end of a shift. */
#define MS_LAST_STOP_TIMEOUT MS_SECOND
/* The longest that the tracer sleeps where it cannot count on SIGCHLD. */
#define MS_POLL_INTERVAL (2 * MS_MILLISECOND)

struct ms_tracer {
    struct ms_tracee_shared shared;
    MS_VEC(struct ms_tracee) held;
    pthread_mutex_t held_lock; /* against the supervisor, which only reads */
    struct ms_map signalled;   /* by process: when it last got an ignored signal */
    pid_t just_signalled;      /* the process that got the latest one, until its guards are added */
    bool signals_are_dense;    /* that one came soon after another */
    bool is_late;              /* its shift is over, and it only finishes calls */
    bool wants_new_shift;
    bool unchecked_events; /* a SIGCHLD was taken, and not every held thread polled since */
    pid_t likeliest_tid;   /* the thread that the SIGCHLD was about */
    unsigned spin_failures;
    unsigned stops_until_spin;

    pid_t shift_tid;
    sem_t shift_ended;
    bool outlives_shift; /* the shift's thread goes on, to finish a call */
    bool (*shift)(void *);
    void *context;
};

/* Returns NULL if @tid is not held, or has ended. A poll can move the tracees. */
struct ms_tracee *ms_tracer_find(const struct ms_tracer *tracer, pid_t tid);
/* Sleeps until a thread may have stopped, or until @deadline. */
void ms_tracer_wait(struct ms_tracer *tracer, uint64_t deadline);
/* Returns whether @tid has stopped or ended, without waiting. */
bool ms_tracer_poll(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret);
/* Polling a thread repairs any call of its own that a signal has just broken. */
void ms_tracer_poll_all(struct ms_tracer *tracer);

/* Whether @pid has had an ignored signal so lately that another can come at any moment. */
bool ms_tracer_is_signalled(const struct ms_tracer *tracer, pid_t pid);
void ms_tracer_note_ignored_signal(struct ms_tracee_shared *shared, const struct ms_tracee *taker);
/* Guards the threads of the process whose signal was just noted, if they need it. */
void ms_tracer_add_guards(struct ms_tracer *tracer);
bool ms_tracer_needs_call_stops(const struct ms_tracee_shared *shared,
                                const struct ms_tracee *tracee);
