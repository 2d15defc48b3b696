#include "memspy/sample/stack_copy.h"

#include "memspy/sample/gc_thread.h"

void ms_stack_copy_init(struct ms_stack_copy *copy, bool unwinds)
{
    *copy = (struct ms_stack_copy){.unwinder = unwinds ? ms_unwinder_create() : NULL};
}

void ms_stack_copy_deinit(struct ms_stack_copy *copy)
{
    ms_read_cache_free(&copy->cache);
    ms_read_cache_free(&copy->afterwards);
    ms_python_stack_free(&copy->python);
    ms_vec_free(&copy->native.frames);
    ms_unwinder_destroy(copy->unwinder);
    ms_pairer_free(&copy->pairer);
}

static void take_fingerprint(struct ms_stack_copy *copy, const struct ms_sampled_thread *thread)
{
    uint64_t hash = 0;
    copy->site = (uint64_t)thread->task.tid;
    ms_vec_each(frame, &copy->python.frames) {
        hash = ms_hash_pair(hash, ms_hash_pair(frame->code_address, (uint64_t)frame->position));
        copy->site = frame == copy->python.frames.items ? hash : copy->site;
    }
    copy->fingerprint = ms_hash_pair(hash, copy->activity.attached) | 1;
}

int ms_stack_copy_take(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                       const struct ms_regs *regs, const struct ms_syscall *call, bool may_move,
                       struct ms_error *err)
{
    struct ms_sampled_process *sampled = thread->sampled;
    struct ms_thread_query query = {.owner = &thread->owner, .call = call, .may_move = may_move};
    query.moving = copy->moving;
    copy->regs = *regs;
    copy->fingerprint = 0;
    copy->is_moving = copy->is_unwound = false;
    ms_state_owner_set_pthread(&thread->owner, regs->thread_pointer);
    if (regs->known)
        query.native_stack = ms_thread_native_stack(thread, regs->value[MS_REG_SP]);
    copy->needs_map = regs->known && !query.native_stack.end;
    if (copy->unwinder && query.native_stack.end)
        thread->last_copied =
            (struct ms_range){query.native_stack.start - MS_RED_ZONE, query.native_stack.end};
    else if (regs->known)
        thread->last_copied = (struct ms_range){0};

    ms_read_cache_take(&copy->cache, sampled->memory, &thread->prefetch, thread->last_copied);
    if (ms_python_walk_thread(&sampled->python, &copy->cache.reader, query, &copy->python,
                              &copy->activity, err) < 0)
        return -1;
    thread->runs_python = copy->activity.has_state;
    take_fingerprint(copy, thread);
    struct ms_objects objects = {.reader = &copy->cache.reader,
                                 .layout = &sampled->python.runtime.layout};
    copy->gil_switches = ms_gil_switches(objects, copy->activity.held_gil);
    copy->is_in_epoll = ms_syscall_form(call).operand == MS_ON_EPOLL;
    if (copy->keeps_wait_context) {
        uint64_t gil = copy->activity.held_gil ?: copy->activity.wanted_gil;
        copy->wait_context =
            (struct ms_wait_context){.call = *call,
                                     .stack_pointer = regs->value[MS_REG_SP],
                                     .native_stack = query.native_stack,
                                     .was_stopped = regs->thread_pointer != 0,
                                     .gil = gil,
                                     .gil_switches = ms_gil_switches(objects, gil)};
    }
    if (copy->unwinder && copy->needs_map && thread->attempts == 1)
        return ms_fail(err, MS_ERR_TORN, "the stack is in memory that was mapped just now");
    return 0;
}

void ms_stack_copy_learn(struct ms_stack_copy *copy, struct ms_sampled_thread *thread)
{
    ms_read_cache_update_prefetch(&copy->cache, &thread->prefetch);
    if (copy->needs_map)
        ms_modules_refresh(&thread->sampled->modules, copy->unwinder != NULL);
}

static unsigned state_of(const struct ms_python_activity *activity)
{
    return (activity->has_state ? MS_STATE_PYTHON : 0) |
           (activity->held_gil ? MS_STATE_HAS_GIL : 0) |
           (activity->wanted_gil ? MS_STATE_WANTS_GIL : 0) |
           (activity->attached ? MS_STATE_ATTACHED : 0);
}

/* Names the Python frames, and unwinds the native ones. */
static int read_both_stacks(struct ms_stack_copy *copy, struct ms_sampled_process *sampled,
                            struct ms_error *err)
{
    const struct ms_layout *layout = &sampled->python.runtime.layout;
    struct ms_objects live = {.reader = ms_read_cache_begin(&copy->afterwards, sampled->memory),
                              .layout = layout};
    if (ms_python_stack_finish(&copy->python, &sampled->python.codes, live, err) < 0)
        return -1;
    if (copy->unwinder)
        ms_native_stack_read(
            &copy->native, copy->unwinder,
            (struct ms_native_query){
                .job = {.modules = &sampled->modules, .stack = &copy->cache.reader},
                .regs = &copy->regs,
                .evaluator = &sampled->evaluator,
                .anchors = copy->python.anchors.items,
                .anchor_count = copy->is_moving ? 0 : copy->python.anchors.count,
                .has_python = copy->python.frames.count,
                .wants_evaluator_registers = ms_has(layout->frame_position),
            });
    return 0;
}

int ms_stack_copy_unwind_in_stop(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                                 struct ms_error *err)
{
    /* Reading the map again, which follows the stop, would free the modules of the frames. */
    if (copy->needs_map)
        return 0;
    ms_unwinder_enter_stop(copy->unwinder, thread->task.tid);
    int result = read_both_stacks(copy, thread->sampled, err);
    ms_unwinder_leave_stop(copy->unwinder);
    copy->is_unwound = true;
    return result;
}

/* Adds to @reading what the thread is in the middle of, for pause_marks.c to compare. */
static void identify_pauses(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                            struct ms_reading *reading)
{
    const struct ms_python_activity *activity = &copy->activity;
    struct ms_objects live = {.reader = &copy->afterwards.reader,
                              .layout = &thread->sampled->python.runtime.layout};
    struct ms_callback_query query = {.context = activity->context,
                                      .stack = &copy->python,
                                      .is_main_thread = thread->owner.is_leader,
                                      .is_in_epoll = copy->is_in_epoll};
    if (ms_is_in_callback(live, query, &thread->loop_history)) {
        reading->state |= MS_STATE_IN_CALLBACK;
        reading->pause_ids.callback = activity->context.switches;
    }
    if (reading->state & MS_STATE_IN_GC) {
        reading->state |= (unsigned)(activity->collection.generation + 1)
                          << MS_STATE_GENERATION_SHIFT;
        reading->pause_ids.collection = activity->collection.id;
    }
    if (activity->held_gil && thread->sampled->threads.count > 1)
        reading->pause_ids.gil_hold = ms_hash_pair(copy->gil_switches, copy->fingerprint) | 1;
}

int ms_stack_copy_decode(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                         struct ms_reading *ret, struct ms_error *err)
{
    struct ms_sampled_process *sampled = thread->sampled;
    const struct ms_runtime *runtime = &sampled->python.runtime;
    if (!copy->is_unwound && read_both_stacks(copy, sampled, err) < 0)
        return -1;

    struct ms_pairing pairing = {
        .python = &copy->python,
        .native = copy->unwinder ? &copy->native : NULL,
        .stack = &copy->cache.reader,
        .modules = &sampled->modules,
        .evaluator = &sampled->evaluator,
        .interpreter_code = runtime->code,
        .frames_are_objects = ms_has(runtime->layout.frame_position),
    };
    *ret = (struct ms_reading){
        .trace = ms_pair(&copy->pairer, &pairing),
        .gil = copy->activity.held_gil,
    };
    ret->state =
        state_of(&copy->activity) | ms_find_gc_thread(thread, &copy->activity, &copy->regs);
    if (copy->marks_pauses)
        identify_pauses(copy, thread, ret);
    if (copy->keeps_wait_context) {
        struct ms_wait_context *wait_context = ret->trace->wait_context =
            ms_alloc(sizeof(*wait_context));
        *wait_context = copy->wait_context;
        ms_places_add_stack(&wait_context->places, &copy->python);
    }
    return 0;
}
