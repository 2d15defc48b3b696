/*
 * Classifies the objects that no root reaches, for analysis.c: those with an unexplained reference,
 * cycles that the GC cannot see, and garbage that awaits collection. The first two are leaks in C
 * code.
 */
#pragma once

#include "memspy/heap/reach.h"

/*
 * Adds every unreached object to the graph, under synthetic roots. Lists the suspected leaks in the
 * snapshot if the copy @is_exact.
 */
void ms_unreachable_find(struct ms_reach *reach, bool is_exact);
