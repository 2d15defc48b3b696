#include "memspy/heap/counts.h"

#include "memspy/heap/object_search.h"
#include "memspy/heap/referents.h"
#include "memspy/heap/storage.h"

/* The words of an object that are searched for a pointer to its C struct. */
#define OWN_WORDS_MAX 32
/* In bytes: how far into its C struct that may point. */
#define OWN_OFFSET_MAX 64

struct counting {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    uint32_t owner;
    uint64_t block;
    uint64_t found;
};

static void note_pointer(struct counting *counting, uint64_t address)
{
    struct ms_object_table *table = counting->table;
    if (ms_copy_has(table->copy, address) || ms_allocation_at(&table->allocations, address).start)
        table->marks[counting->owner] |= MS_MARK_POINTS_AT_BLOCK;
    ms_object_table_note_pointer(table, address);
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
            note_pointer(counting, address);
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
 * Marks the objects that have more guesses than their counts allow. Strs are exempt: the table of
 * interned strs does not count its references, so they seem to have too many.
 */
static void judge_guesses(struct ms_object_table *table)
{
    for (uint32_t object = 0; object < table->count; object++) {
        uint8_t guesses = table->guesses[object];
        if (guesses && guesses < UINT8_MAX && table->unexplained[object] < 0 &&
            !(table->marks[object] & (MS_MARK_IMMORTAL | MS_MARK_DEFERRED)) &&
            ms_type_of(table, object)->shape != MS_SHAPE_STR)
            table->marks[object] |= table->unexplained[object] + guesses <= 0
                                        ? MS_MARK_SETTLED
                                        : MS_MARK_CONTESTED_FIELDS;
    }
}

void ms_counts_explain(struct ms_object_table *table)
{
    struct counting counting = {.ref_visitor = {.meet = count_reference}, .table = table};
    for (; counting.owner < table->count; counting.owner++)
        ms_referents_visit(table, counting.owner, &counting.ref_visitor);
    table->references = counting.found;
    judge_guesses(table);
    ms_space_free(table->guesses);
}

static bool points_at(const struct ms_object_table *table, uint32_t object, uint64_t block)
{
    if (!(table->marks[object] & MS_MARK_POINTS_AT_BLOCK))
        return false;
    const struct ms_heap_type *type = ms_type_of(table, object);
    uint32_t end = MS_MIN(type->fields_end, OWN_WORDS_MAX * sizeof(uint64_t));
    for (uint32_t offset = type->fields_start; offset < end; offset += sizeof(uint64_t)) {
        if (ms_copy_word(table->copy, table->addresses[object] + offset) - block <= OWN_OFFSET_MAX)
            return true;
    }
    return false;
}

static void count_word(struct ms_ref_visitor *ref_visitor, uint64_t address,
                       const struct ms_step *step)
{
    struct counting *counting = (struct counting *)ref_visitor;
    struct ms_object_table *table = counting->table;
    uint32_t object = ms_live_object_at(table, ms_without_tag(address));
    (void)step;
    if (object == MS_NO_OBJECT)
        return ms_object_table_note_pointer(table, address);
    uint16_t *marks = &table->marks[object];
    if (*marks & MS_MARK_IMMORTAL)
        return;
    bool is_back = points_at(table, object, counting->block);
    if (*marks & MS_MARK_DEFERRED)
        *marks |= MS_MARK_IN_BLOCK | MS_MARK_CONTESTED_BLOCKS;
    else if (table->unexplained[object] > 0 && is_back)
        *marks |= MS_MARK_IN_BLOCK | MS_MARK_POINTED_BACK_AT;
    else if (table->unexplained[object] > 0)
        *marks |= MS_MARK_IN_BLOCK;
    else if (!is_back)
        *marks |= MS_MARK_POINTED_AT | (*marks & MS_MARK_IN_BLOCK ? MS_MARK_CONTESTED_BLOCKS : 0);
    table->unexplained[object] -= !is_back && table->unexplained[object] > 0;
}

void ms_counts_explain_by_blocks(struct ms_object_table *table)
{
    struct counting counting = {.ref_visitor = {.meet = count_word}, .table = table};
    struct ms_allocation_cursor cursor = {0};
    for (struct ms_allocation block; ms_allocations_next(&table->allocations, &cursor, &block);) {
        counting.block = block.start;
        if (ms_object_table_is_spare(table, block))
            ms_storage_take_block(table, block);
        else
            ms_words_visit(table->copy, (struct ms_range){block.start, block.start + block.size},
                           &(struct ms_step){.kind = MS_STEP_IN_BLOCK}, &counting.ref_visitor);
    }
}
