/*
 * Takes threads that only sleep out of a comparison of wall time, for baseline.c. Their time is
 * just the length of the recording, or the number of such threads.
 */
#pragma once

#include "memspy/profile/profile.h"

/*
 * Removes from @profile and from @base_tallies each place where a thread of either only slept.
 * @base_tallies has the threads of @base and the stacks of @profile. False if there is none.
 */
bool ms_remove_idle_threads(struct ms_profile *profile, const struct ms_profile *base,
                            struct ms_tallies *base_tallies);
