/* Going into the background, with the first process staying to tell how the start went. */
#pragma once

#include <stdbool.h>

#include "memspy/base/error.h"

/*
 * Returns only in the daemon, with the descriptor for ms_detach_finish. The first process exits:
 * with 0 once that is called, or else as the daemon does.
 */
int ms_detach(struct ms_error *err);
/* From here on, messages go to daemon.log in the current folder. */
void ms_detach_finish(int starter);
/* Empties that log if it has grown large. */
void ms_detach_trim_log(void);
