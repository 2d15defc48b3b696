/*
 * Reads whole files into memory, mostly those of /proc for target/. A failure for lack of
 * descriptors or memory is recorded, as shortage.h describes.
 */
#pragma once

#include <stddef.h>

/*
 * Reads @fd from its current position to its end, or up to @limit bytes, and adds a NUL.
 * Returns NULL with errno set on failure. @size may be NULL. The caller frees the result.
 */
char *ms_read_all(int fd, size_t limit, size_t *size);
/* Like ms_read_all, for the file at @path relative to the folder @dir. */
char *ms_read_file(int dir, const char *path, size_t limit, size_t *size);
/* Returns where the symbolic link at @path points, or NULL. The caller frees it. */
char *ms_read_link(int dir, const char *path);
/* Returns the arguments in a cmdline file joined by spaces, or "". The caller frees it. */
char *ms_read_command(int dir, const char *path, size_t limit);
