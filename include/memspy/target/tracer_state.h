/* What tracer.c, which stops threads, shares with tracer_shifts.c, which runs it. */
#pragma once

#include <pthread.h>
#include <semaphore.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/vec.h"
#include "memspy/target/tracee.h"

/* How long an interrupted thread has to get a CPU, at the end of a shift. */
#define MS_LAST_STOP_TIMEOUT MS_SECOND
/* How often a thread that outlives its shift polls its tracees. SIGCHLD is for the next shift. */
#define MS_LATE_POLL_INTERVAL (2 * MS_MILLISECOND)

struct ms_tracer {
    struct ms_tracee_shared shared;
    MS_VEC(struct ms_tracee) held;
    pthread_mutex_t held_lock; /* against the supervisor, which only reads */
    struct ms_map signalled;   /* by process: when it last got an ignored signal */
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

/* Returns whether @tid has stopped or ended, without waiting. */
bool ms_tracer_poll(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret);
/* Polling a thread repairs any call of its own that a signal has just broken. */
void ms_tracer_poll_all(struct ms_tracer *tracer);
