/* From a sampled call to its size, its stack and, if it is to be watched, its address. */
#pragma once
#include "memspy/memory/free_watch.h"

/* What the catches of one process share. A zeroed one with its first three members is ready. */
struct ms_pending_allocs {
    struct ms_tracked_process *tracked;
    struct ms_sites *sites;
    struct ms_free_watches *watches;
    uint64_t recycling_pools[MS_SIZE_CLASS_COUNT]; /* where dead objects were last found */
};

/* A line can call malloc several times, and a pin waits for the call that it was set for. */
bool ms_pending_alloc_lets_pass(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending,
                                const struct ms_regs *regs);

/* These three return whether the catch goes on, with the post's alarm set for its next step. */

/* The post has rung, and its catch says how many calls this one stands for. */
bool ms_pending_alloc_begin(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop);
/* Chooses a dead object that waits to be used again. Multiplies the calls by the choices. */
bool ms_pending_alloc_pick_recycled(struct ms_pending_allocs *allocs, struct ms_alloc_probe *probe);
bool ms_pending_alloc_go_on(struct ms_pending_allocs *allocs, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe, const struct ms_stop *stop);

/* Records the call without its block. */
void ms_pending_alloc_give_up(struct ms_pending_allocs *allocs, struct ms_pending_alloc *pending);
