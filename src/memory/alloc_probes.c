#include "memspy/memory/alloc_probes.h"

#include <math.h>

#include "memspy/base/clock.h"
#include "memspy/memory/code_probes.h"
#include "memspy/memory/pending_alloc.h"

/*
 * A window fires at a random one of its first so many hits. The first call after a random moment is
 * mostly one that follows a pause, so a smaller limit biases the samples and measures the call rate
 * badly. A larger one pays for more hits in each sample.
 */
#define WINDOW_HITS_MAX 5
/*
 * The shares of the budget for the stops of each probe in continuous mode. The mmap probe's doubles
 * while mappings grow. Larger shares run the budget into debt; smaller ones give fewer samples.
 */
#define CONTINUOUS_SHARE 0.7
#define MMAP_PROBE_SHARE 0.3
/*
 * Each such amount of debt spaces a continuous probe's samples e times further apart. If larger, a
 * burst overdraws the budget before it ends. If smaller, one stop's debt suppresses the next
 * samples.
 */
#define THINNING_DEBT (350 * MS_MICROSECOND)
/*
 * The chance, at each update, that an mmap probe that skips hits has its spacing recomputed. If
 * larger, more time goes to reprogramming it. If smaller, the spacing lags behind the call rate.
 */
#define MMAP_PROBE_RENEWAL_CHANCE 0.1
/*
 * How long a pending sample may hold its probe while it waits for a libc call to return, and for
 * any other step. If longer, a step that never comes blocks the probe. If shorter, slow calls lose
 * their blocks.
 */
#define RETURN_TIMEOUT MS_SECOND
#define WRITE_TIMEOUT (2 * MS_MILLISECOND)
/*
 * The CPU time until the stop at which a recycled object is picked. The clock keeps interrupting at
 * this interval while the thread is in the kernel, so a shorter one is costly. A longer one comes
 * after the engine has ceased to wait for the stop.
 */
#define PICKING_DELAY (40 * MS_MICROSECOND)
/*
 * The thread's clock also counts leaving one stop and entering the next, which costs about this
 * many hits. Too large a value overestimates call rates, and too small a value underestimates them.
 */
#define STOP_HITS 3

/* Returns the CPU time in @count that went to the thread's own work, not to hits and stops. */
static uint64_t progress_in(const struct ms_costs *costs, struct ms_perf_event_count count,
                            bool fired)
{
    uint64_t overhead = (count.hits + (fired ? STOP_HITS : 0)) * costs->hit;
    return count.time - MS_MIN(count.time, overhead);
}

/* Returns the least progress, in nanoseconds, that can be told from none. */
static uint64_t resolution_of(const struct ms_costs *costs, struct ms_perf_event_count count)
{
    return costs->hit * (2 + count.hits) / 5;
}

static struct ms_perf_event_count take_count(struct ms_alloc_probes *probes,
                                             struct ms_alloc_probe *probe, bool fired)
{
    const struct ms_costs *costs = &probes->tracked->shared->costs;
    struct ms_perf_event_count count = ms_perf_event_take_count(&probe->event);
    ms_budget_spend(&probes->tracked->budget, (count.hits - (fired && count.hits)) * costs->hit);
    if (probe->state == MS_PROBE_CONTINUOUS && count.time)
        ms_source_note_hits(probes->sources, probe->source, count.hits,
                            MS_MAX(progress_in(costs, count, fired), resolution_of(costs, count)));
    return count;
}

static void withdraw(struct ms_alloc_probes *probes, struct ms_alloc_probe *probe)
{
    bool was_on = probe->event.is_on;
    ms_perf_event_switch(&probe->event, false);
    struct ms_perf_event_count count =
        was_on ? take_count(probes, probe, false) : (struct ms_perf_event_count){0};
    bool was_window = probe->state == MS_PROBE_WINDOW ||
                      (probe->state == MS_PROBE_FOLLOWING &&
                       probe->pending.step == MS_AWAIT_REUSE && !probe->pending.code_probe);
    if (was_window && count.time)
        ms_source_note_window(probes->sources, probe->source,
                              (double)count.hits / ms_seconds(count.time), false);
    if (probe->state == MS_PROBE_FOLLOWING)
        ms_pending_alloc_give_up(probes->allocs, &probe->pending);
    probe->state = MS_PROBE_IDLE;
}

/*
 * Enables @probe so that its stops cost about @share of the budget. The period is drawn from a
 * geometric distribution, so each hit has the same chance to fire, whatever came before it.
 */
static void set_continuous(struct ms_alloc_probes *probes, struct ms_alloc_probe *probe,
                           double share)
{
    const struct ms_costs *costs = &probes->tracked->shared->costs;
    double stop_cost = ms_seconds(2 * costs->stop + costs->wake);
    double affordable = probes->tracked->budget.share * share / stop_cost /
                        (double)probes->tracked->shared->thinning;
    probe->spacing = MS_MAX(probe->source->rate * probes->sources->utilization / affordable, 1);
    /* Thinning out as the budget runs low lets the end of a burst be sampled too. */
    probe->spacing *= exp((double)MS_MAX(-probes->tracked->budget.balance, 0) / THINNING_DEBT);
    double period =
        probe->spacing > 1
            ? ceil(log(ms_tracker_random(probes->tracked->shared)) / log1p(-1 / probe->spacing))
            : 1;
    ms_perf_event_aim(&probe->event, probe->source->breakpoint, (uint64_t)period);
    ms_perf_event_switch(&probe->event, true);
    probe->state = MS_PROBE_CONTINUOUS;
    probe->is_continuous = true;
}

static void renew_continuous(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                             struct ms_alloc_probe *probe)
{
    bool is_mmap_probe = probe == &probed->probes[MS_MMAP_PROBE];
    bool mappings_grow = probes->tracked->allocators.growth[MS_BUCKET_MAPPED] >= MS_GROWTH_MIN;
    if (!probe->source->is_high_rate && probe->source->breakpoint.address &&
        !ms_budget_is_overdrawn(&probes->tracked->budget))
        set_continuous(probes, probe,
                       !is_mmap_probe ? CONTINUOUS_SHARE
                                      : MMAP_PROBE_SHARE * (mappings_grow ? 2 : 1));
}

/*
 * Draws a source for @probe. A window's breakpoint is set now, but left disabled, since that costs
 * the thread nothing while it is stopped.
 */
static void draw_source(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                        struct ms_alloc_probe *probe)
{
    probe->source = ms_sources_draw(probes->sources, ms_tracker_random(probes->tracked->shared));
    probe->state = probe->source ? MS_PROBE_AIMED : MS_PROBE_IDLE;
    probe->is_continuous = false;
    if (!probe->source)
        return;
    probe->chance = probe->source->chance;
    probe->is_continuous = !probe->source->is_high_rate;
    if (probe->source->kind == MS_SOURCE_RANDOM_PROBE)
        probe->state =
            ms_code_probes_aim_random(probes->tracked->shared, &probed->code_places, &probe->event)
                ? MS_PROBE_AIMED
                : MS_PROBE_IDLE;
    else if (!probe->is_continuous && probe->source->kind != MS_SOURCE_RECYCLED)
        ms_perf_event_aim(
            &probe->event, probe->source->breakpoint,
            1 + (uint64_t)(ms_tracker_random(probes->tracked->shared) * WINDOW_HITS_MAX));
}

static void finish_sample(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe)
{
    ms_perf_event_switch(&probe->event, false);
    probe->state = MS_PROBE_IDLE;
    if (probe->is_continuous)
        renew_continuous(probes, probed, probe);
    else
        draw_source(probes, probed, probe);
}

static bool follow_or_finish(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                             struct ms_alloc_probe *probe, bool goes_on)
{
    if (goes_on)
        probe->state = MS_PROBE_FOLLOWING;
    else
        finish_sample(probes, probed, probe);
    return goes_on;
}

static bool pick_recycled(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe)
{
    probe->pending = (struct ms_pending_alloc){.locator.source = probe->source, .calls = 1};
    bool found = ms_pending_alloc_pick_recycled(probes->allocs, probe);
    if (!found)
        ms_source_note_window(probes->sources, probe->source, 0, false);
    return follow_or_finish(probes, probed, probe, found);
}

static bool is_busy(const struct ms_alloc_probe *probe, uint64_t now)
{
    bool is_in_call = probe->state == MS_PROBE_FOLLOWING && probe->pending.step == MS_AWAIT_RETURN;
    return (probe->state == MS_PROBE_FOLLOWING || probe->state == MS_PROBE_AFTER_CODE) &&
           now - probe->pending.since < (is_in_call ? RETURN_TIMEOUT : WRITE_TIMEOUT);
}

/* Unless @opens_window, drawing a high-rate source leaves the probe disabled. */
static bool rotate(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                   const struct ms_stop *stop, bool opens_window)
{
    struct ms_alloc_probe *probe = &probed->probes[MS_ROTATING_PROBE];
    uint64_t interrupt =
        !stop && probed->traced.is_running ? probes->tracked->shared->costs.interrupt : 0;
    if (is_busy(probe, ms_now()))
        return false;
    probed->rotated_at = ms_now();
    if (probe->state != MS_PROBE_AIMED || !opens_window) {
        ms_budget_spend(&probes->tracked->budget, 3 * interrupt);
        if (probe->state == MS_PROBE_PICKING)
            ms_perf_event_switch(&probed->clock, false);
        withdraw(probes, probe);
        draw_source(probes, probed, probe);
    }
    if (probe->source && probe->is_continuous) {
        ms_budget_spend(&probes->tracked->budget, interrupt);
        probe->state = MS_PROBE_IDLE;
        renew_continuous(probes, probed, probe);
    }
    if (!probe->source || probe->state != MS_PROBE_AIMED || !opens_window)
        return false;

    ms_budget_spend(&probes->tracked->budget, interrupt);
    if (probe->source->kind != MS_SOURCE_RECYCLED) {
        probe->state = MS_PROBE_WINDOW;
        ms_perf_event_switch(&probe->event, true);
        return true;
    }
    if (stop)
        return pick_recycled(probes, probed, probe);
    probe->state = MS_PROBE_PICKING;
    ms_budget_spend(&probes->tracked->budget, interrupt);
    ms_perf_event_set_delay(&probed->clock, PICKING_DELAY);
    return true;
}

bool ms_alloc_probes_rotate(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            const struct ms_stop *stop)
{
    probes->new_rotations++;
    return rotate(probes, probed, stop, true);
}

void ms_alloc_probes_update(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            bool wants_rotation)
{
    struct ms_alloc_probe *mmap_probe = &probed->probes[MS_MMAP_PROBE];
    uint64_t now = ms_now();
    if (ms_budget_is_overdrawn(&probes->tracked->budget))
        return;
    if (wants_rotation)
        rotate(probes, probed, NULL, false);
    /* Renewing the probe now and then brings its spacing up to date. */
    bool is_fine = mmap_probe->state == MS_PROBE_CONTINUOUS && !mmap_probe->source->is_high_rate &&
                   (mmap_probe->spacing == 1 ||
                    ms_tracker_random(probes->tracked->shared) > MMAP_PROBE_RENEWAL_CHANCE);
    if (is_fine || is_busy(mmap_probe, now))
        return;
    withdraw(probes, mmap_probe);
    mmap_probe->source = ms_sources_mmap_source(probes->sources);
    mmap_probe->chance = 1;
    if (mmap_probe->source)
        renew_continuous(probes, probed, mmap_probe);
}

/*
 * Sets how many calls a window's sample stands for. Windows open at random moments of CPU time, so
 * each stands for one rotation's CPU time at the rate that it measured.
 */
static void weigh_window(struct ms_alloc_probes *probes, struct ms_alloc_probe *probe,
                         struct ms_perf_event_count count)
{
    const struct ms_costs *costs = &probes->tracked->shared->costs;
    uint64_t progress = progress_in(costs, count, true);
    uint64_t resolution = resolution_of(costs, count);
    double rate = ((double)count.hits - 0.5) / ms_seconds(MS_MAX(progress, resolution));
    probe->pending.calls *= MS_MAX(rate * probes->cpu_per_rotation, 1) / probe->chance;
    probe->pending.is_high_rate = true;
    ms_source_note_window(probes->sources, probe->source, rate, true);
}

static bool pass_code_probe(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                            struct ms_alloc_probe *probe)
{
    struct ms_pending_alloc *pending = &probe->pending;
    pending->code_probe = probe->source;
    pending->since = ms_now();
    pending->locator.source =
        pending->code_probe->kind == MS_SOURCE_LINE_PROBE
            ? pending->code_probe->locator.source
            : ms_sources_draw_growing(probes->sources, ms_tracker_random(probes->tracked->shared));
    if (!pending->locator.source || pending->locator.source->kind == MS_SOURCE_RECYCLED)
        return follow_or_finish(probes, probed, probe,
                                pending->locator.source &&
                                    ms_pending_alloc_pick_recycled(probes->allocs, probe));
    ms_perf_event_set(&probe->event, pending->locator.source->breakpoint);
    probe->state = MS_PROBE_AFTER_CODE;
    return true;
}

bool ms_alloc_probe_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                          struct ms_alloc_probe *probe, const struct ms_stop *stop)
{
    /* No hits means that the perf event has been reprogrammed since it fired. */
    struct ms_perf_event_count count = take_count(probes, probe, true);
    if (!count.hits || !probe->event.is_on)
        return false;
    if (probe->state == MS_PROBE_FOLLOWING) {
        /* Extra hits came between two shifts, while nothing traced the thread. */
        if (count.hits > 1) {
            ms_pending_alloc_give_up(probes->allocs, &probe->pending);
            return follow_or_finish(probes, probed, probe, false);
        }
        if (probe->pending.step == MS_AWAIT_REUSE && !probe->pending.code_probe)
            weigh_window(probes, probe, count);
        return follow_or_finish(probes, probed, probe,
                                ms_pending_alloc_go_on(probes->allocs, probed, probe, stop));
    }

    if (probe->state == MS_PROBE_AFTER_CODE &&
        ms_pending_alloc_lets_pass(probes->allocs, &probe->pending, &stop->regs))
        return true;
    if (probe->state != MS_PROBE_AFTER_CODE) {
        probe->pending = (struct ms_pending_alloc){.locator.source = probe->source, .calls = 1};
        if (probe->state == MS_PROBE_WINDOW)
            weigh_window(probes, probe, count);
        else
            probe->pending.calls = probe->spacing / probe->chance;
        if (probe->source->kind == MS_SOURCE_RANDOM_PROBE ||
            probe->source->kind == MS_SOURCE_LINE_PROBE)
            return pass_code_probe(probes, probed, probe);
    }
    return follow_or_finish(probes, probed, probe,
                            ms_pending_alloc_begin(probes->allocs, probed, probe, stop));
}

bool ms_alloc_probes_clock_fired(struct ms_alloc_probes *probes, struct ms_probed_thread *probed,
                                 const struct ms_stop *stop)
{
    struct ms_alloc_probe *probe = &probed->probes[MS_ROTATING_PROBE];
    ms_perf_event_switch(&probed->clock, false);
    return probe->state == MS_PROBE_PICKING ? pick_recycled(probes, probed, probe)
                                            : ms_alloc_probes_rotate(probes, probed, stop);
}

void ms_alloc_probes_withdraw(struct ms_alloc_probes *probes, struct ms_probed_thread *probed)
{
    ms_perf_event_switch(&probed->clock, false);
    for (size_t i = 0; i < MS_ALLOC_PROBE_COUNT; i++)
        withdraw(probes, &probed->probes[i]);
}
