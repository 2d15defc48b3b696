#include "memspy/sample/unstopped.h"

#include "memspy/target/stop_clock.h"

/* The kernel has sampled the registers of a thread on a CPU within this time. */
#define REGISTER_PATIENCE (3 * MS_STOP_CLOCK_PERIOD)
/* How many short sleeps to wait for the registers of a thread that is off a CPU. */
#define REGISTER_SLEEPS 3

static const struct ms_syscall no_call = {.number = MS_NO_SYSCALL};

static int copy_with(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                     const struct ms_regs *regs)
{
    int result =
        ms_stack_copy_take(&tick_context->copy, thread, regs, &no_call, true, &tick_context->error);
    ms_stack_copy_learn(&tick_context->copy, thread);
    return result;
}

int ms_unstopped_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    return copy_with(tick_context, thread, &(struct ms_regs){0});
}

enum ms_steadiness ms_unstopped_copy_twice(struct ms_tick_context *tick_context,
                                           struct ms_sampled_thread *thread)
{
    uint64_t first =
        ms_unstopped_copy(tick_context, thread) == 0 ? tick_context->copy.fingerprint : 0;
    if (ms_unstopped_copy(tick_context, thread) < 0)
        return MS_COPY_TORN;
    return tick_context->copy.fingerprint == first ? MS_COPY_STEADY : MS_COPY_MOVING;
}

static bool has_fingerprint(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                            uint64_t fingerprint)
{
    return ms_unstopped_copy(tick_context, thread) == 0 &&
           tick_context->copy.fingerprint == fingerprint;
}

/*
 * Whether the sampled part of the native stack has every frame that may have changed. Frames older
 * than the innermost Python frame have not, and are read from the live process.
 */
static bool covers_moving_frames(const struct ms_register_sampler *sample,
                                 const struct ms_stack_copy *copy,
                                 const struct ms_sampled_thread *thread)
{
    return sample->has_whole_stack ||
           (copy->python.anchors.count &&
            ms_range_holds(sample->stack, copy->python.anchors.items[0])) ||
           ms_range_holds(sample->stack, ms_thread_native_stack(thread, sample->stack.start).end);
}

/* Returns whether every copy until after the sample has @fingerprint. */
static bool watch_until_sampled(struct ms_tick_context *tick_context,
                                struct ms_sampled_thread *thread, uint64_t fingerprint)
{
    bool has_stayed = true;
    uint64_t deadline = ms_now() + REGISTER_PATIENCE;
    for (bool is_last = false; !is_last;) {
        is_last =
            ms_register_sampler_is_ready(&tick_context->register_sampler) || ms_now() >= deadline;
        has_stayed = has_stayed && has_fingerprint(tick_context, thread, fingerprint);
    }
    return has_stayed;
}

/* Sleeps rather than spins, since the thread may be waiting for the CPU that memspy is on. */
static void sleep_until_sampled(const struct ms_register_sampler *sample)
{
    for (int i = 0; i < REGISTER_SLEEPS && !ms_register_sampler_is_ready(sample); i++)
        ms_sleep(2 * MS_STOP_CLOCK_PERIOD);
}

bool ms_unstopped_copy_with_registers(struct ms_tick_context *tick_context,
                                      struct ms_sampled_thread *thread, uint64_t fingerprint)
{
    struct ms_register_sampler *sample = &tick_context->register_sampler;
    struct ms_sampled_process *sampled = thread->sampled;
    if (!ms_register_sampler_start(sample, thread->task.tid, sampled->memory))
        return false;
    bool has_stayed =
        thread->cpu_state == MS_ON_CPU && watch_until_sampled(tick_context, thread, fingerprint);
    if (thread->cpu_state != MS_ON_CPU)
        sleep_until_sampled(sample);
    if (!ms_register_sampler_finish(sample) ||
        !(has_stayed || ms_register_sampler_is_current(sample)) ||
        !covers_moving_frames(sample, &tick_context->copy, thread))
        return false;

    sampled->memory = &sample->reader;
    int result = copy_with(tick_context, thread, &sample->regs);
    sampled->memory = sample->source;
    return result == 0 && tick_context->copy.fingerprint == fingerprint;
}

int ms_unstopped_decode(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        enum ms_steadiness steadiness, struct ms_reading *ret)
{
    tick_context->copy.is_moving = steadiness != MS_COPY_STEADY;
    if (steadiness == MS_COPY_TORN ||
        ms_stack_copy_decode(&tick_context->copy, thread, ret, &tick_context->error) < 0)
        return -1;
    ret->state |= steadiness == MS_COPY_STEADY ? 0 : MS_STATE_APPROXIMATE;
    return 0;
}
