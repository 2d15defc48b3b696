/*
 * The daemon's folder of captures and saved files, from which the oldest are removed to keep within
 * limits of age and size. Opening a ring makes its folder the current directory.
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
    uint64_t bytes;                     /* of all files, as of the last trim */
};

/* Whether a daemon gives its captures such a name. */
bool ms_is_ring_name(const char *name);
/* Whether a daemon gives a capture or a saved file such a name. */
bool ms_is_daemons_file(const char *name);
/* Creates @folder if need be, enters and locks it, and adopts an earlier daemon's captures. */
int ms_ring_open(struct ms_ring *ring, const char *folder, struct ms_ring_limits limits,
                 struct ms_error *err);
void ms_ring_close(struct ms_ring *ring);

/* Counts the current capture as closed, and returns the name for the next. */
const char *ms_ring_advance(struct ms_ring *ring);
/* Removes what is past the limits. Returns whether it is time for a new capture. */
bool ms_ring_trim(struct ms_ring *ring);
/* Removes the oldest closed file. Returns false if there is none. */
bool ms_ring_drop_oldest(struct ms_ring *ring);

enum ms_saved_kind {
    MS_SAVED_DUMP,
    MS_SAVED_HEAP,
};

/* Returns the name for a file that is saved now of process @pid. The caller frees it. */
char *ms_ring_name_file(enum ms_saved_kind kind, int pid);
/* A larger file would push out the captures that explain it. */
uint64_t ms_ring_file_size_max(const struct ms_ring *ring);
/* Writes a new file, and counts it toward the limits. */
bool ms_ring_save(struct ms_ring *ring, const char *name, const char *text, size_t size);

enum ms_adoption {
    MS_ADOPTED,
    MS_MISSING,
    MS_TOO_LARGE, /* and removed */
};

/* Counts a file that another process has written. */
enum ms_adoption ms_ring_adopt(struct ms_ring *ring, const char *name);
