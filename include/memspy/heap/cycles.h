/* Groups the objects that nothing reaches into rings, in which each leads to every other. */
#pragma once

#include "memspy/heap/reach.h"

struct ms_cycles {
    struct ms_reach *reach;
    /* By object: the same number for all of one ring, which may be of one object. 0 if reached. */
    uint32_t *numbers;
};

void ms_cycles_find(struct ms_cycles *cycles, struct ms_reach *reach);
void ms_cycles_free(struct ms_cycles *cycles);

/* The one object that stands for all of its ring. */
uint32_t ms_cycle_leader(const struct ms_cycles *cycles, uint32_t object);
/* Whether a reference that the collector cannot see leads from @object into its own ring. */
bool ms_cycle_is_unseen_at(const struct ms_cycles *cycles, uint32_t object);
/* The types on a short way round from there: "ext.Channel → method → app.Handler → ext.Channel". */
char *ms_cycle_text(const struct ms_cycles *cycles, uint32_t object);
/* Adds to @tier one object of each ring that is still unreached, and that no other such ring holds.
 */
void ms_cycles_add_entries(const struct ms_cycles *cycles, struct ms_tier *tier, const char *name);
