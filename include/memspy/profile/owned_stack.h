/* A stack with its own frames and names, which outlasts the profile that it was copied from. */
#pragma once

#include "memspy/profile/profile.h"

/* A zeroed one is the empty stack. */
struct ms_owned_stack {
    MS_VEC(struct ms_frame) frames; /* outermost first */
    struct ms_strings strings;
};

/* Replaces the contents of @owned with @stack of @profile. */
void ms_owned_stack_set(struct ms_owned_stack *owned, const struct ms_profile *profile,
                        uint32_t stack);
/* Finds or adds the same stack in @profile. */
uint32_t ms_owned_stack_add_to(const struct ms_owned_stack *owned, struct ms_profile *profile);
void ms_owned_stack_free(struct ms_owned_stack *owned);
