#include "memspy/sample/parked.h"

#include "memspy/base/clock.h"
#include "memspy/sample/waits.h"

#define PARKED_TIME (60 * MS_SECOND)
/*
 * The clock is used from this many parked threads, with PARKED_RATIO of them for each other thread,
 * since those then have to be read several times.
 */
#define PARKED_MIN 512
#define PARKED_RATIO 8
#define SORTING_INTERVAL MS_SECOND
/* The most readings of the clock in a tick. One fails if threads' times change meanwhile. */
#define CLOCK_ATTEMPTS 3

void ms_parked_catch_up(struct ms_sampled_process *sampled)
{
    if (!sampled->parked.left_out.samples)
        return;
    ms_sampled_process_add_sleep(sampled, sampled->parked.left_out, true);
    sampled->parked.left_out = (struct ms_tick_span){0};
}

/* A thread in a call that a signal breaks decides whether its siblings may be stopped. */
static bool is_parked(struct ms_sampled_thread *thread, enum ms_mode mode, uint64_t now)
{
    bool has_failed = mode == MS_MODE_WALL && thread->was_visited && !thread->reading.trace;
    return thread->asleep && !thread->pending.request && !has_failed &&
           (!thread->last_ran_at || now - thread->last_ran_at >= PARKED_TIME) &&
           !ms_is_in_fragile_call(thread, now) &&
           !(thread->label && ms_thread_holds_polled_gil(thread));
}

static void sort_threads(struct ms_sampled_process *sampled, enum ms_mode mode, uint64_t now)
{
    struct ms_parked *parked = &sampled->parked;
    ms_parked_catch_up(sampled);
    parked->others.count = parked->count = parked->cpu_time = 0;
    parked->next_sorting = now + SORTING_INTERVAL;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        thread->is_parked = !thread->ended && is_parked(thread, mode, now);
        parked->count += thread->is_parked;
        parked->cpu_time += thread->is_parked ? thread->task.times.on_cpu : 0;
        if (!thread->is_parked && !thread->ended)
            ms_vec_push(&parked->others, thread);
    }
}

static uint64_t read_thread_times(const struct ms_parked *parked)
{
    uint64_t sum = parked->cpu_time;
    uint64_t run_count;
    ms_vec_each(thread, &parked->others) {
        if (!ms_tripwire_is_intact(&(*thread)->tripwire))
            ms_task_run_count(&(*thread)->task, &run_count);
        sum += (*thread)->task.times.on_cpu;
    }
    return sum;
}

/* The clock less the threads' times is the time of those that have ended, unless one has woken. */
static bool has_same_rest(struct ms_sampled_process *sampled)
{
    struct ms_parked *parked = &sampled->parked;
    uint64_t before = read_thread_times(parked);
    for (int i = 0; i < CLOCK_ATTEMPTS; i++) {
        uint64_t clock = parked->clock = ms_process_cpu_time(&sampled->process);
        uint64_t after = read_thread_times(parked);
        if (parked->has_rest && (clock - before == parked->rest || clock - after == parked->rest))
            return true;
        if (after == before) {
            parked->has_new_rest = clock && parked->cpu_time;
            parked->new_rest = clock - after;
            break;
        }
        before = after;
    }
    /* The polls that follow may correct a parked thread's time. */
    parked->next_sorting = 0;
    return false;
}

void ms_parked_check(struct ms_sampled_process *sampled, enum ms_mode mode, uint64_t now)
{
    struct ms_parked *parked = &sampled->parked;
    /* The last tick has polled each parked thread since that reading, and none had run. */
    if (parked->has_new_rest) {
        parked->rest = parked->new_rest;
        parked->has_rest = true;
    }
    parked->are_still = parked->has_new_rest = false;
    if (sampled->threads.count < PARKED_MIN)
        return;
    if (now >= parked->next_sorting)
        sort_threads(sampled, mode, now);
    parked->are_still = parked->count >= MS_MAX(PARKED_MIN, parked->others.count * PARKED_RATIO) &&
                        has_same_rest(sampled);
}

void ms_parked_check_gil(struct ms_sampled_process *sampled)
{
    struct ms_parked *parked = &sampled->parked;
    if (!parked->are_still || !sampled->gil_holders.count)
        return;
    ms_vec_each(thread, &parked->others) {
        if (ms_thread_holds_polled_gil(*thread))
            return;
    }
    ms_parked_sort_again(sampled);
}
