/*
 * The objects that no root reaches: those with a reference that nothing explains, rings that the
 * collector cannot see, and garbage that waits for it. The first two are leaks in C code.
 */
#pragma once

#include "memspy/heap/reach.h"

/* Reaches them all. Lists the suspects in the census, if the copy @is_exact enough to tell. */
void ms_unreachable_find(struct ms_reach *reach, bool is_exact);
