/*
 * Ends memspy if a read of the target blocks, as it can for ever on a dead file server or on a
 * userfaultfd that nobody serves. For `dump` and `heap`, which read from one thread at a time and
 * have nothing to save.
 */
#pragma once

/* From now on, a read that blocks for seconds ends memspy, which releases the target. */
void ms_watchdog_start(void);
