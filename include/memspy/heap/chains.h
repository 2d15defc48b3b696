/*
 * Builds the paths of references from roots to objects, as reach.c traverses the heap. Paths with
 * the same steps and types are merged into one chain.
 */
#pragma once

#include "memspy/heap/path_names.h"
#include "memspy/heap/referents.h"

struct ms_chain_link {
    struct ms_chain chain;
    uint32_t depth;
    uint32_t last_branch; /* 1 + an index in @branches, or 0 */
    uint32_t branch_count;
    uint32_t branch_bits; /* a bit for a hash of each branch, so that a new one needs no search */
    const struct ms_heap_type *type; /* NULL for a root */
    struct ms_link_meaning meaning;
};

/* The chain that one step from another leads to. */
struct ms_chain_branch {
    const char *step;
    const char *type;
    uint32_t chain;
    uint32_t previous; /* of the same parent, like @last_branch */
    bool is_guessed;
};

/* Entries in the direct-mapped cache in front of @texts. */
#define MS_RECENT_TEXTS 512

/* All chains so far. To initialize it, zero it and set @table. */
struct ms_chains {
    struct ms_object_table *table;
    bool shows_keys;
    MS_VEC(struct ms_chain_link) links;
    MS_VEC(uint32_t) roots; /* by chain: the first on its path. Apart, since many are compared */
    /*
     * A chain's branches are in a list while they are few, and then in @by_key. Most chains
     * have few, and a large hash table misses the cache at each use.
     */
    MS_VEC(struct ms_chain_branch) branches;
    struct ms_map by_key;
    struct ms_map texts; /* the text of each step, by a hash of the step */
    struct {
        uint64_t key;
        uint64_t number_and_kind;
        const char *text;
    } recent_texts[MS_RECENT_TEXTS];
};

/* Returns the chain that consists of the root @name alone, adding it if it is new. */
uint32_t ms_chains_root(struct ms_chains *chains, const char *name, const char *type);
/*
 * Counts @object at the end of @parent and @step, and returns that chain. @task is the label of an
 * object that is a task, or NULL.
 */
uint32_t ms_chains_extend(struct ms_chains *chains, uint32_t parent, const struct ms_step *step,
                          uint32_t object, const char *task);
void ms_chains_free(struct ms_chains *chains);

/* These two start to load what ms_chains_extend reads of @parent. The second needs the first. */
static inline void ms_chains_prefetch_link(const struct ms_chains *chains, uint32_t parent)
{
    ms_prefetch(&chains->links.items[parent].chain.is_guessed);
    ms_prefetch(&chains->links.items[parent].meaning.is_namespace);
}

static inline void ms_chains_prefetch_branch(const struct ms_chains *chains, uint32_t parent)
{
    uint32_t last = chains->links.items[parent].last_branch;
    if (last)
        ms_prefetch(&chains->branches.items[last - 1]);
}
