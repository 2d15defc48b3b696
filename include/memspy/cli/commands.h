/* The commands that main.c dispatches to. Each returns memspy's exit status. */
#pragma once

#include "memspy/cli/exit_status.h"
#include "memspy/cli/options.h"

int ms_command_ps(const struct ms_options *options);
int ms_command_dump(const struct ms_options *options);
int ms_command_top(const struct ms_options *options);
int ms_command_attach(const struct ms_options *options);
int ms_command_status(const struct ms_options *options);
int ms_command_stop(const struct ms_options *options);
int ms_command_run(const struct ms_options *options);
int ms_command_report(const struct ms_options *options);
int ms_command_heap(const struct ms_options *options);
int ms_command_leak(const struct ms_options *options);
int ms_command_doctor(const struct ms_options *options);

/* The text of --licenses. */
extern const char ms_licences[];
