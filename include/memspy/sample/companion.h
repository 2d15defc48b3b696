/*
 * Other work that needs to stop the same threads. A thread can have only one tracer, so it is done
 * on the sampler's thread, between ticks.
 */
#pragma once

#include "memspy/sample/tick_context.h"

struct ms_process_set;

struct ms_companion {
    struct ms_tracer_advisor advisor;
    /* Before any thread is traced, and again when all have been released for a new shift. */
    void (*begin_shift)(struct ms_companion *self, struct ms_tick_context *tick_context);
    /* Does what is due, and sets @due to when there will be more. */
    void (*act)(struct ms_companion *self, const struct ms_process_set *processes, uint64_t now);
    /* Sees each stop that was not awaited. True if it has resumed the thread. */
    bool (*take_stop)(struct ms_companion *self, struct ms_watched_thread *thread,
                      const struct ms_stop *stop);
    /* The program has ended or been replaced, or the sampler is letting go. */
    void (*part)(struct ms_companion *self, struct ms_sampled_process *sampled);
    uint64_t due;
};
