#include "memspy/sample/early_copy.h"

#include "memspy/sample/calling_thread.h"

/* A thread that has not waited for this many samples is unlikely to begin just now. */
#define LOOKS_WITHOUT_WAIT_MAX 8

/* Returns a hash of the frames without their positions, or 0 unless the thread runs Python. */
static uint64_t copy_calls(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    const struct ms_stack_copy *copy = &tick_context->python_copy;
    if (!ms_copy_python_stack(tick_context, thread) || !copy->activity.attached ||
        copy->activity.collecting || !copy->python.frames.count)
        return 0;
    uint64_t hash = 0;
    ms_vec_each(frame, &copy->python.frames) {
        bool is_innermost = frame == copy->python.frames.items;
        hash = ms_hash_pair(ms_hash_pair(hash, frame->code_address),
                            is_innermost ? 0 : (uint64_t)frame->position);
    }
    return hash | 1;
}

void ms_early_copy_take(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        bool runs)
{
    const struct ms_sampling *options = tick_context->options;
    ms_trace_release(ms_steal(thread->early_trace));
    if (!runs || options->nonblocking || options->single_tick ||
        thread->run_history.looks_without_call >= LOOKS_WITHOUT_WAIT_MAX)
        return;
    /* One copy of a moving thread can mix two stacks, but two equal ones hardly can. */
    uint64_t calls = copy_calls(tick_context, thread);
    struct ms_reading reading;
    struct ms_error ignored;
    if (calls && copy_calls(tick_context, thread) == calls &&
        ms_stack_copy_decode(&tick_context->python_copy, thread, &reading, &ignored) == 0)
        thread->early_trace = reading.trace;
}
