/* Names the files and sockets behind a process's descriptors, for call.c and dump/waits.c. */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/descriptions.h"
#include "memspy/target/process.h"

/* To initialize it, set @process and zero the rest. */
struct ms_descriptors {
    const struct ms_process *process;
    bool has_sockets;
    struct ms_map sockets; /* from a socket's inode to its description */
};

/*
 * Returns a text such as "/var/log/app.log", "pipe:[81]" or "TCP 10.0.0.2:40112 → 10.0.0.7:5432",
 * or NULL if the descriptor is unknown. The caller frees it.
 */
char *ms_descriptor_text(struct ms_descriptors *descriptors, int number);
/* Appends the descriptors that an epoll instance watches. */
void ms_descriptor_list_watched(const struct ms_descriptors *descriptors, int number,
                                ms_named_descriptors *ret);
void ms_descriptors_free(struct ms_descriptors *descriptors);
