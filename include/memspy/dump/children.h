/* Lists the descendants that a dump would not otherwise show, for cross_process.c. */
#pragma once

#include "memspy/dump/related.h"

/* Gives each process of the dump those that have it as their nearest ancestor in the dump. */
void ms_children_list(struct ms_related *related);
