/* Locates the entries of a dict's keys object in a heap copy, for types.c and tables.h. */
#pragma once

#include "memspy/python/layout.h"
#include "memspy/target/copy.h"

/* A table with more than 2 to this power of slots or items is taken to be corrupt. */
#define MS_SLOTS_LOG2_MAX 40

struct ms_keys {
    uint64_t address; /* 0 if the keys object is inconsistent */
    uint64_t size;
    uint64_t first_key;
    uint64_t stride; /* bytes between keys; in a combined table each value follows its key */
    uint64_t count;
    uint64_t values_room; /* capacity of the values of a dict that shares these keys */
};

struct ms_keys ms_keys_read(const struct ms_copy *copy, const struct ms_layout *layout,
                            uint64_t address);
