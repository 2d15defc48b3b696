/*
 * Sets the number of page faults between a thread's stops, from the budget and from how the size
 * rises. fault_state.h declares these functions.
 */
#include <math.h>

#include "memspy/memory/fault_state.h"

/* With full savings, stops come this many times as often as the budget can keep up. */
#define SPENDING_FACTOR 4
/* The most by which one stop changes the number of faults between stops, and that number's limit.
 */
#define PERIOD_STEP 2
#define PERIOD_MAX 1e6
/*
 * Growth that breakpoints can explain gets about this many samples of faults, up to a period of
 * SPARING_PERIOD_MAX. More would take the budget from breakpoints, which are the better evidence.
 */
#define WATCHED_GROWTH_SAMPLES 16
#define SPARING_PERIOD_MAX 24
/* Samples of small pages in a row, after which a thread's period may begin to grow to that. */
#define SPARING_FROM 24
/* A thread that has not stopped for this long has its period divided by IDLE_STEP. */
#define IDLE_TIME (20 * MS_MILLISECOND)
#define IDLE_STEP 8
/* A rise of fewer bytes may be a single fault. */
#define RISE_MARGIN (UINT64_C(2) << 20)
/* A thread that was traced from its start counts as short-lived for this long. */
#define SHORT_LIFE (20 * MS_MILLISECOND)

double ms_fault_saved_share(const struct ms_fault_engine *engine)
{
    return (double)engine->tracked.budget.balance / (double)engine->tracked.budget.savings_max;
}

/* Returns the nanoseconds between two stops of a thread, which grow as the savings run out. */
static double stop_interval(const struct ms_fault_engine *engine)
{
    const struct ms_tracked_process *tracked = &engine->tracked;
    double cost = (double)(2 * tracked->shared->costs.stop + tracked->shared->costs.wake);
    return cost / tracked->budget.share * (double)tracked->shared->thinning *
           pow(SPENDING_FACTOR, 1 - 2 * MS_MAX(ms_fault_saved_share(engine), -2));
}

/* Only a thread that has long faulted in small pages is spared, since huge ones each need a stop.
 */
static double least_period(const struct ms_fault_engine *engine,
                           const struct ms_fault_thread *faulting)
{
    double pages = (double)engine->watched_growth / (double)ms_kernel_page_size();
    double period =
        MS_MIN(pages / WATCHED_GROWTH_SAMPLES, (double)faulting->small_samples - SPARING_FROM);
    return MS_MAX(MS_MIN(period, SPARING_PERIOD_MAX), 1);
}

/* The gap is random, so that no loop stays in step with it. */
static void set_period(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                       double period)
{
    faulting->period = MS_MIN(MS_MAX(period, 1), PERIOD_MAX);
    double gap = faulting->period * (0.5 + ms_tracker_random(engine->tracked.shared));
    ms_perf_event_set_delay(&faulting->event, faulting->period < 2 ? 1 : (uint64_t)gap);
}

uint64_t ms_fault_recent_rise(struct ms_fault_engine *engine)
{
    uint64_t unclaimed = engine->tracked.sampled->pages.unclaimed;
    engine->stale = MS_MIN(engine->stale, unclaimed);
    return unclaimed - engine->stale;
}

/* Returns the most faults that the thread can have taken since its last stop. */
static uint64_t outstanding_faults(const struct ms_fault_thread *faulting)
{
    return faulting->traced.is_seized ? faulting->event.period : 0;
}

uint64_t ms_fault_bytes(struct ms_fault_engine *engine, const struct ms_fault_thread *faulting,
                        uint64_t faults)
{
    uint64_t rise = ms_fault_recent_rise(engine);
    /* The other threads will claim their own faults, at their next stops. */
    ms_vec_each(traced, &engine->tracked.threads) {
        const struct ms_fault_thread *other = (const struct ms_fault_thread *)*traced;
        if (other != faulting)
            rise -= MS_MIN(rise, outstanding_faults(other) * ms_kernel_page_size());
    }
    return MS_MAX(faults * ms_kernel_page_size(), MS_MIN(rise, faults * faulting->page_size));
}

/* Starts a running thread's count anew. Its faults since the last stop go to that stop's sample. */
static void shorten_period(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                           double period)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    uint64_t faults = ms_perf_event_take_count(&faulting->event).hits;
    ms_page_samples_extend(
        &tracked->sampled->pages, faulting->place,
        MS_MIN(ms_fault_bytes(engine, faulting, faults), tracked->sampled->pages.unclaimed));
    set_period(engine, faulting, period);
    faulting->stopped_at = ms_now();
    ms_budget_spend(&tracked->budget, 3 * tracked->shared->costs.interrupt);
}

uint64_t ms_fault_outstanding_bytes(const struct ms_fault_engine *engine)
{
    uint64_t bytes = 0;
    ms_vec_each(traced, &engine->tracked.threads) {
        const struct ms_fault_thread *faulting = (const struct ms_fault_thread *)*traced;
        bytes += outstanding_faults(faulting) * faulting->page_size;
    }
    return bytes;
}

void ms_fault_review_periods(struct ms_fault_engine *engine, uint64_t now)
{
    struct ms_sampled_process *sampled = engine->tracked.sampled;
    bool is_outrun =
        now - sampled->pages.rose_at < MS_FAULT_POLL_INTERVAL &&
        ms_fault_recent_rise(engine) > ms_fault_outstanding_bytes(engine) + RISE_MARGIN;
    /* The last faults of a rise must not go to the next piece of work, however rare stops are. */
    bool has_ended = now - MS_MIN(now, sampled->pages.rose_at) >= IDLE_TIME &&
                     ms_fault_recent_rise(engine) > RISE_MARGIN;
    double idle_time = MS_MAX((double)IDLE_TIME, SPENDING_FACTOR * stop_interval(engine));
    ms_vec_each(traced, &engine->tracked.threads) {
        struct ms_fault_thread *faulting = (struct ms_fault_thread *)*traced;
        bool is_idle = has_ended || (double)(now - MS_MIN(now, faulting->stopped_at)) >= idle_time;
        faulting->small_samples *= !is_outrun;
        double least = least_period(engine, faulting);
        if (outstanding_faults(faulting) > 1 && faulting->period > least && (is_idle || is_outrun))
            shorten_period(engine, faulting,
                           is_outrun ? 1 : MS_MAX(faulting->period / IDLE_STEP, least));
        else if (is_idle)
            faulting->page_size = ms_kernel_page_size();
    }
    if ((double)(now - sampled->pages.rose_at) >= idle_time)
        engine->stale = sampled->pages.unclaimed;
    sampled->rises.reserved = ms_fault_outstanding_bytes(engine);
}

double ms_fault_pace(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                     struct ms_sampled_thread *thread, uint64_t now)
{
    double elapsed = (double)MS_MAX(now - MS_MIN(now, faulting->stopped_at), 1);
    double factor = sqrt(stop_interval(engine) / elapsed);
    double period = faulting->period * MS_MIN(MS_MAX(factor, 1.0 / PERIOD_STEP), PERIOD_STEP);
    set_period(engine, faulting, MS_MAX(period, least_period(engine, faulting)));
    faulting->stopped_at = now;
    if (now - faulting->started_at > SHORT_LIFE)
        return 1;
    uint64_t before = faulting->faults;
    faulting->faults = MS_MAX(before, ms_task_usage(&thread->task).faults);
    engine->short_threads.traced_faults += (double)(faulting->faults - before);
    /* A thread that takes only a few faults is sampled at each. */
    if (faulting->faults < MS_FAULT_LOG_PERIOD)
        set_period(engine, faulting, 1);
    return ms_short_threads_weight(&engine->short_threads);
}
