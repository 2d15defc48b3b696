#include "memspy/target/freeze.h"

#include "memspy/base/clock.h"
#include "memspy/base/map.h"

/* A thread that takes longer is in the kernel or in a queue, and stops on its way out of that. */
#define STOP_PATIENCE (20 * MS_MILLISECOND)
#define RELEASE_PATIENCE (200 * MS_MILLISECOND)
/* A wait that began no longer ago than this may be started again. */
#define FRESH_WAIT_AGE (10 * MS_MILLISECOND)
#define LISTINGS_MAX 16

struct job {
    struct ms_freeze *freeze;
    void (*work)(void *);
    void *context;
};

static void hold(struct ms_freeze *freeze, struct ms_still_thread *thread)
{
    struct ms_error err;
    if (freeze->only_watches)
        return;
    freeze->held_since = freeze->held_since ?: ms_now();
    if (ms_tracer_interrupt(freeze->tracer, freeze->process->pid, thread->task.tid, &err) == 0) {
        thread->is_held = true;
        freeze->held_count++;
    } else if (err.kind != MS_ERR_GONE) {
        freeze->was_refused = true;
        freeze->refusal = err;
    }
}

/* Returns whether it is asleep. */
static bool look(struct ms_still_thread *thread)
{
    thread->checked_at = ms_now();
    bool exists = ms_task_run_count(&thread->task, &thread->run_count);
    ms_task_look(&thread->task, &thread->view);
    thread->has_ended = !exists || thread->view.state == MS_TASK_GONE;
    return !thread->has_ended && thread->view.state == MS_TASK_BLOCKED;
}

/* Adds to @newcomers, unless that is NULL. Returns whether there were any. */
static bool meet_threads(struct ms_freeze *freeze, ms_pid_list *newcomers)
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
        struct ms_still_thread thread = {0};
        ms_task_init(&thread.task, freeze->process, *tid);
        if (!look(&thread) && !thread.has_ended)
            hold(freeze, &thread);
        ms_vec_push(&freeze->threads, thread);
        if (newcomers)
            ms_vec_push(newcomers, *tid);
    }
    ms_vec_free(&tids);
    ms_map_free(&seen);
    return freeze->threads.count > known;
}

static struct ms_still_thread *first_pending(const struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        if (thread->is_held && !thread->has_stopped)
            return thread;
    }
    return NULL;
}

/* Returns whether all have stopped. */
static bool await_stops(struct ms_freeze *freeze, uint64_t patience)
{
    uint64_t deadline = ms_now() + patience;
    for (bool is_late = false; !is_late && first_pending(freeze);) {
        is_late = ms_now() >= deadline;
        ms_vec_each(thread, &freeze->threads) {
            if (!thread->is_held || thread->has_stopped ||
                !ms_tracer_await(freeze->tracer, thread->task.tid, &thread->stop))
                continue;
            thread->has_stopped = true;
            thread->view.regs = thread->stop.regs;
            thread->view.call = thread->stop.call;
        }
    }
    return !first_pending(freeze);
}

/* Only a thread that runs can start another. */
static void hold_runners(struct ms_freeze *freeze, ms_pid_list *newcomers)
{
    await_stops(freeze, STOP_PATIENCE);
    for (int i = 0; i < LISTINGS_MAX && meet_threads(freeze, newcomers) && freeze->held_count; i++)
        await_stops(freeze, STOP_PATIENCE);
}

static bool may_stop_after_waking(const struct ms_still_thread *thread,
                                  const struct ms_syscall *call, uint64_t asleep_at)
{
    bool is_fresh = ms_now() - asleep_at <= FRESH_WAIT_AGE;
    if (is_fresh && ms_syscall_is(call, MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE) &&
        !ms_syscall_may_fall_short(call))
        return true;
    return ms_task_can_stop_unnoticed(&thread->task, call);
}

void ms_freeze_check(struct ms_freeze *freeze, ms_pid_list *ret)
{
    ret->count = 0;
    ms_vec_each(thread, &freeze->threads) {
        uint64_t run_count;
        uint64_t now = ms_now();
        uint64_t asleep_at = thread->checked_at;
        if (thread->is_held || thread->has_ended)
            continue;
        /* The count of one that has been running all along need not move. */
        if (thread->view.regs.known && ms_task_run_count(&thread->task, &run_count) &&
            run_count == thread->run_count) {
            thread->checked_at = now;
            continue;
        }
        run_count = thread->run_count;
        bool is_asleep = look(thread);
        if (is_asleep && run_count == thread->run_count && !freeze->only_watches)
            continue;
        ms_vec_push(ret, thread->task.tid);
        if (is_asleep ? may_stop_after_waking(thread, &thread->view.call, asleep_at)
                      : !thread->has_ended)
            hold(freeze, thread);
    }
    if (ret->count)
        hold_runners(freeze, ret);
}

void ms_freeze_deepen(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        struct ms_task_view view;
        if (thread->is_held || thread->has_ended)
            continue;
        ms_task_look(&thread->task, &view);
        if (view.state == MS_TASK_BLOCKED && ms_task_can_stop_unnoticed(&thread->task, &view.call))
            hold(freeze, thread);
    }
    hold_runners(freeze, NULL);
}

static void resume_stopped(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads) {
        if (!thread->is_held || !thread->has_stopped)
            continue;
        ms_tracer_resume(freeze->tracer, &thread->stop, false);
        thread->is_held = false;
    }
}

/* The end of the shift releases a thread that has still not stopped. */
static void run_job(void *context)
{
    struct job *job = context;
    struct ms_freeze *freeze = job->freeze;
    hold_runners(freeze, NULL);
    if (!freeze->was_refused)
        job->work(job->context);
    freeze->pause = freeze->held_since ? ms_now() - freeze->held_since : 0;
    uint64_t deadline = ms_now() + RELEASE_PATIENCE;
    for (resume_stopped(freeze); first_pending(freeze) && ms_now() < deadline;
         resume_stopped(freeze))
        await_stops(freeze, 0);
}

static void forget_threads(struct ms_freeze *freeze)
{
    ms_vec_each(thread, &freeze->threads)
        ms_task_deinit(&thread->task);
    ms_vec_free(&freeze->threads);
    freeze->held_since = freeze->pause = freeze->held_count = 0;
}

int ms_freeze_run(struct ms_freeze *freeze, void (*work)(void *), void *context,
                  struct ms_error *err)
{
    struct job job = {freeze, work, context};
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
