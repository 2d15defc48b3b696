/*
 * Lists what `memspy leak` needs to find the line behind a holder: the addresses of containers, and
 * the lines of the user's own code. A stored snapshot has neither. For analysis.c.
 */
#pragma once

#include "memspy/heap/reach.h"

/* Adds the longest container of each chain, with the chain's number in @reach. */
void ms_containers_list(const struct ms_reach *reach, struct ms_heap_snapshot *snapshot);
/* Adds the lines of the code objects whose files pass @is_wanted, one file after another. */
void ms_code_lines_list(const struct ms_object_table *table, bool (*is_wanted)(const char *file),
                        struct ms_heap_snapshot *snapshot);
