#include "memspy/native/stack.h"

#include "memspy/base/clock.h"

#define EVALUATOR_SIZE_MAX ((size_t)4 << 20)
#define ANCHOR_DEPTH_MAX 4096
/* Generated code has no signature to check, and a library may since have taken its place. */
#define GENERATED_CODE_TRUST (200 * MS_MILLISECOND)

bool ms_evaluator_runs(struct ms_evaluator *evaluator, struct ms_modules *modules,
                       const struct ms_native_frame *frame)
{
    struct ms_range whole = evaluator->body.function;
    if (frame->kind == MS_NATIVE_GAP || ms_range_holds(whole, frame->pc))
        return frame->kind != MS_NATIVE_GAP;
    if (!frame->in_fragment || !ms_range_holds(frame->module->image.range, whole.start))
        return false;

    struct ms_map_entry *verdict = ms_map_find(&evaluator->fragments, frame->function.start);
    if (!verdict) {
        size_t size = MS_MIN(whole.end - whole.start, EVALUATOR_SIZE_MAX);
        ms_autofree uint8_t *code = ms_alloc(size);
        verdict = ms_map_put(&evaluator->fragments, frame->function.start);
        verdict->number =
            ms_peek(&modules->process->reader, whole.start, code, size) &&
            ms_arch_jumps_into(code, size, whole.start, frame->function.start, frame->function.end);
    }
    return verdict->number;
}

struct reading {
    struct ms_native_stack *stack;
    struct ms_unwinder *unwinder;
    struct ms_native_query query;
    size_t next_frame;  /* the first not yet compared with the anchors */
    size_t next_anchor; /* the first that no frame has passed */
};

/* Moves past the anchors that the frames so far have reached, learning where an anchor sits. */
static void pass_anchors(struct reading *reading)
{
    struct ms_evaluator *evaluator = reading->query.evaluator;
    const ms_native_frames *frames = &reading->stack->frames;
    for (; reading->next_frame < frames->count; reading->next_frame++) {
        const struct ms_native_frame *frame = &frames->items[reading->next_frame];
        for (; reading->next_anchor < reading->query.anchor_count; reading->next_anchor++) {
            uint64_t anchor = reading->query.anchors[reading->next_anchor];
            if (!ms_range_holds(frame->stack, anchor))
                break;
            if (frame->kind == MS_NATIVE_CALL && !frame->in_fragment && !evaluator->address)
                evaluator->address = frame->function.start;
            if (frame->kind == MS_NATIVE_CALL && frame->function.start == evaluator->address)
                evaluator->anchor_depth = frame->stack.end - anchor;
        }
    }
}

/* Whether the word below @top could be where the evaluator returns to. */
static bool could_be_top(const struct reading *reading, uint64_t top, bool demand_proof)
{
    struct ms_modules *modules = reading->query.job.modules;
    uint64_t address;
    if (!ms_peek(reading->query.job.stack, top - MS_RETURN_ADDRESS_SIZE, &address,
                 sizeof(address)) ||
        !ms_modules_find(modules, address))
        return false;
    uint64_t callee = ms_arch_call_target(ms_modules_tables(modules), address);
    return callee == reading->query.evaluator->address || (!callee && !demand_proof);
}

/*
 * Under a JIT no unwind may ever reach the evaluator. Its return address is just above each anchor.
 */
static uint64_t search_anchor_depth(const struct reading *reading)
{
    const struct ms_native_query *query = &reading->query;
    uint64_t outermost = query->anchors[query->anchor_count - 1];
    uint64_t limit = query->evaluator->body.frame_size ?: ANCHOR_DEPTH_MAX;
    for (uint64_t depth = MS_STACK_ALIGNMENT - outermost % MS_STACK_ALIGNMENT;
         depth <= MS_MIN(limit, ANCHOR_DEPTH_MAX); depth += MS_STACK_ALIGNMENT) {
        bool fits_all = could_be_top(reading, outermost + depth, true);
        for (size_t i = reading->next_anchor; fits_all && i < query->anchor_count; i++)
            fits_all = could_be_top(reading, query->anchors[i] + depth, false);
        if (fits_all)
            return depth;
    }
    return 0;
}

/* The registers that put an unwind back on its way, in the evaluator that owns the next anchor. */
static bool recover(const struct reading *reading, struct ms_regs *ret)
{
    struct ms_evaluator *evaluator = reading->query.evaluator;
    if (reading->next_anchor == reading->query.anchor_count || !evaluator->body.pc)
        return false;
    uint64_t anchor = reading->query.anchors[reading->next_anchor];
    uint64_t top = anchor + (evaluator->anchor_depth ?: search_anchor_depth(reading));
    if (top == anchor || !could_be_top(reading, top, false))
        return false;

    *ret = (struct ms_regs){0};
    ms_regs_set(ret, MS_REG_PC, evaluator->body.pc);
    ms_regs_set(ret, MS_REG_SP,
                evaluator->body.frame_size ? top - evaluator->body.frame_size : anchor);
    if (!evaluator->body.frame_size)
        ms_regs_set(ret, MS_REG_FP, top - MS_FRAME_RECORD_SIZE);
    return true;
}

/* False if it came upon code that is not in the map. */
static bool read_once(struct reading reading)
{
    struct ms_native_stack *stack = reading.stack;
    ms_native_frames *frames = &stack->frames;
    struct ms_regs regs = *reading.query.regs;
    bool all_mapped = true;
    frames->count = 0;
    stack->wants_registers = stack->truncated = false;

    for (bool resumed = false;; resumed = true) {
        size_t first = frames->count;
        size_t first_anchor = reading.next_anchor;
        enum ms_unwind_end end = ms_unwind(reading.unwinder, reading.query.job, &regs, frames);
        if (resumed && frames->count > first)
            frames->items[first].kind = MS_NATIVE_RECOVERED;
        pass_anchors(&reading);
        bool lost_in_generated_code =
            end == MS_UNWIND_LOST && !ms_vec_last(frames)->module->has_image;
        all_mapped &= end != MS_UNWIND_UNKNOWN_CODE &&
                      !(lost_in_generated_code &&
                        ms_now() - reading.query.job.modules->refreshed_at > GENERATED_CODE_TRUST);
        stack->wants_registers |= end == MS_UNWIND_NEEDS_REGISTER && !resumed;
        stack->truncated = end == MS_UNWIND_TOO_DEEP;
        /* Coroutine libraries end their stacks properly, with Python's callers on another. */
        if (stack->truncated ||
            (end == MS_UNWIND_COMPLETE && reading.next_anchor == reading.query.anchor_count))
            return all_mapped;

        ms_vec_push(frames, (struct ms_native_frame){.kind = MS_NATIVE_GAP});
        if ((resumed && reading.next_anchor == first_anchor) || !recover(&reading, &regs))
            return all_mapped;
    }
}

void ms_native_stack_read(struct ms_native_stack *stack, struct ms_unwinder *unwinder,
                          struct ms_native_query query)
{
    struct ms_modules *modules = query.job.modules;
    struct ms_evaluator *evaluator = query.evaluator;
    if (evaluator->address && !evaluator->described)
        evaluator->described =
            ms_unwind_describe(unwinder, modules, evaluator->address, &evaluator->body);
    if (query.wants_evaluator_registers)
        query.job.registers_in = evaluator->body.function;

    struct reading reading = {.stack = stack, .unwinder = unwinder, .query = query};
    bool all_mapped = read_once(reading);
    bool current = ms_modules_confirm(modules);
    if (current && (all_mapped || !ms_modules_refresh(modules, false)))
        return;

    read_once(reading);
    if (!ms_modules_confirm(modules)) {
        stack->frames.count = 0;
        ms_vec_push(&stack->frames, (struct ms_native_frame){.kind = MS_NATIVE_GAP});
    }
}
