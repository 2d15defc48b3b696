/*
 * Reads and searches a process's memory map, from /proc/PID/maps or from a core. The code that
 * finds binaries, stacks and heaps in a target uses it.
 */
#pragma once

#include "memspy/target/process.h"

struct ms_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    const char *path; /* empty for anonymous memory; never ends in " (deleted)" */
    bool readable;
    bool writable;
    bool executable;
    bool is_shared;
};

struct ms_maps {
    MS_VEC(struct ms_mapping) mappings; /* by address */
    char *text;
};

/* Replaces the contents of @maps, which starts zeroed. On failure it is left as it was. */
int ms_maps_read(struct ms_maps *maps, const struct ms_process *process, struct ms_error *err);
/* Replaces the contents of @maps by parsing the text of a maps file, which it takes over. */
void ms_maps_parse(struct ms_maps *maps, char *text);
void ms_maps_free(struct ms_maps *maps);

const struct ms_mapping *ms_maps_find(const struct ms_maps *maps, uint64_t address);
/* Whether the @size bytes at @address are all writable. They may span several mappings. */
bool ms_maps_cover(const struct ms_maps *maps, uint64_t address, uint64_t size);
/* Returns the mapping of the file whose data or .bss is at @address, or NULL. */
const struct ms_mapping *ms_maps_find_library_data(const struct ms_maps *maps, uint64_t address);

/* The usual RLIMIT_STACK in bytes, which is also glibc's default size for a thread's stack. */
#define MS_USUAL_STACK_SIZE ((uint64_t)8 << 20)

/* Whether @mapping is the [heap], or the [stack], that the kernel makes for a new program. */
bool ms_is_first_heap(const struct ms_mapping *mapping);
bool ms_is_first_stack(const struct ms_mapping *mapping);
