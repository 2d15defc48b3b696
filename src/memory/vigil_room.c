/* Which blocks get the two breakpoints, and for how long. */
#include "memspy/base/clock.h"
#include "memspy/memory/vigil.h"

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

static struct ms_vigil *youngest(struct ms_vigils *vigils)
{
    struct ms_vigil *young = vigils->all;
    for (struct ms_vigil *vigil = young; vigil < vigils->all + MS_VIGIL_COUNT; vigil++) {
        if (!vigil->block.birth)
            return vigil;
        young = vigil->block.birth->time > young->block.birth->time ? vigil : young;
    }
    return young;
}

bool ms_vigil_has_room(struct ms_vigils *vigils, uint64_t site)
{
    struct ms_vigil *young = youngest(vigils);
    if (!young->block.birth)
        return true;
    const struct ms_site *holder = ms_vigil_site(vigils, young);
    uint64_t age = ms_vigil_age(young, ms_now());
    return age >= MS_MIN(MS_MAX(2 * holder->proven_age, 2 * YOUNG_HOLD_MIN), YOUNG_HOLD_MAX) ||
           (age >= YOUNG_HOLD_MIN && ms_sites_get(vigils->sites, site)->watches < holder->watches);
}

static double suspicion_of(struct ms_vigils *vigils, const struct ms_vigil *vigil)
{
    bool grows = vigils->hunt->survey.growth[vigil->block.birth->bucket] >= MS_GROWTH_MIN;
    return ms_site_suspicion(ms_vigil_site(vigils, vigil)) * (grows ? 1 : STEADY_DISCOUNT);
}

/* Watching on is worth less, the longer a site's blocks are known to live. */
static double need_of(struct ms_vigils *vigils, const struct ms_vigil *vigil, uint64_t now)
{
    uint64_t known = MS_MAX(ms_vigil_age(vigil, now), ms_vigil_site(vigils, vigil)->proven_age);
    return suspicion_of(vigils, vigil) / (double)MS_MAX(known, OLD_HOLD / NEED_TO_DISPLACE / 2);
}

static struct ms_vigil *make_room(struct ms_vigils *vigils, const struct ms_probed_thread *stopped)
{
    _Static_assert(MS_VIGIL_COUNT == 2, "one is young and one is old");
    struct ms_vigil *young = youngest(vigils);
    struct ms_vigil *old = &vigils->all[!ms_vigil_index(vigils, young)];
    uint64_t now = ms_now();
    if (!young->block.birth)
        return young;
    bool is_proving =
        ms_vigil_age(old, now) < OLD_HOLD && ms_vigil_site(vigils, old)->proven_age < MS_PROVEN_AGE;
    bool displaces =
        young->lead.site != old->lead.site &&
        (is_proving ? suspicion_of(vigils, young) > NEED_TO_DISPLACE * suspicion_of(vigils, old)
                    : need_of(vigils, young, now) > NEED_TO_DISPLACE * need_of(vigils, old, now));
    ms_vigil_give_up(vigils, displaces ? old : young, stopped);
    return displaces ? old : young;
}

bool ms_vigil_begin(struct ms_vigils *vigils, struct ms_probed_thread *probed,
                    struct ms_vigil model)
{
    if (!ms_vigil_has_room(vigils, model.lead.site))
        return false;
    struct ms_vigil *vigil = make_room(vigils, probed);
    *vigil = model;
    uint64_t duration =
        MS_MAX(DURATION_MIN, DURATION_GROWTH * ms_vigil_site(vigils, vigil)->proven_age);
    vigil->deadline = ms_birth_share(model.block.birth)->time + MS_MIN(duration, DURATION_MAX);
    ms_vigil_site(vigils, vigil)->watches++;
    return ms_vigil_watch_in(vigils, probed, vigil);
}
