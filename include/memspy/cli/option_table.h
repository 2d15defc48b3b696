/* Parses the command line for main.c. One table describes each option, for parsing and for help. */
#pragma once

#include "memspy/cli/options.h"

/* @argv starts with the command's name. Fails with MS_ERR_USAGE. */
int ms_options_parse(enum ms_command_bit command, int argc, char **argv, struct ms_options *ret,
                     struct ms_error *err);
void ms_options_print_help(FILE *out, enum ms_command_bit command);
