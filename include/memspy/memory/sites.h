/*
 * A site is one stack's path to one bucket. What is kept here only steers the scarce watches; the
 * estimates are made later, from the capture.
 */
#pragma once

#include "memspy/base/map.h"

struct ms_site {
    double bytes;
    unsigned watches;
    unsigned deaths;
    unsigned survivors;
    uint64_t proven_age;   /* the greatest that a block was watched to */
    bool is_mortal;        /* that block was freed */
    bool is_mapped;        /* malloc last gave it a mapping */
    bool hides_type;       /* no write to the type's place follows its allocations */
    bool replaces;         /* each of its blocks with a larger one */
    unsigned final_bucket; /* where realloc soon moves its blocks, or 0 */
    uint64_t last_size;
};

/* A zeroed one is empty. */
struct ms_sites {
    struct ms_map by_key;
    uint64_t next_fading;
};

/* It stays valid until the next review. */
struct ms_site *ms_sites_get(struct ms_sites *sites, uint64_t key);
/* Lets old evidence fade, and bounds the table. */
void ms_sites_review(struct ms_sites *sites, uint64_t now);
void ms_sites_free(struct ms_sites *sites);

/* Of following its next block, which takes several stops. */
double ms_site_chance(const struct ms_site *site);
/* How many bytes it may be holding. */
double ms_site_suspicion(const struct ms_site *site);
void ms_site_note_watch(struct ms_site *site, uint64_t age, bool freed);
