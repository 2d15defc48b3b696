/*
 * Groups unreachable objects into reference cycles (strongly connected components), for
 * unreachable.c.
 */
#pragma once

#include "memspy/heap/reach.h"

struct ms_cycles {
    struct ms_reach *reach;
    /* By object: the number of its cycle, which may have just one member. 0 if it is reachable. */
    uint32_t *numbers;
};

void ms_cycles_find(struct ms_cycles *cycles, struct ms_reach *reach);
void ms_cycles_free(struct ms_cycles *cycles);

/* Returns the member that represents @object's cycle. */
uint32_t ms_cycle_leader(const struct ms_cycles *cycles, uint32_t object);

enum ms_link_filter {
    MS_ANY_LINK,
    MS_UNSEEN_LINK, /* the GC cannot see it */
    MS_UNSURE_LINK, /* that, or it is in a native block, which the GC may or may not be shown */
};

/* Whether @object has such a link to a member of its cycle. */
bool ms_cycle_has_link_at(const struct ms_cycles *cycles, uint32_t object,
                          enum ms_link_filter filter);
/*
 * Describes a short cycle through @object by its types, such as "ext.Channel → method → app.Handler
 * → ext.Channel". The caller frees the text.
 */
char *ms_cycle_text(const struct ms_cycles *cycles, uint32_t object);
/*
 * Adds to @tier one object of each unreached cycle that no other unreached cycle refers to, if it
 * has one with all of @marks.
 */
void ms_cycles_add_entries(const struct ms_cycles *cycles, struct ms_tier *tier, const char *name,
                           uint16_t marks);
