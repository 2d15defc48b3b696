/* Reads and caches lines of the target's source files, for cli/dump.c and record/recorder.c. */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/rootfs.h"

/* To initialize it, set @root and @process_started and zero the rest. */
struct ms_sources {
    const struct ms_rootfs *root;
    time_t process_started;
    struct ms_map by_path;
    size_t bytes;
};

/*
 * Returns line @number without its indentation, or NULL. Sets *@changed if the file is newer than
 * the process, and so may not be what it runs. The caller frees the result.
 */
char *ms_sources_line(struct ms_sources *sources, const char *path, int number, bool *changed);
void ms_sources_free(struct ms_sources *sources);
