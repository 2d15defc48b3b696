/* Where time went: each distinct frame, stack and thread once, and the weight that fell on each. */
#pragma once

#include <sys/types.h>

#include "memspy/base/intern.h"
#include "memspy/base/vec.h"
#include "memspy/sample/figures.h"

enum ms_frame_kind {
    MS_FRAME_PYTHON,
    MS_FRAME_NATIVE,
    MS_FRAME_GAP,
    MS_FRAME_TRUNCATED,
};

/* The strings are the target's own bytes, and need escaping wherever they are shown. */
struct ms_frame {
    enum ms_frame_kind kind;
    bool inlined;
    int line; /* 0 if unknown */
    const char *function;
    const char *file;   /* NULL if unknown */
    const char *module; /* of native code */
};

/* Stacks form a tree, and go by the index of their innermost node. */
struct ms_stack_node {
    uint32_t caller;
    uint32_t frame;
};

#define MS_EMPTY_STACK 0

struct ms_stack_tree {
    MS_VEC(struct ms_stack_node) nodes;
    struct ms_map by_key;
};

struct ms_thread {
    pid_t pid;
    pid_t tid;
    pid_t inner_tid;
    const char *name; /* Python's, or NULL */
    const char *kernel_name;
    char kernel_state; /* as ps shows it, when the thread was first read */
};

#define MS_ANY_THREAD UINT32_MAX

struct ms_tally {
    uint32_t thread;
    uint32_t stack;
    uint64_t weight;
};

/* A zeroed one with its period is ready. */
struct ms_profile {
    uint64_t period; /* the weight that counts as one sample */
    enum ms_mode mode;
    struct ms_strings strings;
    MS_VEC(struct ms_frame) frames;
    struct ms_stack_tree stacks;
    MS_VEC(struct ms_thread) threads;
    MS_VEC(struct ms_tally) tallies;
    uint64_t weight;
    bool overflowed; /* some detail was given up, to bound its size */

    struct ms_map frames_by_hash;
    struct ms_map threads_by_serial;
    struct ms_map tallies_by_key;
};

typedef MS_VEC(uint32_t) ms_frame_ids;

void ms_profile_free(struct ms_profile *profile);

/* These copy their strings, and return an index. A thread that is known by @serial is renamed. */
uint32_t ms_profile_frame(struct ms_profile *profile, struct ms_frame frame);
uint32_t ms_profile_thread(struct ms_profile *profile, uint64_t serial, struct ms_thread thread);

void ms_profile_add(struct ms_profile *profile, struct ms_tally tally);
void ms_profile_clear_tallies(struct ms_profile *profile);
/* Rounded to the nearest, but never to none. */
uint64_t ms_profile_samples(const struct ms_profile *profile, uint64_t weight);

/* The stack that is @caller with @frame on top. */
uint32_t ms_stack_push(struct ms_stack_tree *tree, uint32_t caller, uint32_t frame);
bool ms_stack_exists(const struct ms_stack_tree *tree, uint32_t caller, uint32_t frame);
/* Replaces the contents of @ret with the frames of @stack, outermost first. */
void ms_stack_frames(const struct ms_stack_tree *tree, uint32_t stack, ms_frame_ids *ret);
void ms_stack_tree_free(struct ms_stack_tree *tree);

const char *ms_mode_name(enum ms_mode mode);
