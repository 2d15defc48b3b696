/* Reads a thread that is blocked in the kernel, almost always without waking it. */
#include "memspy/sample/read.h"
#include "memspy/sample/stop.h"
#include "memspy/sample/waits.h"
#include "memspy/target/kernel.h"

/* After this many attempts, a thread that wakes during each copy is read as one that runs. */
#define ATTEMPTS_ASLEEP 3

static bool is_worth_waking(const struct ms_tick_context *tick_context,
                            struct ms_sampled_thread *thread, uint64_t now)
{
    const struct ms_sampling *options = tick_context->options;
    bool lacks_identity =
        !thread->owner.pthread_hint && !ms_has(thread->sampled->python.runtime.layout.state_tid);
    bool lacks_registers =
        lacks_identity || (options->native && tick_context->copy.native.wants_registers);
    return options->mode != MS_MODE_CPU && !options->nonblocking && !thread->pending.request &&
           (ms_stop_plan_unwind(tick_context, thread) ||
            (lacks_registers && ms_thread_registers(thread) == &thread->view.regs)) &&
           ms_task_can_stop_unnoticed(&thread->task, &thread->view.call) &&
           ms_may_interrupt(thread) && !ms_pause_endangers_sibling(thread, now);
}

static int copy_asleep(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    int result = ms_stack_copy_take(&tick_context->copy, thread, ms_thread_registers(thread),
                                    &thread->view.call, true, &tick_context->error);
    ms_stack_copy_learn(&tick_context->copy, thread);
    return result;
}

/* Where the kernel counts no runs, a second copy has to tell. */
static bool has_stood_still(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    uint64_t run_count;
    uint64_t fingerprint = tick_context->copy.fingerprint;
    if (ms_kernel_counts_runs())
        return ms_task_run_count(&thread->task, &run_count) && run_count == thread->run_count;
    return copy_asleep(tick_context, thread) == 0 && tick_context->copy.fingerprint == fingerprint;
}

/* A thread that a signal or a debugger has stopped is not held up by its own line. */
static bool is_stopped(const struct ms_sampled_thread *thread)
{
    struct ms_status status;
    return ms_task_status(&thread->task, &status) == 0 && ms_is_stopped_state(status.state);
}

int ms_read_asleep(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                   struct ms_reading *ret)
{
    struct ms_stack_copy *copy = &tick_context->copy;
    if (copy_asleep(tick_context, thread) < 0)
        return -1;
    if (!has_stood_still(tick_context, thread))
        return ms_fail(&tick_context->error, MS_ERR_TORN, "the thread woke while it was read");
    if (ms_syscall_may_fall_short(&thread->view.call))
        ms_call_sites_note(&thread->sampled->call_sites, copy->site, MS_SEEN_IN_CALL);
    if (ms_stack_copy_decode(copy, thread, ret, &tick_context->error) < 0)
        return -1;
    ret->state |= ms_syscall_only_sleeps(&thread->view.call) ? MS_STATE_PLAIN_SLEEP : 0;
    if (copy->marks_pauses && ret->state & MS_STATES_OF_PAUSES && is_stopped(thread))
        ret->state |= MS_STATE_AWAITS_CPU;
    return 0;
}

enum ms_read_outcome ms_read_sleeper(struct ms_tick_context *tick_context,
                                     struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    bool is_new = !thread->reading.trace;
    if (is_new && ms_read_asleep(tick_context, thread, &thread->reading) < 0)
        return thread->attempts < ATTEMPTS_ASLEEP
                   ? MS_READ_TORN
                   : ms_read_without_stop(tick_context, thread, span, false);
    if (is_new && is_worth_waking(tick_context, thread, span.time)) {
        enum ms_read_outcome woken = ms_stop_and_read(tick_context, thread, span);
        if (woken != MS_READ_REFUSED) {
            ms_reading_clear(&thread->reading);
            return woken;
        }
    }
    ms_tick_span_add(&thread->unsent, span);
    if (is_new) {
        thread->reading.state |= MS_STATE_NEW_SLEEP;
        ms_tick_send_sleep(tick_context, thread);
        thread->reading.state &= ~MS_STATE_NEW_SLEEP;
    }
    return MS_READ_DONE;
}
