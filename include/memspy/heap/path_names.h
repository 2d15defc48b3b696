/*
 * Renames the steps of a path as a Python programmer would know them, and hides those that only
 * pass through the interpreter's or asyncio's own objects. For chains.c.
 */
#pragma once

#include "memspy/heap/types.h"

/* What the objects at the end of a chain are to those before them. */
struct ms_link_meaning {
    const struct ms_heap_type *owner; /* the type of the last link that is no inner part */
    const char *owner_step;           /* and its step */
    bool is_namespace;                /* a dict whose keys are names of attributes */
    bool is_in_code;                  /* the path has passed a function or a class */
    bool is_in_loop;                  /* the path has passed an event loop or a task */
};

struct ms_link_naming {
    struct ms_link_meaning before;
    const struct ms_heap_type *source; /* NULL for a root */
    const struct ms_heap_type *target;
    bool is_unnamed;
};

/* Changes the step of @chain, and whether it is an inner part. Returns its meaning. */
struct ms_link_meaning ms_link_name(const struct ms_link_naming *naming, struct ms_chain *chain);
