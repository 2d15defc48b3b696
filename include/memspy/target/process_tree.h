/*
 * Finds the children and ancestors of a process. sample/ follows subprocesses with it, record/
 * looks for a daemon with it, and freeze.c asks it which threads get signals.
 */
#pragma once

#include "memspy/target/process.h"

/* Appends the children that one thread has made. False if the kernel does not list them. */
bool ms_process_list_children(const struct ms_process *process, pid_t tid, ms_pid_list *ret);
/*
 * Whether the kernel may choose @tid first for a signal to the process. Such a signal goes to the
 * main thread, and SIGCHLD to the thread that made the child.
 */
bool ms_thread_gets_process_signals(pid_t pid, pid_t tid);
/* Appends children, grandchildren and so on, nearest first. */
void ms_process_list_descendants(pid_t pid, ms_pid_list *ret);
bool ms_descends_from(pid_t pid, pid_t ancestor);
