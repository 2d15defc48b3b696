#include "memspy/analysis/comparison.h"

#include <math.h>

#include "memspy/analysis/blame.h"
#include "memspy/analysis/ranking.h"
#include "memspy/base/alloc.h"

/* Each end of a recording can gain or lose a tick. */
#define ROUNDING_TICKS 2

struct ms_change ms_main_change(const struct ms_changed_function *function)
{
    return function->own.is_noise ? function->total : function->own;
}

/* Own time goes first, since the totals of callers change along with their callees. */
static int largest_change_first(const void *left, const void *right)
{
    const struct ms_changed_function *a = left;
    const struct ms_changed_function *b = right;
    return MS_COMPARE(a->own.is_noise, b->own.is_noise)
               ?: MS_COMPARE(fabs(ms_step_of(ms_main_change(b))), fabs(ms_step_of(ms_main_change(a))))
               ?: MS_COMPARE(a->frame, b->frame);
}

static void list_functions(const struct ms_profile *profile, const struct ms_baseline *baseline,
                           struct ms_comparison *comparison)
{
    ms_ranking ranking = {0};
    ms_rank((struct ms_rank_query){.profile = profile,
                                   .tallies = &profile->tallies,
                                   .base = &baseline->tallies},
            &ranking);
    ms_vec_each(rank, &ranking) {
        struct ms_changed_function function = {
            .frame = rank->id,
            .own = ms_change_of(profile, baseline, rank->base.own, rank->weights.own),
            .total = ms_change_of(profile, baseline, rank->base.total, rank->weights.total)};
        if (!ms_main_change(&function).is_noise)
            ms_vec_push(&comparison->functions, function);
    }
    ms_vec_sort(&comparison->functions, largest_change_first);
    comparison->unchanged = ranking.count - comparison->functions.count;
    ms_vec_free(&ranking);
}

/* Where the whole has not shrunk, any function that grew is more news than one that shrank. */
static bool leads_better(struct ms_change change, const struct ms_comparison *comparison)
{
    bool wants_slower = comparison->whole.is_noise || ms_step_of(comparison->whole) > 0;
    bool fits = (ms_step_of(change) > 0) == wants_slower;
    bool lead_fits = (ms_step_of(comparison->lead) > 0) == wants_slower;
    if (change.is_noise || comparison->lead_frame == MS_NO_FRAME)
        return !change.is_noise;
    return fits != lead_fits ? fits : fabs(ms_step_of(change)) > fabs(ms_step_of(comparison->lead));
}

static void find_lead(const struct ms_profile *profile, const struct ms_baseline *baseline,
                      struct ms_comparison *comparison)
{
    ms_autofree uint32_t *credited = ms_credit_stacks(profile);
    ms_autofree uint32_t *functions = ms_group_frames(profile, MS_BY_FUNCTION);
    ms_autofree uint64_t *before = ms_alloc(profile->frames.count * sizeof(*before));
    ms_autofree uint64_t *after = ms_alloc(profile->frames.count * sizeof(*after));
    ms_vec_each(tally, &baseline->tallies)
        before[functions[credited[tally->stack]]] += tally->weight;
    ms_vec_each(tally, &profile->tallies)
        after[functions[credited[tally->stack]]] += tally->weight;
    for (uint32_t frame = 0; frame < profile->frames.count; frame++) {
        struct ms_change change = ms_change_of(profile, baseline, before[frame], after[frame]);
        if (leads_better(change, comparison)) {
            comparison->lead_frame = frame;
            comparison->lead = change;
        }
    }
    if (comparison->lead_frame == MS_NO_FRAME && comparison->functions.count) {
        comparison->lead_frame = comparison->functions.items[0].frame;
        comparison->lead = ms_main_change(comparison->functions.items);
    }
}

struct ms_comparison ms_compare(const struct ms_profile *profile,
                                const struct ms_baseline *baseline)
{
    struct ms_comparison comparison = {
        .whole = ms_change_of(profile, baseline, baseline->tallies.weight, profile->tallies.weight),
        .lead_frame = MS_NO_FRAME};
    list_functions(profile, baseline, &comparison);
    find_lead(profile, baseline, &comparison);
    return comparison;
}

bool ms_is_slower_by(const struct ms_profile *profile, const struct ms_baseline *baseline,
                     double share)
{
    double before = (double)baseline->tallies.weight * ms_baseline_scale(profile, baseline);
    double growth = (double)profile->tallies.weight - before;
    return growth > before * share &&
           growth > ROUNDING_TICKS * (double)ms_mean_period(&profile->recording);
}
