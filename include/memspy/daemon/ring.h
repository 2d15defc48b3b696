/* A folder of captures from which the oldest go. The folder is the current one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/base/vec.h"

struct ms_ring_limits {
    uint64_t age;
    uint64_t bytes;
};

struct ms_ring_file {
    uint64_t last_written; /* a date; first, for sorting */
    uint64_t bytes;
    char *name;
};

struct ms_ring {
    struct ms_ring_limits limits;
    char *folder; /* its whole path */
    int lock;
    MS_VEC(struct ms_ring_file) closed; /* oldest first */
    char *current;                      /* the name of the one being written, or NULL */
    uint64_t current_since;             /* a time */
    uint64_t bytes;                     /* of all, as of the last trimming */
};

/* Whether a daemon gives its captures such a name. */
bool ms_is_ring_name(const char *name);
/* Where a daemon for @pid keeps its ring unless it is told. The caller frees the result. */
char *ms_ring_default_folder(int pid);
/* Makes @folder if need be, enters it, and takes on the captures that an earlier daemon left. */
int ms_ring_open(struct ms_ring *ring, const char *folder, struct ms_ring_limits limits,
                 struct ms_error *err);
void ms_ring_close(struct ms_ring *ring);

/* Counts the current capture as closed, and returns the name for the next. */
const char *ms_ring_advance(struct ms_ring *ring);
/* Removes what is past the limits. Returns whether it is time for a new capture. */
bool ms_ring_trim(struct ms_ring *ring);
/* False if no closed capture is left. */
bool ms_ring_drop_oldest(struct ms_ring *ring);
