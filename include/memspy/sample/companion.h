/*
 * The interface for other work that needs to stop the sampled threads; memory/tracker.c implements
 * it. A thread can have only one tracer, so the sampler calls these functions on its own thread,
 * between ticks.
 */
#pragma once

#include "memspy/sample/tick_context.h"

struct ms_process_set;

struct ms_companion {
    struct ms_tracer_advisor advisor;
    /* Called before any thread is traced, and again when all were released for a new shift. */
    void (*begin_shift)(struct ms_companion *self, struct ms_tick_context *tick_context);
    /* Does the work that is due, and sets @due to the time of the next. */
    void (*act)(struct ms_companion *self, struct ms_process_set *processes, uint64_t now);
    /*
     * Is offered each stop that the sampler was not waiting for, with the creator as @thread if it
     * is of a new thread. True if it resumed the thread.
     */
    bool (*take_stop)(struct ms_companion *self, struct ms_sampled_thread *thread,
                      const struct ms_stop *stop);
    /* Returns an address that a system call of @thread has just faulted in, or 0. */
    uint64_t (*faulted_address)(struct ms_companion *self, struct ms_sampled_thread *thread);
    /* Called when the program has ended or called exec, or the sampler is detaching. */
    void (*detach)(struct ms_companion *self, struct ms_sampled_process *sampled);
    uint64_t due;
};
