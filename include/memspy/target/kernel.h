/*
 * Detects what this kernel's /proc tells about threads; gVisor's tells less than Linux's. task.c,
 * the sampler and the commands ask before they rely on it.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/error.h"

/* Whether /proc shows that a thread has run, by its schedstat or by its counts of switches. */
bool ms_kernel_counts_runs(void);
/* Fails unless ms_kernel_counts_runs(), with a message that names @feature as what needs it. */
int ms_kernel_check_run_counts(const char *feature, struct ms_error *err);
/* Whether memspy can tell which system call a thread sleeps in. */
bool ms_kernel_shows_waits(void);
