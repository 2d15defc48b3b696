/*
 * A gate is a breakpoint on the program's Python code, behind which a post takes the next
 * allocation. Gates at random places find lines that run too rarely to be met by chance; a gate
 * on such a line then counts what it allocates.
 */
#pragma once

#include "memspy/memory/hunt.h"
#include "memspy/memory/sites.h"
#include "memspy/memory/streams.h"

#define MS_SCOUT_PLACES 8

/* A Python frame that the thread was seen in. */
struct ms_scout_place {
    uint64_t position;    /* the address of the word that says where it is */
    struct ms_range code; /* its bytecode around there */
};

/* The latest places of one thread. A zeroed one is empty. */
struct ms_scout_places {
    struct ms_scout_place items[MS_SCOUT_PLACES];
    size_t count; /* ever noted */
};

/* From the stack that was just taken. Returns the address of its innermost instruction, or 0. */
uint64_t ms_gates_note_stack(struct ms_hunt *hunt, struct ms_scout_places *places);
/* False if no stack has been taken in that thread. */
bool ms_gates_aim_scout(struct ms_hunt *hunt, struct ms_streams *streams,
                        const struct ms_scout_places *places, struct ms_perf_event *event);

/* For a site whose block has survived for a while, and for one whose blocks get freed. */
void ms_gates_pin(struct ms_streams *streams, struct ms_sites *sites, struct ms_lead lead);
void ms_gates_unpin(struct ms_streams *streams, uint64_t site);
