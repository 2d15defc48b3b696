#include "memspy/sample/gc_thread.h"

#include "memspy/python/collector.h"

static struct ms_objects live_objects(struct ms_sampled_process *sampled)
{
    return (struct ms_objects){.reader = sampled->memory,
                               .layout = &sampled->python.runtime.layout};
}

static bool stack_shows_collector(struct ms_sampled_thread *thread, const struct ms_regs *regs)
{
    return ms_collector_list_on_stack(live_objects(thread->sampled),
                                      ms_thread_native_stack(thread, regs->value[MS_REG_SP]));
}

/*
 * Returns whether @other is collecting, going by its native stack, or MS_COLLECTING_SOMEONE if its
 * registers are unknown. The answer is cached until the thread runs again.
 */
static enum ms_collecting examine_other(struct ms_sampled_thread *other)
{
    uint64_t run_count;
    if (other->sampled->process.core)
        return other->view.regs.known && stack_shows_collector(other, &other->view.regs)
                   ? MS_COLLECTING_YES
                   : MS_COLLECTING_NO;
    if (other->ended || !ms_thread_identify(other) || !ms_task_run_count(&other->task, &run_count))
        return MS_COLLECTING_NO;
    ms_state_owner_update(&other->owner, &other->sampled->python.states);
    if (!other->owner.states.count)
        return MS_COLLECTING_NO;

    if (other->collector_run_count != run_count) {
        struct ms_task_view view;
        ms_task_read_state(&other->task, &view);
        if (!view.regs.known)
            return view.state == MS_TASK_GONE ? MS_COLLECTING_NO : MS_COLLECTING_SOMEONE;
        other->is_collector = stack_shows_collector(other, &view.regs);
        other->collector_run_count = run_count;
    }
    return other->is_collector ? MS_COLLECTING_YES : MS_COLLECTING_NO;
}

/*
 * Returns the GC state that the other threads leave for @thread. The GIL's holder is the collector,
 * unless another thread was collecting and lost the GIL in a finalizer.
 */
static unsigned gc_state_by_others(struct ms_sampled_thread *thread)
{
    unsigned state = MS_STATE_IN_GC;
    ms_map_each(entry, &thread->sampled->threads) {
        enum ms_collecting other =
            entry->pointer == thread ? MS_COLLECTING_NO : examine_other(entry->pointer);
        if (other == MS_COLLECTING_YES)
            return 0;
        if (other == MS_COLLECTING_SOMEONE)
            state = MS_STATE_MAYBE_IN_GC;
    }
    return state;
}

unsigned ms_find_gc_thread(struct ms_sampled_thread *thread,
                           const struct ms_python_activity *activity, const struct ms_regs *regs)
{
    struct ms_sampled_process *sampled = thread->sampled;
    if (activity->collecting != MS_COLLECTING_SOMEONE)
        return activity->collecting == MS_COLLECTING_YES ? MS_STATE_IN_GC : 0;
    if (sampled->python.runtime.version.free_threaded) {
        uint64_t stopper = ms_collector_world_stopper(
            live_objects(sampled), &sampled->python.states, activity->collecting_interpreter);
        return !stopper ? MS_STATE_MAYBE_IN_GC : stopper == thread->owner.tid ? MS_STATE_IN_GC : 0;
    }
    if (activity->held_gil)
        return gc_state_by_others(thread);
    /* A thread that was read without a stop is ruled out only by finding the collector. */
    if (!regs->known)
        return gc_state_by_others(thread) ? MS_STATE_MAYBE_IN_GC : 0;
    return stack_shows_collector(thread, regs) ? MS_STATE_IN_GC : 0;
}
