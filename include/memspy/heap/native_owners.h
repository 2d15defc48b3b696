/*
 * Charges each native block to one object or root, and follows the references that blocks have to
 * objects. Any pointer may be stale, so a block goes to whoever has the most credible path to it:
 * paths are searched in the order of a rank, which rises with each pointer that could be a
 * coincidence. For analysis.c, unreachable.c and hidden_pointers.c.
 */
#pragma once

#include "memspy/heap/native_pointers.h"
#include "memspy/heap/reach.h"

#define MS_RANKS 40

struct ms_native_claim {
    uint32_t block;
    uint32_t node;
    uint32_t field;  /* the one that leads to it */
    uint8_t source;  /* a kind of start, which decides how fast the rank rises */
    uint8_t steps;   /* what its pointer adds to the rank */
    bool is_at_node; /* it enters the block at a node inside it */
};

struct ms_native_owners {
    struct ms_reach *reach;
    struct ms_native_blocks blocks;
    struct ms_native_pointers pointers;
    uint32_t *nodes;     /* by block: its owner, or 0 */
    uint8_t *best_ranks; /* by block: 1 + the lowest rank of its claims, or 0 */
    MS_VEC(struct ms_native_claim) claims[MS_RANKS];
    MS_VEC(struct ms_native_claim) unread; /* blocks that have just been charged */
    MS_VEC(struct ms_native_claim) found;  /* these wait until their fields can be judged */
    uint32_t next_node;                    /* the first whose fields have not been searched */
    struct ms_type_total of_objects;       /* the blocks that objects are charged for */
};

void ms_native_owners_init(struct ms_native_owners *owners, struct ms_reach *reach,
                           const struct ms_roots *roots);
void ms_native_owners_free(struct ms_native_owners *owners);

/* Goes on from all that has been reached, until nothing more can be. */
void ms_native_owners_spread(struct ms_native_owners *owners);
/* Lets @node have @block, as an estimate, unless another has it by the next spread. */
void ms_native_owners_suggest(struct ms_native_owners *owners, uint32_t node, uint32_t block);
