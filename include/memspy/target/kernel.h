/* What this kernel's /proc tells about threads. gVisor's tells less than Linux's. */
#pragma once

#include <stdbool.h>

#include "memspy/base/error.h"

/* Whether /proc shows that a thread has run, by its schedstat or by its counts of switches. */
bool ms_kernel_counts_runs(void);
/* Fails unless it does, with a message that names @feature as what needs that. */
int ms_kernel_check_run_counts(const char *feature, struct ms_error *err);
/* Whether memspy can tell which system call a thread sleeps in. */
bool ms_kernel_shows_waits(void);
