/*
 * Builds a call tree: a profile's stacks with their frames grouped by function or line, and the
 * weight at and under each node. ranking.c and the reports call it.
 */
#pragma once

#include "memspy/profile/profile.h"

enum ms_grouping {
    MS_BY_FUNCTION,
    MS_BY_LINE,
    MS_BY_THREAD,
    MS_BY_PROCESS,
};

/* Returns, for each frame, the first frame of its function or line. The caller frees the result. */
uint32_t *ms_group_frames(const struct ms_profile *profile, enum ms_grouping grouping);
/*
 * Returns, for each frame, the number of its function, from 0. Adds the first frame of each
 * function to @leaders. The caller frees the result.
 */
uint32_t *ms_number_functions(const struct ms_profile *profile, ms_ids *leaders);

struct ms_weights {
    uint64_t own;   /* of the samples in which it is the innermost frame */
    uint64_t total; /* of those that contain it, counted once however often it recurs */
};

struct ms_call {
    uint32_t first_callee; /* 0 for none */
    uint32_t next_sibling; /* 0 for none */
    struct ms_weights weights;
    struct ms_weights base; /* in the baseline */
};

struct ms_call_query {
    const struct ms_profile *profile;
    const struct ms_tallies *tallies;
    const struct ms_tallies *base; /* or NULL */
    const uint32_t *groups;        /* by frame */
    /* By thread, groups to start its stacks with. Either may be NULL. */
    const uint32_t *process_groups;
    const uint32_t *thread_groups;
};

struct ms_call_tree {
    struct ms_stack_tree stacks;  /* whose frames are groups; the empty stack is the root */
    MS_VEC(struct ms_call) calls; /* by stack */
};

struct ms_call_tree ms_call_tree_build(struct ms_call_query query);
/*
 * Returns an upper bound on the nodes of a tree that keeps threads or processes apart. Counting
 * stops past @limit.
 */
size_t ms_count_calls_apart(const struct ms_profile *profile, const struct ms_tallies *tallies,
                            enum ms_grouping grouping, size_t limit);
/* Puts the callees of each call in order, heaviest first. */
void ms_call_tree_sort(struct ms_call_tree *tree);
void ms_call_tree_free(struct ms_call_tree *tree);

/* A depth-first walk, which enters and leaves each node but the root. Start with a zeroed one. */
struct ms_call_walk {
    uint32_t call;
    bool leaving; /* set it to skip the callees */
};

/* Takes one step. Returns false at the end. */
bool ms_call_walk_next(const struct ms_call_tree *tree, struct ms_call_walk *walk);
