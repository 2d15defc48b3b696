#include "memspy/memory/fault_engine.h"

#include <errno.h>

#include "memspy/base/fd_limit.h"

/*
 * The share of --max-overhead that the engine may use, and the seconds for which it can save that
 * up. Breakpoints get less while it does. With smaller savings, a spike has fewer samples.
 */
#define BUDGET_SHARE 0.3
#define SAVED_SECONDS 1.5
/* The time constant of recent_share, in seconds. */
#define SHARE_TIME_CONSTANT 1.0
/* How long the events stay closed after they have cost more than the budget by merely being there.
 */
#define OFF_TIME (5 * MS_SECOND)

static struct ms_fault_thread *find(const struct ms_fault_engine *engine, pid_t tid)
{
    return (struct ms_fault_thread *)ms_traced_thread_find(&engine->tracked, tid);
}

static struct ms_traced_thread *open_thread(struct ms_tracked_process *tracked, pid_t tid,
                                            int signal, struct ms_error *err)
{
    (void)tracked;
    struct ms_fault_thread *faulting = ms_alloc(sizeof(*faulting));
    *faulting = (struct ms_fault_thread){
        .traced = {.tid = tid, .signal = signal}, .period = 1, .page_size = ms_kernel_page_size()};
    if (ms_perf_event_open_faults(&faulting->event, tid, signal, 1, err) < 0) {
        int failure = errno;
        free(faulting);
        errno = failure;
        return NULL;
    }
    faulting->kernel_log.fd = faulting->user_log.fd = -1;
    if (ms_fd_can_spare(faulting->event.fd))
        ms_perf_event_open_fault_log(&faulting->kernel_log, tid, MS_FAULT_LOG_PERIOD, true);
    return &faulting->traced;
}

static void close_thread(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    (void)tracked;
    struct ms_fault_thread *faulting = (struct ms_fault_thread *)traced;
    ms_perf_event_close(&faulting->event);
    ms_perf_event_close(&faulting->kernel_log);
    ms_perf_event_close(&faulting->user_log);
    free(faulting);
}

static void set_seized(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized)
{
    (void)tracked;
    ms_perf_event_switch(&((struct ms_fault_thread *)traced)->event, is_seized);
}

static uint64_t switch_cost(const struct ms_costs *costs, struct ms_traced_thread *traced)
{
    (void)traced;
    return costs->switch_events;
}

struct ms_fault_engine *ms_fault_engine_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled)
{
    static const struct ms_traced_thread_ops ops = {.open = open_thread,
                                                    .close = close_thread,
                                                    .set_seized = set_seized,
                                                    .switch_cost = switch_cost};
    struct ms_fault_engine *engine = ms_alloc(sizeof(*engine));
    struct ms_budget *budget = &engine->tracked.budget;
    ms_tracked_init(&engine->tracked, shared, sampled, &ops, MS_KEEPER_FAULTS,
                    shared->tick_context->options->max_overhead * BUDGET_SHARE);
    budget->savings_max = (int64_t)(budget->share * SAVED_SECONDS * MS_SECOND);
    budget->balance = budget->savings_max / 2;
    engine->pagemap = -1;
    return engine;
}

void ms_fault_engine_destroy(struct ms_fault_engine *engine)
{
    ms_traced_threads_remove(&engine->tracked);
    engine->tracked.sampled->rises.reserved = 0;
    ms_close_at(&engine->pagemap);
    free(engine);
}

static void follow_new_threads(struct ms_fault_engine *engine)
{
    bool can_pay = ms_fault_saved_share(engine) > 0.25;
    ms_traced_threads_set_keepers(
        &engine->tracked,
        MS_KEEPER_FAULTS |
            (engine->short_threads.are_wanted && can_pay ? MS_KEEPER_OF_NEW_THREADS : 0));
}

static void poll_threads(struct ms_fault_engine *engine, uint64_t now)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    double seconds = ms_seconds(MS_MIN(now - engine->polled_at, MS_SECOND));
    engine->polled_at = now;
    if (now >= engine->off_until)
        ms_traced_threads_update(tracked, now);
    ms_budget_spend(&tracked->budget, tracked->switch_cost - engine->paid_switches);
    engine->paid_switches = tracked->switch_cost;
    /* No period is long enough for the cost of context switches, or of a storm of signals. */
    if (ms_fault_saved_share(engine) < -0.5 && tracked->threads.count) {
        ms_traced_threads_remove(tracked);
        engine->off_until = now + OFF_TIME;
    }
    double share = ms_seconds(tracked->budget.spent - engine->spent_at_poll) / seconds;
    engine->recent_share +=
        (share - engine->recent_share) * seconds / (seconds + SHARE_TIME_CONSTANT);
    engine->spent_at_poll = tracked->budget.spent;
    ms_short_threads_review(&engine->short_threads, tracked->sampled, now);
    follow_new_threads(engine);
}

void ms_fault_engine_act(struct ms_fault_engine *engine, uint64_t now)
{
    ms_budget_accrue(&engine->tracked.budget, now);
    if (now - engine->polled_at >= MS_FAULT_POLL_INTERVAL)
        poll_threads(engine, now);
    ms_fault_review_periods(engine, now);
    ms_fault_read_user_logs(engine);
}

const struct ms_perf_event *ms_fault_engine_event(const struct ms_fault_engine *engine, pid_t tid,
                                                  int signal, int fd)
{
    const struct ms_fault_thread *faulting = find(engine, tid);
    return faulting && faulting->event.fd == fd && faulting->traced.signal == signal
               ? &faulting->event
               : NULL;
}

uint64_t ms_fault_engine_kernel_address(struct ms_fault_engine *engine, pid_t tid)
{
    struct ms_fault_thread *faulting = find(engine, tid);
    if (!faulting || !ms_fault_latest_address(&faulting->kernel_log))
        return 0;
    /* A full log takes no more, so its last entry may be old. */
    ms_sleep(2 * MS_FAULT_LOG_PERIOD * MS_MICROSECOND);
    return ms_fault_latest_address(&faulting->kernel_log);
}

static void adopt(struct ms_fault_engine *engine, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    uint64_t now = ms_now();
    ms_traced_threads_adopt(tracked, stop);
    struct ms_fault_thread *faulting = find(engine, stop->tid);
    if (faulting)
        faulting->started_at = faulting->stopped_at = now;
    ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
}

bool ms_fault_engine_take_stop(struct ms_fault_engine *engine, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    struct ms_fault_thread *faulting = find(engine, stop->tid);
    bool is_sample = faulting && stop->by_event && stop->event == faulting->event.fd;
    ms_budget_accrue(&tracked->budget, ms_now());
    if (is_sample || stop->new_thread || (faulting && stop->signal))
        ms_budget_spend(&tracked->budget,
                        tracked->shared->costs.stop + tracked->shared->costs.wake);
    if (stop->new_thread)
        follow_new_threads(engine);
    struct ms_sampled_thread *thread =
        is_sample ? ms_traced_thread_sampled(tracked, &faulting->traced) : NULL;
    if (stop->creator)
        adopt(engine, stop);
    else if (thread && faulting->traced.is_seized)
        ms_fault_take_sample(engine, faulting, thread, stop);
    else if (is_sample)
        ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
    return is_sample || stop->creator;
}

uint64_t ms_fault_engine_take_cost(struct ms_fault_engine *engine)
{
    uint64_t cost = engine->tracked.budget.spent - engine->reported;
    engine->reported = engine->tracked.budget.spent;
    return cost;
}
