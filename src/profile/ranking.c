#include "memspy/profile/ranking.h"

#include "memspy/base/alloc.h"

static int by_own(const void *left, const void *right)
{
    const struct ms_rank *a = left;
    const struct ms_rank *b = right;
    return MS_COMPARE(b->own, a->own) ?: MS_COMPARE(b->total, a->total) ?: MS_COMPARE(a->id, b->id);
}

static int by_total(const void *left, const void *right)
{
    const struct ms_rank *a = left;
    const struct ms_rank *b = right;
    return MS_COMPARE(b->total, a->total) ?: by_own(left, right);
}

/* For each frame, the first frame of its group. The caller frees the result. */
static uint32_t *group_frames(const struct ms_profile *profile, enum ms_grouping grouping)
{
    uint32_t *leaders = ms_alloc(profile->frames.count * sizeof(*leaders));
    struct ms_map by_key = {0};
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        /* The lines of one native function can come from several files. */
        const struct ms_frame *frame = &profile->frames.items[i];
        uint64_t key =
            ms_hash_pair((uintptr_t)frame->function, (uintptr_t)(frame->module ?: frame->file));
        if (grouping == MS_BY_LINE)
            key = ms_hash_pair(ms_hash_pair(key, (uintptr_t)frame->file), (uint64_t)frame->line);
        struct ms_map_entry *entry = ms_map_put(&by_key, key);
        entry->number = entry->number ?: i + 1;
        leaders[i] = (uint32_t)entry->number - 1;
    }
    ms_map_free(&by_key);
    return leaders;
}

static void sum_frames(const struct ms_profile *profile, enum ms_grouping grouping,
                       struct ms_rank *ranks)
{
    ms_autofree uint32_t *leaders = group_frames(profile, grouping);
    ms_autofree size_t *counted_in = ms_alloc(profile->frames.count * sizeof(*counted_in));
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    for (size_t i = 0; i < profile->tallies.count; i++) {
        const struct ms_tally *tally = &profile->tallies.items[i];
        ranks[leaders[nodes[tally->stack].frame]].own += tally->weight;
        for (uint32_t at = tally->stack; at != MS_EMPTY_STACK; at = nodes[at].caller) {
            uint32_t leader = leaders[nodes[at].frame];
            ranks[leader].total += counted_in[leader] == i + 1 ? 0 : tally->weight;
            counted_in[leader] = i + 1;
        }
    }
}

static void sum_threads(const struct ms_profile *profile, struct ms_rank *ranks)
{
    ms_vec_each(tally, &profile->tallies) {
        if (tally->thread != MS_ANY_THREAD)
            ranks[tally->thread].own = ranks[tally->thread].total += tally->weight;
    }
}

void ms_profile_rank(const struct ms_profile *profile, enum ms_grouping grouping,
                     enum ms_order order, ms_ranking *ret)
{
    size_t count = grouping == MS_BY_THREAD ? profile->threads.count : profile->frames.count;
    ms_autofree struct ms_rank *ranks = ms_alloc(count * sizeof(*ranks));
    if (grouping == MS_BY_THREAD)
        sum_threads(profile, ranks);
    else
        sum_frames(profile, grouping, ranks);

    ret->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (ranks[i].total)
            ms_vec_push(ret, (struct ms_rank){i, ranks[i].own, ranks[i].total});
    }
    ms_vec_sort(ret, order == MS_ORDER_OWN ? by_own : by_total);
}
