/* A part of a running recording, summed in a profile of its own that outlasts the captures. */
#pragma once

#include "memspy/profile/profile.h"

struct ms_interval_profile {
    struct ms_profile profile; /* its recording has the dates that it is about */
    const struct ms_profile *source;
    struct ms_stack_mapping stacks;
};

/* From @start on. With @of_memory it takes allocations and balances, and otherwise samples. */
struct ms_interval_profile *ms_interval_profile_create(const struct ms_profile *source,
                                                       uint64_t start, uint64_t end,
                                                       bool of_memory);
void ms_interval_profile_destroy(struct ms_interval_profile *interval);

/* These take what is numbered as in the source. */
void ms_interval_profile_add_sample(struct ms_interval_profile *interval,
                                    struct ms_timed_sample sample);
void ms_interval_profile_add_block(struct ms_interval_profile *interval,
                                   struct ms_block_event event);
void ms_interval_profile_add_level_reading(struct ms_interval_profile *interval,
                                           struct ms_level_reading level_reading);
/* Sampling went on between those dates. */
void ms_interval_profile_add_time(struct ms_interval_profile *interval, uint64_t from, uint64_t to);
/* For when the source starts again from nothing. */
void ms_interval_profile_forget_source(struct ms_interval_profile *interval);
