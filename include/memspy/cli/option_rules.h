/* Checks how options combine, and derives the defaults that depend on other options. */
#pragma once

#include "memspy/cli/options.h"

/* Once all have been applied. @name is the command's. Fails with MS_ERR_USAGE. */
int ms_options_settle(struct ms_options *options, const char *name, struct ms_error *err);
/* For a recording with memory: as asked, or else the bytes held unless time is implied. */
enum ms_view ms_options_view(const struct ms_options *options);
