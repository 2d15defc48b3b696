#include "memspy/memory/length_watch.h"

#include <errno.h>

#include "memspy/base/clock.h"
#include "memspy/memory/alloc_record.h"

/* The share of --max-overhead that the watch may use. Samples of time get the rest. */
#define BUDGET_SHARE 0.6
/* The most time that is saved up. With less, the watch ends before a request has. */
#define SAVINGS_MAX (10 * MS_MILLISECOND)
#define POLL_INTERVAL (5 * MS_MILLISECOND)
/* The hits after which a container's lines are known well enough. */
#define HITS_MAX 300
/* The share of the last poll in the process's utilization. */
#define UTILIZATION_STEP 0.05

/* The index of a thread's clock, and the CPU time after which that stops it. */
#define CLOCK_EVENT MS_LENGTH_TARGETS_MAX
#define CLOCK_DELAY (100 * MS_MICROSECOND)

_Static_assert(MS_LENGTH_TARGETS_MAX == MS_BREAKPOINT_COUNT, "each target has a breakpoint");

struct watching_thread {
    struct ms_traced_thread traced;               /* first, to convert from it */
    bool reports_new_threads;                     /* it has stopped since that was asked of it */
    struct ms_perf_event events[CLOCK_EVENT + 1]; /* a breakpoint for each container, and a clock */
};

static struct ms_length_watch *watch_of(struct ms_tracked_process *tracked)
{
    return (struct ms_length_watch *)tracked;
}

static struct watching_thread *find(const struct ms_length_watch *watch, pid_t tid)
{
    return (struct watching_thread *)ms_traced_thread_find(&watch->tracked, tid);
}

static void close_thread(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    (void)tracked;
    struct watching_thread *watching = (struct watching_thread *)traced;
    for (size_t i = 0; i <= CLOCK_EVENT; i++)
        ms_perf_event_close(&watching->events[i]);
    free(watching);
}

static struct ms_traced_thread *open_thread(struct ms_tracked_process *tracked, pid_t tid,
                                            int signal, struct ms_error *err)
{
    struct ms_length_watch *watch = watch_of(tracked);
    struct watching_thread *watching = ms_alloc(sizeof(*watching));
    watching->traced = (struct ms_traced_thread){.tid = tid, .signal = signal};
    for (size_t i = 0; i <= CLOCK_EVENT; i++)
        watching->events[i].fd = -1;
    int result =
        ms_perf_event_open_clock(&watching->events[CLOCK_EVENT], tid, signal, CLOCK_DELAY, err);
    for (size_t i = 0; i < watch->count && result == 0; i++) {
        if (watch->containers[i].is_done)
            continue;
        result = ms_perf_event_open_breakpoint(&watching->events[i], tid, signal, err);
        if (result == 0)
            ms_perf_event_aim(
                &watching->events[i],
                (struct ms_breakpoint){MS_ON_WRITE, watch->containers[i].target.length_address}, 1);
    }
    if (result == 0)
        return &watching->traced;
    int failure = errno;
    close_thread(tracked, &watching->traced);
    errno = failure;
    return NULL;
}

/* A length may have changed unseen while its breakpoint was off, so it is read anew. */
static void switch_events(struct ms_length_watch *watch, struct watching_thread *watching)
{
    for (size_t i = 0; i < watch->count; i++) {
        struct ms_watched_container *container = &watch->containers[i];
        struct ms_perf_event *event = &watching->events[i];
        bool is_wanted = watching->traced.is_seized && !container->is_done && !watch->is_waiting;
        if (event->fd < 0 || event->is_on == is_wanted)
            continue;
        ms_perf_event_switch(event, is_wanted);
        ms_budget_borrow(&watch->tracked.budget, watch->tracked.shared->costs.interrupt);
        if (is_wanted)
            container->length = ms_tracked_word(&watch->tracked, container->target.length_address);
    }
}

static bool has_savings(const struct ms_length_watch *watch)
{
    return watch->tracked.budget.balance >= (int64_t)SAVINGS_MAX / 2;
}

static void note_gaps(struct ms_length_watch *watch)
{
    for (size_t i = 0; i < watch->count; i++)
        ms_vec_push(
            &watch->tracked.shared->outbox.writes,
            (struct ms_length_change_event){.container = watch->containers[i].target.address});
}

/* In debt, the breakpoints stay off until there is enough for a run of hits. */
static void review_budget(struct ms_length_watch *watch)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    bool must_wait = watch->overhead.duty.is_off || ms_budget_is_overdrawn(&tracked->budget) ||
                     (watch->is_waiting && !has_savings(watch));
    if (must_wait == watch->is_waiting)
        return;
    watch->is_waiting = must_wait;
    note_gaps(watch);
}

static void set_seized(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized)
{
    if (!is_seized)
        ms_perf_event_switch(&((struct watching_thread *)traced)->events[CLOCK_EVENT], false);
    switch_events(watch_of(tracked), (struct watching_thread *)traced);
}

static uint64_t switch_cost(const struct ms_costs *costs, struct ms_traced_thread *traced)
{
    uint64_t breakpoints = 0;
    for (size_t i = 0; i < MS_LENGTH_TARGETS_MAX; i++)
        breakpoints += ((struct watching_thread *)traced)->events[i].is_on;
    return ms_costs_of_switch(costs, breakpoints);
}

struct ms_length_watch *ms_length_watch_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled,
                                               const struct ms_length_request *request)
{
    static const struct ms_traced_thread_ops ops = {.open = open_thread,
                                                    .close = close_thread,
                                                    .set_seized = set_seized,
                                                    .switch_cost = switch_cost};
    struct ms_length_watch *watch = ms_alloc(sizeof(*watch));
    ms_tracked_init(&watch->tracked, shared, sampled, &ops, MS_KEEPER_BREAKPOINTS,
                    shared->tick_context->options->max_overhead * BUDGET_SHARE);
    watch->overhead.duty.share = watch->tracked.budget.share;
    watch->tracked.budget.savings_max = watch->tracked.budget.balance = SAVINGS_MAX;
    watch->polled_at = watch->tracked.budget.time;
    watch->cpu_time = ms_process_cpu_time(&sampled->process);
    watch->deadline = request->deadline;
    for (; watch->count < request->count; watch->count++)
        watch->containers[watch->count].target = request->targets[watch->count];
    return watch;
}

void ms_length_watch_destroy(struct ms_length_watch *watch)
{
    note_gaps(watch);
    ms_traced_threads_remove(&watch->tracked);
    ms_meter_close(&watch->overhead.meter);
    free(watch);
}

static void review_overhead(struct ms_length_watch *watch, uint64_t now)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    uint64_t cpu_time = MS_MAX(ms_process_cpu_time(&tracked->sampled->process), watch->cpu_time);
    double utilization = (double)(cpu_time - watch->cpu_time) / (double)(now - watch->polled_at);
    watch->polls++;
    watch->utilization +=
        (utilization - watch->utilization) * MS_MAX(UTILIZATION_STEP, 1.0 / watch->polls);
    watch->cpu_time = cpu_time;
    ms_overhead_review(
        &watch->overhead, tracked->sampled, &tracked->shared->costs,
        (struct ms_overhead_input){.now = now,
                                   .active_since = ms_traced_threads_active_since(tracked, now),
                                   .stop_cost = tracked->budget.spent,
                                   .switch_cost = tracked->switch_cost,
                                   .utilization = watch->utilization});
    tracked->budget.share = watch->overhead.stop_share;
}

/*
 * A thread that serves one request can end before any poll sees it. Its creator reports it only
 * once it has itself stopped, which its clock brings about.
 */
static void follow_new_threads(struct ms_length_watch *watch)
{
    bool follows = has_savings(watch);
    ms_traced_threads_set_keepers(&watch->tracked,
                                  MS_KEEPER_BREAKPOINTS | (follows ? MS_KEEPER_OF_NEW_THREADS : 0));
    ms_vec_each(traced, &watch->tracked.threads) {
        struct watching_thread *watching = (struct watching_thread *)*traced;
        struct ms_perf_event *clock = &watching->events[CLOCK_EVENT];
        watching->reports_new_threads &= follows && watching->traced.is_seized;
        if (follows && watching->traced.is_seized && !watching->reports_new_threads &&
            !clock->is_on)
            ms_perf_event_set_delay(clock, CLOCK_DELAY);
    }
}

static void poll_threads(struct ms_length_watch *watch, uint64_t now)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    review_overhead(watch, now);
    review_budget(watch);
    watch->polled_at = now;
    if (watch->overhead.duty.is_off || ms_budget_is_exhausted(&tracked->budget))
        return ms_traced_threads_remove(tracked);
    ms_traced_threads_update(tracked, now);
    follow_new_threads(watch);
    ms_vec_each(traced, &tracked->threads)
        switch_events(watch, (struct watching_thread *)*traced);
}

bool ms_length_watch_act(struct ms_length_watch *watch, uint64_t now)
{
    bool goes_on = false;
    ms_budget_accrue(&watch->tracked.budget, now);
    if (now >= watch->polled_at + POLL_INTERVAL)
        poll_threads(watch, now);
    for (size_t i = 0; i < watch->count; i++)
        goes_on |= !watch->containers[i].is_done;
    return goes_on && now < watch->deadline;
}

static int index_of_event(const struct watching_thread *watching, int fd)
{
    for (int i = 0; watching && i <= CLOCK_EVENT; i++) {
        if (fd >= 0 && watching->events[i].fd == fd)
            return i;
    }
    return -1;
}

const struct ms_perf_event *ms_length_watch_event(const struct ms_length_watch *watch, pid_t tid,
                                                  int signal, int fd)
{
    const struct watching_thread *watching = find(watch, tid);
    int index = index_of_event(watching, fd);
    return index >= 0 && watching->traced.signal == signal ? &watching->events[index] : NULL;
}

static void note_write(struct ms_length_watch *watch, struct watching_thread *watching,
                       struct ms_watched_container *container, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    const struct ms_length_target *target = &container->target;
    uint64_t type_word = target->address + tracked->sampled->python.runtime.layout.object_type;
    uint64_t length = ms_tracked_word(tracked, target->length_address);
    int64_t change = (int64_t)(length - container->length);
    uint64_t place;
    container->length = length;
    container->is_done = ms_tracked_word(tracked, type_word) != target->type;
    if (change && !container->is_done)
        ms_vec_push(&tracked->shared->outbox.writes,
                    (struct ms_length_change_event){
                        .container = target->address,
                        .change = change,
                        .record = change > 0 ? ms_alloc_record_take(tracked, &watching->traced,
                                                                    stop, &place)
                                             : NULL});
    container->is_done |= ++container->hits >= HITS_MAX;
}

static void serve(struct ms_length_watch *watch, struct watching_thread *watching,
                  struct ms_watched_container *container, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, &watching->traced);
    uint64_t start = ms_now();
    if (watching->traced.is_seized && !container->is_done)
        note_write(watch, watching, container, stop);
    if (thread)
        ms_run_history_note_stop(&thread->run_history, false);
    ms_budget_spend(&tracked->budget, ms_now() - start);
    review_budget(watch);
    switch_events(watch, watching);
    ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
    ms_alloc_record_decode(tracked, &watching->traced);
}

bool ms_length_watch_take_stop(struct ms_length_watch *watch, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &watch->tracked;
    struct watching_thread *watching = find(watch, stop->tid);
    int index = stop->by_event ? index_of_event(watching, stop->event) : -1;
    ms_budget_accrue(&tracked->budget, ms_now());
    if (index >= 0 || stop->new_thread || (watching && stop->signal))
        ms_budget_spend(&tracked->budget, ms_costs_of_stop(&tracked->shared->costs, stop) +
                                              tracked->shared->costs.wake);
    if (stop->new_thread)
        follow_new_threads(watch);
    if (stop->creator) {
        ms_traced_threads_adopt(tracked, stop);
        ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
    } else if (index == CLOCK_EVENT) {
        watching->reports_new_threads = true;
        ms_perf_event_switch(&watching->events[CLOCK_EVENT], false);
        ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
    } else if (index >= 0) {
        serve(watch, watching, &watch->containers[index], stop);
    }
    return stop->creator || index >= 0;
}
