/* Finds the processes at the other end of a pipe or a Unix socket, for dump/peers.c. */
#pragma once

#include "memspy/target/open_files.h"

/* Sets the channel and the peers of a descriptor of process @pid, if it is one of those. */
void ms_other_end_find(struct ms_open_files *files, pid_t pid,
                       struct ms_named_descriptor *descriptor);
