/* Names chains of references. Those that have the same steps and types are kept as one. */
#pragma once

#include "memspy/heap/referents.h"

struct ms_chain_link {
    struct ms_chain chain;
    uint32_t root; /* the chain that it starts with */
    uint32_t depth;
};

/* A zeroed one with its population is ready. */
struct ms_chains {
    struct ms_object_table *table;
    bool shows_keys;
    MS_VEC(struct ms_chain_link) links;
    struct ms_map by_key;
    struct ms_map texts; /* of steps, by what they were made from */
};

uint32_t ms_chains_root(struct ms_chains *chains, const char *name, const char *type);
/* Counts @object at the end of @parent and @step, and returns that chain. */
uint32_t ms_chains_extend(struct ms_chains *chains, uint32_t parent, const struct ms_step *step,
                          uint32_t object);
void ms_chains_free(struct ms_chains *chains);
