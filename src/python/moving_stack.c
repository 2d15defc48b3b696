#include "memspy/python/moving_stack.h"

#include <inttypes.h>

#include "memspy/python/frame.h"

/* The frames to check on each side of the pointer's. More than that seldom change during a copy. */
#define FRAMES_MAX 16
/* The most callees to remember for one function, which bounds the search among them. */
#define CALLEES_MAX 64
/*
 * Each sighting of a call lets this many returned frames pass for it, up to CREDIT_MAX. A torn copy
 * can show a call that never was, so one sighting must not count for ever.
 */
#define CREDIT_PER_SIGHTING 8
#define CREDIT_MAX 64
/* Frame objects are found only through the pointer, so a brief call of one is seldom seen. */
#define CREDIT_FOR_OBJECTS 1024
/* A new outermost frame is believed when this many copies in a row have it, or lack the old one. */
#define ROOT_AGREEMENTS 3
#define ROOT_MISSES 6
/*
 * A thread whose outermost frame keeps changing, as with greenlets, is then not checked for this
 * many copies. Checking each would favour those of its stacks that last long.
 */
#define ROOT_UNCHECKED 64
/* Up to 3.13, the evaluator keeps this in a frame's stack top while it runs that frame. */
#define EXECUTING (-1)

/* What a caller's frame says about a frame that links to it. */
enum link {
    LINK_DEAD,    /* that frame has returned, or belongs to another call */
    LINK_UNKNOWN, /* as for a property, whose function is not on its caller's value stack */
    LINK_LIKELY,  /* the same, but both frames are in use */
    LINK_LIVE,
};

struct check {
    struct ms_python_stack *stack;
    struct ms_code_cache *cache;
    struct ms_objects objects;
};

static int32_t stack_top(struct ms_objects objects, uint64_t frame)
{
    return (int32_t)ms_object_field(objects, frame, objects.layout->frame_stack_top);
}

static uint64_t function_of(struct ms_objects objects, uint64_t frame)
{
    return ms_untagged(ms_object_field(objects, frame, objects.layout->frame_function));
}

static uint64_t type_of(struct ms_objects objects, uint64_t object)
{
    return ms_object_field(objects, object, objects.layout->object_type);
}

/* Up to 3.10 each frame is an object, which keeps its link when it is freed. */
static bool are_objects(struct ms_objects objects)
{
    return !ms_has(objects.layout->frame_instruction);
}

static enum link judge_link(struct ms_objects objects, uint64_t caller,
                            const struct ms_python_frame *callee)
{
    const struct ms_layout *layout = objects.layout;
    if (are_objects(objects))
        return ms_object_is_alive(objects, caller) && ms_object_is_alive(objects, callee->address)
                   ? LINK_LIVE
                   : LINK_DEAD;
    bool marks_executing = ms_has(layout->frame_stack_top);
    int32_t top = stack_top(objects, caller);
    /* From 3.14 a frame gives up its code when it returns. */
    if (top < 0 || !callee->code_address)
        return LINK_DEAD;

    /*
     * A call pops its function, which stays above the caller's stack until the result replaces it.
     * Up to 3.12 an empty slot may come first, and then the result replaces that.
     */
    uint64_t popped = marks_executing
                          ? caller + layout->frame_locals + (uint64_t)top * sizeof(uint64_t)
                          : ms_object_field(objects, caller, layout->frame_stack_pointer);
    uint64_t first = ms_untagged(ms_object_word(objects, popped));
    uint64_t called = first ?: ms_untagged(ms_object_word(objects, popped + sizeof(uint64_t)));
    uint64_t function = function_of(objects, callee->address);
    if (function && called == function)
        return LINK_LIVE;
    /* Another function there proves nothing, since a property leaves whatever the slots had. */
    if (marks_executing)
        return stack_top(objects, callee->address) == EXECUTING ? LINK_LIKELY : LINK_UNKNOWN;

    /*
     * From 3.14 the first slot has what was called or looked into. The exception is the frame that
     * the evaluator puts under __init__, which has no function of its own.
     */
    uint64_t function_type = type_of(objects, function);
    bool calls_another = function && type_of(objects, first) == function_type &&
                         type_of(objects, function_of(objects, caller)) == function_type;
    return calls_another ? LINK_DEAD : LINK_LIKELY;
}

static struct ms_code *code_of(const struct check *check, const struct ms_python_frame *frame)
{
    struct ms_code *code;
    struct ms_error ignored;
    return frame->code_address && ms_code_cache_get(check->cache, check->objects,
                                                    frame->code_address, &code, &ignored) == 0
               ? code
               : NULL;
}

static unsigned credit_for(struct ms_objects objects, enum link link)
{
    return are_objects(objects) ? CREDIT_FOR_OBJECTS : link == LINK_LIVE ? CREDIT_PER_SIGHTING : 1;
}

static void note_call(struct ms_code *caller, uint64_t callee, unsigned credit)
{
    struct ms_seen_callee *entry = NULL;
    ms_vec_each(seen, &caller->callees) {
        if (seen->code == callee) {
            seen->credit = MS_MAX(MS_MIN(seen->credit + credit, CREDIT_MAX), credit);
            return;
        }
        entry = !entry || seen->credit < entry->credit ? seen : entry;
    }
    struct ms_seen_callee seen = {.code = callee, .credit = credit};
    if (entry && caller->callees.count == CALLEES_MAX)
        *entry = seen;
    else
        ms_vec_push(&caller->callees, seen);
}

/* Whether @frame ran the code at @address. One that has given up its code still points into it. */
static bool has_run(const struct check *check, const struct ms_python_frame *frame,
                    uint64_t address)
{
    if (frame->code_address)
        return frame->code_address == address;
    const struct ms_code *code = ms_map_get(&check->cache->by_address, address);
    if (!code)
        return false;
    uint64_t start = frame->bytecode_copy > 0 ? code->copy_address
                                              : address + check->objects.layout->code_bytecode;
    return (uint64_t)frame->position - start < (uint64_t)code->size;
}

/* Whether @caller was lately seen to call what @callee ran. If so, @callee has its code again. */
static bool was_seen_to_call(const struct check *check, struct ms_code *caller,
                             struct ms_python_frame *callee)
{
    ms_vec_each(seen, &caller->callees) {
        if (seen->credit && has_run(check, callee, seen->code)) {
            seen->credit--;
            callee->code_address = seen->code;
            return true;
        }
    }
    return false;
}

/* Returns the address just past the innermost frame that is in the array, or 0. */
static uint64_t next_in_array(const struct check *check)
{
    ms_vec_each(frame, &check->stack->frames) {
        if (frame->in_generator || frame->is_shim)
            continue;
        struct ms_code *code = code_of(check, frame);
        if (!code)
            return 0;
        code->slot_count = code->slot_count ?: ms_code_slot_count(check->objects, code->address);
        return frame->address + check->objects.layout->frame_locals +
               code->slot_count * sizeof(uint64_t);
    }
    return 0;
}

/* Makes the next frame in the array the innermost, if it links to the one that is. */
static bool add_callee(const struct check *check)
{
    struct ms_python_stack *stack = check->stack;
    struct ms_objects objects = check->objects;
    struct ms_python_frame caller = stack->frames.items[0];
    struct ms_error ignored;
    size_t count = stack->frames.count;
    uint64_t address =
        are_objects(objects) || caller.is_shim || count >= MS_DEPTH_MAX ? 0 : next_in_array(check);
    if (ms_object_field(objects, address, objects.layout->frame_previous) != caller.address)
        return false;
    bool is_added =
        ms_python_stack_add_chain(stack, objects, address, caller.address, &ignored) == 0 &&
        stack->frames.count == count + 1;
    struct ms_python_frame callee = *ms_vec_last(&stack->frames);
    if (!is_added || callee.is_entry || callee.in_generator) {
        stack->frames.count = count;
        return false;
    }
    callee.anchor = caller.anchor;
    memmove(stack->frames.items + 1, stack->frames.items, count * sizeof(callee));
    stack->frames.items[0] = callee;
    return true;
}

/*
 * Judges the frames from the outside in, and goes on past @top to note the calls there. Returns how
 * many frames are believed, counted from the outermost, and ending at @top or before it.
 */
static size_t believed_depth(const struct check *check, uint64_t top)
{
    struct ms_python_stack *stack = check->stack;
    size_t index = MS_MIN(stack->frames.count - 1, FRAMES_MAX);
    size_t depth = stack->frames.count - index;
    bool is_past_top = stack->frames.items[index].address == top;
    bool has_returned = false;
    for (size_t added = 0; !(is_past_top && has_returned);) {
        if (index)
            index--;
        else if (added++ == FRAMES_MAX || !add_callee(check))
            break;
        struct ms_python_frame *callee = &stack->frames.items[index];
        const struct ms_python_frame *caller = callee + 1;
        /* A call through C, or of a generator, leaves no evidence in the caller. */
        bool is_believed = callee->is_entry || callee->in_generator || caller->is_shim;
        if (!is_believed) {
            struct ms_code *code = code_of(check, caller);
            if (!code)
                break;
            enum link link =
                has_returned ? LINK_DEAD : judge_link(check->objects, caller->address, callee);
            if (link >= LINK_LIKELY)
                note_call(code, callee->code_address, credit_for(check->objects, link));
            has_returned = link == LINK_DEAD;
            is_believed =
                link >= LINK_LIKELY || (!is_past_top && was_seen_to_call(check, code, callee));
            if (has_returned && !is_believed)
                break;
        }
        if (is_believed && !is_past_top)
            depth = stack->frames.count - index;
        is_past_top |= callee->address == top;
    }
    return depth;
}

/*
 * A frame that was freed or reused during the copy can end the chain early. Nothing in that frame
 * shows it, but a thread seldom changes its outermost frame.
 */
static bool is_root_believed(struct ms_root_history *history, uint64_t root)
{
    if (history->unchecked) {
        history->unchecked--;
        return true;
    }
    if (root != history->known) {
        history->agreements = root == history->candidate ? history->agreements + 1 : 1;
        history->candidate = root;
        if (history->agreements < ROOT_AGREEMENTS && ++history->misses < ROOT_MISSES)
            return false;
    }
    bool has_changed = history->known && root != history->known;
    *history =
        (struct ms_root_history){.known = root, .unchecked = has_changed ? ROOT_UNCHECKED : 0};
    return true;
}

int ms_moving_stack_check(struct ms_moving_stack *moving, struct ms_root_history *root,
                          struct ms_python_stack *stack, struct ms_code_cache *cache,
                          struct ms_objects objects, struct ms_error *err)
{
    if (!stack->frames.count)
        return 0;
    uint64_t outermost = ms_vec_last(&stack->frames)->address;
    if ((are_objects(objects) && !ms_object_is_alive(objects, outermost)) ||
        !is_root_believed(root, outermost))
        return ms_fail(err, MS_ERR_TORN, "the frame at 0x%" PRIx64 " may have lost its caller",
                       outermost);
    if (!moving->top || moving->may_trim)
        moving->top = stack->frames.items[0].address;
    size_t depth = believed_depth(
        &(struct check){.stack = stack, .cache = cache, .objects = objects}, moving->top);
    memmove(stack->frames.items, stack->frames.items + stack->frames.count - depth,
            depth * sizeof(*stack->frames.items));
    stack->frames.count = depth;
    if (stack->frames.items[0].address != moving->top && !moving->may_trim)
        return ms_fail(err, MS_ERR_TORN, "the frame at 0x%" PRIx64 " is left from another call",
                       moving->top);
    return 0;
}
