/* A small process that outlives memspy, even kill -9, for just long enough to mend the terminal. */
#pragma once

#include <stdbool.h>

/* Call it while the terminal is as it should be left. */
void ms_keeper_start(void);
/* Says whether the terminal would need mending now. */
void ms_keeper_watch(bool taken);
void ms_keeper_stop(void);
