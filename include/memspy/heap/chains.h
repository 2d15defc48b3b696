/*
 * Builds the paths of references from roots to objects, as reach.c traverses the heap. Paths with
 * the same steps and types are merged into one chain.
 */
#pragma once

#include "memspy/heap/path_names.h"
#include "memspy/heap/referents.h"

struct ms_chain_link {
    struct ms_chain chain;
    uint32_t root; /* the first chain on its path */
    uint32_t depth;
    const struct ms_heap_type *type; /* NULL for a root */
    struct ms_link_meaning meaning;
};

/* All chains so far. To initialize it, zero it and set @table. */
struct ms_chains {
    struct ms_object_table *table;
    bool shows_keys;
    MS_VEC(struct ms_chain_link) links;
    struct ms_map by_key;
    struct ms_map texts; /* the text of each step, by a hash of the step */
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
