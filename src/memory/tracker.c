#include "memspy/memory/tracker.h"

#include <stddef.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/memory/breakpoint_engine.h"
#include "memspy/memory/fault_engine.h"
#include "memspy/memory/length_watch.h"
#include "memspy/sample/companion.h"
#include "memspy/sample/process_set.h"
#include "memspy/sample/waits.h"
#include "memspy/target/access.h"
#include "memspy/target/sigcont_timer.h"
#include "memspy/target/stop_clock.h"

/*
 * How often to look for new processes. If longer, their first allocations are missed. If shorter,
 * memspy wakes more often.
 */
#define SEARCH_INTERVAL (10 * MS_MILLISECOND)
/*
 * How often resident sizes are read while one has risen within RISING_TIME, and the most share of
 * memspy's time for that. If longer, a short rise gets the wrong line, or none.
 */
#define RISING_INTERVAL (2 * MS_MILLISECOND)
#define RISING_TIME MS_SECOND
#define RISING_SHARE 0.2
/*
 * How often the cost is added to the sampler's statistics. If longer, they lag. If shorter, the
 * maximum over the processes adds up more noise.
 */
#define REPORT_INTERVAL (250 * MS_MILLISECOND)
/*
 * The most processes that have engines. Each takes a few descriptors for each of its threads, and a
 * share of memspy's one tracer. The others are read from /proc alone, like any recording's.
 */
#define PROCESSES_MAX 256
/* Past that, a process that rises takes the place of one that has not risen for this long. */
#define STEADY_TIME (2 * MS_SECOND)
/*
 * Up to this many busy processes can each have all the samples that their budget pays for. If
 * larger, their stops queue for the one tracer. If smaller, samples are thinned needlessly.
 */
#define PROCESSES_AT_FULL_RATE 2
/*
 * The CPU seconds per second at which a process counts as busy. If lower, idle workers thin the
 * samples of the others. If higher, many light ones can swamp the tracer.
 */
#define BUSY_UTILIZATION 0.01

struct member {
    struct ms_sampled_process *sampled;
    struct ms_stats_job *job;
    struct ms_breakpoint_engine *breakpoints; /* or NULL */
    struct ms_fault_engine *faults;           /* or NULL */
    struct ms_length_watch *lengths;          /* in place of those two, or NULL */
};

struct ms_tracker {
    struct ms_companion companion;
    struct ms_tracker_shared shared;
    struct ms_event_queue queue;
    struct ms_stats_thread *stats_thread;
    struct ms_sigcont_timer sigcont_timer;
    bool has_breakpoints;
    bool has_faults;
    _Atomic(struct ms_length_request *) length_request; /* one that has not been taken up yet */
    MS_VEC(struct member) members;
    uint64_t next_search;
    uint64_t next_reading; /* of the resident sizes */
    uint64_t reported_at;
};

static struct ms_tracker *tracker_of(void *companion)
{
    _Static_assert(offsetof(struct ms_tracker, companion.advisor) == 0,
                   "the advisor must be first in the companion, and that first in the tracker");
    return companion;
}

static struct member *find_member(const struct ms_tracker *tracker,
                                  const struct ms_sampled_process *sampled)
{
    ms_vec_each(member, &tracker->members) {
        if (member->sampled == sampled)
            return member;
    }
    return NULL;
}

static struct member *member_of_thread(const struct ms_tracker *tracker, pid_t tid)
{
    ms_vec_each(member, &tracker->members) {
        if (ms_map_find(&member->sampled->threads, (uint64_t)tid))
            return member;
    }
    return NULL;
}

static struct ms_probed_thread *find_probed(const struct member *member, pid_t tid)
{
    return member->breakpoints
               ? ms_probed_thread_of(ms_traced_thread_find(&member->breakpoints->tracked, tid))
               : NULL;
}

static const struct ms_perf_event *find_event(struct ms_tracer_advisor *self, pid_t tid, int signal,
                                              int fd)
{
    const struct member *member = member_of_thread(tracker_of(self), tid);
    if (!member)
        return NULL;
    struct ms_probed_thread *probed = find_probed(member, tid);
    const struct ms_perf_event *event =
        probed && signal == probed->traced.signal ? ms_probed_thread_event(probed, fd) : NULL;
    if (!event && member->faults)
        event = ms_fault_engine_event(member->faults, tid, signal, fd);
    if (!event && member->lengths)
        event = ms_length_watch_event(member->lengths, tid, signal, fd);
    return event;
}

static bool retries_call(struct ms_tracer_advisor *self, const struct ms_stop *stop)
{
    struct ms_tracker *tracker = tracker_of(self);
    const struct member *member = member_of_thread(tracker, stop->tid);
    return member &&
           ms_tracer_keeps(tracker->shared.tick_context->tracer, stop->tid, MS_KEEPER_ANY) &&
           ms_wait_is_retried(member->sampled, &stop->call, stop->regs.value[MS_REG_SP]);
}

static void begin_shift(struct ms_companion *self, struct ms_tick_context *tick_context)
{
    struct ms_tracker *tracker = tracker_of(self);
    tracker->shared.tick_context = tick_context;
    ms_vec_each(member, &tracker->members) {
        if (member->faults)
            ms_traced_threads_seize_again(&member->faults->tracked);
        if (member->breakpoints)
            ms_traced_threads_seize_again(&member->breakpoints->tracked);
        if (member->lengths)
            ms_traced_threads_seize_again(&member->lengths->tracked);
    }
}

/* Adds to the statistics the cost since the last report, of the process that has lost the most. */
static void report_cost(struct ms_tracker *tracker)
{
    uint64_t now = ms_now();
    struct ms_stats *stats = &tracker->shared.tick_context->stats;
    uint64_t most = 0;
    ms_vec_each(member, &tracker->members) {
        uint64_t cost =
            (member->breakpoints ? ms_overhead_take(&member->breakpoints->overhead) : 0) +
            (member->lengths ? ms_overhead_take(&member->lengths->overhead) : 0) +
            (member->faults ? ms_fault_engine_take_cost(member->faults) : 0);
        most = MS_MAX(most, cost);
    }
    stats->memory_cost += most;
    stats->lost_memory_events = tracker->queue.lost;
    stats->memory_time += tracker->reported_at ? now - tracker->reported_at : 0;
    tracker->reported_at = now;
}

static void start_engines(struct ms_tracker *tracker, struct member *member)
{
    if (tracker->has_breakpoints)
        member->breakpoints = ms_engine_create(&tracker->shared, member->sampled, member->job);
    if (tracker->has_faults)
        member->faults = ms_fault_engine_create(&tracker->shared, member->sampled);
}

static void stop_engines(struct ms_tracker *tracker, struct member *member)
{
    report_cost(tracker);
    if (member->breakpoints)
        ms_engine_destroy(ms_steal(member->breakpoints));
    if (member->faults)
        ms_fault_engine_destroy(ms_steal(member->faults));
    if (member->lengths)
        ms_length_watch_destroy(ms_steal(member->lengths));
}

static void remove_member(struct ms_tracker *tracker, struct member *member)
{
    stop_engines(tracker, member);
    ms_stats_job_close(member->job);
    ms_vec_remove(&tracker->members, member - tracker->members.items);
}

static bool make_room(struct ms_tracker *tracker, const struct ms_sampled_process *sampled,
                      uint64_t now)
{
    if (tracker->members.count < PROCESSES_MAX)
        return true;
    if (now > sampled->pages.rose_at + RISING_TIME)
        return false;
    ms_vec_each(member, &tracker->members) {
        if (now - MS_MIN(now, member->sampled->pages.rose_at) > STEADY_TIME) {
            remove_member(tracker, member);
            return true;
        }
    }
    return false;
}

static void watch_lengths(struct ms_tracker *tracker, struct member *member)
{
    ms_autofree struct ms_length_request *request = atomic_exchange(&tracker->length_request, NULL);
    if (request) {
        stop_engines(tracker, member);
        member->lengths = ms_length_watch_create(&tracker->shared, member->sampled, request);
    }
    if (member->lengths && !ms_length_watch_act(member->lengths, ms_now())) {
        stop_engines(tracker, member);
        start_engines(tracker, member);
    }
}

static void add_member(struct ms_tracker *tracker, struct ms_sampled_process *sampled)
{
    unsigned blind_spots = !tracker->has_faults       ? MS_BLIND_NO_FAULTS
                           : tracker->has_breakpoints ? 0
                                                      : MS_BLIND_NO_BREAKPOINTS;
    struct member member = {.sampled = sampled,
                            .job = ms_stats_job_open(tracker->stats_thread, sampled->label,
                                                     &sampled->python.runtime, blind_spots)};
    if (!member.job)
        return;
    start_engines(tracker, &member);
    ms_vec_push(&tracker->members, member);
}

static void add_members(struct ms_tracker *tracker, const struct ms_process_set *processes,
                        uint64_t now)
{
    size_t busy = 0;
    ms_vec_each(sampled, &processes->members) {
        const struct member *member = find_member(tracker, *sampled);
        busy += member && member->breakpoints &&
                member->breakpoints->sources.utilization >= BUSY_UTILIZATION;
        if (!member && (*sampled)->has_python && make_room(tracker, *sampled, now))
            add_member(tracker, *sampled);
    }
    tracker->shared.thinning =
        MS_MAX((busy + PROCESSES_AT_FULL_RATE - 1) / PROCESSES_AT_FULL_RATE, 1);
}

static void read_memory(struct ms_tracker *tracker, struct ms_process_set *processes,
                        uint64_t start)
{
    bool is_rising = false;
    ms_process_set_read_memory(processes, tracker->shared.tick_context);
    uint64_t now = ms_now();
    ms_vec_each(member, &tracker->members) {
        is_rising |= now < member->sampled->pages.rose_at + RISING_TIME;
        if (member->faults)
            ms_fault_engine_act(member->faults, ms_now());
        if (member->faults && member->faults->tracked.threads.count)
            tracker->shared.tick_context->serve_stops(tracker->shared.tick_context->context);
    }
    uint64_t paced = (uint64_t)((double)(ms_now() - start) / RISING_SHARE);
    tracker->next_reading =
        now +
        (is_rising ? MS_MIN(MS_MAX(RISING_INTERVAL, paced), SEARCH_INTERVAL) : SEARCH_INTERVAL);
}

static void act(struct ms_companion *self, struct ms_process_set *processes, uint64_t now)
{
    struct ms_tracker *tracker = tracker_of(self);
    if (self->due)
        ms_costs_note_delay(&tracker->shared.costs, now - self->due);
    if (now >= tracker->next_search) {
        add_members(tracker, processes, now);
        ms_sigcont_timer_postpone(&tracker->sigcont_timer);
        tracker->next_search = now + SEARCH_INTERVAL;
    }
    if (now >= tracker->reported_at + REPORT_INTERVAL)
        report_cost(tracker);
    if (now >= tracker->next_reading)
        read_memory(tracker, processes, now);
    self->due = MS_MIN(tracker->next_search, tracker->next_reading);
    ms_vec_each(member, &tracker->members) {
        watch_lengths(tracker, member);
        struct ms_breakpoint_engine *engine = member->breakpoints;
        if (engine && now >= engine->due) {
            if (member > tracker->members.items)
                tracker->shared.tick_context->serve_stops(tracker->shared.tick_context->context);
            engine->other_share = member->faults ? member->faults->recent_share : 0;
            if (member->faults)
                member->faults->watched_growth = ms_engine_watched_growth(engine);
            engine->due = ms_engine_act(engine, ms_now());
        }
        self->due = MS_MIN(self->due, engine ? engine->due : MS_NEVER);
    }
    ms_event_queue_push(&tracker->queue, &tracker->shared.outbox, false);
}

static bool take_stop(struct ms_companion *self, struct ms_sampled_thread *thread,
                      const struct ms_stop *stop)
{
    const struct member *member = find_member(tracker_of(self), thread->sampled);
    if (!member)
        return false;
    if (member->lengths)
        return ms_length_watch_take_stop(member->lengths, stop);
    if (member->faults && ms_fault_engine_take_stop(member->faults, stop))
        return true;
    struct ms_probed_thread *probed = find_probed(member, stop->tid);
    if (probed && stop->by_event)
        ms_engine_serve(member->breakpoints, probed, *stop, false);
    else if (probed && stop->signal)
        ms_engine_note_stop(member->breakpoints);
    return probed && stop->by_event;
}

static uint64_t faulted_address(struct ms_companion *self, struct ms_sampled_thread *thread)
{
    const struct member *member = find_member(tracker_of(self), thread->sampled);
    return member && member->faults
               ? ms_fault_engine_kernel_address(member->faults, thread->task.tid)
               : 0;
}

static void detach(struct ms_companion *self, struct ms_sampled_process *sampled)
{
    struct ms_tracker *tracker = tracker_of(self);
    struct member *member = find_member(tracker, sampled);
    if (member)
        remove_member(tracker, member);
    ms_event_queue_push(&tracker->queue, &tracker->shared.outbox, true);
    if (tracker->members.count)
        return;
    ms_sigcont_timer_cancel(&tracker->sigcont_timer);
    self->due = tracker->next_search = tracker->reported_at = 0;
}

struct ms_tracker *ms_tracker_create(const struct ms_sampling *options, pid_t pid)
{
    struct ms_tracker *tracker = ms_alloc(sizeof(*tracker));
    struct ms_error ignored;
    tracker->companion =
        (struct ms_companion){.advisor = {.find_event = find_event, .retries_call = retries_call},
                              .begin_shift = begin_shift,
                              .act = act,
                              .take_stop = take_stop,
                              .faulted_address = faulted_address,
                              .detach = detach};
    tracker->has_faults = ms_stop_clocks_exist();
    tracker->has_breakpoints = tracker->has_faults && ms_check_perf_events(&ignored) == 0 &&
                               ms_check_breakpoints(pid, &ignored) == 0;
    if (tracker->has_faults)
        tracker->shared.costs = ms_costs_measure();
    tracker->shared.random = ms_hash_pair(ms_now(), (uint64_t)getpid());
    tracker->shared.thinning = 1;
    tracker->shared.unwinder = ms_unwinder_create();
    ms_stack_copy_init(&tracker->shared.copy, options->native);
    pthread_mutex_init(&tracker->queue.lock, NULL);
    tracker->stats_thread = ms_stats_thread_create(&tracker->queue);
    return tracker;
}

struct ms_companion *ms_tracker_companion(struct ms_tracker *tracker)
{
    return &tracker->companion;
}

bool ms_tracker_watch_lengths(struct ms_tracker *tracker, const struct ms_length_request *request)
{
    if (!tracker->has_breakpoints)
        return false;
    struct ms_length_request *copy = ms_alloc(sizeof(*copy));
    *copy = *request;
    free(atomic_exchange(&tracker->length_request, copy));
    return true;
}

void ms_tracker_collect(struct ms_tracker *tracker, struct ms_memory_events *ret)
{
    ms_event_queue_collect(&tracker->queue, ret);
}

void ms_tracker_destroy(struct ms_tracker *tracker)
{
    if (!tracker)
        return;
    if (!ms_stats_thread_destroy(tracker->stats_thread))
        return;
    struct ms_tracker_shared *shared = &tracker->shared;
    ms_stack_copy_deinit(&shared->copy);
    ms_read_cache_free(&shared->scratch);
    ms_python_stack_free(&shared->scratch_stack);
    ms_unwinder_destroy(shared->unwinder);
    ms_memory_events_free(&shared->outbox);
    ms_memory_events_free(&tracker->queue.events);
    pthread_mutex_destroy(&tracker->queue.lock);
    ms_vec_free(&tracker->members);
    free(tracker->length_request);
    free(tracker);
}
