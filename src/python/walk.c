/*
 * Follows frame chains and assigns their anchors: the walking step of stack.h. A thread can be
 * stopped halfway through linking a frame, so every link is checked.
 */
#include <inttypes.h>

#include "memspy/python/stack.h"

/* An anchor below the previous one by more than this is on another stack, not a stale one. */
#define OTHER_STACK_DISTANCE (64 * 1024)

/* Brent's cycle detection: compare with one saved address, renewed at each power of two. */
struct cycle_guard {
    uint64_t remembered;
    size_t steps;
};

static bool is_cycle(struct cycle_guard *guard, uint64_t address)
{
    if (address == guard->remembered)
        return true;
    guard->steps++;
    if (!(guard->steps & (guard->steps - 1)))
        guard->remembered = address;
    return false;
}

static void decode_frame(const struct ms_layout *restrict layout,
                         const struct ms_record *restrict record,
                         struct ms_python_frame *restrict frame)
{
    uint64_t tags = ms_has(layout->reference_tag_mask) ? (uint64_t)layout->reference_tag_mask : 0;
    uint8_t owner = ms_record_u8(record, layout->frame_owner);
    frame->is_shim = ms_has(layout->owner_entry) && owner >= layout->owner_entry;
    frame->is_entry = frame->is_shim || ms_record_u8(record, layout->frame_is_entry);
    frame->in_generator = owner == layout->owner_generator;
    frame->anchor = 0;
    frame->code = NULL;
    frame->code_address = ms_record_u64(record, layout->frame_code) & ~tags;
    frame->position = ms_has(layout->frame_position)
                          ? ms_record_i32(record, layout->frame_position) * layout->position_unit
                          : (int64_t)ms_record_u64(record, layout->frame_instruction);
    frame->bytecode_copy = ms_record_i32(record, layout->frame_bytecode_copy);
}

int ms_python_stack_add_chain(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t address, uint64_t end, struct ms_error *err)
{
    const struct ms_layout *layout = objects.layout;
    int64_t last = MS_LAST_FIELD(layout->frame_previous, layout->frame_code, layout->frame_position,
                                 layout->frame_instruction, layout->frame_owner,
                                 layout->frame_is_entry, layout->frame_bytecode_copy);
    struct ms_reader *reader = objects.reader;
    struct cycle_guard guard = {0};
    while (address && address != end) {
        if (stack->frames.count >= MS_DEPTH_MAX) {
            stack->truncated = true;
            break;
        }
        if (is_cycle(&guard, address))
            return ms_fail(err, MS_ERR_TORN, "the frame at 0x%" PRIx64 " calls itself", address);
        /* The thread is stopped during this loop, so borrow the bytes where possible. */
        struct ms_record copy;
        const struct ms_record *record =
            reader->lend ? reader->lend(reader, address, (size_t)last + sizeof(uint64_t)) : NULL;
        if (!record && ms_record_read(reader, address, last, &copy, err) < 0)
            return -1;
        record = record ?: &copy;
        ms_vec_reserve(&stack->frames, stack->frames.count + 1);
        struct ms_python_frame *frame = &stack->frames.items[stack->frames.count++];
        frame->address = address;
        decode_frame(layout, record, frame);
        address = ms_record_u64(record, layout->frame_previous);
    }
    return 0;
}

int ms_python_stack_add_frame(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t frame, struct ms_error *err)
{
    return ms_python_stack_add_chain(
        stack, objects, frame, ms_object_field(objects, frame, objects.layout->frame_previous),
        err);
}

static int walk_cframes(struct ms_python_stack *stack, struct ms_objects objects, uint64_t cframe,
                        uint64_t root, struct ms_error *err)
{
    struct cycle_guard guard = {0};
    while (cframe != root && stack->anchors.count < MS_DEPTH_MAX) {
        uint64_t previous;
        if (ms_read_u64(objects.reader, cframe + objects.layout->cframe_previous, &previous, err) <
            0)
            return -1;
        if (is_cycle(&guard, cframe) ||
            (previous != root && cframe - previous < OTHER_STACK_DISTANCE))
            return ms_fail(err, MS_ERR_TORN, "the activation at 0x%" PRIx64 " is not linked yet",
                           cframe);
        ms_vec_push(&stack->anchors, cframe);
        cframe = previous;
    }
    return 0;
}

/* The part of a stack that one thread state has added. */
struct chain {
    struct ms_python_frame *frames;
    size_t count;
    size_t first_anchor;
};

/* 3.10: one frame for each activation, give or take the newest. Registers can refine this. */
static void anchor_by_order(const struct ms_python_stack *stack, struct chain chain)
{
    size_t anchors = stack->anchors.count - chain.first_anchor;
    for (size_t i = 0; anchors && i < chain.count; i++) {
        size_t index = stack->truncated ? i : anchors - MS_MIN(chain.count - i, anchors);
        chain.frames[i].anchor =
            stack->anchors.items[chain.first_anchor + MS_MIN(index, anchors - 1)];
    }
}

/*
 * Whether only the outermost of @frames is an entry frame, as in a complete activation. Generators
 * are exempt: throw() links delegating ones without an activation, and with whatever flag they last
 * had.
 */
static bool is_whole_group(const struct ms_python_frame *frames, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (frames[i].is_entry != (i == count - 1) && !frames[i].in_generator)
            return false;
    }
    return true;
}

/* 3.11 and 3.12: each cframe names the newest frame of its activation. */
static int anchor_by_cframes(const struct ms_python_stack *stack, struct ms_objects objects,
                             struct chain chain, uint64_t root, struct ms_error *err)
{
    size_t next = 0;
    for (size_t i = chain.first_anchor; i < stack->anchors.count; i++) {
        uint64_t outer = i + 1 < stack->anchors.count ? stack->anchors.items[i + 1] : root;
        uint64_t boundary;
        if (ms_read_u64(objects.reader, outer + objects.layout->cframe_frame, &boundary, err) < 0)
            return -1;
        size_t first = next;
        for (; next < chain.count && chain.frames[next].address != boundary; next++)
            chain.frames[next].anchor = stack->anchors.items[i];
        if (next == chain.count && stack->truncated)
            return 0;
        if ((next == chain.count && boundary) ||
            !is_whole_group(chain.frames + first, next - first))
            return ms_fail(err, MS_ERR_TORN, "the activation at 0x%" PRIx64 " is not set up yet",
                           stack->anchors.items[i]);
    }
    return 0;
}

/*
 * A compiler may make a new frame current before it fills in the entry frame under it, which until
 * then has whatever the C stack had. An entry frame has None for its code. That is recognised by an
 * older entry frame, or else, at the price of two more reads, as an object with only a header.
 */
static bool is_entry_filled_in(struct ms_objects objects, struct chain chain)
{
    const struct ms_layout *layout = objects.layout;
    if (chain.count < 2 || !chain.frames[1].is_entry)
        return true;
    uint64_t none = chain.frames[1].code_address;
    for (size_t i = 3; none && i < chain.count; i++) {
        if (chain.frames[i].is_entry)
            return chain.frames[i].code_address == none;
    }
    uint64_t type = ms_object_field(objects, none, layout->object_type);
    return ms_object_field(objects, type, layout->type_basic_size) ==
           (uint64_t)layout->object_type + sizeof(type);
}

/* From 3.13 the entry frame itself is on the C stack. */
static int anchor_by_entry_frames(struct ms_python_stack *stack, struct ms_objects objects,
                                  struct chain chain, struct ms_error *err)
{
    if (!is_entry_filled_in(objects, chain))
        return ms_fail(err, MS_ERR_TORN, "the activation at 0x%" PRIx64 " is not set up yet",
                       chain.frames[1].address);
    size_t first = 0;
    for (size_t i = 0; i < chain.count; i++) {
        if (!chain.frames[i].is_entry)
            continue;
        ms_vec_push(&stack->anchors, chain.frames[i].address);
        for (; first <= i; first++)
            chain.frames[first].anchor = chain.frames[i].address;
    }
    for (; first < chain.count && !stack->truncated; first++) {
        if (!chain.frames[first].in_generator)
            return ms_fail(err, MS_ERR_TORN, "the frame at 0x%" PRIx64 " has no caller",
                           chain.frames[first].address);
    }
    return 0;
}

int ms_python_stack_walk(struct ms_python_stack *stack, struct ms_objects objects, uint64_t state,
                         const struct ms_record *record, struct ms_error *err)
{
    const struct ms_layout *layout = objects.layout;
    size_t first_frame = stack->frames.count;
    size_t first_anchor = stack->anchors.count;
    uint64_t cframe = ms_record_u64(record, layout->state_cframe);
    uint64_t root = state + layout->state_root_cframe;
    uint64_t newest = ms_record_u64(record, layout->state_frame);
    if (cframe && walk_cframes(stack, objects, cframe, root, err) < 0)
        return -1;
    if (cframe && ms_has(layout->cframe_frame) &&
        ms_read_u64(objects.reader, cframe + layout->cframe_frame, &newest, err) < 0)
        return -1;
    if (ms_python_stack_add_chain(stack, objects, newest,
                                  ms_record_u64(record, layout->state_base_frame), err) < 0)
        return -1;

    ms_vec_reserve(&stack->frames, 1);
    struct chain chain = {.frames = stack->frames.items + first_frame,
                          .count = stack->frames.count - first_frame,
                          .first_anchor = first_anchor};
    if (ms_has(layout->cframe_frame))
        return anchor_by_cframes(stack, objects, chain, root, err);
    if (ms_has(layout->owner_entry))
        return anchor_by_entry_frames(stack, objects, chain, err);
    anchor_by_order(stack, chain);
    return 0;
}
