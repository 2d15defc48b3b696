/*
 * Checks how options combine, and derives the defaults that depend on other options. option_table.c
 * calls it after parsing.
 */
#pragma once

#include "memspy/cli/options.h"

/* Call it once all options are set. @name is the command's. Fails with MS_ERR_USAGE. */
int ms_options_settle(struct ms_options *options, const char *name, struct ms_error *err);
/*
 * Returns the view for a recording with memory: --view, or else bytes held unless time is implied.
 */
enum ms_view ms_options_view(const struct ms_options *options);
