/* Reads thread names from the target's threading module, for sample/, dump/ and heap/. */
#pragma once

#include "memspy/python/states.h"

/* A zeroed one is empty. */
struct ms_thread_names {
    struct ms_map by_pthread;
};

/* Reads the names again while the process runs. A name that cannot be read is left out. */
void ms_thread_names_read(struct ms_thread_names *names, struct ms_objects objects,
                          const struct ms_states *states);
/* Returns the thread's name, or NULL if it has none. */
const char *ms_thread_names_find(const struct ms_thread_names *names,
                                 const struct ms_state_owner *owner);
void ms_thread_names_free(struct ms_thread_names *names);
