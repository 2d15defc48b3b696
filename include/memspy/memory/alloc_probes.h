/*
 * An allocation probe is a hardware breakpoint that stops a thread at a sample of its allocations.
 * This module decides which source each probe is on, when it is enabled, and how many calls each
 * sample stands for. breakpoint_engine.c calls it.
 *
 * Each thread has two probes. The mmap probe stays on mmap. The rotating probe moves to a randomly
 * drawn source at each rotation: it stays enabled on a slow source, and samples a high-rate source
 * in windows of a few hits.
 */
#pragma once
#include "memspy/memory/pending_alloc.h"

/* What the probes of one process share. Set the first three members and zero the rest. */
struct ms_alloc_probes {
    struct ms_tracked_process *tracked;
    struct ms_alloc_sources *sources;
    struct ms_pending_allocs *allocs;
    double cpu_per_rotation; /* the CPU seconds that one window stands for; set by the engine */
    unsigned new_rotations;  /* since the engine last reset this count */
};

/* The functions below that return bool say whether the thread is likely to stop again at once. */

/* Moves the rotating probe to its next source. @stop is NULL unless the thread is stopped. */
bool ms_alloc_probes_rotate(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            const struct ms_stop *stop);
/*
 * Keeps the mmap probe enabled. With @wants_rotation, also gives the rotating probe a new source,
 * but opens no window.
 */
void ms_alloc_probes_update(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            bool wants_rotation);
/* Handles a stop caused by @probe: starts a sample, or takes the next step of the pending one. */
bool ms_alloc_probe_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe, const struct ms_stop *stop);
/* Handles a stop caused by the thread's CPU clock: picks a recycled object, or rotates. */
bool ms_alloc_probes_clock_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                                 const struct ms_stop *stop);
/* Disables the thread's probes and clock. Pending samples are reported without their blocks. */
void ms_alloc_probes_withdraw(struct ms_alloc_probes *probes, struct ms_probed_thread *probed);
