/*
 * Decides which blocks get the two free watches, and for how long. pending_alloc.c calls it,
 * through free_watch.h.
 */
#include "memspy/base/clock.h"
#include "memspy/memory/free_watch.h"

/*
 * The bounds on how long the younger of the two blocks is safe from a new one. If longer, few
 * blocks are watched. If shorter, watches end before temporaries are freed, and tell nothing.
 */
#define YOUNG_PROTECTION_MIN (2 * MS_MILLISECOND)
#define YOUNG_PROTECTION_MAX (64 * MS_MILLISECOND)
/*
 * Until this age, the older block yields only to a much more suspect site. Below MS_PROVEN_AGE,
 * watches would be displaced before they prove anything. If longer, other sites wait.
 */
#define OLD_PROTECTION (MS_PROVEN_AGE + 20 * MS_MILLISECOND)
/*
 * By what factor the younger block must outweigh the older to take its place. If smaller, long
 * watches are rarely completed. If larger, a poor suspect keeps the slot.
 */
#define DISPLACE_RATIO 3
/*
 * A factor on the suspicion of a block whose bucket is not growing. If larger, caches take the
 * slots from leaks. If smaller, a leak whose bucket has yet to show growth is rarely watched for
 * long.
 */
#define STEADY_DISCOUNT 0.02
/*
 * A watch lasts DURATION_GROWTH times its site's proven age, within these bounds. If longer, a part
 * of a long recording may have no evidence of its own. If shorter, long-lived blocks cannot be told
 * from leaked ones.
 */
#define DURATION_MIN (8300 * MS_MILLISECOND)
#define DURATION_GROWTH 5
#define DURATION_MAX (66 * MS_SECOND)

static struct ms_free_watch *youngest(struct ms_free_watches *watches)
{
    struct ms_free_watch *young = watches->all;
    for (struct ms_free_watch *watch = young; watch < watches->all + MS_FREE_WATCH_COUNT; watch++) {
        if (!watch->block.record)
            return watch;
        young = watch->block.record->time > young->block.record->time ? watch : young;
    }
    return young;
}

bool ms_free_watch_has_room(struct ms_free_watches *watches, uint64_t site)
{
    struct ms_free_watch *young = youngest(watches);
    if (!young->block.record)
        return true;
    const struct ms_site *holder = ms_free_watch_site(watches, young);
    uint64_t age = ms_free_watch_age(young, ms_now());
    return age >= MS_MIN(MS_MAX(2 * holder->proven_age, 2 * YOUNG_PROTECTION_MIN),
                         YOUNG_PROTECTION_MAX) ||
           (age >= YOUNG_PROTECTION_MIN &&
            ms_sites_get(watches->sites, site)->watches < holder->watches);
}

static double suspicion_of(struct ms_free_watches *watches, const struct ms_free_watch *watch)
{
    bool grows = watches->tracked->allocators.growth[watch->block.record->bucket] >= MS_GROWTH_MIN;
    return ms_site_suspicion(ms_free_watch_site(watches, watch)) * (grows ? 1 : STEADY_DISCOUNT);
}

/* Returns the value of watching on, which falls the longer the site's blocks are known to live. */
static double watch_priority(struct ms_free_watches *watches, const struct ms_free_watch *watch,
                             uint64_t now)
{
    uint64_t known =
        MS_MAX(ms_free_watch_age(watch, now), ms_free_watch_site(watches, watch)->proven_age);
    known = MS_MAX(known, OLD_PROTECTION / DISPLACE_RATIO / 2);
    return suspicion_of(watches, watch) / (double)known;
}

static struct ms_free_watch *make_room(struct ms_free_watches *watches,
                                       const struct ms_probed_thread *stopped)
{
    _Static_assert(MS_FREE_WATCH_COUNT == 2, "one is young and one is old");
    struct ms_free_watch *young = youngest(watches);
    struct ms_free_watch *old = &watches->all[!ms_free_watch_index(watches, young)];
    uint64_t now = ms_now();
    if (!young->block.record)
        return young;
    bool is_proving = ms_free_watch_age(old, now) < OLD_PROTECTION &&
                      ms_free_watch_site(watches, old)->proven_age < MS_PROVEN_AGE;
    bool displaces =
        young->locator.site != old->locator.site &&
        (is_proving ? suspicion_of(watches, young) > DISPLACE_RATIO * suspicion_of(watches, old)
                    : watch_priority(watches, young, now) >
                          DISPLACE_RATIO * watch_priority(watches, old, now));
    ms_free_watch_give_up(watches, displaces ? old : young, stopped);
    return displaces ? old : young;
}

bool ms_free_watch_begin(struct ms_free_watches *watches, struct ms_probed_thread *probed,
                         struct ms_free_watch model)
{
    if (!ms_free_watch_has_room(watches, model.locator.site))
        return false;
    struct ms_free_watch *watch = make_room(watches, probed);
    *watch = model;
    uint64_t duration =
        MS_MAX(DURATION_MIN, DURATION_GROWTH * ms_free_watch_site(watches, watch)->proven_age);
    watch->deadline =
        ms_alloc_record_share(model.block.record)->time + MS_MIN(duration, DURATION_MAX);
    ms_free_watch_site(watches, watch)->watches++;
    return ms_free_watch_arm(watches, probed, watch);
}
