/*
 * Opens files as a target sees them: binaries and debug files for native/, and source files for
 * sources.c. memspy may be root and the target hostile, so a path from the target resolves inside
 * the target's root, and only to a regular file that its user can read.
 */
#pragma once

#include "memspy/target/image.h"

/*
 * Reference-counted, so that names can be looked up after the process has gone. NULL has no files.
 */
struct ms_rootfs;

struct ms_rootfs *ms_rootfs_open(const struct ms_process *process);
/* Uses the folder @path as a root, with memspy's own rights. NULL with errno set on failure. */
struct ms_rootfs *ms_rootfs_of_folder(const char *path);
struct ms_rootfs *ms_rootfs_share(struct ms_rootfs *root);
void ms_rootfs_release(struct ms_rootfs *root);

/* Opens for reading, or returns -1. A relative path starts at the target's working folder. */
int ms_rootfs_open_file(const struct ms_rootfs *root, const char *path);
/* Turns a path that /proc shows to memspy into the one that the target would use. */
const char *ms_rootfs_inner_path(const struct ms_rootfs *root, const char *path);
/* Opens the very file that @image was loaded from, or returns -1. */
int ms_rootfs_open_image(const struct ms_rootfs *root, const struct ms_process *process,
                         const struct ms_mapping *code, const struct ms_image *image);
