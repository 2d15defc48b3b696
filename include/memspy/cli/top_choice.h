/* Lets the user of a bare `memspy top` choose the target from a list, for top.c. */
#pragma once

#include "memspy/cli/options.h"

/* Sets the target in @options, unless the user quits. Call it before there are threads. */
int ms_top_choose(struct ms_options *options, struct ms_error *err);
