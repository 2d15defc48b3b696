/* Where a census comes from. Each is to be freed, whether these fail or not. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/heap/census.h"

int ms_census_load(const char *path, struct ms_census *ret, struct ms_error *err);
/* With --watch, @earlier is taken first. */
int ms_census_of_process(const struct ms_options *options, struct ms_census *ret,
                         struct ms_census *earlier, struct ms_error *err);
