/*
 * Reads a running thread for --nonblocking, for read_runner.c. Copies are never compared, because
 * keeping only the stacks that two agree on would favour the functions that run longest.
 */
#include "memspy/sample/read.h"

/* The most copies to take in search of a believable stack. The last is trimmed to one instead. */
#define COPIES_MAX 8

static int take_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_stack_copy *copy = &tick_context->copy;
    struct ms_moving_stack moving = {0};
    int result = -1;
    copy->moving = &moving;
    /* A copy that fails before it has found the top leaves nothing to search for. */
    for (int copies = 1; result < 0 && copies <= COPIES_MAX && (copies == 1 || moving.top);
         copies++) {
        moving.may_trim = copies == COPIES_MAX;
        result = ms_stack_copy_take(copy, thread, &(struct ms_regs){0},
                                    &(struct ms_syscall){.number = MS_NO_SYSCALL}, false,
                                    &tick_context->error);
        ms_stack_copy_learn(copy, thread);
    }
    copy->moving = NULL;
    return result;
}

enum ms_read_outcome ms_read_nonblocking(struct ms_tick_context *tick_context,
                                         struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    struct ms_reading reading;
    if (take_copy(tick_context, thread) < 0 ||
        ms_stack_copy_decode(&tick_context->copy, thread, &reading, &tick_context->error) < 0)
        return MS_READ_TORN;
    reading.state |= MS_STATE_ACTIVE;
    ms_tick_emit(tick_context, thread, &reading, span);
    ms_reading_clear(&reading);
    return MS_READ_DONE;
}
