#include "memspy/dump/cross_process.h"

#include <signal.h>

#include "memspy/base/clock.h"
#include "memspy/dump/children.h"
#include "memspy/dump/deadlock.h"
#include "memspy/dump/hang_steps.h"
#include "memspy/dump/pools.h"
#include "memspy/dump/primitives.h"
#include "memspy/dump/references.h"
#include "memspy/dump/waits.h"
#include "memspy/python/frame.h"

/*
 * Processes are read one after another, so a hang counts only if none of its threads runs for this
 * long afterwards. They are looked at so often, so that a healthy program delays the dump little.
 */
#define WATCH_TIME (250 * MS_MILLISECOND)
#define WATCH_POLL (10 * MS_MILLISECOND)
/* The most hangs to watch and report. */
#define HANGS_MAX 32

/* A hang that has yet to be confirmed. */
struct suspect {
    struct ms_hang hang;
    ms_node_list sleepers; /* which must not run */
    pid_t stopped;         /* which must stay stopped, or 0 */
};

struct search {
    struct ms_waiters waiters;
    MS_VEC(struct suspect) suspects;
};

static const struct ms_waiter *waiter_at(const struct search *search, size_t node)
{
    return &search->waiters.list.items[node];
}

static const struct ms_wait *wait_at(const struct search *search, size_t node)
{
    return &waiter_at(search, node)->thread->wait;
}

/* An alarm's handler may kill a child or close a pipe, whichever thread it runs in. */
static enum ms_way_out way_out_of(const struct ms_waiter *waiter, enum ms_hang_kind kind)
{
    const struct ms_process *process = &waiter->process->sampled->process;
    if (kind == MS_HANG_CYCLE && !process->core && ms_handles_signal(process->pid, SIGALRM))
        return MS_WAY_OUT_ALARM;
    return kind == MS_HANG_CYCLE || kind == MS_HANG_EXECUTOR || kind == MS_HANG_LOOP
               ? waiter->thread->wait.way_out
               : MS_WAY_OUT_NONE;
}

/*
 * Adds a suspect whose steps are @nodes. All that those lead to must sleep on. Returns its hang, or
 * NULL if there are too many.
 */
static struct ms_hang *suspect(struct search *search, enum ms_hang_kind kind, const size_t *nodes,
                               size_t count)
{
    if (search->suspects.count == HANGS_MAX)
        return NULL;
    struct suspect suspect = {.hang.kind = kind};
    for (size_t i = 0; i < count; i++) {
        ms_vec_push(&suspect.hang.steps, ms_hang_step_of(waiter_at(search, nodes[i])));
        if (!i || kind != MS_HANG_CYCLE)
            ms_wait_graph_reach(&search->waiters.graph, nodes[i], &suspect.sleepers);
    }
    for (size_t i = 0, reached = suspect.sleepers.count; i < reached; i++) {
        const struct ms_waiter *waiter = waiter_at(search, suspect.sleepers.items[i]);
        suspect.hang.is_inferred |= waiter->is_inferred || waiter->thread->wait.has_no_holder;
        suspect.hang.way_out = suspect.hang.way_out ?: way_out_of(waiter, kind);
        ms_vec_each(witness, &waiter->witnesses)
            ms_vec_push(&suspect.sleepers, *witness);
    }
    /* A loop is blocked now, whatever may end the wait. */
    suspect.hang.is_inferred |= suspect.hang.way_out && kind != MS_HANG_LOOP;
    suspect.hang.is_inferred |=
        kind == MS_HANG_LOST_RESULT || kind == MS_HANG_NO_WRITER || kind == MS_HANG_DEAD_CHILD;
    ms_vec_push(&search->suspects, suspect);
    return &ms_vec_last(&search->suspects)->hang;
}

/* Whether the process handles a signal that a service is told things by. */
static bool awaits_signals(pid_t pid)
{
    static const int signals[] = {SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM};
    bool handles = false;
    for (size_t i = 0; i < MS_COUNT(signals); i++)
        handles |= ms_handles_signal(pid, signals[i]);
    return handles;
}

static bool has_working_thread(const struct search *search,
                               const struct ms_related_process *process)
{
    ms_vec_each(thread, &process->explanation->threads) {
        const struct ms_map_entry *node =
            ms_map_find(&search->waiters.by_tid, (uint64_t)thread->sample.thread->tid);
        bool is_stuck = node && search->waiters.graph.items[node->number - 1].is_stuck;
        if (!is_stuck && !thread->wait.is_idle_helper && ms_places_of(thread)->count)
            return true;
    }
    return false;
}

/* Whether the code that waits for a child names KeyboardInterrupt, and so expects Ctrl-C. */
static bool awaits_interrupt(const struct ms_waiter *waiter)
{
    const ms_places *places = ms_places_of(waiter->thread);
    size_t count = places->count;
    while (count && ms_is_in_concurrency_module(&places->items[count - 1]))
        count--;
    return count && waiter->thread->wait.need == MS_NEEDS_EXIT &&
           ms_frame_uses_name(waiter->process->object_reader.objects,
                              places->items[count - 1].frame, "KeyboardInterrupt");
}

/* All readers of a queue but one wait for its lock. */
static bool awaits_message(const struct ms_waiter *waiter)
{
    enum ms_need need = waiter->thread->wait.need;
    return need == MS_NEEDS_DATA || need == MS_NEEDS_TASK_DONE || ms_waits_for_item(waiter->thread);
}

/* What the waits of a cycle are for. */
struct cycle_needs {
    size_t messages;
    size_t ends; /* of processes or threads */
    bool is_in_one_process;
};

static struct cycle_needs needs_of(const struct search *search, const ms_node_list *cycle)
{
    struct cycle_needs needs = {.is_in_one_process = true};
    ms_vec_each(node, cycle) {
        const struct ms_waiter *waiter = waiter_at(search, *node);
        const struct ms_wait *wait = &waiter->thread->wait;
        if (awaits_message(waiter))
            needs.messages++;
        else if (wait->need == MS_NEEDS_EXIT || wait->kind == MS_WAIT_JOIN ||
                 wait->kind == MS_WAIT_SHUTDOWN)
            needs.ends++;
        needs.is_in_one_process &= waiter->process == waiter_at(search, cycle->items[0])->process;
    }
    return needs;
}

/* Whether a process of @cycle does something else, or expects a signal. */
static bool may_go_on(const struct search *search, const ms_node_list *cycle)
{
    ms_vec_each(node, cycle) {
        const struct ms_waiter *waiter = waiter_at(search, *node);
        if (awaits_signals(waiter->process->pid) || awaits_interrupt(waiter) ||
            has_working_thread(search, waiter->process))
            return true;
    }
    return false;
}

/* The idle siblings of a worker that died with its task close a cycle, but are not to blame. */
static bool suspect_dead_child(struct search *search, const ms_node_list *cycle)
{
    ms_vec_each(node, cycle) {
        const struct ms_waiter *waiter = waiter_at(search, *node);
        pid_t child;
        if (!ms_has_dead_child(waiter->process, waiter->thread, &child))
            continue;
        struct ms_hang *hang = suspect(search, MS_HANG_DEAD_CHILD, node, 1);
        if (hang)
            hang->dead_child = child;
        return true;
    }
    return false;
}

static bool all_need(const struct search *search, const ms_node_list *nodes, enum ms_need need)
{
    ms_vec_each(node, nodes) {
        if (wait_at(search, *node)->need != need)
            return false;
    }
    return true;
}

static void judge_cycle(struct search *search, const ms_node_list *cycle)
{
    const struct ms_waiter *first = waiter_at(search, cycle->items[0]);
    const ms_node_list *enders = &search->waiters.graph.items[cycle->items[0]].enders;
    struct cycle_needs needs = needs_of(search, cycle);
    /* A child that reads a pipe, while its parent waits for its end, may only be idle. */
    bool may_be_at_rest = needs.messages && needs.messages + needs.ends == cycle->count;
    if ((first->process->is_dumped &&
         ms_is_deadlocked(first->process->explanation, first->thread->sample.thread->tid)) ||
        (cycle->count == 1 && first->thread->wait.need == MS_NEEDS_LOOP) ||
        (may_be_at_rest && may_go_on(search, cycle)))
        return;
    /* A process that reads its own pipe does so to be woken, unless it is a queue's. */
    if (needs.is_in_one_process && needs.messages) {
        if (cycle->count == 1 && (ms_waits_on_connection(first->thread) ||
                                  first->thread->wait.need == MS_NEEDS_TASK_DONE))
            suspect(search, MS_HANG_NO_WRITER, cycle->items, 1);
    } else if (all_need(search, cycle, MS_NEEDS_THREAD_EXECUTOR) &&
               all_need(search, enders, MS_NEEDS_THREAD_EXECUTOR)) {
        suspect(search, MS_HANG_EXECUTOR, enders->items, enders->count);
    } else if (needs.messages < cycle->count || !suspect_dead_child(search, cycle)) {
        struct ms_hang *hang = suspect(search, MS_HANG_CYCLE, cycle->items, cycle->count);
        if (hang)
            hang->is_inferred |= may_be_at_rest;
    }
}

/*
 * Whether a thread could hold the lock that @waiter waits for, having taken it by acquire(). A
 * function that did so and has returned leaves no trace in the frames.
 */
static bool may_be_held(const struct ms_waiter *waiter)
{
    struct ms_related_process *process = waiter->process;
    uint64_t lock = waiter->thread->wait.address;
    bool by_acquire = ms_may_call_acquire(&process->object_reader, ms_places_of(waiter->thread));
    ms_vec_each(thread, &process->explanation->threads) {
        const ms_places *places = ms_places_of(thread);
        if (thread->wait.is_idle_helper ||
            (thread->wait.kind == MS_WAIT_LOCK && thread->wait.address == lock))
            continue;
        if (!thread->sample.trace ||
            (places->count && (by_acquire || !thread->wait.kind ||
                               !ms_is_self_contained(&process->object_reader, places))))
            return true;
    }
    return by_acquire && awaits_signals(process->pid);
}

static bool was_held_across_fork(const struct ms_waiter *waiter)
{
    const struct ms_process *process = &waiter->process->sampled->process;
    return !process->core &&
           ms_process_stat(process).field[MS_STAT_FLAGS] & MS_TASK_FORKED_WITHOUT_EXEC &&
           !may_be_held(waiter);
}

static bool wait_at_same_line(const struct ms_waiter *a, const struct ms_waiter *b)
{
    const ms_places *left = ms_places_of(a->thread);
    const ms_places *right = ms_places_of(b->thread);
    if (!left->count || !right->count)
        return false;
    const struct ms_place *place = ms_vec_last(left);
    return place->line == ms_vec_last(right)->line &&
           strcmp(place->function->file, ms_vec_last(right)->function->file) == 0;
}

/* A verdict names one line for all its waiters, so each line has its own. Uses up @nodes. */
static void suspect_by_line(struct search *search, enum ms_hang_kind kind, ms_node_list *nodes)
{
    ms_node_list group = {0};
    while (nodes->count && search->suspects.count < HANGS_MAX) {
        const struct ms_waiter *first = waiter_at(search, nodes->items[0]);
        size_t kept = 0;
        group.count = 0;
        ms_vec_each(node, nodes) {
            if (!group.count || wait_at_same_line(first, waiter_at(search, *node)))
                ms_vec_push(&group, *node);
            else
                nodes->items[kept++] = *node;
        }
        nodes->count = kept;
        suspect(search, kind, group.items, group.count);
    }
    ms_vec_free(&group);
}

/* The waiters for a lock of multiprocessing make one hang, and so do those at one line after fork.
 */
static void judge_locks(struct search *search)
{
    struct ms_map judged = {0};
    ms_node_list process_lock = {0};
    ms_node_list forked = {0};
    for (size_t node = 0; node < search->waiters.list.count; node++) {
        const struct ms_waiter *waiter = waiter_at(search, node);
        const struct ms_wait *wait = &waiter->thread->wait;
        if (wait->has_owner_ended && !wait->has_timeout && !waiter->process->is_dumped)
            suspect(search, MS_HANG_HOLDER_ENDED, &node, 1);
        if (!wait->has_no_holder || wait->has_timeout || !waiter->sleep_id)
            continue;
        if (wait->need == MS_NEEDS_PROCESS_LOCK)
            ms_vec_push(&process_lock, node);
        else if (!ms_map_put(&judged, ms_hash_pair((uint64_t)waiter->process->pid, wait->address))
                      ->number++ &&
                 was_held_across_fork(waiter))
            ms_vec_push(&forked, node);
    }
    if (process_lock.count)
        suspect(search, MS_HANG_HOLDER_ENDED, process_lock.items, process_lock.count);
    suspect_by_line(search, MS_HANG_HELD_ACROSS_FORK, &forked);
    ms_vec_free(&process_lock);
    ms_vec_free(&forked);
    ms_map_free(&judged);
}

/* With no worker reading the queue of tasks, a task may still be in it. */
static bool has_reading_worker(const struct search *search, const struct ms_waiter *waiter)
{
    ms_vec_each(node, &waiter->witnesses) {
        const struct ms_explained_thread *thread = waiter_at(search, *node)->thread;
        if (ms_is_idle_worker(thread) && ms_waits_on_connection(thread))
            return true;
    }
    return false;
}

static void judge_waiters(struct search *search)
{
    for (size_t node = 0; node < search->waiters.list.count; node++) {
        const struct ms_waiter *waiter = waiter_at(search, node);
        const struct ms_wait *wait = &waiter->thread->wait;
        if (wait->need == MS_NEEDS_LOOP && wait->owner == waiter->thread->sample.thread->tid)
            suspect(search, MS_HANG_LOOP, &node, 1);
        else if (waiter->has_idle_pool && has_reading_worker(search, waiter))
            suspect(search, MS_HANG_LOST_RESULT, &node, 1);
    }
}

/* A tracer that samples, as another memspy does, holds a thread for far less than the watch. */
static bool is_stopped(pid_t pid, struct ms_status *ret)
{
    return ms_status_read(pid, ret) == 0 && ms_is_stopped_state(ret->state);
}

/* Returns the first thread of the dump that waits for process @pid, or NULL. */
static const struct ms_waiter *first_waiter_for(const struct search *search, pid_t pid)
{
    ms_vec_each(waiter, &search->waiters.list) {
        ms_vec_each(peer, &waiter->thread->wait.peers.list) {
            if (peer->pid == pid && waiter->process->pid != pid &&
                !waiter->thread->wait.is_idle_helper && !ms_is_idle_worker(waiter->thread))
                return waiter;
        }
    }
    return NULL;
}

static void judge_stop(struct search *search, pid_t pid, struct ms_map *seen)
{
    struct ms_status status;
    if (ms_map_put(seen, (uint64_t)pid)->number++ || search->suspects.count == HANGS_MAX ||
        !is_stopped(pid, &status))
        return;
    struct suspect suspect = {
        .hang = {.kind = MS_HANG_STOPPED, .tracer = status.state == 't' ? status.tracer : 0},
        .stopped = pid};
    const struct ms_waiter *waiter = first_waiter_for(search, pid);
    ms_vec_push(&suspect.hang.steps,
                (struct ms_hang_step){.pid = pid, .tid = pid, .program = ms_strdup(status.name)});
    if (waiter)
        ms_vec_push(&suspect.hang.steps, ms_hang_step_of(waiter));
    ms_vec_push(&search->suspects, suspect);
}

/* If the first process is stopped itself, as by Ctrl-Z, its workers are not what holds it up. */
static void judge_stops(struct search *search)
{
    struct ms_related_process *first = search->waiters.related->all.items[0];
    struct ms_status status;
    struct ms_map seen = {0};
    if (first->sampled->process.core || is_stopped(first->pid, &status))
        return;
    for (size_t i = 0; i < search->waiters.related->all.count; i++) {
        struct ms_related_process *process = search->waiters.related->all.items[i];
        if (process->is_dumped) {
            ms_vec_each(pid, ms_related_descendants(process))
                judge_stop(search, *pid, &seen);
        }
    }
    ms_vec_each(waiter, &search->waiters.list) {
        const struct ms_wait *wait = &waiter->thread->wait;
        ms_vec_each(peer, &wait->peers.list) {
            if (wait->need != MS_NEEDS_DATA)
                judge_stop(search, peer->pid, &seen);
        }
    }
    ms_map_free(&seen);
}

static bool has_lasted(const struct search *search, const struct suspect *suspect)
{
    struct ms_status status;
    ms_vec_each(node, &suspect->sleepers) {
        const struct ms_waiter *waiter = waiter_at(search, *node);
        if (!waiter->sleep_id ||
            ms_related_sleep_id(waiter->process, waiter->thread) != waiter->sleep_id)
            return false;
    }
    return !suspect->stopped || is_stopped(suspect->stopped, &status);
}

/* Drops the suspects that do not last. */
static void watch(struct search *search)
{
    bool is_core = search->waiters.related->all.items[0]->sampled->process.core;
    uint64_t end = ms_now() + (is_core ? 0 : WATCH_TIME);
    for (bool is_last = false; search->suspects.count && !is_last;) {
        size_t kept = 0;
        is_last = ms_now() >= end;
        ms_vec_each(suspect, &search->suspects) {
            if (has_lasted(search, suspect)) {
                search->suspects.items[kept++] = *suspect;
            } else {
                ms_hang_free(&suspect->hang);
                ms_vec_free(&suspect->sleepers);
            }
        }
        search->suspects.count = kept;
        if (kept && !is_last)
            ms_sleep(WATCH_POLL);
    }
}

/* Gives @hang to the first process of the dump that has a part in it, or else to the first of all.
 */
static void report(const struct ms_related *related, struct ms_hang hang)
{
    const struct ms_related_process *owner = NULL;
    ms_vec_each(process, &related->all) {
        ms_vec_each(step, &hang.steps) {
            if (!owner && (*process)->is_dumped && (*process)->pid == step->pid)
                owner = *process;
        }
    }
    hang.is_elsewhere = !owner;
    owner = owner ?: related->all.items[0];
    ms_vec_push(&owner->explanation->hangs, hang);
}

void ms_find_hangs(struct ms_related *related)
{
    struct search search = {.waiters.related = related};
    ms_node_cycles cycles = {0};
    if (!related->all.count)
        return;
    ms_vec_each(process, &related->all) {
        ms_vec_push(&related->files.relatives, (*process)->pid);
        ms_vec_each(pid, ms_related_descendants(*process))
            ms_vec_push(&related->files.relatives, *pid);
    }
    ms_waiters_collect(&search.waiters);
    judge_stops(&search);
    ms_wait_graph_find_cycles(&search.waiters.graph, &cycles);
    ms_vec_each(cycle, &cycles) {
        judge_cycle(&search, cycle);
        ms_vec_free(cycle);
    }
    judge_locks(&search);
    judge_waiters(&search);
    watch(&search);
    ms_vec_each(suspect, &search.suspects) {
        report(related, suspect->hang);
        ms_vec_free(&suspect->sleepers);
    }
    ms_vec_free(&cycles);
    ms_vec_free(&search.suspects);
    ms_waiters_free(&search.waiters);
    ms_children_list(related);
}
