/*
 * Keeps what is needed to name addresses in a loaded object, even after its process has ended.
 * modules.c opens one for each library in a stack, and symbolizer.c reads it.
 */
#pragma once

#include <stdatomic.h>

#include "memspy/target/rootfs.h"

/* Reference-counted and immutable, so that threads can share it. */
struct ms_binary {
    atomic_uint references;
    uint64_t key; /* the same for the same object in any process */
    char *path;   /* as the target sees it */
    struct ms_signature signature;
    struct ms_rootfs *root;
    int fd;             /* -1 if the file is out of reach */
    bool is_incomplete; /* that may be only because memspy was short of descriptors or memory */
    struct ms_exports exports; /* from memory, when there is no file */
};

struct ms_binary *ms_binary_open(struct ms_process *process, struct ms_rootfs *root,
                                 const struct ms_mapping *code, const struct ms_image *image);
struct ms_binary *ms_binary_share(struct ms_binary *binary);
void ms_binary_release(struct ms_binary *binary);
