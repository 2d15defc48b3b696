#include "memspy/python/thread.h"

void ms_python_free(struct ms_python *python)
{
    ms_states_free(&python->states);
    ms_code_cache_free(&python->codes);
    *python = (struct ms_python){0};
}

struct walk {
    struct ms_objects objects;
    const struct ms_version *version;
    struct ms_thread_query query;
    struct ms_python_stack *stack;
    struct ms_python_activity *activity;
    size_t chains;
};

static void note_gil(struct walk *walk, const struct ms_interpreter *interpreter,
                     const struct ms_state *state, const struct ms_record *record)
{
    const struct ms_layout *layout = walk->objects.layout;
    const struct ms_syscall *call = walk->query.call;
    struct ms_python_activity *activity = walk->activity;
    struct ms_gil gil = ms_gil_read(walk->objects, interpreter);
    if (gil.holder == state->address) {
        activity->held_gil = interpreter->gil;
        activity->attached = true;
    } else if (!gil.exists) {
        activity->attached |=
            ms_record_i32(record, layout->state_attachment) == layout->attachment_attached;
    }
    if (gil.exists && (ms_record_i32(record, layout->state_wants_gil) ||
                       ms_gil_is_awaited(walk->objects, interpreter->gil, call)))
        activity->wanted_gil = interpreter->gil;
}

static void note_collection(struct walk *walk, const struct ms_interpreter *interpreter,
                            size_t first_frame)
{
    const struct ms_layout *layout = walk->objects.layout;
    struct ms_python_activity *activity = walk->activity;
    if (activity->collecting == MS_COLLECTING_YES ||
        !(int32_t)ms_object_word(walk->objects, interpreter->gc + layout->gc_collecting))
        return;

    activity->collection = ms_collection_read(walk->objects, walk->version, interpreter->gc);
    uint64_t began_in = ms_has(layout->gc_frame)
                            ? ms_object_word(walk->objects, interpreter->gc + layout->gc_frame)
                            : 0;
    if (!began_in) {
        /* One collector serves all interpreters up to 3.8. */
        bool alone = interpreter->has_one_state && !ms_has(layout->runtime_gc);
        activity->collecting = alone ? MS_COLLECTING_YES : MS_COLLECTING_SOMEONE;
        activity->collecting_interpreter = interpreter->address;
    }
    for (size_t i = first_frame; began_in && i < walk->stack->frames.count; i++) {
        if (walk->stack->frames.items[i].address == began_in)
            activity->collecting = MS_COLLECTING_YES;
    }
}

/*
 * Up to 3.12, any thread that runs code in a subinterpreter borrows that interpreter's one state.
 */
static bool can_be_borrowed(const struct ms_layout *layout,
                            const struct ms_interpreter *interpreter)
{
    return ms_has(layout->state_cframe) && interpreter->id != 0 && interpreter->has_one_state;
}

static int add_state(struct walk *walk, const struct ms_interpreter *interpreter,
                     const struct ms_state *state, bool owned, struct ms_error *err)
{
    const struct ms_layout *layout = walk->objects.layout;
    struct ms_range native_stack = walk->query.native_stack;
    struct ms_record record;
    if (!ms_state_read(walk->objects, state, &record))
        return 0;
    if (can_be_borrowed(layout, interpreter) && native_stack.end)
        owned = ms_range_holds(native_stack, ms_record_u64(&record, layout->state_cframe));
    if (!owned)
        return 0;

    size_t first_frame = walk->stack->frames.count;
    if (ms_python_stack_walk(walk->stack, walk->objects, state->address, &record, err) < 0)
        return -1;
    walk->chains += walk->stack->frames.count > first_frame;
    if (walk->stack->frames.count > first_frame)
        walk->activity->context = ms_thread_context_of(layout, state->address, &record);
    walk->activity->has_state = true;
    note_gil(walk, interpreter, state, &record);
    note_collection(walk, interpreter, first_frame);
    return 0;
}

static int add_interpreter(struct walk *walk, const struct ms_states *states,
                           const struct ms_interpreter *interpreter, struct ms_error *err)
{
    bool owns_one = false;
    ms_vec_each(state, &walk->query.owner->states) {
        if (state->interpreter != interpreter->address)
            continue;
        owns_one = true;
        if (add_state(walk, interpreter, state, true, err) < 0)
            return -1;
    }
    if (owns_one || !can_be_borrowed(walk->objects.layout, interpreter))
        return 0;
    uint64_t head = ms_object_word(walk->objects,
                                   interpreter->address + walk->objects.layout->interpreter_states);
    const struct ms_state *only = ms_states_find(states, head);
    return only ? add_state(walk, interpreter, only, false, err) : 0;
}

int ms_python_walk_thread(struct ms_python *python, struct ms_reader *reader,
                          struct ms_thread_query query, struct ms_python_stack *stack,
                          struct ms_python_activity *ret, struct ms_error *err)
{
    struct walk walk = {.objects = {.reader = reader, .layout = &python->runtime.layout},
                        .version = &python->runtime.version,
                        .query = query,
                        .stack = stack,
                        .activity = ret,
                        .chains = 0};
    *ret = (struct ms_python_activity){0};
    ms_python_stack_clear(stack);
    if (ms_states_update(&python->states, &python->runtime, reader, false, err) < 0)
        return -1;
    ms_state_owner_update(query.owner, &python->states);

    /* Newer interpreters are entered from older ones, which orders chains that have no anchors. */
    ms_vec_each(interpreter, &python->states.interpreters) {
        if (add_interpreter(&walk, &python->states, interpreter, err) < 0)
            return -1;
    }
    if (walk.chains > 1)
        ms_python_stack_interleave(stack);
    ret->wanted_gil = ret->held_gil ? 0 : ret->wanted_gil;
    bool has_epoch = python->states.interpreters.count == 1;
    ms_code_cache_begin_sample(
        &python->codes,
        has_epoch ? ms_code_epoch(walk.objects, python->states.interpreters.items[0].address) : 0,
        query.may_move);
    if (query.moving && ms_moving_stack_check(query.moving, &query.owner->root, stack,
                                              &python->codes, walk.objects, err) < 0)
        return -1;
    return ms_python_stack_identify(stack, &python->codes, walk.objects, err);
}
