/*
 * A profile in the shape that Pyroscope, Alloy and Parca need, for feed.c: processes and threads
 * are summed, no sample is zero, and the size is bounded.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/profile/profile.h"

/* The values that the label thread_name has had. A server keeps a series for each. */
struct ms_thread_labels {
    bool are_wanted;
    struct ms_map given; /* keyed by their hashes */
};

/* A zeroed one is empty. */
struct ms_fleet_profile {
    /* It has a thread for each label. Its tallies are of time, or of the bytes allocated. */
    struct ms_profile profile;
    struct ms_tallies held;
};

/*
 * Adds @weights, and replaces what is held by @held, which is NULL for time. Both are numbered as
 * in @source. If they would make too large a file, the lightest stacks are cut short at a frame
 * named [truncated], which keeps the totals.
 */
void ms_fleet_profile_add(struct ms_fleet_profile *fleet, const struct ms_profile *source,
                          const struct ms_tallies *weights, const struct ms_tallies *held,
                          struct ms_thread_labels *labels);
/* Replaces the contents of @ret with a pprof file that has the kind and the dates of @recording. */
void ms_fleet_profile_write(struct ms_fleet_profile *fleet, struct ms_recording recording,
                            ms_buffer *ret);
void ms_fleet_profile_free(struct ms_fleet_profile *fleet);

/*
 * Replaces @allocated by what is new in it, and adds that to @counted. Each estimate also moves old
 * bytes between stacks, so the rises in a process are scaled to add up to the rise of its total.
 */
void ms_keep_new_allocations(const struct ms_profile *profile, struct ms_tallies *allocated,
                             struct ms_tallies *counted);
