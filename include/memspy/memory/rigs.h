/* Which threads have alarms, and which of those it is safe to keep traced. */
#pragma once

#include "memspy/memory/hunt.h"

/* A thread that has perf events. An engine keeps those in a struct that starts with this one. */
struct ms_rig {
    pid_t tid;
    int signal;                  /* that its events send */
    bool is_held;                /* seized, so that their signals stop it */
    bool has_begun_fragile_wait; /* since the last look */
    uint64_t hold_from;
    bool is_running; /* at the last look */
    uint64_t run_count;
    uint64_t last_ran_at;
    uint64_t next_signal_check;
};

/* What an engine does with the threads that this module chooses. */
struct ms_rig_ops {
    /* Opens the events of a thread that is not held yet. NULL, with errno set, on failure. */
    struct ms_rig *(*open)(struct ms_hunt *hunt, pid_t tid, int signal, struct ms_error *err);
    void (*close)(struct ms_hunt *hunt, struct ms_rig *rig);
    /* Nothing would discard the signals of a thread that is not held, so it must get none. */
    void (*set_held)(struct ms_hunt *hunt, struct ms_rig *rig, bool is_held);
    /* What its events add to one context switch, in nanoseconds. */
    uint64_t (*switch_cost)(const struct ms_costs *costs, struct ms_rig *rig);
};

struct ms_rig *ms_rig_find(const struct ms_hunt *hunt, pid_t tid);
/* NULL once it has ended. */
struct ms_watched_thread *ms_rig_thread(const struct ms_hunt *hunt, const struct ms_rig *rig);

/* A thread that has run since the time that this returns counts as active. */
uint64_t ms_rigs_lately(const struct ms_hunt *hunt, uint64_t now);
/* Rigs threads that have stirred, and lets go of those that ended or must be left alone. */
void ms_rigs_update(struct ms_hunt *hunt, uint64_t now);
/* After a change of shift. */
void ms_rigs_hold_again(struct ms_hunt *hunt);
void ms_rigs_release(struct ms_hunt *hunt);
void ms_rigs_remove(struct ms_hunt *hunt);
