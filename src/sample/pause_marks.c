#include "memspy/sample/pause_marks.h"

#include "memspy/base/clock.h"

/* A waiter wakes every few milliseconds and is then not seen, so it counts for this many ticks. */
#define WAITER_TICKS 3

unsigned ms_pause_marks_compare(struct ms_sampled_thread *thread, const struct ms_reading *reading,
                                uint64_t period)
{
    struct ms_pause_ids before = thread->pause_ids;
    struct ms_pause_ids now = thread->pause_ids = reading->pause_ids;
    uint64_t awaited_at = thread->sampled->gil_awaited_at;
    bool is_same_hold = now.gil_hold && now.gil_hold == before.gil_hold;
    bool is_awaited = is_same_hold && awaited_at && ms_now() - awaited_at < WAITER_TICKS * period;
    return (now.callback && now.callback == before.callback ? MS_STATE_SAME_CALLBACK : 0) |
           (now.collection && now.collection == before.collection ? MS_STATE_SAME_COLLECTION : 0) |
           (is_same_hold ? MS_STATE_SAME_GIL_HOLD : 0) | (is_awaited ? MS_STATE_GIL_AWAITED : 0);
}

void ms_pause_marks_note_waiter(struct ms_sampled_thread *thread, uint64_t now)
{
    struct ms_sampled_process *sampled = thread->sampled;
    const struct ms_syscall *call = &thread->view.call;
    if (!thread->asleep || !ms_syscall_is(call, MS_SYSCALL_ON_FUTEX))
        return;
    /* The answer can take reads of the target, so it is kept for as long as the sleep lasts. */
    if (!thread->gil_wait_is_judged) {
        struct ms_objects live = {.reader = sampled->is_in_map_call ? NULL : sampled->memory,
                                  .layout = &sampled->python.runtime.layout};
        thread->awaits_gil = false;
        ms_vec_each(interpreter, &sampled->python.states.interpreters)
            thread->awaits_gil |= ms_gil_is_awaited(live, interpreter->gil, call);
        thread->gil_wait_is_judged = live.reader && sampled->python.states.interpreters.count;
    }
    if (thread->awaits_gil)
        sampled->gil_awaited_at = now;
}

bool ms_may_block_loop(struct ms_sampled_thread *thread)
{
    struct ms_sampled_process *sampled = thread->sampled;
    struct ms_objects live = {.reader = sampled->memory, .layout = &sampled->python.runtime.layout};
    /* From 3.14 each new thread enters one context, which is no reason to read all of them. */
    bool has_own_context =
        !thread->owner.is_leader && sampled->python.runtime.version.hex >= 0x030e0000;
    if (!ms_thread_identify(thread))
        return false;
    ms_state_owner_update(&thread->owner, &sampled->python.states);
    ms_vec_each(state, &thread->owner.states) {
        if (ms_object_field(live, state->address, live.layout->state_context_version) >
            MS_FIRST_CONTEXT_SWITCHES + (uint64_t)has_own_context)
            return true;
    }
    return false;
}
