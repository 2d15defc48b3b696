/*
 * Finds how a process ended, although memspy is not its parent. sample/process_end.c calls it.
 * /proc shows the status from the start of the exit until the parent has waited. From Linux 6.15 a
 * pidfd keeps it after that.
 */
#pragma once

#include "memspy/target/process.h"

/* Returns a descriptor to keep until the process ends, or -1 if there can be none. */
int ms_exit_status_open(const struct ms_process *process);
/* Gets the status, as waitpid gives it. False if it is unknown. @pidfd may be -1. */
bool ms_exit_status_read(const struct ms_process *process, int pidfd, int *ret);
