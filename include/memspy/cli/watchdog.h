/*
 * Reading a page can block for ever: on a dead file server, or on a userfaultfd that nobody serves.
 * For commands that read from one thread at a time, and have nothing to save.
 */
#pragma once

/* From now on, a read that blocks for seconds ends memspy, which releases the target. */
void ms_watchdog_start(void);
