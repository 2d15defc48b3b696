/* Where the posts stand and when they open, and how many calls each sample then stands for. */
#pragma once
#include "memspy/memory/pending_alloc.h"

/* What the posts of one process share. A zeroed one with its first three members is ready. */
struct ms_alloc_probes {
    struct ms_tracked_process *tracked;
    struct ms_alloc_sources *sources;
    struct ms_pending_allocs *allocs;
    double cpu_per_rotation; /* in seconds: what one window stands for. The engine sets this */
    unsigned new_rotations;  /* since the engine last took the count */
};

/*
 * Here and for catches and vigils, a function that returns bool says whether the thread is likely
 * to stop again at once.
 */

/* Draws the roving post's next stream. @stop is NULL unless the thread is in one. */
bool ms_alloc_probes_rotate(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            const struct ms_stop *stop);
/* Keeps the lookout standing. With @wants_rotation the other gets a new stream, but no window. */
void ms_alloc_probes_update(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            bool wants_rotation);
bool ms_alloc_probe_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe, const struct ms_stop *stop);
bool ms_alloc_probes_clock_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                                 const struct ms_stop *stop);
void ms_alloc_probes_withdraw(struct ms_alloc_probes *probes, struct ms_probed_thread *probed);
