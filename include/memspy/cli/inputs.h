/* Knows which files `report` and `heap` read, so that their output never replaces one. */
#pragma once

#include <dirent.h>

#include "memspy/cli/options.h"

/* For scandir: whether report reads this entry of a folder. */
int ms_is_capture_entry(const struct dirent *entry);
/*
 * Whether the operand of heap is meant as a file to read. A script or a folder of that name is not,
 * so that `memspy heap app.py` finds the process in the script's own folder too.
 */
bool ms_names_snapshot(const char *operand);
/* Fails if @output, which may be standard output, is under any name a file that @options read. */
int ms_inputs_protect(const struct ms_options *options, const char *output, struct ms_error *err);
