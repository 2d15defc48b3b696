/*
 * Chooses the line of a stack that a user should look at, and sums bytes by such lines. The leak
 * estimate, the peak and the ends of processes all name their lines so.
 */
#pragma once

#include "memspy/profile/profile.h"

/* Returns the innermost frame of the user's own code, however deep, or else of a library. */
uint32_t ms_line_to_blame(const struct ms_profile *profile, uint32_t stack);
/* Returns @stack without the frames of the allocator that it has called, if any. */
uint32_t ms_stack_without_allocator(const struct ms_profile *profile, uint32_t stack);

/* A line, with what it and the code that it calls have brought into memory. */
struct ms_line_bytes {
    uint32_t frame;
    uint32_t stack; /* its heaviest */
    uint64_t bytes;
};

typedef MS_VEC(struct ms_line_bytes) ms_lines;

/* Replaces the contents of @ret, largest first. */
void ms_lines_sum(const struct ms_profile *profile, const struct ms_tallies *tallies,
                  ms_lines *ret);
