#include "memspy/sample/call_sites.h"

#include "memspy/base/alloc.h"

/* At this many sites the table is cut down, which bounds its memory. */
#define SITES_MAX 4096
/*
 * A site's score is its sightings in the kernel minus those in user mode. It saturates at plus or
 * minus this, so that recent samples can outweigh old ones.
 */
#define SCORE_MAX 8
/* The score from which a site counts as a call. One sighting could be a device's interrupt. */
#define SCORE_OF_CALL_SITE 2

/* Keeps the sites that were mostly seen in the kernel, in up to half of the table. */
static void make_room(struct ms_call_sites *sites)
{
    struct ms_map kept = {0};
    ms_map_each(entry, &sites->scores) {
        if ((int64_t)entry->number > 0 && kept.count < SITES_MAX / 2)
            ms_map_put(&kept, entry->key)->number = entry->number;
    }
    ms_map_free(&sites->scores);
    sites->scores = kept;
}

/* Sightings in user mode count from the first, or two slow interrupts would make a hot site a call.
 */
void ms_call_sites_note(struct ms_call_sites *sites, uint64_t site, enum ms_site_evidence evidence)
{
    if (sites->scores.count >= SITES_MAX)
        make_room(sites);
    struct ms_map_entry *entry = ms_map_put(&sites->scores, site);
    int64_t score = (int64_t)entry->number + (evidence == MS_SEEN_IN_USER_MODE ? -1 : 1);
    entry->number =
        (uint64_t)(evidence == MS_SEEN_IN_CALL ? SCORE_MAX
                                               : MS_MAX(MS_MIN(score, SCORE_MAX), -SCORE_MAX));
}

bool ms_call_sites_has(const struct ms_call_sites *sites, uint64_t site)
{
    const struct ms_map_entry *entry = ms_map_find(&sites->scores, site);
    return entry && (int64_t)entry->number >= SCORE_OF_CALL_SITE;
}
