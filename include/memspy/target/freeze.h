/*
 * Pauses a whole process, so that dump/frozen_read.c and heap/take.c can read consistent memory.
 * Running threads are stopped. Sleeping threads are left asleep and watched, and are stopped only
 * once they have woken. SIGCHLD must be blocked in every thread of memspy.
 */
#pragma once

#include "memspy/target/fuse.h"
#include "memspy/target/task.h"
#include "memspy/target/tracer.h"

struct ms_frozen_thread {
    struct ms_task task;
    bool is_held;    /* it has stopped or was interrupted, and runs none of its own code */
    bool has_clock;  /* a stop clock will stop it after a moment in user mode */
    bool is_guarded; /* a sleeper that is seized only so that a signal cannot break its call */
    bool has_stopped;
    bool has_ended;
    struct ms_stop stop;
    struct ms_task_view view; /* as it was before any stop, with the registers of that stop */
    uint64_t run_count;
    uint64_t checked_at;
};

/* To initialize it, set @process and zero the rest. */
struct ms_freeze {
    struct ms_process *process;
    bool only_watches; /* never stop a thread, and only report which have run */
    struct ms_tracer *tracer;
    struct ms_fuse_check fuse;
    MS_VEC(struct ms_frozen_thread) threads;
    bool guards_sleepers; /* a thread that gets the process's signals is traced */
    bool was_refused;
    struct ms_error refusal;

    /* Statistics of the last ms_freeze_run. */
    uint64_t held_since; /* 0 if no thread had to be stopped */
    uint64_t pause;
    size_t held_count;
};

/*
 * Pauses the process, runs @work on the tracer's thread, and then releases the process. @work must
 * not block on output, since the target would stay paused.
 */
int ms_freeze_run(struct ms_freeze *freeze, void (*work)(void *), void *context,
                  struct ms_error *err);
void ms_freeze_free(struct ms_freeze *freeze);

/*
 * For @work: replaces the contents of @ret with the threads that have run since the last check, and
 * stops those that it can.
 */
void ms_freeze_check(struct ms_freeze *freeze, ms_pid_list *ret);
/* For @work, if sleeping threads keep waking: also stops the sleepers that would not notice. */
void ms_freeze_stop_sleepers(struct ms_freeze *freeze);
