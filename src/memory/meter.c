#include "memspy/memory/meter.h"

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"

/*
 * The CPU time between a thread's samples. A shorter one finds a slowdown sooner, and costs more.
 */
#define PERIOD (2 * MS_MILLISECOND)
/*
 * The most threads that are sampled. Each takes locked memory; fewer represent the process less
 * well.
 */
#define THREADS_MAX 16
/*
 * The meter pauses when it is this far over its allowance, until half of that is made up. If
 * larger, its cost comes in longer bursts. If smaller, the first comparison rests on chance.
 */
#define SPENDING_MAX ((int64_t)(8 * MS_MILLISECOND))

static bool is_metered(const struct ms_meter *meter, pid_t tid)
{
    ms_vec_each(thread, &meter->threads) {
        if (thread->tid == tid)
            return true;
    }
    return false;
}

static void add_threads(struct ms_meter *meter, struct ms_sampled_process *sampled,
                        uint64_t active_since)
{
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        struct ms_metered_thread added = {.tid = thread->task.tid};
        if (meter->threads.count < THREADS_MAX && !thread->ended &&
            thread->last_ran_at > active_since && !is_metered(meter, added.tid) &&
            ms_fd_has_room() && ms_task_run_count(&thread->task, &added.run_count) &&
            ms_perf_event_open_profile(&added.event, added.tid, PERIOD))
            ms_vec_push(&meter->threads, added);
    }
}

/*
 * Adds one thread's samples to @sum. Samples in the kernel are not logged, so the total is derived
 * from the CPU time.
 */
static void take_samples(struct ms_metered_thread *metered, struct ms_sampled_thread *thread,
                         const struct ms_costs *costs, struct ms_meter_reading *sum)
{
    uint64_t run_count = metered->run_count;
    ms_task_run_count(&thread->task, &metered->run_count);
    double samples = (double)ms_perf_event_take_count(&metered->event).time / PERIOD;
    sum->samples.all += samples;
    for (uint64_t pc; ms_perf_event_next_sample(&metered->event, &pc);)
        sum->samples.plain +=
            !ms_arch_is_in_string_instruction(&thread->sampled->process.reader, pc);
    sum->cost += (uint64_t)(samples * (double)costs->timer) +
                 (metered->run_count - run_count) * (costs->switch_events + costs->switch_clock);
}

/* A comparison needs samples of both kinds, so a long break must not use up those of a burst. */
static void repay(struct ms_meter *meter, int64_t allowance)
{
    int64_t without =
        MS_MIN(meter->without.overspent, allowance - MS_MIN(meter->with.overspent, allowance / 2));
    meter->without.overspent -= without;
    meter->with.overspent -= MS_MIN(meter->with.overspent, allowance - without);
}

struct ms_meter_reading ms_meter_read(struct ms_meter *meter, struct ms_sampled_process *sampled,
                                      const struct ms_costs *costs, uint64_t active_since,
                                      uint64_t allowance, bool is_off)
{
    struct ms_meter_reading reading = {0};
    for (size_t i = meter->threads.count; i-- > 0;) {
        struct ms_metered_thread *metered = &meter->threads.items[i];
        struct ms_sampled_thread *thread = ms_map_get(&sampled->threads, (uint64_t)metered->tid);
        if (thread)
            take_samples(metered, thread, costs, &reading);
        if (!thread || thread->last_ran_at <= active_since) {
            ms_perf_event_close(&metered->event);
            ms_vec_remove(&meter->threads, i);
        }
    }

    struct ms_meter_account *account = is_off ? &meter->without : &meter->with;
    account->overspent += (int64_t)reading.cost;
    repay(meter, (int64_t)allowance);
    account->is_paused = account->overspent > SPENDING_MAX / (account->is_paused ? 2 : 1);
    if (account->is_paused)
        ms_meter_close(meter);
    else
        add_threads(meter, sampled, active_since);
    return reading;
}

void ms_meter_close(struct ms_meter *meter)
{
    ms_vec_each(thread, &meter->threads)
        ms_perf_event_close(&thread->event);
    ms_vec_free(&meter->threads);
}
