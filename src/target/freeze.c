#include "memspy/target/freeze.h"

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/target/process_tree.h"

/*
 * How long to wait for a stop. A slower thread is in the kernel or in a run queue, and stops on its
 * way out of that.
 */
#define STOP_TIMEOUT (50 * MS_MILLISECOND)
/* How long to wait at the end for interrupted threads to stop, before ending the shift instead. */
#define RELEASE_TIMEOUT (200 * MS_MILLISECOND)
/*
 * How long to wait then for a call that moves data to end. A thread that is released in such a call
 * can have it cut short by an ignored signal at that moment.
 */
#define TRANSFER_TIMEOUT (20 * MS_MILLISECOND)
/* How long the receiver of signals is traced before it is interrupted beside a guarded sleeper. */
#define SIGNAL_WATCH_TIME (2 * MS_MILLISECOND)
/* A wait no older than this may be restarted, which lengthens its timeout by as much. */
#define FRESH_WAIT_AGE (10 * MS_MILLISECOND)
/*
 * The most times to look for new threads, so that a process that keeps starting them cannot stall
 * memspy.
 */
#define LISTINGS_MAX 16

struct job {
    struct ms_freeze *freeze;
    void (*work)(void *);
    void *context;
};

static bool note_request(struct ms_freeze *freeze, int result, const struct ms_error *err)
{
    if (result < 0 && err->kind != MS_ERR_GONE) {
        freeze->was_refused = true;
        freeze->refusal = *err;
    }
    return result == 0;
}

static void note_held(struct ms_freeze *freeze, struct ms_frozen_thread *thread)
{
    freeze->held_since = freeze->held_since ?: ms_now();
    freeze->held_count += !thread->is_held;
    thread->is_held = true;
}

static void guard_sleepers(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        struct ms_error ignored;
        pid_t tid = thread->task.tid;
        if (freeze->guards_sleepers && !thread->is_held && !thread->has_clock &&
            !thread->is_guarded && !thread->has_ended &&
            !ms_syscall_is(&thread->view.call, MS_SYSCALL_RESUMES) &&
            !ms_thread_gets_process_signals(freeze->process->pid, tid))
            thread->is_guarded = ms_tracer_keep(freeze->tracer, freeze->process->pid, tid,
                                                MS_KEEPER_FREEZE, &ignored) == 0;
    }
}

/*
 * While the thread that gets the process's signals is traced, the kernel keeps even those that are
 * ignored, and may wake a sleeper for them. Its call can be repaired only if it is seized by then.
 * Returns whether @thread is the first such receiver.
 */
static bool prepare_to_trace(struct ms_freeze *freeze, const struct ms_frozen_thread *thread)
{
    if (freeze->guards_sleepers ||
        !ms_thread_gets_process_signals(freeze->process->pid, thread->task.tid))
        return false;
    freeze->guards_sleepers = true;
    guard_sleepers(freeze);
    return true;
}

/*
 * The tracer protects sleepers fully only once it has seen an ignored signal. A short pause can be
 * over before that, so frequent signals get time to show, at the receiver @tid.
 */
static void watch_for_signals(struct ms_freeze *freeze, pid_t tid)
{
    struct ms_error ignored;
    bool has_guards = false;
    ms_vec_each(thread, &freeze->threads)
        has_guards |= thread->is_guarded;
    if (has_guards &&
        ms_tracer_keep(freeze->tracer, freeze->process->pid, tid, MS_KEEPER_FREEZE, &ignored) == 0)
        ms_sleep(SIGNAL_WATCH_TIME);
}

static bool interrupt(struct ms_freeze *freeze, struct ms_frozen_thread *thread)
{
    struct ms_error err;
    if (freeze->only_watches || ms_fuse_is_writable(&freeze->fuse, freeze->process) ||
        !ms_arch_can_read_cut_calls())
        return false;
    if (prepare_to_trace(freeze, thread))
        watch_for_signals(freeze, thread->task.tid);
    int result = ms_tracer_interrupt(freeze->tracer, freeze->process->pid, thread->task.tid, &err);
    if (note_request(freeze, result, &err))
        note_held(freeze, thread);
    return true;
}

static bool start_clock(struct ms_freeze *freeze, struct ms_frozen_thread *thread)
{
    struct ms_error err;
    struct ms_status status;
    pid_t tid = thread->task.tid;
    if (thread->has_clock)
        return true;
    if (freeze->only_watches || ms_task_status(&thread->task, &status) < 0 ||
        !ms_tracer_has_clock(freeze->tracer, tid, &status))
        return false;
    prepare_to_trace(freeze, thread);
    pid_t pid = freeze->process->pid;
    int result = ms_tracer_keep(freeze->tracer, pid, tid, MS_KEEPER_FREEZE, &err)
                     ?: ms_tracer_start_clock(freeze->tracer, pid, tid, &err);
    thread->has_clock = note_request(freeze, result, &err);
    return true;
}

/* Stops a running thread by clock, or else by interrupt. If neither is safe, it is only watched. */
static void hold_runner(struct ms_freeze *freeze, struct ms_frozen_thread *thread)
{
    if (!start_clock(freeze, thread))
        interrupt(freeze, thread);
}

/* Reads the thread's state from /proc again. Returns whether it is asleep. */
static bool refresh_view(struct ms_frozen_thread *thread)
{
    thread->checked_at = ms_now();
    bool exists = ms_task_run_count(&thread->task, &thread->run_count);
    ms_task_read_state(&thread->task, &thread->view);
    thread->has_ended = !exists || thread->view.state == MS_TASK_GONE;
    return !thread->has_ended && thread->view.state == MS_TASK_BLOCKED;
}

/*
 * Adds the threads that are not known yet, and stops those that run. Appends their ids to
 * @new_tids, unless that is NULL. Returns whether there were any.
 */
static bool add_new_threads(struct ms_freeze *freeze, ms_pid_list *new_tids)
{
    size_t known = freeze->threads.count;
    struct ms_map seen = {0};
    ms_pid_list tids = {0};
    ms_vec_each(thread, &freeze->threads)
        ms_map_put(&seen, (uint64_t)thread->task.tid);
    ms_process_list_threads(freeze->process, &tids);
    ms_vec_each(tid, &tids) {
        if (ms_map_find(&seen, (uint64_t)*tid))
            continue;
        struct ms_frozen_thread thread = {0};
        ms_task_init(&thread.task, freeze->process, *tid);
        refresh_view(&thread);
        ms_vec_push(&freeze->threads, thread);
        if (new_tids)
            ms_vec_push(new_tids, *tid);
    }
    ms_vec_free(&tids);
    ms_map_free(&seen);
    /* A runner may have fallen asleep while the others were listed. */
    for (size_t i = known; i < freeze->threads.count; i++) {
        struct ms_frozen_thread *thread = &freeze->threads.items[i];
        if (thread->view.state != MS_TASK_BLOCKED && !refresh_view(thread) && !thread->has_ended)
            hold_runner(freeze, thread);
    }
    return freeze->threads.count > known;
}

static bool is_about_to_stop(const struct ms_frozen_thread *thread)
{
    return !thread->has_stopped &&
           (thread->is_held || (thread->has_clock && thread->view.state == MS_TASK_RUNNING));
}

static bool any_is_about_to_stop(const struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        if (is_about_to_stop(thread))
            return true;
    }
    return false;
}

/* Returns whether the thread has stopped by now. */
static bool take_stop(struct ms_freeze *freeze, struct ms_frozen_thread *thread, bool waits)
{
    pid_t tid = thread->task.tid;
    struct ms_stop stop;
    if (!(waits ? ms_tracer_await(freeze->tracer, tid, &stop)
                : ms_tracer_await_until(freeze->tracer, tid, 0, &stop)))
        return false;
    thread->stop = stop;
    note_held(freeze, thread);
    thread->has_stopped = true;
    thread->view.regs = thread->stop.regs;
    thread->view.call = thread->stop.call;
    return true;
}

/*
 * Waits for the requested stops. A thread with a clock may fall asleep before it fires, and is then
 * no longer waited for.
 */
static void await_stops(struct ms_freeze *freeze, uint64_t timeout)
{
    uint64_t deadline = ms_now() + timeout;
    for (bool is_late = false; !is_late && any_is_about_to_stop(freeze);) {
        is_late = ms_now() >= deadline;
        ms_vec_each(thread, &freeze->threads) {
            if (!is_about_to_stop(thread) || take_stop(freeze, thread, true) || thread->is_held)
                continue;
            ms_tracer_slow_clock(freeze->tracer, thread->task.tid);
            struct ms_task_view before = thread->view;
            if (refresh_view(thread) && take_stop(freeze, thread, false))
                thread->view.state = before.state;
        }
    }
}

/*
 * Waits for stops and lists threads until no new one appears. Only a running thread can start one.
 */
static void hold_runners(struct ms_freeze *freeze, ms_pid_list *new_tids)
{
    for (int i = 0; i < LISTINGS_MAX; i++) {
        guard_sleepers(freeze);
        await_stops(freeze, STOP_TIMEOUT);
        if (!add_new_threads(freeze, new_tids) || freeze->only_watches)
            break;
    }
}

static bool may_stop_after_waking(const struct ms_frozen_thread *thread,
                                  const struct ms_syscall *call, uint64_t asleep_at)
{
    bool is_fresh = ms_now() - asleep_at <= FRESH_WAIT_AGE;
    if (is_fresh && ms_syscall_is(call, MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE) &&
        !ms_syscall_may_fall_short(call))
        return true;
    return ms_task_can_stop_unnoticed(&thread->task, call);
}

/* Returns whether @thread has run since it was last checked, and if so tries to stop it. */
static bool check_thread(struct ms_freeze *freeze, struct ms_frozen_thread *thread)
{
    uint64_t run_count;
    uint64_t now = ms_now();
    uint64_t asleep_at = thread->checked_at;
    /*
     * Trust an unchanged count only for a sleeper: that of a thread that stays on a CPU need not
     * move.
     */
    if (thread->view.regs.known && ms_task_run_count(&thread->task, &run_count) &&
        run_count == thread->run_count) {
        thread->checked_at = now;
        return false;
    }
    run_count = thread->run_count;
    bool was_asleep = thread->view.state == MS_TASK_BLOCKED;
    bool is_asleep = refresh_view(thread);
    if ((thread->has_clock || thread->is_guarded) && take_stop(freeze, thread, false)) {
        thread->view.state = thread->has_clock ? MS_TASK_RUNNING : MS_TASK_BLOCKED;
        return true;
    }
    if (is_asleep && was_asleep && run_count == thread->run_count && !freeze->only_watches)
        return false;
    if (!is_asleep && !thread->has_ended)
        hold_runner(freeze, thread);
    else if (is_asleep && !(may_stop_after_waking(thread, &thread->view.call, asleep_at) &&
                            interrupt(freeze, thread)))
        start_clock(freeze, thread);
    return true;
}

void ms_freeze_check(struct ms_freeze *freeze, ms_pid_list *ret)
{
    ret->count = 0;
    ms_vec_each(thread, &freeze->threads) {
        if (!thread->is_held && !thread->has_ended && check_thread(freeze, thread))
            ms_vec_push(ret, thread->task.tid);
    }
    if (ret->count)
        hold_runners(freeze, ret);
}

void ms_freeze_stop_sleepers(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        struct ms_task_view view;
        if (thread->is_held || thread->has_ended)
            continue;
        ms_task_read_state(&thread->task, &view);
        if (view.state == MS_TASK_BLOCKED &&
            ms_task_can_stop_unnoticed(&thread->task, &view.call) && !interrupt(freeze, thread))
            start_clock(freeze, thread);
    }
    hold_runners(freeze, NULL);
}

static void resume_stopped(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        if (!thread->is_held || !thread->has_stopped)
            continue;
        ms_tracer_dismiss(freeze->tracer, thread->task.tid, MS_KEEPER_FREEZE);
        ms_tracer_resume(freeze->tracer, &thread->stop);
        thread->is_held = false;
    }
}

/* Resumes threads that stop late: after finishing a call, or for a signal since the last check. */
static void resume_late_stops(struct ms_freeze *freeze, uint64_t deadline)
{
    for (struct ms_stop stop; ms_tracer_next(freeze->tracer, deadline, &stop); deadline = 0) {
        ms_tracer_release_signalled(freeze->tracer);
        ms_tracer_dismiss(freeze->tracer, stop.tid, MS_KEEPER_FREEZE);
        ms_tracer_resume(freeze->tracer, &stop);
    }
}

/* How long a stop of @thread is worth waiting for, once the others run again. */
static uint64_t patience_for(const struct ms_frozen_thread *thread)
{
    if (thread->is_held)
        return RELEASE_TIMEOUT;
    bool may_move_data =
        thread->view.state == MS_TASK_RUNNING || ms_syscall_may_fall_short(&thread->view.call);
    return thread->has_clock && may_move_data ? TRANSFER_TIMEOUT : 0;
}

static bool awaits_late_stop(const struct ms_freeze *freeze, uint64_t waited)
{
    ms_vec_each(thread, &freeze->threads) {
        if (waited < patience_for(thread) && ms_tracer_holds(freeze->tracer, thread->task.tid))
            return true;
    }
    return waited < MS_FINISH_CALL_TIMEOUT && ms_tracer_is_finishing_call(freeze->tracer);
}

/* Resumes the threads. One that has still not stopped is released by the end of the shift. */
static void release(struct ms_freeze *freeze)
{
    uint64_t start = ms_now();
    resume_stopped(freeze);
    while (awaits_late_stop(freeze, ms_now() - start))
        resume_late_stops(freeze, ms_now() + MS_MILLISECOND);
}

static bool run_job(void *context)
{
    struct job *job = context;
    struct ms_freeze *freeze = job->freeze;
    hold_runners(freeze, NULL);
    if (!freeze->was_refused)
        job->work(job->context);
    ms_tracer_release_signalled(freeze->tracer);
    freeze->pause = freeze->held_since ? ms_now() - freeze->held_since : 0;
    release(freeze);
    return false;
}

static void forget_threads(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads)
        ms_task_deinit(&thread->task);
    ms_vec_free(&freeze->threads);
    freeze->held_since = freeze->pause = freeze->held_count = 0;
    freeze->guards_sleepers = false;
}

int ms_freeze_run(struct ms_freeze *freeze, void (*work)(void *), void *context,
                  struct ms_error *err)
{
    struct job job = {.freeze = freeze, .work = work, .context = context};
    forget_threads(freeze);
    freeze->tracer = freeze->tracer ?: ms_tracer_create(NULL);
    if (ms_tracer_run_shift(freeze->tracer, run_job, &job, err) < 0)
        return -1;
    return freeze->was_refused ? ms_fail(err, freeze->refusal.kind, "%s", freeze->refusal.text) : 0;
}

void ms_freeze_free(struct ms_freeze *freeze)
{
    forget_threads(freeze);
    ms_tracer_destroy(ms_steal(freeze->tracer));
}
