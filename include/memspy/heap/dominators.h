/*
 * Computes the dominator tree of the graph that reach.c builds, for retention.c. A node dominates
 * another if every path to the other passes through it.
 */
#pragma once

#include "memspy/heap/graph.h"

/*
 * Returns each node's immediate dominator, in an array that the caller releases with
 * ms_space_release. Frees the graph's edges.
 */
uint32_t *ms_dominators_find(struct ms_graph *graph, const struct ms_space *space);
/* The same, by the algorithm that is never slow. ms_dominators_find tries a usually faster one
 * first. */
uint32_t *ms_deep_dominators_find(struct ms_graph *graph, const struct ms_space *space);
void ms_graph_free(struct ms_graph *graph);
