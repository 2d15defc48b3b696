#include "memspy/sample/process_set.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/base/shortage.h"
#include "memspy/sample/companion.h"
#include "memspy/sample/cpu_time.h"
#include "memspy/sample/map_calls.h"
#include "memspy/sample/parked.h"
#include "memspy/sample/rises.h"
#include "memspy/sample/sleepers.h"
#include "memspy/sample/visit.h"
#include "memspy/target/process_tree.h"
#include "memspy/target/status.h"

/* The most processes to follow, which bounds the work of one tick. */
#define MEMBERS_MAX 4096
/* The least time between searches for new children, and between sweeps of all threads. */
#define SEARCH_INTERVAL (5 * MS_MILLISECOND)
#define SWEEP_INTERVAL MS_SECOND
/* An idle process gets children only as a subreaper, so it is in one sweep of this many. */
#define SWEEPS_PER_IDLE_SWEEP 10
/* Those intervals grow so that searching takes at most one part in this many of the time. */
#define SEARCH_SHARE 20
/* The least time between readings of the resident size, which matters at high rates. */
#define POLL_INTERVAL_MIN (2 * MS_MILLISECOND)
/* How long the end of sampling waits for killed processes. One in a long sleep may never die. */
#define DYING_PATIENCE MS_SECOND

void ms_process_set_add(struct ms_process_set *processes, struct ms_sampled_process *sampled)
{
    ms_vec_push(&processes->members, sampled);
    if (processes->idle.are_left_out)
        ms_vec_push(&processes->idle.others, sampled);
    ms_map_put(&processes->known, (uint64_t)sampled->process.pid)->pointer = sampled;
}

static void note_unreadable(struct ms_tick_context *tick_context, pid_t pid,
                            const struct ms_error *cause)
{
    tick_context->stats.unread_processes++;
    /* A shortage decides the exit status, so no other cause takes its place. */
    if (tick_context->refusal.kind != MS_ERR_SHORTAGE || cause->kind == MS_ERR_SHORTAGE)
        ms_error_set(&tick_context->refusal, cause->kind, "process %d: %s", pid, cause->text);
}

/* Skips a process for lack of descriptors. It is counted once, and retried when next listed. */
static void leave_out(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                      pid_t pid)
{
    if (ms_map_find(&processes->left_out, (uint64_t)pid))
        return;
    struct ms_error cause;
    ms_shortage_explain(EMFILE, &cause);
    ms_map_put(&processes->left_out, (uint64_t)pid);
    note_unreadable(tick_context, pid, &cause);
}

static void add_child(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                      const struct ms_sampled_process *parent, pid_t pid)
{
    if (pid == getpid() || ms_map_find(&processes->known, (uint64_t)pid))
        return;
    if (!ms_fd_has_room()) {
        leave_out(processes, tick_context, pid);
        return;
    }
    struct ms_sampled_process *child;
    struct ms_error err;
    int result =
        processes->members.count < MEMBERS_MAX
            ? ms_sampled_process_open(pid, ms_sampling_unwinds(tick_context->options), &child, &err)
            : ms_fail(&err, MS_ERR_DENIED, "memspy follows %d at most", MEMBERS_MAX);
    if (result == 0) {
        child->python_ancestor = parent->has_python ? parent->process.pid : parent->python_ancestor;
        child->cpu_time_is_known = processes->has_searched;
        ms_process_set_add(processes, child);
        return;
    }
    if (err.kind == MS_ERR_SHORTAGE)
        return;
    /* A zombie stays in its parent's list, and is not worth trying again either. */
    ms_map_put(&processes->known, (uint64_t)pid);
    if (err.kind == MS_ERR_DENIED || err.kind == MS_ERR_SYSTEM)
        note_unreadable(tick_context, pid, &err);
}

/*
 * Appends the children of the threads that have run, since only those can have forked. A sweep asks
 * every thread, and so also finds reparented children.
 */
static void list_children(struct ms_process_set *processes, struct ms_sampled_process *sampled,
                          bool sweeps, ms_pid_list *ret)
{
    ms_pid_list threads = {0};
    if (sweeps || !sampled->has_python)
        ms_process_list_threads(&sampled->process, &threads);
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->has_run && !sweeps)
            ms_vec_push(&threads, thread->task.tid);
        thread->has_run = false;
    }
    sampled->has_unlisted_children = false;
    /* The children of a thread that has ended go to the first. */
    if (sampled->thread_ended && !sweeps)
        ms_vec_push(&threads, sampled->process.pid);
    ms_vec_each(tid, &threads)
        processes->lacks_lists |= !ms_process_list_children(&sampled->process, *tid, ret);
    ms_vec_free(&threads);
}

/* Removes the ids of processes that are not members and no longer exist. */
static void forget_ended_pids(struct ms_map *ids)
{
    ms_pid_list gone = {0};
    ms_map_each(entry, ids) {
        if (!entry->pointer && kill((pid_t)entry->key, 0) < 0 && errno == ESRCH)
            ms_vec_push(&gone, (pid_t)entry->key);
    }
    ms_vec_each(pid, &gone)
        ms_map_remove(ids, (uint64_t)*pid);
    ms_vec_free(&gone);
}

static bool is_unreadable(const struct ms_sampled_process *sampled)
{
    enum ms_error_kind kind = sampled->no_python_reason.kind;
    return !sampled->has_python && (kind == MS_ERR_UNSUPPORTED || kind == MS_ERR_DENIED);
}

static void take_page_events(struct ms_process_set *processes, struct ms_sampled_process *sampled)
{
    ms_vec_each(event, &sampled->pages.events)
        ms_vec_push(&processes->page_events, *event);
    sampled->pages.events.count = 0;
}

/* Follows exec, and looks for the interpreter when that is due. */
static void update_member(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                          struct ms_sampled_process *sampled, uint64_t now)
{
    bool was_unreadable = is_unreadable(sampled);
    uint64_t start = ms_now();
    bool is_same_program = ms_process_runs_same_program(&sampled->process);
    ms_map_calls_note_read(sampled, start);
    if (!is_same_program) {
        if (tick_context->companion)
            tick_context->companion->detach(tick_context->companion, sampled);
        ms_visit_detach(tick_context, sampled);
        ms_cpu_time_finish(tick_context, sampled, false);
        take_page_events(processes, sampled);
        ms_gauges_note_program_end(&processes->gauge_reader, tick_context, sampled, now);
        ms_sampled_process_follow_exec(sampled);
        if (sampled->ended)
            ms_gauges_note_end(&processes->gauge_reader, sampled);
        was_unreadable = false;
    }
    if (!was_unreadable && ms_sampled_process_is_due_a_search(
                               sampled, tick_context->options->single_tick ? MS_NEVER : now)) {
        ms_sampled_process_find_python(sampled);
        tick_context->serve_stops(tick_context->context);
    }
    if (sampled->has_python && !sampled->account)
        ms_gauges_open(&processes->gauge_reader, tick_context->options, sampled,
                       ms_map_get(&processes->known, (uint64_t)sampled->python_ancestor));
    if (was_unreadable || !is_unreadable(sampled))
        return;
    if (sampled == processes->members.items[0] &&
        (sampled->ended || !tick_context->options->subprocesses)) {
        processes->failed = sampled->ended = true;
        tick_context->problem = sampled->no_python_reason;
    } else {
        note_unreadable(tick_context, sampled->process.pid, &sampled->no_python_reason);
    }
}

static void remove_ended(struct ms_process_set *processes)
{
    ms_idle_processes_catch_up(&processes->idle);
    processes->ended = processes->members.items[0]->ended;
    for (size_t i = processes->members.count; i-- > 1;) {
        struct ms_sampled_process *sampled = processes->members.items[i];
        if (!sampled->ended)
            continue;
        ms_map_put(&processes->known, (uint64_t)sampled->process.pid)->pointer = NULL;
        ms_vec_remove(&processes->members, i);
        ms_sampled_process_close(sampled);
    }
}

/*
 * Recovers from a shortage of descriptors or memory, which a daemon outlives. It counts a dropped
 * sample, with the reason, so that the capture does not look like one of an idle target.
 */
static void recover(struct ms_process_set *processes, struct ms_tick_context *tick_context)
{
    uint64_t before = processes->shortages;
    processes->shortages = ms_shortage_count();
    if (processes->shortages == before)
        return;
    ms_idle_processes_catch_up(&processes->idle);
    ms_shortage_since(before, &tick_context->problem);
    tick_context->stats.dropped[MS_DROP_REFUSED]++;
    ms_vec_each(sampled, &processes->members)
        ms_sampled_process_recover(*sampled);
}

static void check_sleepers(const struct ms_tick_context *tick_context,
                           struct ms_sampled_process *sampled, uint64_t now)
{
    if (tick_context->options->single_tick)
        return;
    ms_sleepers_check(sampled, tick_context->stats.threads);
    ms_parked_check(sampled, ms_sampled_mode(tick_context->options), now);
}

void ms_process_set_update(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                           uint64_t now, bool tick_follows)
{
    recover(processes, tick_context);
    bool searches = tick_context->options->subprocesses && now >= processes->next_search;
    bool sweeps = searches && now >= processes->next_sweep;
    /* Without the kernel's lists, the first member stands for the whole tree in each search. */
    bool sweeps_idle =
        processes->lacks_lists || (sweeps && processes->sweeps % SWEEPS_PER_IDLE_SWEEP == 0);
    uint64_t search_cost = 0;
    ms_pid_list children = {0};
    bool has_any_ended = false;
    if (!tick_follows || sweeps_idle || !ms_idle_processes_stay_idle(&processes->idle, now))
        ms_idle_processes_catch_up(&processes->idle);
    const ms_sampled_processes *members = ms_process_set_in_tick(processes);
    /* New members are appended during this loop, so one update finds a whole tree. */
    for (size_t i = 0; i < members->count; i++) {
        struct ms_sampled_process *sampled = members->items[i];
        if (tick_follows)
            check_sleepers(tick_context, sampled, now);
        if (tick_follows && sampled->sleepers.is_idle && !sampled->has_unlisted_children &&
            !sweeps_idle)
            continue;
        ms_map_calls_check(tick_context, sampled, processes->members.count);
        if (!sampled->is_in_map_call)
            update_member(processes, tick_context, sampled, now);
        has_any_ended |= sampled->ended;
        if (!searches || sampled->ended)
            continue;
        uint64_t start = ms_own_cpu_time();
        children.count = 0;
        if (!processes->lacks_lists)
            list_children(processes, sampled, sweeps, &children);
        if (processes->lacks_lists && i == 0)
            ms_process_list_descendants(sampled->process.pid, &children);
        search_cost += ms_own_cpu_time() - start;
        ms_vec_each(pid, &children)
            add_child(processes, tick_context, sampled, *pid);
    }
    ms_vec_free(&children);
    if (has_any_ended)
        remove_ended(processes);

    if (sweeps) {
        processes->sweeps++;
        forget_ended_pids(&processes->known);
        forget_ended_pids(&processes->left_out);
        processes->next_sweep = now + MS_MAX(SWEEP_INTERVAL, search_cost * SEARCH_SHARE);
    }
    if (searches && (!sweeps || processes->lacks_lists))
        processes->next_search = now + MS_MAX(SEARCH_INTERVAL, search_cost * SEARCH_SHARE);
    processes->has_searched = true;
}

static bool has_left_memory(const struct ms_process *process)
{
    return !ms_process_stat(process).field[MS_STAT_STACK];
}

/* A first thread that has ended alone leaves a process that lives on. */
static bool is_dying(const struct ms_process *process)
{
    struct ms_status status;
    return (ms_status_read(process->pid, &status) == 0 &&
            status.pending_signals & UINT64_C(1) << (SIGKILL - 1)) ||
           (has_left_memory(process) && ms_process_thread_count(process) <= 1);
}

void ms_process_set_note_last_ends(struct ms_process_set *processes,
                                   struct ms_tick_context *tick_context, uint64_t now)
{
    ms_vec_each(member, &processes->members) {
        for (;;) {
            /* An update reads memory, which could block while the process lives. */
            if (has_left_memory(&(*member)->process))
                update_member(processes, tick_context, *member, now);
            if ((*member)->ended || !is_dying(&(*member)->process) ||
                ms_now() >= now + DYING_PATIENCE)
                break;
            tick_context->serve_stops(tick_context->context);
            ms_sleep(MS_MILLISECOND);
        }
    }
    remove_ended(processes);
}

void ms_process_set_read_memory(struct ms_process_set *processes,
                                struct ms_tick_context *tick_context)
{
    const struct ms_sampling *options = tick_context->options;
    uint64_t now = ms_now();
    bool polls =
        !options->single_tick && (now >= processes->next_poll || tick_context->has_map_call_ended);
    tick_context->has_map_call_ended = false;
    if (polls)
        processes->next_poll = now + POLL_INTERVAL_MIN;
    ms_vec_each(member, ms_process_set_in_tick(processes)) {
        if (!(*member)->has_python || !polls || (*member)->is_in_map_call)
            continue;
        ms_rises_poll(tick_context, *member);
        ms_gauges_note_sleeper(tick_context, *member, now);
        if ((*member)->pages.read_at >= now)
            tick_context->serve_stops(tick_context->context);
    }
    bool is_new_round = ms_gauges_begin_round(&processes->gauge_reader);
    now = ms_now();
    ms_vec_each(member, is_new_round ? &processes->members : ms_process_set_in_tick(processes)) {
        if ((*member)->has_python && (is_new_round || !(*member)->is_in_map_call))
            ms_gauges_read(&processes->gauge_reader, *member, now, is_new_round);
        take_page_events(processes, *member);
    }

    const struct ms_sampled_process *first = processes->members.items[0];
    if (!options->subprocesses && !options->single_tick && first->has_python)
        ms_python_children_search(&processes->children, first, now);
    tick_context->stats.has_python_children = processes->children.is_found;
}

void ms_process_set_finish(struct ms_process_set *processes, struct ms_tick_context *tick_context)
{
    bool shares_pages = false;
    ms_vec_each(member, &processes->members) {
        shares_pages |= ms_account_job_shares_pages((*member)->account);
        (*member)->awaits_round = (*member)->is_in_map_call = false;
        (*member)->next_gauge = 0;
    }
    if (shares_pages && tick_context->options->memory)
        ms_account_thread_finish(processes->gauge_reader.account_thread);
    processes->next_poll = MS_NEVER;
    ms_process_set_read_memory(processes, tick_context);
    processes->next_poll = 0;
}

struct ms_sampled_thread *ms_process_set_find_thread(const struct ms_process_set *processes,
                                                     pid_t tid)
{
    struct ms_sampled_thread *thread = NULL;
    for (size_t i = 0; i < processes->members.count && !thread; i++)
        thread = ms_map_get(&processes->members.items[i]->threads, (uint64_t)tid);
    return thread;
}

void ms_process_set_free(struct ms_process_set *processes)
{
    ms_vec_each(sampled, &processes->members)
        ms_sampled_process_close(*sampled);
    ms_vec_free(&processes->members);
    ms_idle_processes_free(&processes->idle);
    ms_map_free(&processes->known);
    ms_map_free(&processes->left_out);
    ms_map_free(&processes->children.seen);
    ms_gauge_reader_free(&processes->gauge_reader);
    ms_page_events_clear(&processes->page_events);
    ms_vec_free(&processes->page_events);
}
