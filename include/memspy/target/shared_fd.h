/*
 * Shares one descriptor for a file that many processes have, so that each worker does not cost
 * memspy descriptors for its root folder (rootfs.c) and libraries (native/binary.c). Thread-safe.
 * Callers must not rely on the file's position.
 */
#pragma once

/* Takes over @fd, which may be -1. Returns it, or an earlier one for the same file and mount. */
int ms_shared_fd_add(int fd);
/* Closes *@fd if it has no other user, and sets it to -1. */
void ms_shared_fd_release(int *fd);
