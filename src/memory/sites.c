#include "memspy/memory/sites.h"

#include <stdlib.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define SITES_MAX 20000
#define FADING_INTERVAL (20 * MS_SECOND)
#define DEATHS_TO_DOUBT 2
/* A site that frees nearly everything can still keep one block in a hundred. */
#define CHANCE_MIN 0.06
#define CHANCE_WITH_SURVIVORS 0.5
#define SURVIVAL_AGE (2 * MS_MILLISECOND)
#define MORTAL_DISCOUNT 0.002

struct ms_site *ms_sites_get(struct ms_sites *sites, uint64_t key)
{
    struct ms_map_entry *entry = ms_map_put(&sites->by_key, key);
    return entry->pointer = entry->pointer ?: ms_alloc(sizeof(struct ms_site));
}

void ms_sites_review(struct ms_sites *sites, uint64_t now)
{
    if (sites->by_key.count > SITES_MAX)
        ms_sites_free(sites);
    if (now < sites->next_fading)
        return;
    sites->next_fading = now + FADING_INTERVAL;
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
    if (site->deaths <= DEATHS_TO_DOUBT + site->survivors)
        return 1;
    double chance = MS_MAX(DEATHS_TO_DOUBT / (double)site->deaths, CHANCE_MIN);
    return site->survivors && !site->is_mortal ? MS_MAX(chance, CHANCE_WITH_SURVIVORS) : chance;
}

double ms_site_suspicion(const struct ms_site *site)
{
    double share = (site->survivors + 1.0) / (site->survivors + site->deaths + 1.0);
    return site->bytes * share * (site->is_mortal ? MORTAL_DISCOUNT : 1);
}

void ms_site_note_watch(struct ms_site *site, uint64_t age, bool freed)
{
    site->deaths += freed;
    site->survivors += !freed && age >= SURVIVAL_AGE;
    if (age >= site->proven_age) {
        site->proven_age = age;
        site->is_mortal = freed;
    }
}
