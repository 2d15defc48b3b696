/*
 * A free watch is a breakpoint that waits for the access that frees a sampled block. Polling would
 * not do: an allocator gives a freed block out again at once, and sooner or later to the code that
 * keeps it. pending_alloc.c begins watches, and breakpoint_engine.c drives them.
 *
 * free_watch_slots.c chooses the blocks, free_watch_hits.c interprets hits, and free_watch.c arms,
 * ages and ends the watches.
 */
#pragma once
#include "memspy/memory/probed_thread.h"

enum ms_free_watch_kind {
    MS_FREE_WATCH_FIRST_WORD, /* of a pymalloc block, which freeing it overwrites */
    MS_FREE_WATCH_REFCOUNT,   /* of an object that may go to a free list when it dies */
    MS_FREE_WATCH_TYPE,       /* an object's type pointer, which reuse of the block overwrites */
    MS_FREE_WATCH_CHUNK,  /* a malloc chunk's header, which glibc's free reads and musl's writes */
    MS_FREE_WATCH_MUNMAP, /* a log of the calls of munmap, with no stops */
};

struct ms_free_watch {
    struct ms_block block; /* its record is NULL while the slot is empty */
    struct ms_site_locator locator;
    enum ms_free_watch_kind kind;
    uint64_t offset;        /* of the object in the block */
    bool is_spread;         /* it is armed in all threads, not only the first */
    bool grows;             /* the block has been resized, and will move again */
    bool is_blind;          /* munmap could not be logged in some thread */
    uint64_t last_value;    /* of the first word */
    bool is_new_mapping;    /* libc has mapped it, and has yet to write a chunk's header there */
    uint64_t header_writer; /* the code that then did, or 0 */
    uint64_t group_link; /* under musl, the word that is watched instead for a mapped block, or 0 */
    unsigned hits;
    unsigned band; /* the age band that it has been reported to have reached */
    uint64_t deadline;
    uint64_t moving_since; /* when realloc took the block, or 0 outside realloc */
    uint64_t return_sp;    /* the stack pointer once that realloc has returned */
    /*
     * A larger block that inherits the watch, if this one is freed before succession_deadline or by
     * the instruction that allocates them.
     */
    struct ms_block successor;
    uint64_t succession_deadline;
};

/* The free watches of one process. Set the first three members and zero the rest. */
struct ms_free_watches {
    struct ms_tracked_process *tracked;
    struct ms_sites *sites;
    struct ms_alloc_sources *sources; /* to add a line probe for a block that survives */
    struct ms_free_watch all[MS_FREE_WATCH_COUNT];
};

/* Whether a block of @site could have a watch now, if need be in place of another. */
bool ms_free_watch_has_room(struct ms_free_watches *watches, uint64_t site);
/*
 * Starts a watch like @model in @probed's thread, and takes a reference to its block's record.
 * Returns false if there is no room.
 */
bool ms_free_watch_begin(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         struct ms_free_watch model);
/*
 * Returns whether @block may be about to replace a smaller, watched block of @site, as when a dict
 * is resized. If so, it becomes that watch's successor.
 */
bool ms_free_watch_offer_successor(struct ms_free_watches *watches, uint64_t site,
                                   struct ms_block block);
/* Handles a stop caused by watch @index. Returns whether another stop is likely at once. */
bool ms_free_watch_fired(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         size_t index, const struct ms_stop *stop);

/* Whether a block is watched in only one thread so far. */
bool ms_free_watches_are_fresh(const struct ms_free_watches *watches);
/* Arms the fresh watches in all the other threads. */
void ms_free_watches_spread(struct ms_free_watches *watches);
/* Arms the current watches in a new thread. */
void ms_free_watches_join(struct ms_free_watches *watches, struct ms_probed_thread *probed);
/* Accounts for the hits in a thread whose events are about to be closed. */
void ms_free_watches_leave(struct ms_free_watches *watches, struct ms_probed_thread *probed);
/* Reports the ages that blocks have reached, and ends the watches whose time is up. */
void ms_free_watches_update(struct ms_free_watches *watches, uint64_t now);
/* Gives up every watch. */
void ms_free_watches_end(struct ms_free_watches *watches);

/*
 * The rest is shared by the free_watch*.c files. @stopped is the thread that is in a stop, or NULL.
 * A bool result says whether the watch goes on.
 */

uint64_t ms_free_watch_age(const struct ms_free_watch *watch, uint64_t now);
size_t ms_free_watch_index(const struct ms_free_watches *watches,
                           const struct ms_free_watch *watch);
struct ms_site *ms_free_watch_site(struct ms_free_watches *watches,
                                   const struct ms_free_watch *watch);
void ms_free_watch_switch_off(struct ms_free_watches *watches, struct ms_free_watch *watch,
                              const struct ms_probed_thread *stopped);
/* Arms @watch in @probed's thread alone, and returns true. */
bool ms_free_watch_arm(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                       struct ms_free_watch *watch);
/* Ends @watch without an answer, hands its block over for polling, and returns false. */
bool ms_free_watch_give_up(struct ms_free_watches *watches, struct ms_free_watch *watch,
                           const struct ms_probed_thread *stopped);
/* Reports the block as freed and ends @watch, unless a successor inherits it. */
bool ms_free_watch_note_free(struct ms_free_watches *watches, struct ms_free_watch *watch,
                             struct ms_probed_thread *stopped);
