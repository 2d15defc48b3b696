#include "memspy/heap/retention.h"

/* Limits on the retainer tree. Past them, an object counts towards its parent retainer. */
#define DEPTH_MAX 96
#define RETAINERS_MAX 1000000
/* A retainer is kept if it retains at least 1/KEPT_SHARE of the heap, and KEPT_BYTES_MIN. */
#define KEPT_SHARE 50000
#define KEPT_BYTES_MIN 2048
/* Each type's chains with the most objects, and those with the most bytes, are kept too. */
#define CHAINS_PER_TYPE 12
/* In nodes: far enough ahead for a load from memory to end before its node is summed. */
#define PREFETCH_DISTANCE 32

/* Where the objects of a chain go if their dominator is in @parent. */
struct placement {
    uint32_t parent;
    uint32_t retainer; /* 0 if there is none yet */
};

struct tree {
    const struct ms_chain_link *links;
    MS_VEC(struct ms_retainer) retainers;
    /* Most chains have one placement, so only the further ones are hashed. */
    struct placement *first_placements; /* by chain */
    struct ms_map by_key;
    size_t placements;
};

/* Adds a retainer under @parent. A folded chain reuses the ancestor that has the same chain. */
static uint32_t add_retainer(struct tree *tree, uint32_t parent, uint32_t chain)
{
    unsigned depth = 0;
    for (uint32_t at = parent; at; at = tree->retainers.items[at].parent, depth++) {
        if (tree->retainers.items[at].chain == chain)
            return at;
    }
    if (depth >= DEPTH_MAX)
        return parent;
    ms_vec_push(&tree->retainers, (struct ms_retainer){parent, chain});
    return (uint32_t)tree->retainers.count - 1;
}

static uint32_t retainer_for(struct tree *tree, uint32_t parent, uint32_t chain)
{
    while (tree->links[chain].chain.is_inner_part)
        chain = tree->links[chain].chain.parent;
    struct placement *first = &tree->first_placements[chain];
    if (first->retainer && first->parent == parent)
        return first->retainer;
    uint64_t key = (uint64_t)parent << 32 | chain;
    const struct ms_map_entry *known = first->retainer ? ms_map_find(&tree->by_key, key) : NULL;
    if (known || (parent && tree->placements >= RETAINERS_MAX))
        return known ? (uint32_t)known->number : parent;
    uint32_t retainer = add_retainer(tree, parent, chain);
    tree->placements++;
    if (first->retainer)
        ms_map_put(&tree->by_key, key)->number = retainer;
    else
        *first = (struct placement){parent, retainer};
    return retainer;
}

/*
 * Builds the tree, and overwrites each entry of @dominators with that node's retainer. One pass is
 * enough, since a dominator is nearer to the root and so has a lower number.
 */
static void grow_tree(struct tree *tree, const struct ms_reach *reach, uint32_t *dominators)
{
    ms_vec_push(&tree->retainers, (struct ms_retainer){.count = 1});
    for (uint32_t node = 1; node < reach->graph.count; node++) {
        uint32_t chain = reach->node_chains[node];
        uint32_t object = reach->objects[node];
        uint32_t ahead = reach->objects[MS_MIN(node + PREFETCH_DISTANCE, reach->graph.count - 1)];
        if (ahead != MS_NO_OBJECT)
            ms_prefetch(&reach->table->sizes[ahead]);
        uint32_t chain_ahead =
            reach->node_chains[MS_MIN(node + PREFETCH_DISTANCE, reach->graph.count - 1)];
        ms_prefetch(&tree->links[chain_ahead].chain.is_inner_part);
        ms_prefetch(&tree->first_placements[chain_ahead]);
        dominators[node] = retainer_for(tree, dominators[dominators[node]], chain);
        struct ms_retainer *retainer = &tree->retainers.items[dominators[node]];
        if (object == MS_NO_OBJECT) {
            retainer->count = 1;
            continue;
        }
        retainer->count += retainer->chain == chain;
        retainer->bytes += ms_size_of(reach->table, object);
    }
    ms_map_each(entry, &reach->native) {
        tree->retainers.items[dominators[entry->key]].bytes += entry->number;
        tree->retainers.items[dominators[entry->key]].native += entry->number;
    }
    ms_map_each(entry, &reach->estimated)
        tree->retainers.items[dominators[entry->key]].estimated += entry->number;
    for (size_t i = tree->retainers.count; i-- > 1;) {
        const struct ms_retainer *retainer = &tree->retainers.items[i];
        struct ms_retainer *parent = &tree->retainers.items[retainer->parent];
        parent->bytes += retainer->bytes;
        parent->native += retainer->native;
        parent->estimated += retainer->estimated;
    }
}

struct ranked_chain {
    uint64_t weight;
    uint32_t depth;
    uint32_t number;
};

struct ranking {
    struct ranked_chain best[CHAINS_PER_TYPE]; /* heaviest first, then shortest */
};

static void rank_chain(struct ranking *ranking, struct ranked_chain chain)
{
    for (size_t at = CHAINS_PER_TYPE; at-- > 0;) {
        struct ranked_chain other = ranking->best[at];
        if (other.number &&
            (MS_COMPARE(chain.weight, other.weight) ?: MS_COMPARE(other.depth, chain.depth)) <= 0)
            return;
        if (at + 1 < CHAINS_PER_TYPE)
            ranking->best[at + 1] = other;
        ranking->best[at] = chain;
    }
}

static void want_chains_of_types(const struct ms_chains *chains, bool by_bytes, uint32_t *wanted)
{
    struct ms_map by_type = {0};
    for (uint32_t i = 1; i < chains->links.count; i++) {
        const struct ms_chain_link *link = &chains->links.items[i];
        if (!link->chain.count || (by_bytes && link->chain.bytes < KEPT_BYTES_MIN))
            continue;
        struct ms_map_entry *entry = ms_map_put(&by_type, (uintptr_t)link->chain.type);
        entry->pointer = entry->pointer ?: ms_alloc(sizeof(struct ranking));
        rank_chain(entry->pointer,
                   (struct ranked_chain){by_bytes ? link->chain.bytes : link->chain.count,
                                         link->depth, i});
    }
    ms_map_each(entry, &by_type) {
        ms_autofree struct ranking *ranking = entry->pointer;
        for (size_t i = 0; i < CHAINS_PER_TYPE; i++)
            wanted[ranking->best[i].number] = 1;
    }
    ms_map_free(&by_type);
}

/*
 * Copies the chains that are nonzero in @numbers, and their ancestors, to @snapshot. Sets @numbers
 * to their new indexes.
 */
static void keep_chains(const struct ms_chains *chains, uint32_t *numbers,
                        struct ms_heap_snapshot *snapshot)
{
    for (size_t i = chains->links.count; i-- > 1;) {
        if (numbers[i])
            numbers[chains->links.items[i].chain.parent] = 1;
    }
    for (size_t i = 0; i < chains->links.count; i++) {
        struct ms_chain chain = chains->links.items[i].chain;
        if (i && !numbers[i])
            continue;
        numbers[i] = (uint32_t)snapshot->chains.count;
        chain.parent = numbers[chain.parent];
        chain.step = ms_heap_snapshot_text(snapshot, chain.step);
        chain.type = ms_heap_snapshot_text(snapshot, chain.type);
        ms_vec_push(&snapshot->chains, chain);
    }
}

static void keep_large(const struct tree *tree, const struct ms_chains *chains,
                       struct ms_heap_snapshot *snapshot)
{
    ms_autofree uint32_t *chain_numbers = ms_alloc(chains->links.count * sizeof(uint32_t));
    ms_autofree uint32_t *numbers = ms_alloc(tree->retainers.count * sizeof(uint32_t));
    uint64_t least = MS_MAX(tree->retainers.items[0].bytes / KEPT_SHARE, KEPT_BYTES_MIN);
    for (size_t i = 0; i < tree->retainers.count; i++) {
        struct ms_retainer retainer = tree->retainers.items[i];
        if (i && retainer.bytes < least)
            continue;
        numbers[i] = (uint32_t)snapshot->retainers.count;
        retainer.parent = numbers[retainer.parent];
        chain_numbers[retainer.chain] = 1;
        ms_vec_push(&snapshot->retainers, retainer);
    }
    want_chains_of_types(chains, false, chain_numbers);
    want_chains_of_types(chains, true, chain_numbers);
    keep_chains(chains, chain_numbers, snapshot);
    ms_vec_each(retainer, &snapshot->retainers)
        retainer->chain = chain_numbers[retainer->chain];
    size_t kept = 0;
    ms_vec_each(container, &snapshot->containers) {
        container->chain = chain_numbers[container->chain];
        if (container->chain)
            snapshot->containers.items[kept++] = *container;
    }
    snapshot->containers.count = kept;
}

void ms_retention_sum(struct ms_reach *reach, const struct ms_space *space,
                      struct ms_heap_snapshot *snapshot)
{
    ms_reach_finish(reach);
    /* A heap in which nothing was found still has the empty chain. */
    ms_chains_root(&reach->chains, "", "root");
    uint32_t *dominators = ms_dominators_find(&reach->graph, space);
    ms_autofree struct placement *placements =
        ms_alloc(reach->chains.links.count * sizeof(*placements));
    struct tree tree = {.links = reach->chains.links.items, .first_placements = placements};
    grow_tree(&tree, reach, dominators);
    ms_space_release(dominators);
    keep_large(&tree, &reach->chains, snapshot);
    ms_vec_free(&tree.retainers);
    ms_map_free(&tree.by_key);
}
