/*
 * Classifies the objects that no root reaches, for analysis.c: those with an unexplained reference,
 * cycles that the GC cannot see, those that it might not free, and garbage that awaits collection.
 * The first two are leaks in C code.
 */
#pragma once

#include "memspy/heap/native_owners.h"

/*
 * Adds every unreached object to the graph, under synthetic roots. Lists the suspected leaks in the
 * snapshot if the copy @is_exact.
 */
void ms_unreachable_find(struct ms_native_owners *owners, bool is_exact);
