/* The commands. Each returns memspy's exit status. */
#pragma once

#include "memspy/cli/options.h"

enum {
    MS_EXIT_DONE = 0,
    MS_EXIT_FAILED = 1,
    MS_EXIT_USAGE = 2,
};

int ms_command_dump(const struct ms_options *options);
int ms_command_top(const struct ms_options *options);
int ms_command_attach(const struct ms_options *options);
int ms_command_daemon(const struct ms_options *options);
int ms_command_status(const struct ms_options *options);
int ms_command_stop(const struct ms_options *options);
int ms_command_run(const struct ms_options *options);
int ms_command_report(const struct ms_options *options);
int ms_command_heap(const struct ms_options *options);
int ms_command_doctor(const struct ms_options *options);

/* The text of --licenses. */
extern const char ms_licences[];
