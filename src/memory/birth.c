#include "memspy/memory/birth.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"

static uint64_t place_of(const struct ms_python_stack *stack)
{
    uint64_t place = 0;
    ms_vec_each(frame, &stack->frames)
        place += frame->is_shim ? 0 : ms_hash_pair(frame->code_address, (uint64_t)frame->position);
    return place;
}

bool ms_birth_place(struct ms_hunt *hunt, const struct ms_rig *rig, uint64_t *ret)
{
    struct ms_kit *kit = hunt->kit;
    const struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
    struct ms_objects objects = {&kit->scratch.reader, &hunt->sampled->python.runtime.layout};
    if (!thread)
        return false;
    ms_read_cache_take(&kit->scratch, ms_hunt_reader(hunt), &thread->guide, (struct ms_range){0});
    ms_python_stack_clear(&kit->scratch_stack);
    ms_vec_each(state, &thread->owner.states) {
        struct ms_record record;
        struct ms_error ignored;
        if (ms_state_read(objects, state, &record) &&
            ms_python_stack_walk(&kit->scratch_stack, objects, state->address, &record, &ignored) <
                0)
            return false;
    }
    *ret = place_of(&kit->scratch_stack);
    return true;
}

struct ms_birth *ms_birth_take(struct ms_hunt *hunt, const struct ms_rig *rig,
                               const struct ms_stop *stop, uint64_t *python_place)
{
    struct ms_kit *kit = hunt->kit;
    struct ms_watched_thread *thread = ms_rig_thread(hunt, rig);
    struct ms_error ignored;
    ms_birth_decode(hunt, rig);
    if (!thread || !ms_thread_identify(thread))
        return NULL;
    if (ms_stack_copy_take(&kit->copy, thread, &stop->regs, &stop->call, false, &ignored) < 0) {
        ms_stack_copy_learn(&kit->copy, thread);
        return NULL;
    }
    ms_read_cache_seal(&kit->copy.cache);
    *python_place = place_of(&kit->copy.python);
    kit->undecoded = ms_alloc(sizeof(*kit->undecoded));
    *kit->undecoded = (struct ms_birth){.references = 2, .time = ms_now()};
    return kit->undecoded;
}

/* A stack ends with the code that asked for the block. */
static bool is_allocator(const struct ms_entry *entry)
{
    static const char *const prefixes[] = {"libc.so", "libc-", "libstdc++", "libc++"};
    for (size_t i = 0; entry->kind == MS_ENTRY_NATIVE && entry->binary && i < MS_COUNT(prefixes);
         i++) {
        if (ms_starts_with(ms_basename(entry->binary->path), prefixes[i]))
            return true;
    }
    return false;
}

void ms_birth_decode(struct ms_hunt *hunt, const struct ms_rig *rig)
{
    struct ms_kit *kit = hunt->kit;
    struct ms_birth *birth = ms_steal(kit->undecoded);
    struct ms_watched_thread *thread = birth ? ms_rig_thread(hunt, rig) : NULL;
    struct ms_reading reading;
    struct ms_error ignored;
    if (thread)
        ms_stack_copy_learn(&kit->copy, thread);
    if (thread && birth->references > 1 &&
        ms_stack_copy_decode(&kit->copy, thread, &reading, &ignored) == 0) {
        size_t count = reading.trace->count;
        while (count > 1 && is_allocator(&reading.trace->entries[count - 1]))
            count--;
        birth->trace = count == reading.trace->count
                           ? ms_trace_share(reading.trace)
                           : ms_trace_create(reading.trace->entries, count);
        ms_reading_clear(&reading);
        ms_thread_update_name(thread, &kit->copy.cache);
        birth->thread = ms_thread_label_share(thread->label);
    }
    ms_birth_release(birth);
}
