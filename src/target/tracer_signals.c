/*
 * Keeps the signals that a process ignores from failing its calls. The kernel drops such a signal
 * unless its receiver is traced. If the receiver is also stopped, the signal wakes another thread.
 *
 * A receiver that is finishing a cut call stays traced until the call ends, and the call may need
 * the other threads. So those run on, but guarded: traced, with each call that is cut repaired.
 */
#include <fcntl.h>
#include <sys/ptrace.h>

#include "memspy/base/alloc.h"
#include "memspy/target/process_tree.h"
#include "memspy/target/tracer.h"
#include "memspy/target/tracer_state.h"

/* For this long after an ignored signal, a process is expected to get another at any moment. */
#define SIGNALLED_TIME MS_SECOND
/*
 * Signals that come closer together than this would soon wake every guard. Until then a guard is
 * not interrupted, which would start the timeout of its wait again.
 */
#define DENSE_SIGNAL_GAP (10 * MS_MILLISECOND)
/* How long threads stay stopped for one that is to be released before them, but is in a call. */
#define LAST_CALL_TIMEOUT (50 * MS_MILLISECOND)

struct release_order {
    ms_pid_list receivers;
    ms_pid_list others;
};

static uint64_t time_since_signal(const struct ms_tracer *tracer, pid_t pid)
{
    const struct ms_map_entry *entry = ms_map_find(&tracer->signalled, (uint64_t)pid);
    return entry ? ms_now() - entry->number : MS_NEVER;
}

bool ms_tracer_is_signalled(const struct ms_tracer *tracer, pid_t pid)
{
    return time_since_signal(tracer, pid) < SIGNALLED_TIME;
}

bool ms_tracer_needs_call_stops(const struct ms_tracee_shared *shared,
                                const struct ms_tracee *tracee)
{
    return tracee->is_guarded &&
           ms_tracer_is_signalled((const struct ms_tracer *)shared, tracee->pid);
}

/*
 * In a paused process that gets ignored signals, no traced thread is left asleep. A signal could
 * wake it and then be taken by another, which would leave no stop at which to repair the call.
 */
void ms_tracer_note_ignored_signal(struct ms_tracee_shared *shared, const struct ms_tracee *taker)
{
    struct ms_tracer *tracer = (struct ms_tracer *)shared;
    tracer->just_signalled = taker->pid;
    tracer->signals_are_dense = time_since_signal(tracer, taker->pid) < DENSE_SIGNAL_GAP;
    ms_map_put(&tracer->signalled, (uint64_t)taker->pid)->number = ms_now();
    ms_vec_each(tracee, &tracer->held) {
        if (tracee != taker && tracee->pid == taker->pid && tracee->keepers & MS_KEEPER_FREEZE)
            ms_tracee_interrupt(tracee);
    }
}

static bool needs_guards(const struct ms_tracer *tracer, pid_t pid)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->pid == pid && tracee->is_finishing && !tracee->ended &&
            ms_thread_gets_process_signals(pid, tracee->tid))
            return true;
    }
    return false;
}

static void guard(struct ms_tracer *tracer, struct ms_tracee *tracee)
{
    tracee->is_guarded = true;
    tracer->wants_new_shift = true;
}

static void seize_the_rest(struct ms_tracer *tracer, pid_t pid)
{
    ms_pid_list tids = {0};
    ms_autofree char *path = ms_format("/proc/%d/task", pid);
    ms_list_ids(AT_FDCWD, path, &tids);
    size_t held = 0;
    ms_vec_each(tracee, &tracer->held)
        held += tracee->pid == pid && !tracee->ended;
    struct ms_error ignored;
    for (size_t i = 0; held != tids.count && i < tids.count; i++)
        ms_tracer_keep(tracer, pid, tids.items[i], 0, &ignored);
    ms_vec_free(&tids);
}

void ms_tracer_add_guards(struct ms_tracer *tracer)
{
    pid_t pid = tracer->just_signalled;
    tracer->just_signalled = 0;
    if (!pid || !needs_guards(tracer, pid))
        return;
    seize_the_rest(tracer, pid);
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->pid != pid || tracee->ended || tracee->is_finishing || tracee->creator)
            continue;
        guard(tracer, tracee);
        if (tracer->signals_are_dense && !tracee->stops_at_calls && !tracee->has_stop)
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
}

/* Forgets the ignored signals of long ago, and notes those that no thread has taken yet. */
static void review_signalled(struct ms_tracer *tracer)
{
    struct ms_map earlier = tracer->signalled;
    tracer->signalled = (struct ms_map){0};
    ms_map_each(entry, &earlier) {
        if (ms_now() - entry->number < SIGNALLED_TIME)
            ms_map_put(&tracer->signalled, entry->key)->number = entry->number;
    }
    ms_map_free(&earlier);

    ms_vec_each(tracee, &tracer->held) {
        struct ms_status status;
        if (!tracee->ended && ms_status_read(tracee->tid, &status) == 0 &&
            status.pending_signals & ms_status_discarded_signals(&status) & ~status.blocked_signals)
            ms_map_put(&tracer->signalled, (uint64_t)tracee->pid)->number = ms_now();
    }
    ms_tracer_poll_all(tracer);
}

static bool waits_for_cpu(pid_t tid)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 && (status.state == 'R' || status.state == 't');
}

/* Releases or guards @tid if it has stopped. Returns whether it is still worth waiting for. */
static bool release_if_stopped(struct ms_tracer *tracer, pid_t tid, uint64_t waited)
{
    struct ms_stop stop;
    bool has_stopped = ms_tracer_find(tracer, tid) && ms_tracer_poll(tracer, tid, &stop);
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    if (!tracee)
        return false;
    if (!has_stopped)
        return waited < LAST_CALL_TIMEOUT ||
               (waited < MS_LAST_STOP_TIMEOUT && !tracee->is_finishing && waits_for_cpu(tid));
    tracee->keepers = 0;
    tracee->request = MS_TRACEE_NO_REQUEST;
    tracee->is_guarded = false;
    if (needs_guards(tracer, tracee->pid))
        guard(tracer, tracee);
    ms_tracer_resume(tracer, &stop);
    return false;
}

static void serve_guards(struct ms_tracer *tracer)
{
    struct ms_stop stop;
    for (size_t i = 0; i < tracer->held.count; i++) {
        if (ms_tracee_is_only_guarded(&tracer->held.items[i]))
            ms_tracer_poll(tracer, tracer->held.items[i].tid, &stop);
    }
}

/* Releases @tids as they stop, and empties the list. */
static void release_all(struct ms_tracer *tracer, ms_pid_list *tids)
{
    for (uint64_t start = ms_now(); tids->count;) {
        for (size_t i = tids->count; i-- > 0;) {
            if (!release_if_stopped(tracer, tids->items[i], ms_now() - start))
                ms_vec_remove(tids, i);
        }
        serve_guards(tracer);
        if (tids->count)
            ms_tracer_wait(tracer, ms_now() + MS_POLL_INTERVAL);
    }
}

static void stop_for_release(struct ms_tracee *tracee, struct release_order *order)
{
    ms_tracee_interrupt(tracee);
    tracee->request = MS_TRACEE_BY_INTERRUPT;
    bool is_receiver = ms_thread_gets_process_signals(tracee->pid, tracee->tid);
    ms_vec_push(is_receiver ? &order->receivers : &order->others, tracee->tid);
}

/* With no receiver traced, only a signal that is already pending can still reach a guard. */
static bool needs_stop_for_release(const struct ms_tracer *tracer, const struct ms_tracee *guarded)
{
    return ms_tracer_is_signalled(tracer, guarded->pid) && !needs_guards(tracer, guarded->pid) &&
           (time_since_signal(tracer, guarded->pid) < DENSE_SIGNAL_GAP ||
            ms_thread_gets_process_signals(guarded->pid, guarded->tid));
}

void ms_tracer_release_signalled(struct ms_tracer *tracer)
{
    struct release_order order = {0};
    review_signalled(tracer);
    ms_vec_each(tracee, &tracer->held) {
        if (!tracee->ended && !ms_tracee_is_only_guarded(tracee) &&
            ms_tracer_is_signalled(tracer, tracee->pid))
            stop_for_release(tracee, &order);
    }
    release_all(tracer, &order.receivers);
    ms_vec_each(tracee, &tracer->held) {
        if (ms_tracee_is_only_guarded(tracee) && needs_stop_for_release(tracer, tracee))
            stop_for_release(tracee, &order);
    }
    release_all(tracer, &order.receivers);
    release_all(tracer, &order.others);
    ms_vec_free(&order.receivers);
    ms_vec_free(&order.others);
}
