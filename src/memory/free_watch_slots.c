/* Which blocks get the two breakpoints, and for how long. */
#include "memspy/base/clock.h"
#include "memspy/memory/free_watch.h"

/* How long the younger of two blocks keeps its breakpoint, and the older. */
#define YOUNG_HOLD_MIN (2 * MS_MILLISECOND)
#define YOUNG_HOLD_MAX (64 * MS_MILLISECOND)
#define OLD_HOLD (MS_PROVEN_AGE + 20 * MS_MILLISECOND)
#define NEED_TO_DISPLACE 3
#define STEADY_DISCOUNT 0.02
/* A watch ends in time to renew the evidence, which a part of a long recording needs. */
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
    return age >= MS_MIN(MS_MAX(2 * holder->proven_age, 2 * YOUNG_HOLD_MIN), YOUNG_HOLD_MAX) ||
           (age >= YOUNG_HOLD_MIN && ms_sites_get(watches->sites, site)->watches < holder->watches);
}

static double suspicion_of(struct ms_free_watches *watches, const struct ms_free_watch *watch)
{
    bool grows = watches->tracked->allocators.growth[watch->block.record->bucket] >= MS_GROWTH_MIN;
    return ms_site_suspicion(ms_free_watch_site(watches, watch)) * (grows ? 1 : STEADY_DISCOUNT);
}

/* Watching on is worth less, the longer a site's blocks are known to live. */
static double need_of(struct ms_free_watches *watches, const struct ms_free_watch *watch,
                      uint64_t now)
{
    uint64_t known =
        MS_MAX(ms_free_watch_age(watch, now), ms_free_watch_site(watches, watch)->proven_age);
    return suspicion_of(watches, watch) / (double)MS_MAX(known, OLD_HOLD / NEED_TO_DISPLACE / 2);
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
    bool is_proving = ms_free_watch_age(old, now) < OLD_HOLD &&
                      ms_free_watch_site(watches, old)->proven_age < MS_PROVEN_AGE;
    bool displaces =
        young->locator.site != old->locator.site &&
        (is_proving ? suspicion_of(watches, young) > NEED_TO_DISPLACE * suspicion_of(watches, old)
                    : need_of(watches, young, now) > NEED_TO_DISPLACE * need_of(watches, old, now));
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
