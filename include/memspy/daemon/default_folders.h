/*
 * The folders of daemons that have no --dir. Each is named after a process id, so no later daemon
 * takes it over, and its limits would never be applied again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns the folder for a daemon of @pid. The caller frees it. */
char *ms_default_folder(int pid);
/* Records whether the current folder, at @path, is a default one, and then its --max-age. */
void ms_default_folder_mark(const char *path, bool is_default, uint64_t age);
/* Removes the default folders that have no daemon, and whose files are all past their age. */
void ms_default_folders_remove_old(void);
