#include "memspy/sample/capture.h"

#include "memspy/sample/blame.h"

void ms_capture_init(struct ms_capture *capture, bool unwinds)
{
    *capture = (struct ms_capture){.unwinder = unwinds ? ms_unwinder_create() : NULL};
}

void ms_capture_deinit(struct ms_capture *capture)
{
    ms_snapshot_free(&capture->snapshot);
    ms_snapshot_free(&capture->afterwards);
    ms_python_stack_free(&capture->python);
    ms_vec_free(&capture->native.frames);
    ms_unwinder_destroy(capture->unwinder);
    ms_pairer_free(&capture->pairer);
}

int ms_capture_copy(struct ms_capture *capture, struct ms_watched_thread *thread,
                    const struct ms_regs *regs, const struct ms_syscall *call, bool may_move,
                    struct ms_error *err)
{
    struct ms_subject *subject = thread->subject;
    struct ms_thread_query query = {.owner = &thread->owner, .call = call, .may_move = may_move};
    capture->regs = *regs;
    ms_state_owner_set_pthread(&thread->owner, regs->thread_pointer);
    if (regs->known)
        query.native_stack = ms_thread_native_stack(thread, regs->value[MS_REG_SP]);
    capture->needs_map = regs->known && !query.native_stack.end;
    if (capture->unwinder && query.native_stack.end)
        thread->last_copied =
            (struct ms_range){query.native_stack.start - MS_RED_ZONE, query.native_stack.end};
    else if (regs->known)
        thread->last_copied = (struct ms_range){0};

    ms_snapshot_take(&capture->snapshot, &subject->process.reader, &thread->guide,
                     thread->last_copied);
    if (ms_python_walk_thread(&subject->python, &capture->snapshot.reader, query, &capture->python,
                              &capture->activity, err) < 0)
        return -1;
    thread->runs_python = capture->activity.has_state;
    if (capture->unwinder && capture->needs_map && thread->attempts == 1)
        return ms_fail(err, MS_ERR_TORN, "the stack is in memory that was mapped just now");
    return 0;
}

void ms_capture_learn(struct ms_capture *capture, struct ms_watched_thread *thread)
{
    ms_snapshot_teach(&capture->snapshot, &thread->guide);
    if (capture->needs_map)
        ms_modules_refresh(&thread->subject->modules, capture->unwinder != NULL);
}

static unsigned state_of(const struct ms_python_activity *activity)
{
    return (activity->has_state ? MS_STATE_PYTHON : 0) |
           (activity->held_gil ? MS_STATE_HAS_GIL : 0) |
           (activity->wants_gil ? MS_STATE_WANTS_GIL : 0) |
           (activity->attached ? MS_STATE_ATTACHED : 0);
}

int ms_capture_decode(struct ms_capture *capture, struct ms_watched_thread *thread,
                      struct ms_reading *ret, struct ms_error *err)
{
    struct ms_subject *subject = thread->subject;
    const struct ms_runtime *runtime = &subject->python.runtime;
    struct ms_objects live = {ms_snapshot_begin(&capture->afterwards, &subject->process.reader),
                              &runtime->layout};
    if (ms_python_stack_finish(&capture->python, &subject->python.codes, live, err) < 0)
        return -1;

    struct ms_pairing pairing = {
        .python = &capture->python,
        .native = capture->unwinder ? &capture->native : NULL,
        .stack = &capture->snapshot.reader,
        .modules = &subject->modules,
        .evaluator = &subject->evaluator,
        .interpreter_code = runtime->code,
        .frames_are_objects = ms_has(runtime->layout.frame_position),
    };
    if (capture->unwinder)
        ms_native_stack_read(&capture->native, capture->unwinder,
                             (struct ms_native_query){
                                 .job = {.modules = pairing.modules, .stack = pairing.stack},
                                 .regs = &capture->regs,
                                 .evaluator = pairing.evaluator,
                                 .anchors = capture->python.anchors.items,
                                 .anchor_count = capture->python.anchors.count,
                                 .wants_evaluator_registers = pairing.frames_are_objects,
                             });
    *ret = (struct ms_reading){
        .trace = ms_pair(&capture->pairer, &pairing),
        .gil = capture->activity.held_gil,
    };
    ret->state = state_of(&capture->activity) |
                 ms_blame_collection(thread, &capture->activity, &capture->regs);
    return 0;
}
