/*
 * Computes the dominator tree of the graph that reach.c builds, for retention.c. A node dominates
 * another if every path to the other passes through it.
 */
#pragma once

#include "memspy/base/space.h"
#include "memspy/base/vec.h"

/* Node 0 has an edge to each of the starts, and to each shared node. All nodes can be reached. */
struct ms_graph {
    uint32_t count;
    uint32_t *first_edges; /* by node, with one more for the end */
    uint32_t *edges;
    uint64_t *is_shared;
    MS_VEC(uint32_t) starts;
};

/*
 * Returns each node's immediate dominator, in an array that the caller releases with
 * ms_space_release. Frees the graph's edges.
 */
uint32_t *ms_dominators_find(struct ms_graph *graph, const struct ms_space *space);
void ms_graph_free(struct ms_graph *graph);
