/*
 * Moves the daemon into the background, for `attach --daemon`. The original process stays until the
 * daemon has started, so that its exit status says whether that worked.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/error.h"

#define MS_LOG_NAME "daemon.log"

/*
 * Forks, and returns only in the daemon, with the descriptor for ms_detach_finish. The original
 * process exits with 0 once that is called, or else with the daemon's status.
 */
int ms_detach(struct ms_error *err);
/* Lets the original process exit. From here on, messages go to daemon.log in the current folder. */
void ms_detach_finish(int starter);
/* Empties that log if it has grown large. */
void ms_detach_trim_log(void);
