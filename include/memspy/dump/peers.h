/* Follows each wait of a process to the processes that can end it, for cross_process.c. */
#pragma once

#include "memspy/dump/related.h"

/* Sets the need and the peers of each wait, unless that has been done. */
void ms_peers_find(struct ms_related *related, struct ms_related_process *process);
