/* A profile's stacks with their frames put in groups, and the weight at and under each node. */
#pragma once

#include "memspy/profile/profile.h"

enum ms_grouping {
    MS_BY_FUNCTION,
    MS_BY_LINE,
    MS_BY_THREAD,
    MS_BY_PROCESS,
};

/* For each frame, the first frame of its function or line. The caller frees the result. */
uint32_t *ms_group_frames(const struct ms_profile *profile, enum ms_grouping grouping);
/* The same, but numbered from 0; adds the first frame of each function to @leaders. */
uint32_t *ms_number_functions(const struct ms_profile *profile, ms_ids *leaders);

struct ms_weights {
    uint64_t own;   /* with it on top */
    uint64_t total; /* with it anywhere, counted once however often it recurs */
};

struct ms_call {
    uint32_t first_callee; /* these two are 0 for none */
    uint32_t next_sibling;
    struct ms_weights weights;
    struct ms_weights base; /* in what it is compared with */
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
/* The most calls in a tree that keeps threads or processes apart. Counting stops past @limit. */
size_t ms_count_calls_apart(const struct ms_profile *profile, const struct ms_tallies *tallies,
                            enum ms_grouping grouping, size_t limit);
/* Puts the callees of each call in order, heaviest first. */
void ms_call_tree_sort(struct ms_call_tree *tree);
void ms_call_tree_free(struct ms_call_tree *tree);

/* Depth first. Start with a zeroed one; the root is neither entered nor left. */
struct ms_call_walk {
    uint32_t call;
    bool leaving; /* set it to skip the callees */
};

bool ms_call_walk_next(const struct ms_call_tree *tree, struct ms_call_walk *walk);
