#include "memspy/dump/verdict.h"

#include "memspy/base/clock.h"
#include "memspy/dump/deadlock.h"
#include "memspy/dump/gil_waiters.h"
#include "memspy/dump/waits.h"
#include "memspy/sample/trace.h"
#include "memspy/target/kernel.h"

/* The most times to read the waits. They are read again while a finding is unconfirmed. */
#define READINGS_MAX 4
/*
 * The GIL must stay in one place for STALL_TIME to count as stalled. The watch gives up, with no
 * verdict, after STALL_PATIENCE.
 */
#define STALL_TIME (250 * MS_MILLISECOND)
#define STALL_PATIENCE (2 * MS_SECOND)
/* The poll interval doubles between these, so a GIL that does move delays the dump very little. */
#define STALL_POLL_MIN (500 * MS_MICROSECOND)
#define STALL_POLL_MAX (10 * MS_MILLISECOND)
/*
 * A stall also needs this much CPU time, unless the holder is blocked, and this many wake-ups of a
 * waiter. That rules out a machine that merely kept the holder, or the process, off its CPUs.
 */
#define STALL_CPU_TIME (50 * MS_MILLISECOND)
#define STALL_REQUESTS 3

static pid_t tid_of(const struct ms_explained_thread *thread)
{
    return thread->sample.thread->tid;
}

static bool has_lasted(void *sampled, const struct ms_explained_thread *thread)
{
    return ms_wait_has_lasted(sampled, thread);
}

/*
 * Returns for how long @holder was seen to keep the GIL, or 0 if it is no stall. Python code
 * releases the GIL when asked to, and a waiter asks each time that it wakes.
 */
static uint64_t watch_holder(struct ms_sampled_process *sampled,
                             const struct ms_explained_thread *holder,
                             const struct ms_explained_thread *waiter)
{
    struct ms_objects objects = ms_live_objects(sampled);
    const struct ms_wait_context *wait_context = holder->sample.trace->wait_context;
    struct ms_sampled_thread *holding = ms_map_get(&sampled->threads, (uint64_t)tid_of(holder));
    struct ms_sampled_thread *asking = ms_map_get(&sampled->threads, (uint64_t)tid_of(waiter));
    uint64_t start = ms_now();
    uint64_t cpu_time = ms_process_cpu_time(&sampled->process);
    uint64_t first_runs;
    uint64_t runs;
    if (!holding || !asking || !ms_kernel_counts_runs() ||
        !ms_task_run_count(&asking->task, &first_runs))
        return 0;
    for (uint64_t poll = STALL_POLL_MIN;; poll = MS_MIN(poll * 2, STALL_POLL_MAX)) {
        uint64_t watched = ms_now() - start;
        struct ms_task_view view;
        ms_task_read_state(&holding->task, &view);
        if (watched >= STALL_PATIENCE || !ms_places_are_unchanged(&wait_context->places, objects) ||
            ms_gil_switches(objects, wait_context->gil) != wait_context->gil_switches ||
            !ms_task_run_count(&asking->task, &runs))
            return 0;
        if (watched >= STALL_TIME && runs - first_runs >= STALL_REQUESTS &&
            (view.state == MS_TASK_BLOCKED ||
             ms_process_cpu_time(&sampled->process) - cpu_time >= STALL_CPU_TIME))
            return watched;
        if (watched >= STALL_TIME && runs == first_runs)
            return 0;
        ms_sleep(poll);
    }
}

static struct ms_stall describe_stall(const struct ms_explained_thread *holder, size_t waiters,
                                      uint64_t watched)
{
    const ms_places *places = &holder->sample.trace->wait_context->places;
    struct ms_stall stall = {.holder = tid_of(holder), .waiters = waiters, .watched = watched};
    if (places->count) {
        stall.function = ms_vec_last(places)->function->name;
        stall.file = ms_vec_last(places)->function->file;
        stall.line = ms_vec_last(places)->line;
    }
    return stall;
}

static void find_stall(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    const struct ms_explained_thread *waiter = NULL;
    size_t waiters = 0;
    ms_vec_each(thread, &explanation->threads) {
        if (thread->wait.kind == MS_WAIT_GIL && thread->wait.owner &&
            (!waiter || waiter->wait.owner == thread->wait.owner)) {
            waiter = thread;
            waiters++;
        }
    }
    const struct ms_explained_thread *holder = waiter ? ms_blocker_of(explanation, waiter) : NULL;
    if (!holder || ms_is_deadlocked(explanation, tid_of(holder)))
        return;
    /* A core shows only one moment, so a holder that is running proves nothing. */
    uint64_t watched = sampled->process.core ? 0 : watch_holder(sampled, holder, waiter);
    if (watched || (sampled->process.core && holder->wait.kind))
        explanation->stall = describe_stall(holder, waiters, watched);
}

void ms_diagnose_waits(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct ms_wait_check check = {.has_lasted = has_lasted, .context = sampled};
    struct ms_map suspects = {0};
    bool is_certain = false;
    ms_explanation_sort(explanation);
    ms_gil_waiters_find(sampled, explanation);
    for (int reading = 0; reading < READINGS_MAX && !is_certain; reading++) {
        if (reading && !sampled->process.core) {
            sampled->thread_ended = true;
            ms_sampled_process_update(sampled, ms_now());
        }
        ms_waits_read(sampled, explanation);
        is_certain = ms_find_deadlocks(explanation, check);
        is_certain &= ms_find_stranded(explanation, check, &suspects);
    }
    ms_map_free(&suspects);
}

void ms_diagnose_hang(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    ms_diagnose_waits(sampled, explanation);
    find_stall(sampled, explanation);
    if (!sampled->process.core && !ms_kernel_shows_waits())
        ms_vec_push(
            &explanation->notes,
            ms_strdup(
                "This kernel does not show what threads wait for, so a deadlock would be missed."));
}
