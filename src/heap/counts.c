#include "memspy/heap/counts.h"

#include "memspy/heap/object_search.h"
#include "memspy/heap/referents.h"

/* A table that C code keeps, and the records in it. Further on, the memory is anyone's. */
#define ANNEX_DEPTH_MAX 2
#define BUFFER_SIZE_MIN 4096
#define SEVERAL_OWNERS UINT64_MAX

struct counting {
    struct ms_referee referee;
    struct ms_population *population;
    uint32_t owner;
    unsigned depth;
    uint64_t found;
    struct ms_map buffer_owners; /* by block */
};

/* A large block is counted for an object only if no other points at it. */
static void note_buffer(struct counting *counting, struct ms_allocation block, bool is_new)
{
    struct ms_map_entry *entry = is_new ? ms_map_put(&counting->buffer_owners, block.start)
                                        : ms_map_find(&counting->buffer_owners, block.start);
    if (entry)
        entry->number =
            is_new || entry->number == counting->owner ? counting->owner : SEVERAL_OWNERS;
}

static void follow_block(struct counting *counting, uint64_t address, const struct ms_step *step)
{
    struct ms_population *population = counting->population;
    struct ms_allocation block = ms_allocation_at(&population->allocations, address);
    if (!block.start || counting->depth == ANNEX_DEPTH_MAX)
        return;
    bool is_new = ms_allocation_take(&population->allocations, block);
    if (block.size >= BUFFER_SIZE_MIN && !counting->depth)
        note_buffer(counting, block, is_new);
    if (!is_new || ms_population_is_dead(population, block))
        return;

    struct ms_annex annex = {counting->owner, {block.start, block.start + block.size}};
    uint64_t found = counting->found;
    counting->depth++;
    ms_words_visit(population->copy, annex.range, step, &counting->referee);
    counting->depth--;
    if (counting->found > found) {
        ms_vec_push(&population->annexes, annex);
        population->marks[counting->owner] |= MS_MARK_ANNEXES;
    }
}

static void count_reference(struct ms_referee *referee, uint64_t address,
                            const struct ms_step *step)
{
    struct counting *counting = (struct counting *)referee;
    struct ms_population *population = counting->population;
    bool is_guess = step->kind == MS_STEP_GUESSED;
    uint32_t object = ms_object_at(population, address);
    if (object == MS_NO_OBJECT)
        object = ms_population_adopt(population, address, !is_guess);
    if (object == MS_NO_OBJECT) {
        if (is_guess)
            follow_block(counting, address, step);
        return;
    }
    counting->found++;
    /* C code often keeps a pointer back to its object, without a reference. */
    if (is_guess && object == counting->owner)
        return;
    population->unexplained[object] -= population->unexplained[object] > INT32_MIN;
    if (is_guess)
        population->guesses[object] += population->guesses[object] < UINT8_MAX;
}

/* The table of interned strs does not count its references, so those seem to have too many. */
static void dismiss_needless_guesses(struct ms_population *population)
{
    for (uint32_t object = 0; object < population->count; object++) {
        uint8_t guesses = population->guesses[object];
        if (guesses && guesses < UINT8_MAX && population->unexplained[object] + guesses <= 0 &&
            !(population->marks[object] & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED)) &&
            ms_type_of(population, object)->shape != MS_SHAPE_STR)
            population->marks[object] |= MS_MARK_SETTLED;
    }
}

void ms_counts_explain(struct ms_population *population)
{
    struct counting counting = {{count_reference}, population};
    for (; counting.owner < population->count; counting.owner++)
        ms_referents_visit(population, counting.owner, &counting.referee);
    population->references = counting.found;
    dismiss_needless_guesses(population);

    ms_map_each(entry, &counting.buffer_owners) {
        uint64_t size = ms_allocation_at(&population->allocations, entry->key).size;
        if (entry->number == SEVERAL_OWNERS)
            continue;
        ms_size_add(population, (uint32_t)entry->number, size);
        population->c_buffers.count++;
        population->c_buffers.bytes += size;
    }
    ms_map_free(&counting.buffer_owners);
}
