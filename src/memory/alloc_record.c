#include "memspy/memory/alloc_record.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/target/libc_file.h"

static uint64_t place_of(const struct ms_python_stack *stack)
{
    uint64_t place = 0;
    ms_vec_each(frame, &stack->frames)
        place += frame->is_shim ? 0 : ms_hash_pair(frame->code_address, (uint64_t)frame->position);
    return place;
}

bool ms_is_at_python_place(struct ms_tracked_process *tracked,
                           const struct ms_traced_thread *traced, uint64_t python_place)
{
    struct ms_tracker_shared *shared = tracked->shared;
    const struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, traced);
    struct ms_objects objects = {.reader = &shared->scratch.reader,
                                 .layout = &tracked->sampled->python.runtime.layout};
    if (!thread)
        return false;
    ms_read_cache_take(&shared->scratch, ms_tracked_reader(tracked), &thread->prefetch,
                       (struct ms_range){0});
    ms_python_stack_clear(&shared->scratch_stack);
    ms_vec_each(state, &thread->owner.states) {
        struct ms_record record;
        struct ms_error ignored;
        if (ms_state_read(objects, state, &record) &&
            ms_python_stack_walk(&shared->scratch_stack, objects, state->address, &record,
                                 &ignored) < 0)
            return false;
    }
    return place_of(&shared->scratch_stack) == python_place;
}

struct ms_alloc_record *ms_alloc_record_take(struct ms_tracked_process *tracked,
                                             const struct ms_traced_thread *traced,
                                             const struct ms_stop *stop, uint64_t *python_place)
{
    struct ms_tracker_shared *shared = tracked->shared;
    struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, traced);
    struct ms_error ignored;
    ms_alloc_record_decode(tracked, traced);
    if (!thread || !ms_thread_identify(thread))
        return NULL;
    if (ms_stack_copy_take(&shared->copy, thread, &stop->regs, &stop->call, false, &ignored) < 0) {
        ms_stack_copy_learn(&shared->copy, thread);
        return NULL;
    }
    ms_read_cache_seal(&shared->copy.cache);
    *python_place = place_of(&shared->copy.python);
    shared->undecoded = ms_alloc(sizeof(*shared->undecoded));
    *shared->undecoded = (struct ms_alloc_record){.references = 2, .time = ms_now()};
    return shared->undecoded;
}

/*
 * Whether a frame is in the C or C++ library. Such innermost frames are dropped, so that a stack
 * ends with the code that asked for the block.
 */
static bool is_allocator(const struct ms_entry *entry)
{
    if (entry->kind != MS_ENTRY_NATIVE || !entry->binary)
        return false;
    const char *name = ms_basename(entry->binary->path);
    return ms_is_libc_file(name) || ms_starts_with(name, "libstdc++") ||
           ms_starts_with(name, "libc++");
}

void ms_alloc_record_decode(struct ms_tracked_process *tracked,
                            const struct ms_traced_thread *traced)
{
    struct ms_tracker_shared *shared = tracked->shared;
    struct ms_alloc_record *record = ms_steal(shared->undecoded);
    struct ms_sampled_thread *thread = record ? ms_traced_thread_sampled(tracked, traced) : NULL;
    struct ms_reading reading;
    struct ms_error ignored;
    if (thread)
        ms_stack_copy_learn(&shared->copy, thread);
    if (thread && record->references > 1 &&
        ms_stack_copy_decode(&shared->copy, thread, &reading, &ignored) == 0) {
        size_t count = reading.trace->count;
        while (count > 1 && is_allocator(&reading.trace->entries[count - 1]))
            count--;
        record->trace = count == reading.trace->count
                            ? ms_trace_share(reading.trace)
                            : ms_trace_create(reading.trace->entries, count);
        ms_reading_clear(&reading);
        ms_thread_update_name(thread, &shared->copy.cache);
        record->thread = ms_thread_label_share(thread->label);
    }
    ms_alloc_record_release(record);
}
