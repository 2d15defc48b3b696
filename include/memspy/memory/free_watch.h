/*
 * Watches a block until it is freed. Looking later would not do: an allocator gives a freed block
 * out again at once, and sooner or later to the code that keeps it.
 */
#pragma once
#include "memspy/memory/probed_thread.h"

enum ms_free_watch_kind {
    MS_FREE_WATCH_FIRST_WORD, /* of a block from a pool, which freeing it overwrites */
    MS_FREE_WATCH_REFCOUNT,
    MS_FREE_WATCH_TYPE,
    MS_FREE_WATCH_CHUNK,
    MS_FREE_WATCH_MUNMAP, /* with no stops */
};

struct ms_free_watch {
    struct ms_block block; /* with no birth while there is none */
    struct ms_site_locator locator;
    enum ms_free_watch_kind kind;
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
struct ms_free_watches {
    struct ms_tracked_process *tracked;
    struct ms_sites *sites;
    struct ms_alloc_sources *sources; /* for pinning the line of a block that survives */
    struct ms_free_watch all[MS_FREE_WATCH_COUNT];
};

bool ms_free_watch_has_room(struct ms_free_watches *watches, uint64_t site);
/* Takes a reference to the birth, and watches in @probed's thread. False if there is no room. */
bool ms_free_watch_begin(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         struct ms_free_watch model);
/* Whether @block may be about to replace a smaller one of its site that is being watched. */
bool ms_free_watch_offer_successor(struct ms_free_watches *watches, uint64_t site,
                                   struct ms_block block);
bool ms_free_watch_fired(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         size_t index, const struct ms_stop *stop);

/* Whether a block is watched in only one thread so far. */
bool ms_free_watches_are_fresh(const struct ms_free_watches *watches);
void ms_free_watches_spread(struct ms_free_watches *watches);
/* For a probed that is new, and one that is about to go. */
void ms_free_watches_join(struct ms_free_watches *watches, struct ms_probed_thread *probed);
void ms_free_watches_leave(struct ms_free_watches *watches, struct ms_probed_thread *probed);
/* Reports the ages reached, and ends those whose time is up. */
void ms_free_watches_update(struct ms_free_watches *watches, uint64_t now);
void ms_free_watches_end(struct ms_free_watches *watches);

/* The steps of one vigil. @stopped is the probed whose thread is in a stop, or NULL. */

uint64_t ms_free_watch_age(const struct ms_free_watch *watch, uint64_t now);
size_t ms_free_watch_index(const struct ms_free_watches *watches,
                           const struct ms_free_watch *watch);
struct ms_site *ms_free_watch_site(struct ms_free_watches *watches,
                                   const struct ms_free_watch *watch);
void ms_free_watch_switch_off(struct ms_free_watches *watches, struct ms_free_watch *watch,
                              const struct ms_probed_thread *stopped);
/* These three return whether it goes on. */
bool ms_free_watch_arm(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                       struct ms_free_watch *watch);
bool ms_free_watch_give_up(struct ms_free_watches *watches, struct ms_free_watch *watch,
                           const struct ms_probed_thread *stopped);
bool ms_free_watch_note_free(struct ms_free_watches *watches, struct ms_free_watch *watch,
                             struct ms_probed_thread *stopped);
