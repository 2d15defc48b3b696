/* Turns a TARGET that is a word or a port into a process id, for main.c. */
#pragma once

#include "memspy/cli/options.h"

/*
 * Sets @options->pid, and for a tree also what --subprocesses sets. Returns an exit status, having
 * said which process it is, or else why there is none.
 */
int ms_target_find(struct ms_options *options);
/* Makes @pid the target, with its descendants if @is_tree. */
void ms_target_set(struct ms_options *options, pid_t pid, bool is_tree);
