/*
 * Watches a block until it is freed. Looking later would not do: an allocator gives a freed block
 * out again at once, and sooner or later to the code that keeps it.
 */
#pragma once

#include "memspy/memory/hunt.h"

bool ms_vigil_has_room(struct ms_hunt *hunt, uint64_t site);
/* Takes a reference to the birth, and watches in @rig's thread. False if there is no room. */
bool ms_vigil_begin(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil model);
/* Whether @block may be about to replace a smaller one of its site that is being watched. */
bool ms_vigil_offer_successor(struct ms_hunt *hunt, uint64_t site, struct ms_block block);
bool ms_vigil_rang(struct ms_hunt *hunt, struct ms_rig *rig, size_t index,
                   const struct ms_stop *stop);

/* Whether a block is watched in only one thread so far. */
bool ms_vigils_are_fresh(const struct ms_hunt *hunt);
void ms_vigils_spread(struct ms_hunt *hunt);
/* For a rig that is new, and one that is about to go. */
void ms_vigils_join(struct ms_hunt *hunt, struct ms_rig *rig);
void ms_vigils_leave(struct ms_hunt *hunt, struct ms_rig *rig);
/* Reports the ages reached, and ends those whose time is up. */
void ms_vigils_tend(struct ms_hunt *hunt, uint64_t now);
void ms_vigils_end(struct ms_hunt *hunt);

/* The steps of one vigil. @stopped is the rig whose thread is in a stop, or NULL. */

uint64_t ms_vigil_age(const struct ms_vigil *vigil, uint64_t now);
size_t ms_vigil_index(const struct ms_hunt *hunt, const struct ms_vigil *vigil);
struct ms_site *ms_vigil_site(struct ms_hunt *hunt, const struct ms_vigil *vigil);
void ms_vigil_switch_off(struct ms_hunt *hunt, struct ms_vigil *vigil,
                         const struct ms_rig *stopped);
/* These three return whether it goes on. */
bool ms_vigil_watch_in(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_vigil *vigil);
bool ms_vigil_give_up(struct ms_hunt *hunt, struct ms_vigil *vigil, const struct ms_rig *stopped);
bool ms_vigil_note_free(struct ms_hunt *hunt, struct ms_vigil *vigil, struct ms_rig *stopped);
