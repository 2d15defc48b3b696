/*
 * Stores stacks as a tree, for profiles and call trees. A stack is known by the index of its
 * innermost node, and callers come before their callees.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/base/vec.h"

#define MS_EMPTY_STACK 0
#define MS_NO_FRAME UINT32_MAX

struct ms_stack_node {
    uint32_t caller;
    uint32_t frame;
};

/* A zeroed one is ready. */
struct ms_stack_tree {
    MS_VEC(struct ms_stack_node) nodes;
    /* A hash table of indexes into the nodes. An ms_map would take six times the memory. */
    uint32_t *slots;
    size_t slot_count;
};

typedef MS_VEC(uint32_t) ms_ids;

/* Returns the stack that is @caller with @frame on top, which is added if new. */
uint32_t ms_stack_push(struct ms_stack_tree *tree, uint32_t caller, uint32_t frame);
bool ms_stack_exists(const struct ms_stack_tree *tree, uint32_t caller, uint32_t frame);
/* Replaces the contents of @ret with the frames of @stack, outermost first. */
void ms_stack_frames(const struct ms_stack_tree *tree, uint32_t stack, ms_ids *ret);
void ms_stack_tree_free(struct ms_stack_tree *tree);

/* Copies stacks from one tree to another as they are asked for, each node once. */
struct ms_stack_mapping {
    const struct ms_stack_tree *from;
    struct ms_stack_tree *into;
    uint32_t (*map_frame)(void *context, uint32_t frame); /* or MS_NO_FRAME to leave it out */
    void *context;

    ms_ids copies; /* by node, plus one; 0 until it is made */
    ms_ids trail;
};

uint32_t ms_stack_map(struct ms_stack_mapping *mapping, uint32_t stack);
void ms_stack_mapping_free(struct ms_stack_mapping *mapping);
/* A map_frame whose context is an array with the new index of each frame. */
uint32_t ms_frame_by_table(void *table, uint32_t frame);
