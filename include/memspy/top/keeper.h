/*
 * A small child process that restores the terminal if memspy dies, even by kill -9. For terminal.c.
 */
#pragma once

#include <stdbool.h>

/* Forks the keeper. Call it while the terminal still has the modes to restore. */
void ms_keeper_start(void);
/* Tells the keeper whether curses has the terminal, which would then need restoring. */
void ms_keeper_watch(bool taken);
void ms_keeper_stop(void);
