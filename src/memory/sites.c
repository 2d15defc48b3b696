#include "memspy/memory/sites.h"

#include <stdlib.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/* Beyond this many sites, all are forgotten. More take memory; fewer lose evidence more often. */
#define SITES_MAX 20000
/*
 * The half-life of a site's bytes and proven age. If longer, old suspects keep the watches from new
 * ones. If shorter, long watches are forgotten before they can be extended.
 */
#define HALF_LIFE (20 * MS_SECOND)
/*
 * A site's blocks are all followed until its deaths exceed its survivors by more than this. If
 * larger, stops are wasted on temporaries. If smaller, a leak is neglected after a chance free.
 */
#define FREES_BEFORE_BACKOFF 2
/*
 * Floors on the chance to follow a block: for any site, and for one with survivors. A site that
 * frees nearly everything can still keep one block in a hundred, which lower floors would miss.
 * Higher ones waste stops on temporaries.
 */
#define CHANCE_MIN 0.06
#define CHANCE_WITH_SURVIVORS 0.5
/*
 * The age at which an unfreed block counts as a survivor. If lower, a watch that was cut short
 * counts. If higher, displaced watches of a real leak do not.
 */
#define SURVIVAL_AGE (2 * MS_MILLISECOND)
/*
 * A factor on the suspicion of a site whose longest-watched block was freed. If larger, busy sites
 * of temporaries outweigh a slow leak. If smaller, a site that keeps only some blocks is ignored.
 */
#define OLDEST_FREED_FACTOR 0.002

struct ms_site *ms_sites_get(struct ms_sites *sites, uint64_t key)
{
    struct ms_map_entry *entry = ms_map_put(&sites->by_key, key);
    return entry->pointer = entry->pointer ?: ms_alloc(sizeof(struct ms_site));
}

void ms_sites_review(struct ms_sites *sites, uint64_t now)
{
    if (sites->by_key.count > SITES_MAX)
        ms_sites_free(sites);
    if (now < sites->next_decay)
        return;
    sites->next_decay = now + HALF_LIFE;
    ms_map_each(entry, &sites->by_key) {
        struct ms_site *site = entry->pointer;
        site->bytes /= 2;
        site->proven_age /= 2;
    }
}

void ms_sites_free(struct ms_sites *sites)
{
    ms_map_each(entry, &sites->by_key)
        free(entry->pointer);
    ms_map_free(&sites->by_key);
}

double ms_site_chance(const struct ms_site *site)
{
    if (site->frees_seen <= FREES_BEFORE_BACKOFF + site->survivors)
        return 1;
    double chance = MS_MAX(FREES_BEFORE_BACKOFF / (double)site->frees_seen, CHANCE_MIN);
    return site->survivors && !site->oldest_was_freed ? MS_MAX(chance, CHANCE_WITH_SURVIVORS)
                                                      : chance;
}

double ms_site_suspicion(const struct ms_site *site)
{
    double share = (site->survivors + 1.0) / (site->survivors + site->frees_seen + 1.0);
    return site->bytes * share * (site->oldest_was_freed ? OLDEST_FREED_FACTOR : 1);
}

void ms_site_note_watch(struct ms_site *site, uint64_t age, bool freed)
{
    site->frees_seen += freed;
    site->survivors += !freed && age >= SURVIVAL_AGE;
    if (age >= site->proven_age) {
        site->proven_age = age;
        site->oldest_was_freed = freed;
    }
}
