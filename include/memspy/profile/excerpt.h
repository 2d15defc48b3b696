/* A part of a running recording, summed in a profile of its own that outlasts the captures. */
#pragma once

#include "memspy/profile/profile.h"

struct ms_excerpt {
    struct ms_profile profile; /* its recording has the dates that it is about */
    const struct ms_profile *source;
    struct ms_stack_mapping stacks;
};

/* From @start on. With @of_memory it takes allocations and balances, and otherwise samples. */
struct ms_excerpt *ms_excerpt_create(const struct ms_profile *source, uint64_t start, uint64_t end,
                                     bool of_memory);
void ms_excerpt_destroy(struct ms_excerpt *excerpt);

/* These take what is numbered as in the source. */
void ms_excerpt_add_sample(struct ms_excerpt *excerpt, struct ms_timed_sample sample);
void ms_excerpt_add_block(struct ms_excerpt *excerpt, struct ms_block_event event);
void ms_excerpt_add_balance(struct ms_excerpt *excerpt, struct ms_balance balance);
/* Sampling went on between those dates. */
void ms_excerpt_add_time(struct ms_excerpt *excerpt, uint64_t from, uint64_t to);
/* For when the source starts again from nothing. */
void ms_excerpt_forget_source(struct ms_excerpt *excerpt);
