#include "memspy/sample/sleepers.h"

/*
 * A tripwire costs as much as this many polls, so one is set after that many find no change. The
 * number doubles, up to TRIPWIRE_DOUBLINGS_MAX times, for each tripwire that fires too soon.
 */
#define POLLS_PER_TRIPWIRE 8
#define TRIPWIRE_DOUBLINGS_MAX 6
/* With fewer threads, tripwires do not repay the kernel's cost of switching on perf events. */
#define TRIPWIRE_THREADS_MIN 16
/* A process with more threads is not checked as a whole, since each might be polled twice. */
#define IDLE_THREADS_MAX 256

static bool holds_up_work(const struct ms_sampled_thread *thread)
{
    return thread->reading.state & MS_STATES_OF_PAUSES;
}

static bool has_woken(struct ms_sampled_thread *thread)
{
    struct ms_task_view view;
    ms_task_read_state(&thread->task, &view);
    return view.state == MS_TASK_RUNNING;
}

static bool is_worth_a_tripwire(const struct ms_sampled_thread *thread)
{
    return thread->quiet_looks >= (uint64_t)POLLS_PER_TRIPWIRE << thread->wasted_tripwires &&
           !holds_up_work(thread) && thread->sampled->sleepers.uses_tripwires &&
           ms_tripwire_is_available();
}

bool ms_sleeper_is_still(struct ms_sampled_thread *thread)
{
    thread->quiet_looks++;
    if (ms_tripwire_is_intact(&thread->tripwire))
        return true;
    if (thread->tripwire.page) {
        bool paid_off = thread->quiet_looks > (uint64_t)POLLS_PER_TRIPWIRE * 2;
        thread->wasted_tripwires =
            paid_off ? 0 : MS_MIN(thread->wasted_tripwires + 1, TRIPWIRE_DOUBLINGS_MAX);
        ms_tripwire_clear(&thread->tripwire);
        thread->quiet_looks = 0;
    } else if (is_worth_a_tripwire(thread)) {
        ms_tripwire_set(&thread->tripwire, thread->task.tid);
        thread->quiet_looks = 0;
    }

    /* Read after the tripwire is set, the run count also covers the time before. */
    uint64_t run_count;
    bool has_run = !ms_task_run_count(&thread->task, &run_count) || run_count != thread->run_count;
    /* A wait for a CPU after the sleep must not pass for a pause that the sleeping line caused. */
    if (!has_run && !(holds_up_work(thread) && has_woken(thread)))
        return true;
    ms_tripwire_clear(&thread->tripwire);
    thread->quiet_looks = 0;
    return false;
}

static bool all_are_still(struct ms_sampled_process *sampled)
{
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->ended || !thread->asleep || thread->pending.request ||
            !ms_sleeper_is_still(thread))
            return false;
    }
    return sampled->threads.count;
}

void ms_sleepers_check(struct ms_sampled_process *sampled, size_t threads_in_all)
{
    struct ms_sleepers *sleepers = &sampled->sleepers;
    sleepers->uses_tripwires = threads_in_all >= TRIPWIRE_THREADS_MIN;
    /*
     * A thread may have forked, or started another, just before it was seen asleep. So one whole
     * tick passes after the last run, and finds those.
     */
    sleepers->is_idle =
        sleepers->was_still && sampled->threads.count <= IDLE_THREADS_MAX && all_are_still(sampled);
    sleepers->was_still = true;
}
