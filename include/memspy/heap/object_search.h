/* Finds the objects in a heap copy by their headers, and adds them to the table. For analysis.c. */
#pragma once

#include "memspy/heap/population.h"

/* Finds and measures the objects in blocks and on the collector's lists. */
void ms_population_find(struct ms_population *population, struct ms_specimen *specimen,
                        struct ms_census *census);
/* For the objects of one interpreter's collector that are in no known allocator. */
void ms_population_adopt_tracked(struct ms_population *population, uint64_t gc);
/* An object that only a reference shows. One that is @certain may be in a known block. */
uint32_t ms_population_adopt(struct ms_population *population, uint64_t address, bool is_certain);
/* Whether @block is an object that waits on a list to be used again. */
bool ms_population_is_dead(struct ms_population *population, struct ms_allocation block);
