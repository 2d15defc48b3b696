#include "memspy/heap/annexes.h"

/*
 * Pointers are followed through this many blocks: a table, and the records in it. Memory that is
 * further away could belong to anything.
 */
#define DEPTH_MAX 2

struct search {
    struct ms_ref_visitor ref_visitor;
    struct ms_native_owners *owners;
    uint64_t *is_seen;     /* by block */
    uint64_t *is_in_annex; /* by object */
    uint32_t object;
    unsigned depth;
    uint64_t found;
};

static void follow(struct ms_ref_visitor *ref_visitor, uint64_t address, const struct ms_step *step)
{
    struct search *search = (struct search *)ref_visitor;
    struct ms_native_owners *owners = search->owners;
    struct ms_object_table *table = owners->reach->table;
    if (step->kind > MS_STEP_IN_BLOCK)
        return;
    uint32_t block = ms_native_block_at(&owners->blocks, address);
    if (block == MS_NO_BLOCK) {
        uint32_t object = search->depth ? ms_referent_at(table, address, step) : MS_NO_OBJECT;
        if (object != MS_NO_OBJECT) {
            ms_bit_set(search->is_in_annex, object);
            search->found++;
        }
        return;
    }
    if (search->depth == DEPTH_MAX || owners->nodes[block] || ms_bit(search->is_seen, block) ||
        !ms_native_block_starts_at(&owners->blocks, block, address))
        return;
    struct ms_annex annex = {.owner = search->object, .range = owners->blocks.ranges[block]};
    uint64_t found = search->found;
    ms_bit_set(search->is_seen, block);
    search->depth++;
    ms_words_visit(table->copy, annex.range, &(struct ms_step){.kind = MS_STEP_IN_BLOCK},
                   ref_visitor);
    search->depth--;
    if (search->found > found)
        ms_vec_push(&table->annexes, annex);
}

void ms_annexes_find(struct ms_native_owners *owners, struct ms_tier *tier, const char *name)
{
    struct ms_object_table *table = owners->reach->table;
    struct search search = {.ref_visitor = {.meet = follow},
                            .owners = owners,
                            .is_seen = ms_bits_new(&table->input->space, owners->blocks.count),
                            .is_in_annex = ms_bits_new(&table->input->space, table->count)};
    ms_unreached_each(object, owners->reach) {
        size_t before = table->annexes.count;
        search.object = object;
        if (table->marks[object] & MS_MARK_POINTS_AT_BLOCK)
            ms_referents_visit(table, search.object, &search.ref_visitor);
        if (table->annexes.count > before)
            table->marks[search.object] |= MS_MARK_ANNEXES;
    }
    ms_unreached_each(object, owners->reach) {
        if (table->marks[object] & MS_MARK_IN_BLOCK && !ms_bit(search.is_in_annex, object))
            ms_tier_add(tier, name, "root", object, NULL);
    }
    ms_space_release(search.is_seen);
    ms_space_release(search.is_in_annex);
}
