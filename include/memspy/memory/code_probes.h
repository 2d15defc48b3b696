/*
 * A code probe is a breakpoint on the program's bytecode, or on a frame's position in it. When it
 * fires, the thread's next allocation is sampled. Random probes find lines that allocate too rarely
 * to be met by sampling the allocator; a line probe on such a line then counts what it allocates.
 * pending_alloc.c notes places, alloc_probes.c aims at them, and free_watch.c adds and removes
 * lines.
 */
#pragma once

#include "memspy/memory/alloc_sources.h"
#include "memspy/memory/sites.h"
#include "memspy/memory/tracked_process.h"

/* How many places a thread remembers. More go stale; fewer cover less of its code. */
#define MS_CODE_PLACES 8

/* A Python frame that the thread was seen in. */
struct ms_code_place {
    uint64_t position;    /* the address of the frame's instruction pointer or index */
    struct ms_range code; /* the bytecode around its instruction */
};

/* The latest places of one thread. A zeroed one is empty. */
struct ms_code_places {
    struct ms_code_place items[MS_CODE_PLACES];
    size_t count; /* ever noted */
};

/*
 * Adds a random frame of the stack that was just copied to @places. Returns the address of the
 * innermost frame's instruction, or 0.
 */
uint64_t ms_code_probes_note_stack(struct ms_tracked_process *tracked,
                                   struct ms_code_places *places);
/* Aims @event at a random place near one of @places. Returns false if there is none. */
bool ms_code_probes_aim_random(struct ms_tracker_shared *shared,
                               const struct ms_code_places *places, struct ms_perf_event *event);

/*
 * Gives a line probe to a site whose block has survived for a while. It replaces the least suspect
 * one, unless all are new.
 */
void ms_code_probes_add_line(struct ms_alloc_sources *sources, struct ms_sites *sites,
                             struct ms_site_locator locator);
/* Removes the line probes of a site whose blocks turn out to be freed. */
void ms_code_probes_remove_line(struct ms_alloc_sources *sources, uint64_t site);
