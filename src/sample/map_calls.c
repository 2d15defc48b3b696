#include "memspy/sample/map_calls.h"

#include "memspy/sample/stop.h"
#include "memspy/sample/waits.h"
#include "memspy/target/map_lock.h"

/* Among more processes than this, only those that ran within RECENT are checked. */
#define ALWAYS_CHECKED_MAX 4
#define RECENT (100 * MS_MILLISECOND)
/* Checks take at most one part in this many of the time, which matters on a busy machine. */
#define CHECK_SHARE 100
/* A process whose map was locked within this time is checked on every tick, whatever that costs. */
#define FREQUENT_CHECKS_TIME (2 * MS_SECOND)

/* A read that takes this long has probably waited for the lock. */
#define BLOCKED_READ_TIME (500 * MS_MICROSECOND)

/* With --memory, threads stop at any time, and would have to wait for a check to end. */
static bool is_due(const struct ms_sampling *options, const struct ms_sampled_process *sampled,
                   size_t process_count, uint64_t now)
{
    if (options->nonblocking || options->single_tick || !sampled->has_python)
        return false;
    if (sampled->map_locked_at && now - sampled->map_locked_at < FREQUENT_CHECKS_TIME)
        return true;
    return !options->memory && now >= sampled->next_map_check &&
           (process_count <= ALWAYS_CHECKED_MAX || now - sampled->last_ran_at < RECENT);
}

/*
 * Returns the thread that has the lock, or NULL unless it is certain: it is the only one that runs,
 * and the others wait for something else. An interrupt does nothing to the call that it is in.
 */
static struct ms_sampled_thread *find_holder(struct ms_sampled_process *sampled)
{
    struct ms_sampled_thread *holder = NULL;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        struct ms_task_view view;
        if (thread->ended || ms_tripwire_is_intact(&thread->tripwire))
            continue;
        ms_task_read_state(&thread->task, &view);
        if (view.state == MS_TASK_RUNNING && !holder)
            holder = thread;
        else if (view.state != MS_TASK_GONE &&
                 !ms_syscall_is(&view.call, MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE))
            return NULL;
    }
    return ms_process_thread_count(&sampled->process) == sampled->threads.count ? holder : NULL;
}

static bool interrupt_holder(struct ms_tick_context *tick_context,
                             struct ms_sampled_process *sampled, uint64_t now)
{
    struct ms_sampled_thread *holder = find_holder(sampled);
    /* These checks can take long enough for the call to end. */
    if (!holder || !ms_thread_identify(holder) || !ms_may_interrupt(holder) ||
        ms_pause_endangers_sibling(holder, now) || !ms_map_is_locked(&sampled->process))
        return false;
    if (holder->pending.request != MS_STOP_BY_INTERRUPT) {
        /* The stop is the better sample, unless the fallback shows an earlier call. */
        if (ms_fallback_is_in_call(&holder->pending.fallback))
            ms_stop_use_fallback(tick_context, holder);
        ms_reading_clear(&holder->pending.fallback.reading);
        if (ms_stop_by_interrupt(tick_context, holder, holder->pending.span) < 0)
            return false;
    }
    holder->pending.wakes_sleeper = false;
    holder->pending.is_in_map_call = true;
    return true;
}

void ms_map_calls_check(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                        size_t process_count)
{
    uint64_t now = ms_now();
    sampled->is_in_map_call = false;
    if (!is_due(tick_context->options, sampled, process_count, now))
        return;
    if (!ms_map_is_locked(&sampled->process)) {
        sampled->next_map_check = now + (ms_now() - now) * CHECK_SHARE;
        return;
    }
    sampled->map_locked_at = now;
    ms_map_each(entry, &sampled->threads)
        sampled->is_in_map_call |=
            ((struct ms_sampled_thread *)entry->pointer)->pending.is_in_map_call;
    sampled->is_in_map_call =
        sampled->is_in_map_call || interrupt_holder(tick_context, sampled, now);
}

void ms_map_calls_note_read(struct ms_sampled_process *sampled, uint64_t start)
{
    uint64_t now = ms_now();
    if (now - start >= BLOCKED_READ_TIME)
        sampled->map_locked_at = now;
}
