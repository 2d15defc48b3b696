/*
 * Lets most ticks leave out the idle processes of a tree, those in which every thread has a
 * tripwire. One look at each tripwire is then all that they cost. For process_set.c.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

typedef MS_VEC(struct ms_sampled_process *) ms_sampled_processes;

/* A zeroed one leaves nothing out. */
struct ms_idle_processes {
    bool are_left_out;
    ms_sampled_processes members;
    ms_sampled_processes others;
    MS_VEC(struct ms_tripwire) tripwires; /* copies, side by side for the processor's cache */
    bool hold_gil;
    uint64_t until;
    struct ms_tick_span left_out;
};

/* Starts to leave out those of @all that are idle, if there are enough. Call it after a tick. */
void ms_idle_processes_choose(struct ms_idle_processes *idle, const ms_sampled_processes *all,
                              uint64_t now);
/* Whether the next tick can leave them out too. */
bool ms_idle_processes_stay_idle(const struct ms_idle_processes *idle, uint64_t now);
/* Stops leaving them out, and gives their threads the ticks that they were left out of. */
void ms_idle_processes_catch_up(struct ms_idle_processes *idle);
void ms_idle_processes_free(struct ms_idle_processes *idle);
