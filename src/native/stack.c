#include "memspy/native/stack.h"

#include "memspy/base/clock.h"

/* The most code that is searched for a jump. The evaluator has well under a megabyte. */
#define FUNCTION_SIZE_MAX ((size_t)4 << 20)
/* In bytes: the largest frame that the evaluator is taken to have. */
#define ANCHOR_DEPTH_MAX 4096
/* Anchors that must agree on a depth. More would add reads and little certainty. */
#define ANCHORS_COMPARED_MAX 8
/* Generated code has no signature to check, and a library may since have taken its place. */
#define GENERATED_CODE_TRUST (200 * MS_MILLISECOND)

static bool jumps_into(struct ms_modules *modules, struct ms_range function, struct ms_range goal)
{
    size_t size = MS_MIN(function.end - function.start, FUNCTION_SIZE_MAX);
    ms_autofree uint8_t *code = ms_alloc(size);
    return ms_peek(&modules->process->reader, function.start, code, size) &&
           ms_arch_jumps_into(code, size, function.start, goal.start, goal.end);
}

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
        verdict = ms_map_put(&evaluator->fragments, frame->function.start);
        verdict->number = jumps_into(modules, whole, frame->function);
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

/* The return address of an evaluator's frame that ends at @top, if that is in code; else 0. */
static uint64_t return_address(const struct reading *reading, uint64_t top)
{
    struct ms_unwind_job job = reading->query.job;
    uint64_t address;
    if (!ms_peek(job.stack, top - reading->query.evaluator->body.return_depth, &address,
                 sizeof(address)))
        return 0;
    address = ms_arch_strip_signature(address);
    return ms_modules_find(job.modules, address) ? address : 0;
}

/* Whether the call before @address was to the evaluator, or to a function that ends by jumping
 * there. */
static bool follows_evaluator_call(const struct reading *reading, uint64_t address)
{
    struct ms_modules *modules = reading->query.job.modules;
    uint64_t evaluator = reading->query.evaluator->address;
    uint64_t callee = ms_arch_call_target(ms_modules_tables(modules), address);
    struct ms_function_body body;
    return callee == evaluator ||
           (ms_unwind_describe(reading->unwinder, modules, callee, &body) &&
            jumps_into(modules, body.function, (struct ms_range){evaluator, evaluator + 1}));
}

/*
 * Under a JIT no unwind may ever reach the evaluator. But its return address lies the same distance
 * above every anchor, and one of them is likely to show a call that leads to it.
 */
static uint64_t search_anchor_depth(const struct reading *reading)
{
    const struct ms_native_query *query = &reading->query;
    const uint64_t *anchors = query->anchors + reading->next_anchor;
    size_t count = MS_MIN(query->anchor_count - reading->next_anchor, ANCHORS_COMPARED_MAX);
    uint64_t limit =
        MS_MIN(query->evaluator->body.frame_size ?: ANCHOR_DEPTH_MAX, ANCHOR_DEPTH_MAX);
    for (uint64_t depth = MS_STACK_ALIGNMENT - anchors[0] % MS_STACK_ALIGNMENT; depth <= limit;
         depth += MS_STACK_ALIGNMENT) {
        bool fits_all = true;
        for (size_t i = 0; fits_all && i < count; i++)
            fits_all = return_address(reading, anchors[i] + depth);
        for (size_t i = 0; fits_all && i < count; i++) {
            if (follows_evaluator_call(reading, return_address(reading, anchors[i] + depth)))
                return depth;
        }
    }
    return 0;
}

/* Works out the registers of the evaluator that owns the next anchor, to resume the unwind there.
 */
static bool recover(const struct reading *reading, struct ms_regs *ret)
{
    struct ms_evaluator *evaluator = reading->query.evaluator;
    if (reading->next_anchor == reading->query.anchor_count || !evaluator->body.pc)
        return false;
    uint64_t anchor = reading->query.anchors[reading->next_anchor];
    uint64_t top = anchor + (evaluator->anchor_depth ?: search_anchor_depth(reading));
    if (top == anchor || !return_address(reading, top))
        return false;

    *ret = (struct ms_regs){0};
    ms_regs_set(ret, MS_REG_PC, evaluator->body.pc);
    ms_regs_set(ret, MS_REG_SP,
                evaluator->body.frame_size ? top - evaluator->body.frame_size : anchor);
    if (!evaluator->body.frame_size)
        ms_regs_set(ret, MS_REG_FP, top - evaluator->body.frame_pointer_depth);
    return true;
}

static bool is_greenlets(const struct ms_native_frame *frame)
{
    return frame->module && frame->module->is_greenlet;
}

/*
 * Greenlets share one stack, so what lies beyond a greenlet's start is left over from others. Where
 * greenlet's code calls out, and no anchor lies further out than that code, this cuts the rest off.
 */
static bool end_at_greenlet(struct reading *reading)
{
    const struct ms_native_query *query = &reading->query;
    ms_native_frames *frames = &reading->stack->frames;
    bool has_passed_python = !query->has_python;
    for (size_t i = 1; i < frames->count; i++) {
        const struct ms_native_frame *frame = &frames->items[i];
        has_passed_python |= ms_evaluator_runs(query->evaluator, query->job.modules, frame - 1);
        if (frame->module == frame[-1].module || !has_passed_python || !is_greenlets(frame))
            continue;
        uint64_t top = frame->stack.end;
        for (const struct ms_native_frame *outer = frame;
             outer < frames->items + frames->count && is_greenlets(outer); outer++)
            top = MS_MAX(top, outer->stack.end);
        if (!query->anchor_count || query->anchors[query->anchor_count - 1] < top) {
            frames->count = i + 1;
            return true;
        }
    }
    return false;
}

static void remove_gaps(ms_native_frames *frames, size_t first)
{
    size_t count = first;
    for (size_t i = first; i < frames->count; i++) {
        if (frames->items[i].kind != MS_NATIVE_GAP)
            frames->items[count++] = frames->items[i];
    }
    frames->count = count;
}

/*
 * Keeps the guesses among the frames from @first on only if they lead to the evaluator that holds
 * the next anchor, or to the end of the stack with no anchor skipped. Marks the frames that rest on
 * them, and returns how the unwind ends after that.
 */
static enum ms_unwind_end check_guesses(const struct reading *reading, size_t first,
                                        enum ms_unwind_end end)
{
    const struct ms_native_query *query = &reading->query;
    ms_native_frames *frames = &reading->stack->frames;
    size_t anchor = reading->next_anchor;
    size_t unconfirmed = 0; /* the gap of the first such guess */
    for (size_t i = first; i < frames->count; i++) {
        struct ms_native_frame *frame = &frames->items[i];
        if (frame->kind == MS_NATIVE_GAP)
            unconfirmed = unconfirmed ?: i;
        if (unconfirmed && anchor < query->anchor_count &&
            ms_range_holds(frame->stack, query->anchors[anchor])) {
            if (!ms_evaluator_runs(query->evaluator, query->job.modules, frame))
                break;
            unconfirmed = 0;
        }
        while (anchor < query->anchor_count && ms_range_holds(frame->stack, query->anchors[anchor]))
            anchor++;
        frame->is_guessed = unconfirmed;
    }
    if (unconfirmed && (end != MS_UNWIND_COMPLETE || anchor < query->anchor_count)) {
        frames->count = unconfirmed;
        end = MS_UNWIND_LOST;
    }
    /* With no anchors, nothing shows that a guess has skipped no call of the evaluator. */
    if (query->anchor_count || !query->has_python)
        remove_gaps(frames, first);
    return end;
}

/* Unwinds the whole stack. Returns false if it came upon code that is not in the map. */
static bool read_once(struct reading reading)
{
    struct ms_native_stack *stack = reading.stack;
    ms_native_frames *frames = &stack->frames;
    struct ms_regs regs = *reading.query.regs;
    bool all_mapped = true;
    frames->count = 0;
    stack->wants_registers = stack->has_gap = stack->truncated = false;

    for (bool resumed = false;; resumed = true) {
        size_t first = frames->count;
        size_t first_anchor = reading.next_anchor;
        enum ms_unwind_end end = ms_unwind(reading.unwinder, reading.query.job, &regs, frames);
        end = check_guesses(&reading, first, end);
        if (resumed && frames->count > first)
            frames->items[first].kind = MS_NATIVE_RECOVERED;
        pass_anchors(&reading);
        if (reading.query.job.modules->has_greenlets && end_at_greenlet(&reading))
            return all_mapped;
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

        stack->has_gap = true;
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
