/*
 * Follows a sampled allocation, over several stops, to its size, its stack and, if it is to be
 * watched, its address. Then reports it, and begins a free watch. alloc_probes.c calls it.
 */
#pragma once
#include "memspy/memory/free_watch.h"

/* What one process's pending samples share. Set the first three members and zero the rest. */
struct ms_pending_allocs {
    struct ms_tracked_process *tracked;
    struct ms_sites *sites;
    struct ms_free_watches *watches;
    double weight; /* multiplies the calls that each sample stands for; set by the engine */
    uint64_t recycling_pools[MS_SIZE_CLASS_COUNT]; /* where dead objects were last found */
};

/*
 * Returns whether to skip this call and wait for the next. A line can call malloc several times,
 * and a line probe waits for the call that it was set for.
 */
bool ms_pending_alloc_lets_pass(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending,
                                const struct ms_regs *regs);

/* The next three return whether the sample goes on, with the probe set for its next step. */

/* Starts a sample when @probe has fired. Its pending.calls must be set already. */
bool ms_pending_alloc_begin(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop);
/* Picks a dead object and waits for its reuse. Multiplies pending.calls by the candidates. */
bool ms_pending_alloc_pick_recycled(struct ms_pending_allocs *allocs, struct ms_alloc_probe *probe);
/* Takes the step that @probe was waiting for. */
bool ms_pending_alloc_go_on(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop);

/* Reports the allocation, if its stack has been taken, without watching its block. */
void ms_pending_alloc_give_up(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending);
