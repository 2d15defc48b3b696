#include "memspy/memory/breakpoint_engine.h"

#include <math.h>

#include "memspy/base/clock.h"
#include "memspy/memory/alloc_record.h"

/*
 * The share of --max-overhead that the engine aims at, with the fault engine. The rest is for stack
 * samples, and for errors in the costs. If larger, the limit may be exceeded. If smaller, there are
 * fewer samples.
 */
#define BUDGET_SHARE 0.62
/*
 * With breakpoints off for more than this share of the time, the verdict says so. If smaller, short
 * breaks raise the warning. If larger, a thin recording goes unexplained.
 */
#define OFF_SHARE_TO_REPORT 0.3
/*
 * How often threads and the allocators' state are polled: usually, and until the allocators are
 * found. If longer, new threads and unsafe waits are noticed late. If shorter, memspy uses more
 * CPU.
 */
#define POLL_INTERVAL (10 * MS_MILLISECOND)
#define STARTUP_INTERVAL MS_MILLISECOND
/*
 * How often the pace and the sources' chances are recomputed, and the factor by which the pace's
 * sums decay each time. Larger values follow a change of load later; smaller ones are noisier.
 */
#define REVIEW_INTERVAL (40 * MS_MILLISECOND)
#define PACE_DECAY 0.8
/*
 * A floor on the CPU seconds per second, which is used as a divisor and so must not be 0. A larger
 * one overstates the call rates of an idle process.
 */
#define UTILIZATION_MIN 1e-5
/*
 * A thread that no rotation has found running for this long gets a new source anyway. If longer, a
 * mostly idle thread covers few sources. If shorter, more time goes to reprogramming its probe.
 */
#define STALE_ROTATION (50 * MS_MILLISECOND)
/*
 * The least time between rotations, and before trying again when no thread was running. If shorter,
 * memspy spins when stops are cheap. If longer, part of the budget goes unused.
 */
#define ROTATION_INTERVAL_MIN (700 * MS_MICROSECOND)
#define RETRY_TIME (200 * MS_MICROSECOND)
/*
 * A debt is paid back over about this many rotations. With fewer, a costly source is followed by a
 * long wait, which skews the sources' shares of time. With more, the debt grows.
 */
#define DEBT_SPREAD 8
/*
 * The most threads whose state is read to find a running one. More cost memspy time at each
 * rotation; fewer miss the running thread among many.
 */
#define THREAD_CHECKS_MAX 8
/*
 * In CPU seconds per second. Below this, a timer of memspy's would rarely find a thread running, so
 * each thread's CPU clock triggers the rotations. If higher, busy processes pay for the clock's
 * extra stop. If lower, the timer mostly misses.
 */
#define TIMER_UTILIZATION_MIN 0.15
/*
 * The least delay of a thread's clock: usually, and while a sample is in progress. The clock also
 * counts the way out of the stop, so with less it fires before the thread has done any work. With
 * more, the code just after a stop is never sampled.
 */
#define CLOCK_DELAY_MIN (30 * MS_MICROSECOND)
#define CLOCK_DELAY_WHEN_BUSY (100 * MS_MICROSECOND)
/*
 * Factors on clock_stretch after a rotation that ends in debt, and after one that does not, and its
 * limit. Factors nearer to 1 adapt slowly, and those further away oscillate. A higher limit takes
 * longer to recover from; a lower one may not slow the clocks enough.
 */
#define CLOCK_STRETCH_GAIN 1.2
#define CLOCK_STRETCH_LOSS 0.98
#define CLOCK_STRETCH_MAX 1000
/*
 * How long memspy stays awake for a stop that is likely, which then costs the thread less than
 * half. If longer, other threads wait for memspy. If shorter, more stops pay for waking it.
 */
#define STOP_WAIT_TIME (100 * MS_MICROSECOND)
/*
 * The most stops of one thread that are served in a row. With more, other threads and the samples
 * of time wait. With fewer, memspy sleeps in the middle of a sample.
 */
#define STOPS_IN_A_ROW_MAX 16

static struct ms_breakpoint_engine *engine_of(struct ms_tracked_process *tracked)
{
    return (struct ms_breakpoint_engine *)tracked;
}

/* The free watches of a thread that is not seized go on counting hits, but send no signal. */
static void set_seized(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized)
{
    struct ms_probed_thread *probed = ms_probed_thread_of(traced);
    if (!is_seized)
        ms_alloc_probes_withdraw(&engine_of(tracked)->probes, probed);
    for (size_t i = 0; i < MS_FREE_WATCH_COUNT; i++)
        ms_perf_event_mute(&probed->watches[i], !is_seized);
}

static struct ms_traced_thread *open_thread(struct ms_tracked_process *tracked, pid_t tid,
                                            int signal, struct ms_error *err)
{
    struct ms_probed_thread *probed = ms_probed_thread_open(tid, signal, err);
    if (!probed)
        return NULL;
    set_seized(tracked, &probed->traced, false);
    ms_free_watches_join(&engine_of(tracked)->watches, probed);
    return &probed->traced;
}

static void close_thread(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    ms_free_watches_leave(&engine_of(tracked)->watches, ms_probed_thread_of(traced));
    ms_probed_thread_close(ms_probed_thread_of(traced));
}

struct ms_breakpoint_engine *ms_engine_create(struct ms_tracker_shared *shared,
                                              struct ms_sampled_process *sampled,
                                              struct ms_stats_job *job)
{
    static const struct ms_traced_thread_ops ops = {.open = open_thread,
                                                    .close = close_thread,
                                                    .set_seized = set_seized,
                                                    .switch_cost = ms_probed_thread_switch_cost};
    struct ms_breakpoint_engine *engine = ms_alloc(sizeof(*engine));
    struct ms_tracked_process *tracked = &engine->tracked;
    ms_tracked_init(tracked, shared, sampled, &ops, MS_KEEPER_BREAKPOINTS,
                    shared->tick_context->options->max_overhead * BUDGET_SHARE);
    engine->job = job;
    engine->overhead.duty.share = tracked->budget.share;
    engine->pace = (struct ms_pace){.reviewed_at = tracked->budget.time,
                                    .cpu_time = ms_process_cpu_time(&sampled->process),
                                    .clock_stretch = 1};
    ms_sources_init(&engine->sources);
    engine->watches = (struct ms_free_watches){
        .tracked = tracked, .sites = &engine->sites, .sources = &engine->sources};
    engine->allocs = (struct ms_pending_allocs){
        .tracked = tracked, .sites = &engine->sites, .watches = &engine->watches, .weight = 1};
    engine->probes = (struct ms_alloc_probes){
        .tracked = tracked, .sources = &engine->sources, .allocs = &engine->allocs};
    return engine;
}

void ms_engine_destroy(struct ms_breakpoint_engine *engine)
{
    ms_free_watches_end(&engine->watches);
    ms_traced_threads_remove(&engine->tracked);
    ms_meter_close(&engine->overhead.meter);
    ms_vec_each(block, &engine->tracked.to_poll)
        ms_alloc_record_release(block->record);
    ms_vec_free(&engine->tracked.to_poll);
    ms_sites_free(&engine->sites);
    free(engine);
}

static bool has_windows(const struct ms_breakpoint_engine *engine)
{
    return engine->sources.high_rate_chance > 0 && !engine->tracked.is_suspended;
}

static bool rotates_by_clock(const struct ms_breakpoint_engine *engine)
{
    return has_windows(engine) && engine->sources.utilization < TIMER_UTILIZATION_MIN;
}

/* Returns the seconds between two rotations that the budget can pay for. */
static double rotation_interval(const struct ms_breakpoint_engine *engine)
{
    const struct ms_pace *pace = &engine->pace;
    double cost = pace->rotations >= 1 ? pace->cost / pace->rotations
                                       : 4 * ms_seconds(engine->tracked.shared->costs.stop);
    return MS_MAX(cost / engine->tracked.budget.share,
                  ms_seconds(ROTATION_INTERVAL_MIN * engine->tracked.shared->thinning));
}

/*
 * On one CPU, all memspy's time is taken from the target. About half is charged already. The engine
 * pays at most as much again as it has @spent since the last review, as the rest is other work.
 */
static void charge_shared_cpu(struct ms_breakpoint_engine *engine, uint64_t spent)
{
    struct ms_pace *pace = &engine->pace;
    uint64_t own_time = ms_clock_read(CLOCK_PROCESS_CPUTIME_ID);
    uint64_t half = (own_time - pace->own_time) / engine->tracked.shared->thinning / 2;
    bool shares_cpu =
        pace->own_time && ms_process_shares_only_cpu(&engine->tracked.sampled->process);
    /* The last charge is a part of @spent. If it counted, a debt would renew itself for ever. */
    pace->shared_cpu_charge = shares_cpu ? MS_MIN(half, spent - pace->shared_cpu_charge) : 0;
    ms_budget_spend(&engine->tracked.budget, pace->shared_cpu_charge);
    pace->own_time = own_time;
}

static void review(struct ms_breakpoint_engine *engine, uint64_t now)
{
    struct ms_pace *pace = &engine->pace;
    uint64_t cpu_time =
        MS_MAX(ms_process_cpu_time(&engine->tracked.sampled->process), pace->cpu_time);
    double used = ms_seconds(cpu_time - pace->cpu_time);
    /* The sums do not decay during sleep, so a process is judged by its last stretches of work. */
    double decay = used > 0 ? PACE_DECAY : 1;
    uint64_t spent = engine->tracked.budget.spent - pace->spent;
    pace->seconds = pace->seconds * decay + ms_seconds(now - pace->reviewed_at);
    pace->busy_seconds = pace->busy_seconds * decay + used;
    engine->sources.utilization = MS_MAX(pace->busy_seconds / pace->seconds, UTILIZATION_MIN);
    if (has_windows(engine)) {
        pace->rotations = pace->rotations * decay + engine->probes.new_rotations;
        pace->rotation_seconds = pace->rotation_seconds * decay + used;
        pace->cost = pace->cost * decay + ms_seconds(spent);
    }
    engine->probes.cpu_per_rotation = pace->rotations >= 1
                                          ? pace->rotation_seconds / pace->rotations
                                          : rotation_interval(engine) * engine->sources.utilization;
    pace->spent = engine->tracked.budget.spent;
    engine->probes.new_rotations = 0;
    pace->cpu_time = cpu_time;
    pace->reviewed_at = now;

    charge_shared_cpu(engine, spent);
    ms_sources_review(&engine->sources, &engine->tracked.allocators);
    ms_sites_review(&engine->sites, now);
    const struct ms_python *python = &engine->tracked.sampled->python;
    if (python->states.interpreters.count > 1 && ms_has(python->runtime.layout.interpreter_gil))
        engine->tracked.blind_spots |= MS_BLIND_SUBINTERPRETERS;
}

/*
 * Sets the thread's clock for its next rotation, at least @least nanoseconds ahead. The delay is
 * exponential, so setting it anew at any time keeps rotations evenly spread. In debt, clock_stretch
 * lengthens the delay. Otherwise the budget would be spent before each period of work ends.
 */
static void set_clock(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                      uint64_t least)
{
    struct ms_pace *pace = &engine->pace;
    if (probed->probes[MS_ROTATING_PROBE].state == MS_PROBE_PICKING)
        return;
    if (!rotates_by_clock(engine) || engine->tracked.budget.balance < 0) {
        ms_perf_event_switch(&probed->clock, false);
        return;
    }
    double mean = rotation_interval(engine) * engine->sources.utilization * pace->clock_stretch;
    ms_perf_event_set_delay(
        &probed->clock,
        least + (uint64_t)(-log(ms_tracker_random(engine->tracked.shared)) * mean * MS_SECOND));
}

static void suspend_if_needed(struct ms_breakpoint_engine *engine)
{
    bool must_suspend = ms_budget_is_exhausted(&engine->tracked.budget) ||
                        engine->tracked.allocators.is_ending || engine->overhead.duty.is_off;
    if (must_suspend && !engine->tracked.is_suspended) {
        ms_free_watches_end(&engine->watches);
        ms_traced_threads_release(&engine->tracked);
    }
    engine->tracked.is_suspended =
        must_suspend || (engine->tracked.is_suspended && engine->tracked.budget.balance < 0);
}

static void review_overhead(struct ms_breakpoint_engine *engine, uint64_t now)
{
    double share = engine->tracked.shared->tick_context->options->max_overhead * BUDGET_SHARE;
    engine->overhead.duty.share = MS_MAX(share - engine->other_share, share / 4);
    ms_overhead_review(&engine->overhead, engine->tracked.sampled, &engine->tracked.shared->costs,
                       (struct ms_overhead_input){
                           .now = now,
                           .active_since = ms_traced_threads_active_since(&engine->tracked, now),
                           .stop_cost = engine->tracked.budget.spent,
                           .switch_cost = engine->tracked.switch_cost,
                           .utilization = engine->sources.utilization});
    engine->tracked.budget.share = engine->overhead.stop_share;
    engine->allocs.weight = ms_duty_sample_weight(&engine->overhead.duty);
    if (engine->overhead.duty.off_share > OFF_SHARE_TO_REPORT)
        engine->tracked.blind_spots |= MS_BLIND_BURSTS;
}

static void poll_process(struct ms_breakpoint_engine *engine, uint64_t now)
{
    bool knew_allocators = engine->tracked.allocators.has_searched;
    uint64_t last_poll = engine->looked_at;
    engine->looked_at = now;
    ms_stats_job_exchange(engine->job, &engine->tracked.to_poll, engine->tracked.blind_spots,
                          &engine->tracked.allocators);
    if (!engine->tracked.allocators.has_searched)
        return;
    if (!knew_allocators && engine->tracked.allocators.libc.is_musl)
        ms_unwinder_prepare(engine->tracked.shared->unwinder, &engine->tracked.sampled->modules);
    if (!knew_allocators || now - engine->pace.reviewed_at >= REVIEW_INTERVAL)
        review(engine, now);
    if (!engine->overhead.duty.is_off)
        ms_traced_threads_update(&engine->tracked, now);
    review_overhead(engine, now);
    suspend_if_needed(engine);
    /* Even events that are off make each context switch slower. */
    if (engine->overhead.duty.is_off)
        ms_traced_threads_remove(&engine->tracked);
    ms_vec_each(each, &engine->tracked.threads) {
        struct ms_probed_thread *probed = ms_probed_thread_of(*each);
        if (!probed->traced.is_seized)
            continue;
        bool is_stale =
            !has_windows(engine) || now - MS_MIN(now, probed->rotated_at) >= STALE_ROTATION;
        ms_alloc_probes_update(&engine->probes, probed,
                               is_stale && probed->traced.last_ran_at > last_poll);
        if (probed->clock.is_on != rotates_by_clock(engine))
            set_clock(engine, probed, CLOCK_DELAY_MIN);
    }
}

static struct ms_probed_thread *find_running_thread(struct ms_breakpoint_engine *engine,
                                                    uint64_t now)
{
    size_t first =
        (size_t)(ms_tracker_random(engine->tracked.shared) * (double)engine->tracked.threads.count);
    for (size_t i = 0, checks = 0; i < engine->tracked.threads.count && checks < THREAD_CHECKS_MAX;
         i++) {
        struct ms_probed_thread *probed = ms_probed_thread_of(
            engine->tracked.threads.items[(first + i) % engine->tracked.threads.count]);
        struct ms_sampled_thread *thread =
            ms_traced_thread_sampled(&engine->tracked, &probed->traced);
        struct ms_task_view view;
        if (!thread || !probed->traced.is_seized ||
            now - probed->traced.last_ran_at > STALE_ROTATION)
            continue;
        checks++;
        ms_task_read_state(&thread->task, &view);
        if (view.state == MS_TASK_RUNNING) {
            probed->traced.is_running = true;
            return probed;
        }
    }
    return NULL;
}

static bool await_stop(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                       struct ms_stop *ret)
{
    return ms_tracer_await_event(engine->tracked.shared->tick_context->tracer, probed->traced.tid,
                                 ms_now() + STOP_WAIT_TIME + engine->tracked.shared->costs.stop,
                                 ret) &&
           ms_probed_thread_event(probed, ret->event);
}

static void rotate_by_timer(struct ms_breakpoint_engine *engine, uint64_t now)
{
    struct ms_stop stop;
    struct ms_probed_thread *probed =
        ms_budget_is_overdrawn(&engine->tracked.budget) ? NULL : find_running_thread(engine, now);
    if (probed && ms_alloc_probes_rotate(&engine->probes, probed, NULL) &&
        await_stop(engine, probed, &stop))
        ms_engine_serve(engine, probed, stop, true);
    /*
     * The wait must not depend on the source, or a source's share of time would not be its chance.
     */
    double interval = rotation_interval(engine) * (probed ? 1 : engine->sources.utilization);
    double random_value = 0.25 + 1.5 * ms_tracker_random(engine->tracked.shared);
    engine->pace.next_rotation =
        ms_now() + MS_MAX((uint64_t)(interval * random_value * MS_SECOND), RETRY_TIME) +
        ms_budget_wait(&engine->tracked.budget) / DEBT_SPREAD;
}

uint64_t ms_engine_act(struct ms_breakpoint_engine *engine, uint64_t now)
{
    ms_budget_accrue(&engine->tracked.budget, now);
    if (now - engine->looked_at >=
        (engine->tracked.allocators.has_searched ? POLL_INTERVAL : STARTUP_INTERVAL))
        poll_process(engine, now);
    ms_free_watches_update(&engine->watches, now);
    uint64_t due = engine->looked_at +
                   (engine->tracked.allocators.has_searched ? POLL_INTERVAL : STARTUP_INTERVAL);
    if (!has_windows(engine) || rotates_by_clock(engine))
        return due;
    if (now >= engine->pace.next_rotation)
        rotate_by_timer(engine, now);
    return MS_MIN(due, engine->pace.next_rotation);
}

static bool dispatch_stop(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                          const struct ms_stop *stop)
{
    for (size_t i = 0; i < MS_ALLOC_PROBE_COUNT; i++) {
        if (stop->event == probed->probes[i].event.fd)
            return ms_alloc_probe_fired(&engine->probes, probed, &probed->probes[i], stop) ||
                   ms_free_watches_are_fresh(&engine->watches);
    }
    for (size_t i = 0; i < MS_FREE_WATCH_COUNT; i++) {
        if (stop->event == probed->watches[i].fd)
            return ms_free_watch_fired(&engine->watches, probed, i, stop);
    }
    return probed->clock.is_on && ms_alloc_probes_clock_fired(&engine->probes, probed, stop);
}

/* Handles one stop and resumes the thread. Returns whether another stop is likely at once. */
static bool serve_one(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                      const struct ms_stop *stop, bool was_awaited)
{
    struct ms_tick_context *tick_context = engine->tracked.shared->tick_context;
    const struct ms_costs *costs = &engine->tracked.shared->costs;
    uint64_t start = ms_now();
    ms_budget_accrue(&engine->tracked.budget, start);
    ms_budget_spend(&engine->tracked.budget,
                    ms_costs_of_stop(costs, stop) + (was_awaited ? 0 : costs->wake));
    bool goes_on = probed->traced.is_seized && dispatch_stop(engine, probed, stop);
    if (probed->traced.is_seized)
        set_clock(engine, probed, goes_on ? CLOCK_DELAY_WHEN_BUSY : CLOCK_DELAY_MIN);

    struct ms_sampled_thread *thread = ms_traced_thread_sampled(&engine->tracked, &probed->traced);
    if (thread)
        ms_run_history_note_stop(&thread->run_history, false);
    goes_on &= !thread || thread->pending.request != MS_STOP_BY_INTERRUPT;
    engine->resumed_at = ms_now();
    ms_budget_spend(&engine->tracked.budget, engine->resumed_at - start);
    ms_tracer_resume(tick_context->tracer, stop);
    return goes_on;
}

void ms_engine_serve(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                     struct ms_stop stop, bool was_awaited)
{
    bool is_rotation = stop.event == probed->clock.fd && rotates_by_clock(engine);
    for (size_t stops = 1; serve_one(engine, probed, &stop, was_awaited || stops > 1); stops++) {
        if (stops == STOPS_IN_A_ROW_MAX || !await_stop(engine, probed, &stop))
            break;
        ms_costs_note_round_trip(&engine->tracked.shared->costs, ms_now() - engine->resumed_at);
    }
    ms_free_watches_spread(&engine->watches);
    ms_alloc_record_decode(&engine->tracked, &probed->traced);

    double *clock_stretch = &engine->pace.clock_stretch;
    if (is_rotation)
        *clock_stretch *=
            engine->tracked.budget.balance < 0 ? CLOCK_STRETCH_GAIN : CLOCK_STRETCH_LOSS;
    *clock_stretch = MS_MIN(MS_MAX(*clock_stretch, 1), CLOCK_STRETCH_MAX);
}

void ms_engine_note_stop(struct ms_breakpoint_engine *engine)
{
    ms_budget_accrue(&engine->tracked.budget, ms_now());
    ms_budget_spend(&engine->tracked.budget,
                    engine->tracked.shared->costs.stop + engine->tracked.shared->costs.wake);
    suspend_if_needed(engine);
}

uint64_t ms_engine_watched_growth(const struct ms_breakpoint_engine *engine)
{
    uint64_t growth = 0;
    for (unsigned bucket = 0; bucket < MS_BUCKET_LARGE; bucket++)
        growth += engine->tracked.allocators.growth[bucket];
    return growth;
}
