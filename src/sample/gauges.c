#include "memspy/sample/gauges.h"

#include <signal.h>
#include <sys/wait.h>

#include "memspy/sample/calling_thread.h"
#include "memspy/target/exit_status.h"

/*
 * Bounds on the time between gauges. It is half the process's age, or a short-lived process would
 * seem to use no CPU.
 */
#define GAUGE_INTERVAL_MIN (20 * MS_MILLISECOND)
#define GAUGE_INTERVAL_MAX (200 * MS_MILLISECOND)
/* An idle process changes size only by reclaim, so its size is read this seldom. */
#define IDLE_SIZE_AGE_MAX (3 * MS_SECOND)
/* A change of so many bytes, and of one part in CHANGE_SHARE, gets a gauge at once. */
#define CHANGE_MIN (UINT64_C(1) << 20)
#define CHANGE_SHARE 100
/* How long the first gauge of a tree waits for its shared pages to be counted. */
#define FIRST_ROUND_PATIENCE MS_SECOND
/* A stack that was read this long before the end, or three ticks, is where the process ended. */
#define LAST_STACK_AGE_MAX (50 * MS_MILLISECOND)
/* The same for the stack that last raised memory before an OOM kill, which reclaim delays. */
#define OOM_STACK_AGE_MAX (2 * MS_SECOND)

void ms_gauges_open(struct ms_gauge_reader *reader, const struct ms_sampling *options,
                    struct ms_sampled_process *sampled, const struct ms_sampled_process *parent)
{
    if (options->single_tick)
        return;
    reader->account_thread = reader->account_thread ?: ms_account_thread_start(options);
    if (!reader->account_thread)
        return;
    /* A new fork has no page of its own, and must not count as a second copy of its parent. */
    bool is_fork =
        ms_process_stat(&sampled->process).field[MS_STAT_FLAGS] & MS_TASK_FORKED_WITHOUT_EXEC;
    struct ms_statm own = ms_process_resident(&sampled->process);
    struct ms_statm inherited = parent ? parent->pages.resident : (struct ms_statm){0};
    uint64_t overlap = MS_MIN(own.files, inherited.files) +
                       (is_fork ? MS_MIN(own.all - own.files, inherited.all - inherited.files) : 0);
    sampled->account = ms_account_job_open(reader->account_thread, sampled->process.pid, overlap);
    reader->has_new_jobs = true;
    sampled->awaits_round = options->subprocesses && !sampled->cpu_time_is_known;
    if (sampled->pidfd < 0)
        sampled->pidfd = ms_exit_status_open(&sampled->process);
}

bool ms_gauges_begin_round(struct ms_gauge_reader *reader)
{
    unsigned before = reader->round;
    if (reader->has_new_jobs)
        ms_account_thread_note_new_jobs(reader->account_thread);
    reader->has_new_jobs = false;
    reader->round = reader->account_thread ? ms_account_thread_round(reader->account_thread) : 0;
    return reader->round != before;
}

static bool has_changed_much(const struct ms_sampled_process *sampled)
{
    uint64_t now = sampled->pages.resident.all;
    uint64_t change = MS_MAX(now, sampled->gauged_size) - MS_MIN(now, sampled->gauged_size);
    return change >= MS_MAX(CHANGE_MIN, now / CHANGE_SHARE);
}

void ms_gauges_read(struct ms_gauge_reader *reader, struct ms_sampled_process *sampled,
                    uint64_t now, bool is_forced)
{
    struct ms_page_samples *pages = &sampled->pages;
    bool is_due = now >= sampled->next_gauge;
    if (!is_due && !is_forced && !has_changed_much(sampled))
        return;
    bool keeps_size = sampled->sleepers.is_idle && pages->read_at + IDLE_SIZE_AGE_MAX > now;
    if (is_due && !keeps_size)
        ms_page_samples_update(pages, &sampled->process);
    struct ms_size_details details = {0};
    bool has_round =
        sampled->account && ms_account_job_read(sampled->account, sampled->process.view, &details);
    if (!pages->resident.all ||
        (sampled->awaits_round && !has_round && now < sampled->first_seen + FIRST_ROUND_PATIENCE))
        return;
    /* Shared pages change only together with those of the other processes. */
    if (!is_forced && sampled->gauged_size)
        details.overlap = sampled->details.overlap;
    details.files = pages->resident.files;
    sampled->details = details;
    sampled->gauged_size = pages->resident.all;
    uint64_t cpu_time = ms_sampled_process_take_cpu_time(sampled);
    if (cpu_time && sampled->account)
        ms_account_job_note_run(sampled->account);
    ms_vec_push(&reader->gauges,
                (struct ms_gauge){.time = is_forced || keeps_size ? now : pages->read_at,
                                  .resident = pages->resident.all,
                                  .details = details,
                                  .cpu_time = cpu_time,
                                  .process = ms_process_label_share(sampled->label)});
    uint64_t wait = (now - MS_MIN(now, sampled->first_seen)) / 2;
    if (is_due)
        sampled->next_gauge = now + MS_MIN(MS_MAX(wait, GAUGE_INTERVAL_MIN), GAUGE_INTERVAL_MAX);
}

void ms_gauges_note_sleeper(struct ms_tick_context *tick_context,
                            struct ms_sampled_process *sampled, uint64_t now)
{
    struct ms_last_stack *last = &sampled->last_stack;
    struct ms_sampled_thread *leader =
        ms_map_get(&sampled->threads, (uint64_t)sampled->process.pid);
    if (!leader || !leader->asleep || leader->ended)
        return;
    if (last->sleep == leader->run_count) {
        last->time = now;
        return;
    }
    struct ms_page_sample sample;
    if (now < MS_MAX(last->time, leader->last_ran_at) + LAST_STACK_AGE_MAX ||
        !ms_copy_python_stack(tick_context, leader) ||
        !ms_charge_copied_thread(&tick_context->python_copy, leader, &sample))
        return;
    ms_last_stack_set(last, sample.thread, sample.trace, now);
    last->sleep = leader->run_count;
    ms_thread_label_release(sample.thread);
    ms_trace_release(sample.trace);
}

static void read_status(struct ms_sampled_process *sampled, struct ms_end_facts *facts)
{
    int status;
    if (facts->cause != MS_END_UNKNOWN ||
        !ms_exit_status_read(&sampled->process, sampled->pidfd, &status))
        return;
    facts->cause = WIFSIGNALED(status) ? MS_END_SIGNAL : MS_END_EXIT;
    facts->code = WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status);
}

static void choose_last_stack(const struct ms_tick_context *tick_context,
                              struct ms_sampled_process *sampled, struct ms_process_end *end)
{
    const struct ms_page_samples *pages = &sampled->pages;
    struct ms_last_stack last = sampled->last_stack;
    if (end->time - MS_MIN(end->time, last.time) >
        MS_MAX(LAST_STACK_AGE_MAX, 3 * tick_context->options->period))
        last.trace = NULL;
    const struct ms_page_sample *raiser =
        pages->samples.count ? ms_vec_last(&pages->samples) : NULL;
    if (end->facts.by_oom_killer && raiser && raiser->trace &&
        end->time - raiser->time <= OOM_STACK_AGE_MAX &&
        (!last.trace || last.thread->serial != raiser->thread->serial || last.sleep ||
         raiser->time > last.time))
        last = (struct ms_last_stack){.thread = raiser->thread, .trace = raiser->trace};
    end->thread = last.trace ? ms_thread_label_share(last.thread) : NULL;
    end->trace = last.trace ? ms_trace_share(last.trace) : NULL;
}

void ms_gauges_note_program_end(struct ms_gauge_reader *reader,
                                const struct ms_tick_context *tick_context,
                                struct ms_sampled_process *sampled, uint64_t now)
{
    struct ms_process_end *end = &sampled->end;
    if (!sampled->label) {
        read_status(sampled, &end->facts);
        return;
    }
    ms_vec_push(&reader->gauges,
                (struct ms_gauge){.time = now, .process = ms_process_label_share(sampled->label)});
    ms_process_end_clear(end);
    *end = (struct ms_process_end){.time = now,
                                   .process = ms_process_label_share(sampled->label),
                                   .facts = {.resident = sampled->pages.resident.all}};
    read_status(sampled, &end->facts);
    bool may_be_killed = end->facts.cause == MS_END_UNKNOWN ||
                         (end->facts.cause == MS_END_SIGNAL && end->facts.code == SIGKILL);
    end->facts.by_oom_killer =
        may_be_killed && sampled->account && ms_account_job_take_oom_kill(sampled->account);
    choose_last_stack(tick_context, sampled, end);
}

void ms_gauges_note_end(struct ms_gauge_reader *reader, struct ms_sampled_process *sampled)
{
    if (!sampled->end.process)
        return;
    read_status(sampled, &sampled->end.facts);
    ms_vec_push(&reader->ends, sampled->end);
    sampled->end = (struct ms_process_end){0};
}

void ms_gauge_reader_free(struct ms_gauge_reader *reader)
{
    ms_account_thread_stop(ms_steal(reader->account_thread));
    ms_gauges_clear(&reader->gauges);
    ms_vec_free(&reader->gauges);
    ms_process_ends_clear(&reader->ends);
    ms_vec_free(&reader->ends);
}
