#include "memspy/python/collector.h"

/* The collector's links come just before an object, and keep flags in their low bits. */
#define NODE_SIZE 16
#define LINK_FLAGS UINT64_C(3)
#define SCAN_SIZE_MAX ((size_t)1 << 20)
/* In bytes: more than the statistics take in any release. */
#define STATS_SIZE_MAX 2048
/* These releases collect in increments, which belong to no generation. */
#define FIRST_INCREMENTAL 0x030e0000
#define FIRST_AFTER_INCREMENTAL 0x030e0500

/* A generation's count shares a word with its threshold, after the head of its list. */
static uint64_t count_of(struct ms_objects objects, uint64_t gc, int generation)
{
    const struct ms_layout *layout = objects.layout;
    return ms_object_field(objects, gc,
                           layout->gc_generations + generation * layout->gc_generation_size +
                               layout->gc_header_size) >>
           32;
}

/* A collection first zeroes the counts up to its generation, and adds one to the next. */
static int generation_of(struct ms_objects objects, const struct ms_version *version, uint64_t gc)
{
    if (!ms_has(objects.layout->gc_generations) ||
        (version->hex >= FIRST_INCREMENTAL && version->hex < FIRST_AFTER_INCREMENTAL))
        return MS_GENERATION_UNKNOWN;
    return count_of(objects, gc, 1) ? 0 : count_of(objects, gc, 2) ? 1 : 2;
}

/* The statistics change at the end of each collection, and at no other time. */
struct ms_collection ms_collection_read(struct ms_objects objects, const struct ms_version *version,
                                        uint64_t gc)
{
    const struct ms_layout *layout = objects.layout;
    uint8_t stats[STATS_SIZE_MAX];
    size_t size = MS_MIN((size_t)layout->gc_stats_size, sizeof(stats));
    uint64_t address = ms_has(layout->gc_stats)
                           ? gc + layout->gc_stats
                           : ms_object_field(objects, gc, layout->gc_stats_pointer);
    if (!ms_peek(objects.reader, address, stats, size))
        size = 0;
    return (struct ms_collection){.id = ms_hash_bytes(stats, size) | 1,
                                  .generation = generation_of(objects, version, gc)};
}

static bool could_be_node(uint64_t address, struct ms_range stack)
{
    return address > UINT16_MAX && address % NODE_SIZE == 0 && !(address >> 56) &&
           !ms_range_holds(stack, address);
}

static bool is_collectable(struct ms_objects objects, uint64_t object)
{
    uint64_t type = ms_object_word(objects, object + objects.layout->object_type);
    return ms_object_is(objects, object, MS_TYPE_HAS_GC) &&
           ms_object_is(objects, type, MS_TYPE_IS_TYPE);
}

bool ms_collector_list_on_stack(struct ms_objects objects, struct ms_range stack)
{
    uint64_t start = stack.start & ~UINT64_C(7);
    size_t size = MS_MIN(stack.end - start, SCAN_SIZE_MAX);
    ms_autofree uint64_t *words = ms_alloc(size);
    struct ms_span span = {.address = start, .size = size, .into = words};
    size_t count = objects.reader->gather(objects.reader, &span, 1) / sizeof(*words);

    for (size_t i = 0; i + 1 < count; i++) {
        uint64_t first = words[i] & ~LINK_FLAGS;
        if (could_be_node(first, stack) && could_be_node(words[i + 1] & ~LINK_FLAGS, stack) &&
            (ms_object_word(objects, first + 8) & ~LINK_FLAGS) == start + i * sizeof(*words) &&
            is_collectable(objects, first + NODE_SIZE))
            return true;
    }
    return false;
}

uint64_t ms_collector_world_stopper(struct ms_objects objects, const struct ms_states *states,
                                    uint64_t interpreter)
{
    const struct ms_layout *layout = objects.layout;
    uint64_t stopper = 0;
    bool any_suspended = false;
    ms_vec_each(state, &states->known) {
        struct ms_record record;
        if (state->interpreter != interpreter || !ms_state_read(objects, state, &record))
            continue;
        if (ms_record_i32(&record, layout->state_attachment) == layout->attachment_suspended)
            any_suspended = true;
        else if (stopper)
            return 0;
        else
            stopper = state->tid;
    }
    return any_suspended ? stopper : 0;
}
