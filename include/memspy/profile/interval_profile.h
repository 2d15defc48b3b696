/*
 * Sums one interval of a running recording in a profile of its own, which outlasts the captures.
 * record/ fills these for the daemon, which serves and pushes them.
 */
#pragma once

#include "memspy/profile/profile.h"

struct ms_interval_profile {
    struct ms_profile profile; /* its recording has the interval's dates */
    const struct ms_profile *source;
    struct ms_stack_mapping stacks;
};

/*
 * Covers @source from the date @start to @end. With @of_memory it takes allocations and level
 * readings, and otherwise samples of time.
 */
struct ms_interval_profile *ms_interval_profile_create(const struct ms_profile *source,
                                                       uint64_t start, uint64_t end,
                                                       bool of_memory);
void ms_interval_profile_destroy(struct ms_interval_profile *interval);

/* The next three take items whose stacks, threads and processes are numbered as in the source. */
void ms_interval_profile_add_sample(struct ms_interval_profile *interval,
                                    struct ms_timed_sample sample);
void ms_interval_profile_add_block(struct ms_interval_profile *interval,
                                   struct ms_block_event event);
void ms_interval_profile_add_level_reading(struct ms_interval_profile *interval,
                                           struct ms_level_reading level_reading);
void ms_interval_profile_add_size(struct ms_interval_profile *interval,
                                  struct ms_resident_size size);
void ms_interval_profile_add_page_change(struct ms_interval_profile *interval,
                                         struct ms_page_change change);
/* Notes that sampling went on between the dates @from and @to. */
void ms_interval_profile_add_time(struct ms_interval_profile *interval, uint64_t from, uint64_t to);
/* Call this when the source profile is emptied, and so numbers its stacks anew. */
void ms_interval_profile_forget_source(struct ms_interval_profile *interval);
