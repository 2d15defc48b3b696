/*
 * Traverses the heap breadth first from the roots, which gives each object its shortest chain and a
 * node in the graph. For analysis.c and unreachable.c.
 */
#pragma once

#include "memspy/heap/chains.h"
#include "memspy/heap/dominators.h"
#include "memspy/heap/roots.h"

struct ms_reach {
    struct ms_object_table *table;
    struct ms_chains chains;
    struct ms_graph graph;
    uint32_t *nodes;   /* by object; 0 until it is reached */
    uint32_t *objects; /* by node; MS_NO_OBJECT for a root */
    uint32_t *node_chains;
    size_t room; /* capacity, in nodes */
    uint32_t edge_count;
    uint32_t edge_room;
};

/* Allocates for the tiers of @roots, and for the few roots that unreachable.c adds later. */
void ms_reach_init(struct ms_reach *reach, struct ms_object_table *table,
                   const struct ms_roots *roots, bool shows_keys);
/* Traverses from @tier. References to what an earlier tier reached are left out of the graph. */
void ms_reach_spread(struct ms_reach *reach, const struct ms_tier *tier);
void ms_reach_free(struct ms_reach *reach);

static inline bool ms_is_unreached(const struct ms_reach *reach, uint32_t object)
{
    return !reach->nodes[object] && !(reach->table->marks[object] & MS_MARK_VOID);
}
