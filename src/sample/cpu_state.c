#include "memspy/sample/cpu_state.h"

/* Returns the part of @weight in which the thread's CPU time shows that it did not run. */
static uint64_t take_time_awaiting_cpu(struct ms_sampled_thread *thread, uint64_t weight,
                                       uint64_t period)
{
    uint64_t before = thread->cpu_time_at_tick;
    uint64_t now = thread->cpu_time_at_tick = thread->task.times.on_cpu;
    /* Either the thread has yet to run, or the kernel keeps no times of any thread. */
    if (!thread->task.times.runs) {
        const struct ms_sampled_thread *leader =
            ms_map_get(&thread->sampled->threads, (uint64_t)thread->sampled->process.pid);
        return leader && leader->task.times.runs ? weight : 0;
    }
    if (now == before && thread->cpu_state != MS_ON_CPU)
        return weight;
    return weight - MS_MIN(weight, now - before + period);
}

bool ms_judge_runner(struct ms_sampled_thread *thread, struct ms_tick_span *span, uint64_t period,
                     uint64_t *run_count, struct ms_status *status)
{
    if (!ms_task_run_count(&thread->task, run_count) ||
        ms_task_status_often(&thread->task, status) < 0)
        return false;
    thread->cpu_state = ms_run_history_judge(&thread->run_history, *run_count, status);
    /* A further attempt in the same tick would find that it has not run since the first. */
    if (thread->attempts <= 1)
        thread->awaiting_cpu = take_time_awaiting_cpu(thread, span->weight, period);
    span->awaiting_cpu = MS_MIN(thread->awaiting_cpu, span->weight);
    span->preempted = thread->cpu_state == MS_ON_CPU ? 0 : span->weight - span->awaiting_cpu;
    return true;
}
