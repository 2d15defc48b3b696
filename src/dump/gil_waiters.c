#include "memspy/dump/gil_waiters.h"

#include "memspy/base/clock.h"
#include "memspy/dump/waits.h"
#include "memspy/sample/trace.h"
#include "memspy/target/kernel.h"

/* Asking for the GIL takes microseconds, so a thread that uses this much CPU time is at work. */
#define WORK_TIME MS_MILLISECOND

struct candidate {
    struct ms_sample *sample;
    struct ms_task *task;
    uint64_t first_cpu_time;
};
typedef MS_VEC(struct candidate) candidates;

static bool was_awake_without_gil(const struct ms_sample *sample)
{
    const unsigned signs = MS_STATE_PYTHON | MS_STATE_ATTACHED | MS_STATE_WANTS_GIL;
    return (sample->state & signs) == MS_STATE_PYTHON &&
           (sample->state & MS_STATE_ACTIVE ||
            sample->trace->wait_context->call.number == MS_NO_SYSCALL);
}

static candidates list_candidates(struct ms_sampled_process *sampled,
                                  struct ms_explanation *explanation)
{
    candidates found = {0};
    ms_vec_each(explained, &explanation->threads) {
        struct ms_sample *sample = &explained->sample;
        struct ms_sampled_thread *thread =
            ms_map_get(&sampled->threads, (uint64_t)sample->thread->tid);
        if (thread && was_awake_without_gil(sample) &&
            ms_task_run_count(&thread->task, &(uint64_t){0}))
            ms_vec_push(&found, (struct candidate){.sample = sample,
                                                   .task = &thread->task,
                                                   .first_cpu_time = thread->task.times.on_cpu});
    }
    return found;
}

/* Marks @candidate if it now waits for @holder's GIL. Returns false if it is too soon to say. */
static bool judge(struct candidate candidate, const struct ms_wait_context *holder,
                  struct ms_objects objects)
{
    struct ms_wait_context *wait_context = candidate.sample->trace->wait_context;
    struct ms_task_view view;
    ms_task_read_state(candidate.task, &view);
    if (view.state == MS_TASK_RUNNING)
        return !ms_task_run_count(candidate.task, &(uint64_t){0}) ||
               candidate.task->times.on_cpu - candidate.first_cpu_time >= WORK_TIME;
    if (ms_gil_is_awaited(objects, holder->gil, &view.call) &&
        ms_places_are_unchanged(&wait_context->places, objects)) {
        candidate.sample->state = (candidate.sample->state & ~MS_STATE_ACTIVE) | MS_STATE_WANTS_GIL;
        wait_context->gil = holder->gil;
        wait_context->gil_switches = ms_gil_switches(objects, holder->gil);
    }
    return true;
}

static void watch(candidates *open, const struct ms_wait_context *holder, struct ms_objects objects,
                  uint64_t deadline)
{
    while (open->count && ms_gil_switches(objects, holder->gil) == holder->gil_switches) {
        bool is_last = ms_now() >= deadline;
        size_t kept = 0;
        ms_vec_each(candidate, open) {
            if (!judge(*candidate, holder, objects) && !is_last)
                open->items[kept++] = *candidate;
        }
        open->count = kept;
        if (kept)
            ms_sleep(MS_SETTLING_POLL);
    }
}

void ms_gil_waiters_find(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct ms_objects objects = ms_live_objects(sampled);
    uint64_t deadline = ms_now() + MS_SETTLING_TIME;
    if (sampled->process.core || !ms_kernel_shows_waits())
        return;
    ms_vec_each(holder, &explanation->threads) {
        if (!(holder->sample.state & MS_STATE_HAS_GIL))
            continue;
        candidates open = list_candidates(sampled, explanation);
        watch(&open, holder->sample.trace->wait_context, objects, deadline);
        ms_vec_free(&open);
    }
}
