/* Knows which files `report` and `heap` read, so that their output never replaces one. */
#pragma once

#include <dirent.h>

#include "memspy/cli/options.h"

/* For scandir: whether report reads this entry of a folder. */
int ms_is_capture_entry(const struct dirent *entry);
/* Fails if @output, which may be standard output, is under any name a file that @options read. */
int ms_inputs_protect(const struct ms_options *options, const char *output, struct ms_error *err);
