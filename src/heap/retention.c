#include "memspy/heap/retention.h"

#define DEPTH_MAX 96
#define HOLDINGS_MAX 1000000
/* A holding is kept if it has one part in this many of all. */
#define KEPT_SHARE 50000
#define KEPT_BYTES_MIN 2048
#define CHAINS_PER_TYPE 12

struct tree {
    const struct ms_chain_link *links;
    MS_VEC(struct ms_holding) holdings;
    struct ms_map by_key;
};

/* A chain that is folded leads back to one of the holdings above. */
static uint32_t add_holding(struct tree *tree, uint32_t parent, uint32_t chain)
{
    unsigned depth = 0;
    for (uint32_t at = parent; at; at = tree->holdings.items[at].parent, depth++) {
        if (tree->holdings.items[at].chain == chain)
            return at;
    }
    if (depth >= DEPTH_MAX)
        return parent;
    ms_vec_push(&tree->holdings, (struct ms_holding){parent, chain});
    return (uint32_t)tree->holdings.count - 1;
}

static uint32_t holding_for(struct tree *tree, uint32_t parent, uint32_t chain)
{
    while (tree->links[chain].chain.is_inner_part)
        chain = tree->links[chain].chain.parent;
    uint64_t key = (uint64_t)parent << 32 | chain;
    const struct ms_map_entry *known = ms_map_find(&tree->by_key, key);
    if (known || (parent && tree->by_key.count >= HOLDINGS_MAX))
        return known ? (uint32_t)known->number : parent;
    uint32_t holding = add_holding(tree, parent, chain);
    ms_map_put(&tree->by_key, key)->number = holding;
    return holding;
}

/* A dominator is nearer to its root, and so has the lower node. Each gives way to its holding. */
static void grow_tree(struct tree *tree, const struct ms_reach *reach, uint32_t *dominators)
{
    ms_vec_push(&tree->holdings, (struct ms_holding){.count = 1});
    for (uint32_t node = 1; node < reach->graph.count; node++) {
        uint32_t chain = reach->node_chains[node];
        uint32_t object = reach->objects[node];
        dominators[node] = holding_for(tree, dominators[dominators[node]], chain);
        struct ms_holding *holding = &tree->holdings.items[dominators[node]];
        if (object == MS_NO_OBJECT) {
            holding->count = 1;
            continue;
        }
        holding->count += holding->chain == chain;
        holding->bytes += ms_size_of(reach->population, object);
    }
    for (size_t i = tree->holdings.count; i-- > 1;)
        tree->holdings.items[tree->holdings.items[i].parent].bytes += tree->holdings.items[i].bytes;
}

struct ranked_chain {
    const char *type;
    uint64_t count;
    uint32_t depth;
    uint32_t number;
};

static int by_type_then_count(const void *left, const void *right)
{
    const struct ranked_chain *a = left;
    const struct ranked_chain *b = right;
    return MS_COMPARE((uintptr_t)a->type, (uintptr_t)b->type)
               ?: MS_COMPARE(b->count, a->count) ?: MS_COMPARE(a->depth, b->depth)
               ?: MS_COMPARE(a->number, b->number);
}

static void want_chains_of_types(const struct ms_chains *chains, uint32_t *wanted)
{
    MS_VEC(struct ranked_chain) ranked = {0};
    for (uint32_t i = 1; i < chains->links.count; i++) {
        const struct ms_chain_link *link = &chains->links.items[i];
        ms_vec_push(&ranked,
                    (struct ranked_chain){link->chain.type, link->chain.count, link->depth, i});
    }
    ms_vec_sort(&ranked, by_type_then_count);
    for (size_t i = 0; i < ranked.count; i++) {
        const struct ranked_chain *chain = &ranked.items[i];
        wanted[chain->number] |=
            chain->count && (i < CHAINS_PER_TYPE || chain[-CHAINS_PER_TYPE].type != chain->type);
    }
    ms_vec_free(&ranked);
}

/* @numbers says which are wanted, and is given their places in the census. */
static void keep_chains(const struct ms_chains *chains, uint32_t *numbers, struct ms_census *census)
{
    for (size_t i = chains->links.count; i-- > 1;)
        numbers[chains->links.items[i].chain.parent] |= numbers[i];
    for (size_t i = 0; i < chains->links.count; i++) {
        struct ms_chain chain = chains->links.items[i].chain;
        if (i && !numbers[i])
            continue;
        numbers[i] = (uint32_t)census->chains.count;
        chain.parent = numbers[chain.parent];
        chain.step = ms_census_text(census, chain.step);
        chain.type = ms_census_text(census, chain.type);
        ms_vec_push(&census->chains, chain);
    }
}

static void keep_large(const struct tree *tree, const struct ms_chains *chains,
                       struct ms_census *census)
{
    ms_autofree uint32_t *chain_numbers = ms_alloc(chains->links.count * sizeof(uint32_t));
    ms_autofree uint32_t *numbers = ms_alloc(tree->holdings.count * sizeof(uint32_t));
    uint64_t least = MS_MAX(tree->holdings.items[0].bytes / KEPT_SHARE, KEPT_BYTES_MIN);
    for (size_t i = 0; i < tree->holdings.count; i++) {
        struct ms_holding holding = tree->holdings.items[i];
        if (i && holding.bytes < least)
            continue;
        numbers[i] = (uint32_t)census->holdings.count;
        holding.parent = numbers[holding.parent];
        chain_numbers[holding.chain] = 1;
        ms_vec_push(&census->holdings, holding);
    }
    want_chains_of_types(chains, chain_numbers);
    keep_chains(chains, chain_numbers, census);
    ms_vec_each(holding, &census->holdings)
        holding->chain = chain_numbers[holding->chain];
}

void ms_retention_sum(struct ms_reach *reach, const struct ms_space *space,
                      struct ms_census *census)
{
    ms_space_free(reach->nodes);
    /* A heap in which nothing was found still has the empty chain. */
    ms_chains_root(&reach->chains, "", "root");
    uint32_t *dominators = ms_dominators_find(&reach->graph, space);
    struct tree tree = {reach->chains.links.items};
    grow_tree(&tree, reach, dominators);
    ms_space_give_back(dominators);
    keep_large(&tree, &reach->chains, census);
    ms_vec_free(&tree.holdings);
    ms_map_free(&tree.by_key);
}
