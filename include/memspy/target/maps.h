/* A process's memory map. */
#pragma once

#include "memspy/target/process.h"

struct ms_mapping {
    uint64_t start;
    uint64_t end;
    uint64_t offset;
    uint64_t device;
    uint64_t inode;
    const char *path; /* empty for anonymous memory; without the mark of a deleted file */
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
/* The same from the text of a maps file, which @maps takes over. */
void ms_maps_parse(struct ms_maps *maps, char *text);
void ms_maps_free(struct ms_maps *maps);

const struct ms_mapping *ms_maps_find(const struct ms_maps *maps, uint64_t address);
/* Whether all of those bytes are writable. They may be in several mappings. */
bool ms_maps_cover(const struct ms_maps *maps, uint64_t address, uint64_t size);
/* The mapping of the file whose variables are at @address, or NULL. */
const struct ms_mapping *ms_maps_find_library_data(const struct ms_maps *maps, uint64_t address);

#define MS_USUAL_STACK_SIZE ((uint64_t)8 << 20)

/* Those that the kernel makes for a new program. */
bool ms_is_first_heap(const struct ms_mapping *mapping);
bool ms_is_first_stack(const struct ms_mapping *mapping);
