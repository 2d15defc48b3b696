#include "memspy/heap/counts.h"

#include "memspy/heap/object_search.h"
#include "memspy/heap/referents.h"

/*
 * Pointers are followed through this many C blocks: a table, and the records in it. Memory that is
 * further away could belong to anything.
 */
#define ANNEX_DEPTH_MAX 2
/* A C block of at least this many bytes is added to the size of the object that points at it. */
#define BUFFER_SIZE_MIN 4096
#define SEVERAL_OWNERS UINT64_MAX

struct counting {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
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
    struct ms_object_table *table = counting->table;
    struct ms_allocation block = ms_allocation_at(&table->allocations, address);
    if (!block.start || counting->depth == ANNEX_DEPTH_MAX)
        return;
    bool is_new = ms_allocation_take(&table->allocations, block);
    if (block.size >= BUFFER_SIZE_MIN && !counting->depth)
        note_buffer(counting, block, is_new);
    if (!is_new || ms_object_table_is_dead(table, block))
        return;

    struct ms_annex annex = {.owner = counting->owner,
                             .range = {block.start, block.start + block.size}};
    uint64_t found = counting->found;
    counting->depth++;
    ms_words_visit(table->copy, annex.range, step, &counting->ref_visitor);
    counting->depth--;
    if (counting->found > found) {
        ms_vec_push(&table->annexes, annex);
        table->marks[counting->owner] |= MS_MARK_ANNEXES;
    }
}

static void count_reference(struct ms_ref_visitor *ref_visitor, uint64_t address,
                            const struct ms_step *step)
{
    struct counting *counting = (struct counting *)ref_visitor;
    struct ms_object_table *table = counting->table;
    bool is_guess = step->kind == MS_STEP_GUESSED;
    uint32_t object = ms_object_at(table, address);
    if (object == MS_NO_OBJECT)
        object = ms_object_table_adopt(table, address, !is_guess);
    if (object == MS_NO_OBJECT) {
        if (is_guess)
            follow_block(counting, address, step);
        return;
    }
    counting->found++;
    /* C code often keeps a pointer back to its object, without a reference. */
    if (is_guess && object == counting->owner)
        return;
    table->unexplained[object] -= table->unexplained[object] > INT32_MIN;
    if (is_guess)
        table->guesses[object] += table->guesses[object] < UINT8_MAX;
}

/*
 * Marks as settled the objects whose counts are explained without guesses. Strs are exempt: the
 * table of interned strs does not count its references, so they seem to have too many.
 */
static void dismiss_needless_guesses(struct ms_object_table *table)
{
    for (uint32_t object = 0; object < table->count; object++) {
        uint8_t guesses = table->guesses[object];
        if (guesses && guesses < UINT8_MAX && table->unexplained[object] + guesses <= 0 &&
            !(table->marks[object] & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED)) &&
            ms_type_of(table, object)->shape != MS_SHAPE_STR)
            table->marks[object] |= MS_MARK_SETTLED;
    }
}

void ms_counts_explain(struct ms_object_table *table)
{
    struct counting counting = {.ref_visitor = {.meet = count_reference}, .table = table};
    for (; counting.owner < table->count; counting.owner++)
        ms_referents_visit(table, counting.owner, &counting.ref_visitor);
    table->references = counting.found;
    dismiss_needless_guesses(table);

    ms_map_each(entry, &counting.buffer_owners) {
        uint64_t size = ms_allocation_at(&table->allocations, entry->key).size;
        if (entry->number == SEVERAL_OWNERS)
            continue;
        ms_size_add(table, (uint32_t)entry->number, size);
        table->c_buffers.count++;
        table->c_buffers.bytes += size;
    }
    ms_map_free(&counting.buffer_owners);
}
