#include "memspy/sample/cpu_time.h"

#include "memspy/sample/parked.h"
#include "memspy/sample/read.h"

/*
 * Samples are held for up to this long. With less, each would take the CPU time since the one
 * before, which favours code that follows a sleep. With more, a memspy that is killed would lose
 * more.
 */
#define SETTLING_INTERVAL (250 * MS_MILLISECOND)
/* The process's clock cannot be read after its end, so it is read this often while it runs. */
#define CLOCK_INTERVAL (5 * MS_MILLISECOND)

/* In gil mode most running threads have no samples, and a dump has no use for times. */
static bool counts_cpu_time(const struct ms_sampling *options)
{
    return ms_sampled_mode(options) != MS_MODE_GIL && !options->single_tick;
}

static void note_clock(struct ms_cpu_accounts *accounts, uint64_t cpu_time, uint64_t now)
{
    accounts->cpu_time = MS_MAX(accounts->cpu_time, cpu_time);
    accounts->cpu_time_read_at = now;
}

static void read_clock(struct ms_sampled_process *sampled, uint64_t now)
{
    note_clock(&sampled->cpu_accounts, ms_process_cpu_time(&sampled->process), now);
}

void ms_cpu_time_begin_tick(struct ms_tick_context *tick_context,
                            struct ms_sampled_process *sampled, uint64_t now)
{
    struct ms_cpu_accounts *accounts = &sampled->cpu_accounts;
    bool is_first = !accounts->opened_at;
    accounts->period = tick_context->options->period;
    if (is_first)
        accounts->opened_at = accounts->settled_at = now;
    if (!counts_cpu_time(tick_context->options) || !(is_first || sampled->has_new_threads))
        return;
    sampled->has_new_threads = false;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        uint64_t run_count;
        if (thread->cpu_account || thread->ended)
            continue;
        /* A thread that is new counts from its start, but a listing can miss an old one. */
        if (!thread->is_parked || !sampled->parked.are_still)
            ms_task_run_count(&thread->task, &run_count);
        bool is_new = !is_first && thread->task.times.on_cpu <= ms_now() - accounts->settled_at;
        thread->cpu_account =
            ms_cpu_accounts_add(accounts, is_new ? (struct ms_task_times){0} : thread->task.times);
    }
    if (is_first) {
        read_clock(sampled, now);
        accounts->settled_cpu_time = accounts->cpu_time;
    }
}

/* Reads where a thread waits, since cpu mode takes no samples of that. */
static void read_wait(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_reading reading;
    if (!ms_thread_identify(thread) || ms_read_asleep(tick_context, thread, &reading) < 0)
        return;
    ms_thread_update_name(thread, &tick_context->copy.cache);
    ms_last_stack_set(&thread->cpu_account->waiting, thread->label, reading.trace, ms_now());
    ms_reading_clear(&reading);
}

static void read_thread(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        bool is_current)
{
    struct ms_cpu_account *account = thread->cpu_account;
    const struct ms_tick_span *pending = &thread->pending.span;
    uint64_t run_count;
    if (is_current && !thread->asleep)
        ms_task_run_count(&thread->task, &run_count);
    account->times = thread->task.times;
    account->unsent = thread->pending.wakes_sleeper ? 0 : pending->weight - pending->awaiting_cpu;
    if (!is_current || !thread->asleep || !ms_cpu_account_only_wakes(account) ||
        account->waiting.time >= thread->sampled->cpu_accounts.settled_at)
        return;
    read_wait(tick_context, thread);
    tick_context->serve_stops(tick_context->context);
}

static void settle(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                   bool is_current, bool is_last)
{
    ms_parked_catch_up(sampled);
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        ms_tick_send_sleep(tick_context, thread);
        if (thread->cpu_account)
            read_thread(tick_context, thread, is_current);
    }
    if (is_current && counts_cpu_time(tick_context->options))
        read_clock(sampled, ms_now());

    ms_samples settled = {0};
    ms_cpu_accounts_settle(&sampled->cpu_accounts,
                           (struct ms_settling){.now = ms_now(),
                                                .period = tick_context->options->period,
                                                .is_last = is_last,
                                                .stats = &tick_context->stats},
                           &settled);
    ms_vec_each(sample, &settled)
        ms_tick_add_sample(tick_context, *sample);
    ms_vec_free(&settled);
}

void ms_cpu_time_end_tick(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled)
{
    struct ms_cpu_accounts *accounts = &sampled->cpu_accounts;
    uint64_t now = ms_now();
    uint64_t next_tick_by = now + 2 * tick_context->options->period;
    if (next_tick_by - accounts->settled_at >= SETTLING_INTERVAL)
        settle(tick_context, sampled, true, false);
    else if (counts_cpu_time(tick_context->options) && sampled->parked.are_still)
        note_clock(accounts, sampled->parked.clock, now);
    else if (counts_cpu_time(tick_context->options) &&
             sampled->last_ran_at >= accounts->cpu_time_read_at + CLOCK_INTERVAL)
        read_clock(sampled, now);
}

void ms_cpu_time_finish(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                        bool is_current)
{
    settle(tick_context, sampled, is_current && sampled->cpu_accounts.opened_at, true);
    ms_cpu_accounts_free(&sampled->cpu_accounts);
    ms_map_each(entry, &sampled->threads)
        ((struct ms_sampled_thread *)entry->pointer)->cpu_account = NULL;
}
