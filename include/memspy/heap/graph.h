/* The references between objects, as reach.c builds them for dominators.c. */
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
