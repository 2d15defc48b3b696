/*
 * Finds the hangs that the owners of one process's locks do not show: those across processes, and
 * those of pools, executors and event loops. It runs after each process of a dump has been read,
 * and stops nothing.
 */
#pragma once

#include "memspy/dump/related.h"

/* Adds the peers of each wait, the hangs and the children to the explanations of the dump. */
void ms_find_hangs(struct ms_related *related);
