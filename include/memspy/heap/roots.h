/* What holds objects from outside: modules, threads, and whatever C code keeps. */
#pragma once

#include "memspy/heap/referents.h"
#include "memspy/python/states.h"

struct ms_root_entry {
    uint32_t object;
    uint32_t step; /* one of the tier's, or 0 for an unnamed one */
};

struct ms_heap_root {
    const char *name;
    const char *type;
    MS_VEC(struct ms_root_entry) entries;
};

/* Roots of equal standing. An object belongs to the first tier that reaches it. Zeroed, it is
 * empty. */
struct ms_tier {
    MS_VEC(struct ms_heap_root) roots;
    MS_VEC(struct ms_step) steps;
    struct ms_map by_name;
};

/* @name is interned. @step may be NULL. */
void ms_tier_add(struct ms_tier *tier, const char *name, const char *type, uint32_t object,
                 const struct ms_step *step);
void ms_tier_free(struct ms_tier *tier);

struct ms_running_frame {
    uint64_t address;
    const char *thread;
};

/* A place in C memory that is known by name. */
struct ms_named_range {
    struct ms_range range;
    const char *name;
    const char *type;
};

/* A zeroed one is ready. */
struct ms_roots {
    struct ms_states states;
    struct ms_tier modules;
    struct ms_tier threads;
    struct ms_tier outside;
    MS_VEC(struct ms_running_frame) frames;
    MS_VEC(struct ms_named_range) records;
    size_t unread_threads;
    uint64_t stack_bytes; /* resident */
};

/* Before the counts are explained. Fails if the list of interpreters makes no sense. */
int ms_roots_find_named(struct ms_roots *roots, struct ms_object_table *table,
                        struct ms_error *err);
/* Afterwards: a word outside the objects is taken for a holder only where a count calls for one. */
void ms_roots_find_outside(struct ms_roots *roots, struct ms_object_table *table);
void ms_roots_free(struct ms_roots *roots);
