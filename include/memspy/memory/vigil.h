/*
 * Watches a block until it is freed. Looking later would not do: an allocator gives a freed block
 * out again at once, and sooner or later to the code that keeps it.
 */
#pragma once
#include "memspy/memory/probed_thread.h"

enum ms_vigil_kind {
    MS_VIGIL_FIRST_WORD, /* of a block from a pool, which freeing it overwrites */
    MS_VIGIL_REFCOUNT,
    MS_VIGIL_TYPE,
    MS_VIGIL_CHUNK,
    MS_VIGIL_MUNMAP, /* with no stops */
};

struct ms_vigil {
    struct ms_block block; /* with no birth while there is none */
    struct ms_lead lead;
    enum ms_vigil_kind kind;
    uint64_t offset; /* of the object in the block */
    bool is_spread;  /* to the other threads */
    bool grows;      /* the block has been resized, and will move again */
    bool is_blind;   /* in some thread */
    uint64_t last_value;
    unsigned hits;
    unsigned band; /* that its age is in, as far as that has been reported */
    uint64_t deadline;
    uint64_t moving_since; /* while realloc has it */
    uint64_t return_sp;
    struct ms_block successor; /* takes its place, if it is freed by this deadline */
    uint64_t succession_deadline;
};

/* The vigils of one process. A zeroed one with its first three members is ready. */
struct ms_vigils {
    struct ms_hunt *hunt;
    struct ms_sites *sites;
    struct ms_streams *streams; /* for pinning the line of a block that survives */
    struct ms_vigil all[MS_VIGIL_COUNT];
};

bool ms_vigil_has_room(struct ms_vigils *vigils, uint64_t site);
/* Takes a reference to the birth, and watches in @probed's thread. False if there is no room. */
bool ms_vigil_begin(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                    struct ms_vigil model);
/* Whether @block may be about to replace a smaller one of its site that is being watched. */
bool ms_vigil_offer_successor(struct ms_vigils *vigils, uint64_t site, struct ms_block block);
bool ms_vigil_rang(struct ms_vigils *vigils, struct ms_probed_thread *probed, size_t index,
                   const struct ms_stop *stop);

/* Whether a block is watched in only one thread so far. */
bool ms_vigils_are_fresh(const struct ms_vigils *vigils);
void ms_vigils_spread(struct ms_vigils *vigils);
/* For a probed that is new, and one that is about to go. */
void ms_vigils_join(struct ms_vigils *vigils, struct ms_probed_thread *probed);
void ms_vigils_leave(struct ms_vigils *vigils, struct ms_probed_thread *probed);
/* Reports the ages reached, and ends those whose time is up. */
void ms_vigils_tend(struct ms_vigils *vigils, uint64_t now);
void ms_vigils_end(struct ms_vigils *vigils);

/* The steps of one vigil. @stopped is the probed whose thread is in a stop, or NULL. */

uint64_t ms_vigil_age(const struct ms_vigil *vigil, uint64_t now);
size_t ms_vigil_index(const struct ms_vigils *vigils, const struct ms_vigil *vigil);
struct ms_site *ms_vigil_site(struct ms_vigils *vigils, const struct ms_vigil *vigil);
void ms_vigil_switch_off(struct ms_vigils *vigils, struct ms_vigil *vigil,
                         const struct ms_probed_thread *stopped);
/* These three return whether it goes on. */
bool ms_vigil_watch_in(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                       struct ms_vigil *vigil);
bool ms_vigil_give_up(struct ms_vigils *vigils, struct ms_vigil *vigil,
                      const struct ms_probed_thread *stopped);
bool ms_vigil_note_free(struct ms_vigils *vigils, struct ms_vigil *vigil,
                        struct ms_probed_thread *stopped);
