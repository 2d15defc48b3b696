/*
 * Computes dominators by moving nodes up the breadth-first tree, for dominators.c. On a shallow
 * graph, as most heaps are, that takes a few passes over the edges and one array.
 */
#pragma once

#include "memspy/heap/graph.h"

/*
 * Returns what ms_dominators_find does, or NULL if that would take more than a few steps for each
 * node and edge.
 */
uint32_t *ms_shallow_dominators_find(const struct ms_graph *graph, const struct ms_space *space);
