/* Finds the roots of the heap: modules, threads, and whatever C code holds. For analysis.c. */
#pragma once

#include "memspy/heap/referents.h"
#include "memspy/python/states.h"

struct ms_root_entry {
    uint32_t object;
    uint32_t step; /* index into the tier's steps, or 0 for an unnamed step */
};

struct ms_heap_root {
    const char *name;
    const char *type;
    MS_VEC(struct ms_root_entry) entries;
};

/*
 * Roots of equal priority. An object belongs to the first tier that reaches it. A zeroed tier is
 * empty.
 */
struct ms_tier {
    MS_VEC(struct ms_heap_root) roots;
    MS_VEC(struct ms_step) steps;
    struct ms_map by_name;
};

/* Adds @object to the root @name, which must be interned. @step may be NULL. */
void ms_tier_add(struct ms_tier *tier, const char *name, const char *type, uint32_t object,
                 const struct ms_step *step);
void ms_tier_free(struct ms_tier *tier);

struct ms_running_frame {
    uint64_t address;
    const char *thread;
};

/* A range of C memory with a known owner, such as a thread state. */
struct ms_named_range {
    struct ms_range range;
    const char *name;
    const char *type;
};

/* A pointer to a native block, from outside the objects and the blocks. */
struct ms_block_root {
    uint64_t address;
    const char *name;
    const char *type;
    bool is_weak;         /* it is in a stack or other memory where many pointers are stale */
    bool has_stale_words; /* some are, beside it */
};

/* A zeroed one is ready. */
struct ms_roots {
    struct ms_states states;
    struct ms_tier modules;
    struct ms_tier threads;
    struct ms_tier outside;
    MS_VEC(struct ms_block_root) blocks;
    MS_VEC(struct ms_running_frame) frames;
    MS_VEC(struct ms_named_range) records;
    size_t unread_threads;
    struct ms_residence stacks;
};

/*
 * Finds the modules and the threads' variables. Call it before ms_counts_explain. Fails if the list
 * of interpreters is inconsistent.
 */
int ms_roots_find_named(struct ms_roots *roots, struct ms_object_table *table,
                        struct ms_error *err);
/*
 * Finds the roots in C memory. Call it after ms_counts_explain: a word counts as a root only if it
 * points at a native block, or at an object whose reference count is not yet explained.
 */
void ms_roots_find_outside(struct ms_roots *roots, struct ms_object_table *table);
void ms_roots_free(struct ms_roots *roots);
