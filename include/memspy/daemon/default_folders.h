/*
 * The folders of daemons that have no --dir. Each is named after a process id, so no later daemon
 * takes it over, and its limits would never be applied again.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The default of --max-age, in nanoseconds. */
#define MS_DEFAULT_MAX_AGE (UINT64_C(7) * 24 * 3600 * 1000000000)

/* Returns the folder for a daemon of @pid. The caller frees it. */
char *ms_default_folder(int pid);
/*
 * Records for how long the files of the current folder, at @path, are to be kept, if it could be
 * taken for a default one that has the default age.
 */
void ms_default_folder_mark(const char *path, bool is_default, uint64_t age);
/* Removes the default folders that have no daemon, and whose files are all past their age. */
void ms_default_folders_remove_old(void);
