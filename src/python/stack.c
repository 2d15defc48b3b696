#include "memspy/python/stack.h"

#include <inttypes.h>

/* A frame that has not started points one instruction before its code, up to 3.12. */
#define BEFORE_START (-2)

void ms_python_stack_clear(struct ms_python_stack *stack)
{
    stack->frames.count = stack->anchors.count = 0;
    stack->truncated = false;
}

void ms_python_stack_free(struct ms_python_stack *stack)
{
    ms_vec_free(&stack->frames);
    ms_vec_free(&stack->anchors);
}

static int compare_frames(const void *left, const void *right)
{
    const struct ms_python_frame *a = left;
    const struct ms_python_frame *b = right;
    /* Frames without an anchor go outermost. */
    return MS_COMPARE(a->anchor - 1, b->anchor - 1) ?: MS_COMPARE(a->line, b->line);
}

void ms_python_stack_interleave(struct ms_python_stack *stack)
{
    /* qsort is not stable, so keep the original order in @line, which is not yet in use. */
    for (size_t i = 0; i < stack->frames.count; i++)
        stack->frames.items[i].line = (int)i;
    ms_vec_sort(&stack->frames, compare_frames);
    ms_vec_sort(&stack->anchors, ms_compare_keys);
}

int ms_python_stack_identify(struct ms_python_stack *stack, struct ms_code_cache *cache,
                             struct ms_objects objects, struct ms_error *err)
{
    size_t depth = stack->frames.count;
    ms_vec_each(frame, &stack->frames) {
        frame->code = ms_code_cache_recall(cache, --depth, frame->code_address);
        if (frame->code || frame->is_shim)
            continue;
        if (ms_code_cache_get(cache, objects, frame->code_address, &frame->code, err) < 0)
            return -1;
        ms_code_cache_remember(cache, depth, frame->code);
    }
    return 0;
}

/* In a free-threaded build each thread may run a copy of the bytecode. */
static uint64_t bytecode_start(struct ms_objects objects, const struct ms_python_frame *frame)
{
    const struct ms_layout *layout = objects.layout;
    struct ms_code *code = frame->code;
    if (frame->bytecode_copy <= 0)
        return code->address + layout->code_bytecode;
    if (code->copy_number != frame->bytecode_copy ||
        (uint64_t)frame->position - code->copy_address >= (uint64_t)code->size) {
        uint64_t copies = ms_object_word(objects, code->address + layout->code_bytecode_copies);
        code->copy_number = frame->bytecode_copy;
        code->copy_address = ms_object_word(objects, copies + layout->copies_entries +
                                                         (uint64_t)frame->bytecode_copy * 8);
    }
    return code->copy_address;
}

int ms_python_stack_finish(struct ms_python_stack *stack, struct ms_code_cache *cache,
                           struct ms_objects objects, struct ms_error *err)
{
    if (ms_code_cache_confirm(cache, objects.reader, err) < 0)
        return -1;

    size_t kept = 0;
    ms_vec_each(frame, &stack->frames) {
        if (frame->is_shim)
            continue;
        int64_t offset = frame->position;
        if (ms_has(objects.layout->frame_instruction)) {
            offset = (int64_t)((uint64_t)offset - bytecode_start(objects, frame));
            if (offset < BEFORE_START || offset >= frame->code->size)
                return ms_fail(err, MS_ERR_TORN, "the frame at 0x%" PRIx64 " is outside its code",
                               frame->address);
            if (!frame->in_generator && offset < frame->code->first_traceable)
                continue;
        }
        frame->offset = offset;
        frame->line = ms_code_line(frame->code, objects.layout, offset);
        stack->frames.items[kept++] = *frame;
    }
    stack->frames.count = kept;
    return 0;
}
