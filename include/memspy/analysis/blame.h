/*
 * Chooses the line of a stack that a user should look at, and sums bytes by such lines. The leak
 * estimate, the peak and the ends of processes all name their lines so.
 */
#pragma once

#include "memspy/profile/profile.h"

/* Returns the innermost frame of the user's own code, however deep, or else of a library. */
uint32_t ms_line_to_blame(const struct ms_profile *profile, uint32_t stack);
/* The same among @count frames, outermost first. Returns an index. */
size_t ms_frame_to_blame(const struct ms_frame *frames, size_t count);
/*
 * Returns, by stack, the frame that gets the credit for its time: the marker of a garbage
 * collection, or else the line to blame. The caller frees the result.
 */
uint32_t *ms_credit_stacks(const struct ms_profile *profile);
/* Returns @stack without the frames of the allocator that it has called, if any. */
uint32_t ms_stack_without_allocator(const struct ms_profile *profile, uint32_t stack);

/* A line, with the bytes or the time that it and the code that it calls have taken. */
struct ms_line_weight {
    uint32_t frame;
    uint32_t stack; /* its heaviest */
    uint64_t weight;
};

typedef MS_VEC(struct ms_line_weight) ms_lines;

/* Replaces the contents of @ret, largest first. */
void ms_lines_sum(const struct ms_profile *profile, const struct ms_tallies *tallies,
                  ms_lines *ret);
/* The same, with the line of each stack from @credited, as ms_credit_stacks gives it. */
void ms_lines_sum_credited(const struct ms_profile *profile, const struct ms_tallies *tallies,
                           const uint32_t *credited, ms_lines *ret);
