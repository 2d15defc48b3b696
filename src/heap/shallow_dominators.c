#include "memspy/heap/shallow_dominators.h"

/* Steps for each node and edge, after which Lengauer-Tarjan would have been faster. */
#define STEPS_MAX 12
/* Entries in the direct-mapped cache of the last edge into a node. */
#define RECENT_EDGES 256
/* In steps: an edge with no longer a walk does not take the entry of another target. */
#define SHORT_WALK 8

struct edge {
    uint32_t source;
    uint32_t target;
};

struct tree {
    const struct ms_graph *graph;
    uint32_t *parents;   /* each is lower than its node */
    uint64_t *is_at_top; /* tells a parent of 0 from none yet */
    int64_t steps_left;
    struct edge recent[RECENT_EDGES];
};

/*
 * Returns the nearest common ancestor of @edge's source and its target's parent. That parent is
 * above the source of the last edge to the same target, so the walk can end there. Otherwise each
 * link of a long list would walk all the way up for the edge to its class.
 */
static uint32_t common_ancestor(struct tree *tree, struct edge edge)
{
    struct edge *recent = &tree->recent[edge.target % RECENT_EDGES];
    uint32_t below = recent->target == edge.target ? recent->source : 0;
    uint32_t one = edge.source;
    uint32_t other = tree->parents[edge.target];
    int64_t steps = 0;
    for (; one != other && one != below && one && other; steps++) {
        if (one > other)
            one = tree->parents[one];
        else
            other = tree->parents[other];
    }
    if (below || steps > SHORT_WALK)
        *recent = edge;
    tree->steps_left -= steps;
    return one ? other : 0;
}

/*
 * Makes the source of the first edge to each node its parent, and for every other edge moves the
 * target up to the common ancestor. If none moves, the tree is that of the dominators. Returns
 * whether any did, or uses up the steps if the nodes are not in an order of discovery.
 */
static bool lift_targets(struct tree *tree)
{
    const struct ms_graph *graph = tree->graph;
    uint32_t *parents = tree->parents;
    bool has_moved = false;
    memset(tree->recent, 0, sizeof(tree->recent));
    tree->steps_left -= graph->first_edges[graph->count];
    for (uint32_t node = 1; node < graph->count; node++) {
        uint32_t end = graph->first_edges[node + 1];
        if (!parents[node] && !ms_bit(tree->is_at_top, node))
            tree->steps_left = -1;
        for (uint32_t edge = graph->first_edges[node]; edge < end; edge++) {
            uint32_t target = graph->edges[edge];
            uint32_t parent = parents[target];
            if (!parent && !ms_bit(tree->is_at_top, target))
                parents[target] = node;
            if (!parent || parent == node)
                continue;
            if (tree->steps_left < 0)
                return true;
            parents[target] = common_ancestor(tree, (struct edge){node, target});
            has_moved |= parents[target] != parent;
            if (!parents[target])
                ms_bit_set(tree->is_at_top, target);
        }
        if (tree->steps_left < 0)
            return true;
    }
    return has_moved;
}

uint32_t *ms_shallow_dominators_find(const struct ms_graph *graph, const struct ms_space *space)
{
    struct tree tree = {.graph = graph,
                        .parents = ms_space_new(space, uint32_t, graph->count),
                        .is_at_top = ms_bits_new(space, graph->count),
                        .steps_left =
                            STEPS_MAX * ((int64_t)graph->count + graph->first_edges[graph->count])};
    memcpy(tree.is_at_top, graph->is_shared, (graph->count / 64 + 1) * sizeof(uint64_t));
    ms_vec_each(start, &graph->starts)
        ms_bit_set(tree.is_at_top, *start);
    bool has_moved = true;
    while (has_moved && tree.steps_left >= 0)
        has_moved = lift_targets(&tree);
    ms_space_release(tree.is_at_top);
    if (has_moved)
        ms_space_free(tree.parents);
    return tree.parents;
}
