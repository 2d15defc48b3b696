#include "memspy/analysis/ranking.h"

#include "memspy/base/alloc.h"

static int by_own(const void *left, const void *right)
{
    const struct ms_rank *a = left;
    const struct ms_rank *b = right;
    int order = MS_COMPARE(b->weights.own, a->weights.own)
                    ?: MS_COMPARE(b->weights.total, a->weights.total);
    return order ?: MS_COMPARE(a->id, b->id);
}

static int by_total(const void *left, const void *right)
{
    const struct ms_rank *a = left;
    const struct ms_rank *b = right;
    return MS_COMPARE(b->weights.total, a->weights.total) ?: by_own(left, right);
}

#define NO_RANK UINT32_MAX

/* Returns the row that the call at @index counts for, or NO_RANK. */
static uint32_t rank_of(const struct ms_call_tree *tree, uint32_t index, enum ms_relation relation,
                        uint32_t focus)
{
    struct ms_stack_node node = tree->stacks.nodes.items[index];
    uint32_t caller = node.caller ? tree->stacks.nodes.items[node.caller].frame : NO_RANK;
    if (relation == MS_CALLERS)
        return node.frame == focus ? caller : NO_RANK;
    return relation == MS_EVERYTHING || caller == focus ? node.frame : NO_RANK;
}

static void add_weights(struct ms_weights *sum, struct ms_weights more, bool recurs)
{
    sum->own += more.own;
    sum->total += recurs ? 0 : more.total;
}

static void sum_frames(struct ms_rank_query query, struct ms_rank *ranks)
{
    const struct ms_profile *profile = query.profile;
    ms_autofree uint32_t *groups = ms_group_frames(profile, query.grouping);
    ms_autofree uint32_t *open_calls = ms_alloc(profile->frames.count * sizeof(*open_calls));
    struct ms_call_tree tree = ms_call_tree_build((struct ms_call_query){
        .profile = profile, .tallies = query.tallies, .base = query.base, .groups = groups});
    for (struct ms_call_walk walk = {0}; ms_call_walk_next(&tree, &walk);) {
        const struct ms_call *call = &tree.calls.items[walk.call];
        uint32_t id = rank_of(&tree, walk.call, query.relation, groups[query.focus]);
        if (id == NO_RANK)
            continue;
        if (walk.leaving) {
            open_calls[id]--;
            continue;
        }
        add_weights(&ranks[id].weights, call->weights, open_calls[id]);
        add_weights(&ranks[id].base, call->base, open_calls[id]);
        open_calls[id]++;
    }
    ms_call_tree_free(&tree);
}

static void sum_threads(struct ms_rank_query query, struct ms_rank *ranks)
{
    ms_vec_each(tally, query.tallies) {
        if (tally->thread == MS_ANY_THREAD)
            continue;
        uint32_t id = query.grouping == MS_BY_THREAD
                          ? tally->thread
                          : query.profile->threads.items[tally->thread].process;
        add_weights(&ranks[id].weights,
                    (struct ms_weights){.own = tally->weight, .total = tally->weight}, false);
    }
}

void ms_rank(struct ms_rank_query query, ms_ranking *ret)
{
    const struct ms_profile *profile = query.profile;
    bool of_frames = query.grouping == MS_BY_FUNCTION || query.grouping == MS_BY_LINE;
    size_t count = of_frames                        ? profile->frames.count
                   : query.grouping == MS_BY_THREAD ? profile->threads.count
                                                    : profile->processes.count;
    ms_autofree struct ms_rank *ranks = ms_alloc(count * sizeof(*ranks));
    if (of_frames)
        sum_frames(query, ranks);
    else
        sum_threads(query, ranks);

    ret->count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (ranks[i].weights.total || ranks[i].base.total)
            ms_vec_push(ret, (struct ms_rank){i, ranks[i].weights, ranks[i].base});
    }
    ms_vec_sort(ret, query.order == MS_ORDER_OWN ? by_own : by_total);
}
