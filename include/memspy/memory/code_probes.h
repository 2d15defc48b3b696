/*
 * A gate is a breakpoint on the program's Python code, behind which a post takes the next
 * allocation. Gates at random places find lines that run too rarely to be met by chance; a gate
 * on such a line then counts what it allocates.
 */
#pragma once

#include "memspy/memory/alloc_sources.h"
#include "memspy/memory/sites.h"
#include "memspy/memory/tracked_process.h"

#define MS_CODE_PLACES 8

/* A Python frame that the thread was seen in. */
struct ms_code_place {
    uint64_t position;    /* the address of the word that says where it is */
    struct ms_range code; /* its bytecode around there */
};

/* The latest places of one thread. A zeroed one is empty. */
struct ms_code_places {
    struct ms_code_place items[MS_CODE_PLACES];
    size_t count; /* ever noted */
};

/* From the stack that was just taken. Returns the address of its innermost instruction, or 0. */
uint64_t ms_code_probes_note_stack(struct ms_tracked_process *tracked,
                                   struct ms_code_places *places);
/* False if no stack has been taken in that thread. */
bool ms_code_probes_aim_random(struct ms_tracked_process *tracked, struct ms_alloc_sources *sources,
                               const struct ms_code_places *places, struct ms_perf_event *event);

/* For a site whose block has survived for a while, and for one whose blocks get freed. */
void ms_code_probes_add_line(struct ms_alloc_sources *sources, struct ms_sites *sites,
                             struct ms_site_locator locator);
void ms_code_probes_remove_line(struct ms_alloc_sources *sources, uint64_t site);
