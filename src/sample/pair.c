#include "memspy/sample/pair.h"

/* Words of an evaluator's frame that are searched for its frame object. */
#define SLOTS_MAX 256

static const ms_native_frames *native_frames(const struct ms_pairing *pairing)
{
    static const ms_native_frames none;
    return pairing->native ? &pairing->native->frames : &none;
}

/*
 * The first frame from @first on that holds @anchor; else the first gap; else past the outermost.
 */
static size_t find_owner(const ms_native_frames *frames, size_t first, uint64_t anchor)
{
    size_t gap = frames->count;
    for (size_t i = first; i < frames->count; i++) {
        if (ms_range_holds(frames->items[i].stack, anchor))
            return i;
        if (frames->items[i].kind == MS_NATIVE_GAP)
            gap = MS_MIN(gap, i);
    }
    return gap;
}

/* Returns whether the native stack has a gap. */
static bool assign_roles(struct ms_pairer *pairer, const struct ms_pairing *pairing)
{
    const ms_native_frames *frames = native_frames(pairing);
    bool has_gap = false;
    pairer->roles.count = 0;
    ms_vec_each(frame, frames) {
        unsigned roles = 0;
        if (ms_range_holds(pairing->interpreter_code, frame->pc))
            roles |= MS_ROLE_INTERPRETER;
        if (ms_evaluator_runs(pairing->evaluator, pairing->modules, frame))
            roles |= MS_ROLE_EVALUATOR;
        if (frame->kind == MS_NATIVE_TRAMPOLINE)
            roles |= MS_ROLE_TRAMPOLINE;
        if (frame->kind == MS_NATIVE_RECOVERED)
            roles |= MS_ROLE_NO_POSITION;
        if (frame->is_guessed)
            roles |= MS_ROLE_GUESSED;
        if (pairer->roles.count &&
            *ms_vec_last(&pairer->roles) & (MS_ROLE_EVALUATOR | MS_ROLE_TRAMPOLINE))
            roles |= MS_ROLE_LEADS_TO_PYTHON;
        has_gap |= frame->kind == MS_NATIVE_GAP;
        ms_vec_push(&pairer->roles, roles);
    }
    return has_gap;
}

static void own_by_anchors(struct ms_pairer *pairer, const struct ms_pairing *pairing)
{
    const struct ms_python_frame *frames = pairing->python->frames.items;
    size_t owner = 0;
    for (size_t i = 0; i < pairer->owners.count; i++) {
        if (!i || frames[i].anchor != frames[i - 1].anchor)
            owner = find_owner(native_frames(pairing), owner, frames[i].anchor);
        pairer->owners.items[i] = owner;
    }
}

/* The outermost of the first @count Python frames that one of @words points at, plus one. */
static size_t outermost_among(const struct ms_pairer *pairer, const uint64_t *words,
                              size_t word_count, size_t count)
{
    size_t found = 0;
    for (size_t i = 0; i < word_count; i++) {
        const struct ms_map_entry *entry = ms_map_find(&pairer->by_address, words[i]);
        if (entry && entry->number < count)
            found = MS_MAX(found, entry->number + 1);
    }
    return found;
}

/*
 * Which of the first @count Python frames @activation runs, plus one; 0 for none. It needs its
 * frame after every call, so that is in a register that calls preserve or in a slot of its own.
 */
static size_t frame_run_by(const struct ms_pairer *pairer, const struct ms_pairing *pairing,
                           const struct ms_native_frame *activation, size_t count, bool after_gap)
{
    size_t in_registers = outermost_among(pairer, activation->saved, MS_CALLEE_SAVED_COUNT, count);
    if (in_registers == count || (in_registers && after_gap))
        return in_registers;

    uint64_t slots[SLOTS_MAX];
    struct ms_range frame = activation->stack;
    struct ms_range save_area = ms_arch_save_area(frame.end, pairing->evaluator->body.return_depth);
    size_t slot_count = MS_MIN((frame.end - frame.start) / sizeof(*slots), SLOTS_MAX);
    slot_count =
        ms_peek(pairing->stack, frame.start, slots, slot_count * sizeof(*slots)) ? slot_count : 0;
    for (size_t i = 0; i < slot_count; i++)
        slots[i] = ms_range_holds(save_area, frame.start + i * sizeof(*slots)) ? 0 : slots[i];
    size_t in_slots = outermost_among(pairer, slots, slot_count, count);
    if (in_slots == count || after_gap)
        return in_slots;
    bool all_seen = activation->saved_known == (1 << MS_CALLEE_SAVED_COUNT) - 1;
    return in_registers ?: all_seen ? 0 : count;
}

/*
 * From the outside in, since an activation that is being entered still has its caller's registers.
 */
static void own_by_registers(struct ms_pairer *pairer, const struct ms_pairing *pairing)
{
    const ms_native_frames *frames = native_frames(pairing);
    size_t count = pairer->owners.count;
    ms_map_clear(&pairer->by_address);
    for (size_t i = 0; i < count; i++)
        ms_map_put(&pairer->by_address, pairing->python->frames.items[i].address)->number = i;

    /*
     * A frame that no activation runs joins the last one passed. Such are the generators that
     * throw() goes through, and a frame that the innermost activation is done with but has yet to
     * unlink.
     */
    size_t last = frames->count;
    bool after_gap = pairing->native->truncated;
    for (size_t i = frames->count; i-- > 0 && count;) {
        if (frames->items[i].kind == MS_NATIVE_GAP) {
            last = i;
            after_gap = true;
        }
        if (!(pairer->roles.items[i] & MS_ROLE_EVALUATOR))
            continue;
        size_t own = frame_run_by(pairer, pairing, &frames->items[i], count, after_gap);
        if (own) {
            while (count > own)
                pairer->owners.items[--count] = last;
            pairer->owners.items[--count] = i;
            after_gap = false;
        }
        last = after_gap ? last : i;
    }
    while (count)
        pairer->owners.items[--count] = last;
}

static struct ms_entry native_entry(const struct ms_pairing *pairing,
                                    const struct ms_native_frame *frame, unsigned roles)
{
    struct ms_binary *binary = ms_modules_binary(pairing->modules, frame->module);
    return (struct ms_entry){
        .kind = MS_ENTRY_NATIVE,
        .roles = roles,
        .binary = binary,
        .place = binary ? frame->pc - frame->module->image.bias : 0,
    };
}

static void merge(struct ms_pairer *pairer, const struct ms_pairing *pairing)
{
    const ms_native_frames *frames = native_frames(pairing);
    const struct ms_python_stack *python = pairing->python;
    size_t left = python->frames.count;
    size_t end = frames->count + 1;
    pairer->entries.count = 0;
    if (python->truncated || (pairing->native && pairing->native->truncated))
        ms_vec_push(&pairer->entries, (struct ms_entry){.kind = MS_ENTRY_TRUNCATED});
    if (python->truncated && left)
        end = pairer->owners.items[left - 1] + 1;

    for (size_t i = end; i-- > 0;) {
        bool is_gap = i < frames->count && frames->items[i].kind == MS_NATIVE_GAP;
        unsigned before_python = left && left == python->frames.count ? MS_ROLE_LEADS_TO_PYTHON : 0;
        if (i < frames->count && !is_gap)
            ms_vec_push(&pairer->entries, native_entry(pairing, &frames->items[i],
                                                       pairer->roles.items[i] | before_python));
        for (; left && pairer->owners.items[left - 1] == i; left--) {
            const struct ms_python_frame *frame = &python->frames.items[left - 1];
            ms_vec_push(&pairer->entries, (struct ms_entry){.kind = MS_ENTRY_PYTHON,
                                                            .function = frame->code->function,
                                                            .place = (uint64_t)frame->line});
        }
        if (is_gap)
            ms_vec_push(&pairer->entries, (struct ms_entry){.kind = MS_ENTRY_GAP});
    }
}

struct ms_trace *ms_pair(struct ms_pairer *pairer, const struct ms_pairing *pairing)
{
    ms_vec_reserve(&pairer->owners, pairing->python->frames.count);
    pairer->owners.count = pairing->python->frames.count;
    bool has_gap = assign_roles(pairer, pairing);

    /*
     * 3.10 has anchors, but they do not say which frame is whose. Their order settles that only
     * where registers cannot: across a gap, or with no tables for the evaluator.
     */
    bool has_anchors = pairing->python->anchors.count;
    bool registers_tell = !has_anchors || (!has_gap && pairing->evaluator->described);
    if (pairing->native && pairing->frames_are_objects && registers_tell)
        own_by_registers(pairer, pairing);
    else
        own_by_anchors(pairer, pairing);
    merge(pairer, pairing);
    return ms_trace_create(pairer->entries.items, pairer->entries.count);
}

void ms_pairer_free(struct ms_pairer *pairer)
{
    ms_vec_free(&pairer->owners);
    ms_vec_free(&pairer->roles);
    ms_vec_free(&pairer->entries);
    ms_map_free(&pairer->by_address);
}
