/*
 * An allocation site is a Python stack, a native caller and a bucket. What is kept here only
 * decides which blocks get the few free watches; the estimates are made later, from the capture.
 * pending_alloc.c and the free watches update it, and they and code_probes.c consult it.
 */
#pragma once

#include "memspy/base/map.h"

struct ms_site {
    double bytes;          /* allocated; halved now and then */
    unsigned watches;      /* begun */
    unsigned frees_seen;   /* watches that saw a free */
    unsigned survivors;    /* watches that lasted a while and saw none */
    uint64_t proven_age;   /* the greatest age that a block was watched to; halved now and then */
    bool oldest_was_freed; /* the block of that age was freed */
    bool is_mapped;        /* malloc last gave it a mapping */
    bool hides_type;       /* no write of a type pointer follows its allocations */
    bool replaces;         /* it replaces each of its blocks with a larger one */
    unsigned final_bucket; /* where realloc soon moves its blocks, or 0 */
    uint64_t final_size;   /* likewise */
    uint64_t last_size;
};

/* A zeroed one is empty. */
struct ms_sites {
    struct ms_map by_key;
    uint64_t next_decay;
};

/* Returns the site for @key, which is added if new. It stays valid until the next review. */
struct ms_site *ms_sites_get(struct ms_sites *sites, uint64_t key);
/* Lets old evidence decay, and empties the table if it has grown too large. */
void ms_sites_review(struct ms_sites *sites, uint64_t now);
void ms_sites_free(struct ms_sites *sites);

/* Returns the chance with which to follow the site's next block, which takes several stops. */
double ms_site_chance(const struct ms_site *site);
/* Returns a rough score of how many bytes the site may be holding. */
double ms_site_suspicion(const struct ms_site *site);
/* Records a watch that ended when its block was @age nanoseconds old. */
void ms_site_note_watch(struct ms_site *site, uint64_t age, bool freed);
