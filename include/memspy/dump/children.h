/* Lists the descendants that a dump would not otherwise show, and finds dead ones, for
 * cross_process.c. */
#pragma once

#include "memspy/dump/related.h"

/* Gives each process of the dump those that have it as their nearest ancestor in the dump. */
void ms_children_list(struct ms_related *related);
/*
 * Whether a child of the process of @thread was killed or has failed. Sets @ret to its id, or to 0
 * if it has been reaped.
 */
bool ms_has_dead_child(struct ms_related_process *process, const struct ms_explained_thread *thread,
                       pid_t *ret);
