/*
 * The daemon's folder of captures, from which the oldest are removed to keep within limits of age
 * and size. Opening a ring makes its folder the current directory.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/base/vec.h"

struct ms_ring_limits {
    uint64_t age; /* in nanoseconds */
    uint64_t bytes;
};

struct ms_ring_file {
    uint64_t last_written; /* a date; first, for sorting */
    uint64_t bytes;
    char *name;
};

struct ms_ring {
    struct ms_ring_limits limits;
    char *folder;                       /* its absolute path */
    int lock;                           /* the folder, locked against other daemons */
    MS_VEC(struct ms_ring_file) closed; /* oldest first */
    char *current;                      /* the name of the one being written, or NULL */
    uint64_t current_since;             /* a time of ms_now() */
    uint64_t bytes;                     /* of all captures, as of the last trim */
};

/* Whether a daemon gives its captures such a name. */
bool ms_is_ring_name(const char *name);
/* Returns the folder for a daemon of @pid that has no --dir. The caller frees it. */
char *ms_ring_default_folder(int pid);
/* Creates @folder if need be, enters and locks it, and adopts an earlier daemon's captures. */
int ms_ring_open(struct ms_ring *ring, const char *folder, struct ms_ring_limits limits,
                 struct ms_error *err);
void ms_ring_close(struct ms_ring *ring);

/* Counts the current capture as closed, and returns the name for the next. */
const char *ms_ring_advance(struct ms_ring *ring);
/* Removes what is past the limits. Returns whether it is time for a new capture. */
bool ms_ring_trim(struct ms_ring *ring);
/* Removes the oldest closed capture. Returns false if there is none. */
bool ms_ring_drop_oldest(struct ms_ring *ring);
