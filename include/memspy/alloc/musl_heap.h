/*
 * Reads musl's malloc, mallocng, which it has from 1.2.1. Blocks lie in the equal slots of a group,
 * which is a mapping, or a slot of a larger group. Each group has a record elsewhere, which says
 * which slots are free. memory/ uses this on a running process, and the rest of alloc/ on a copy.
 */
#pragma once

#include "memspy/alloc/malloc_heap.h"

/* In bytes: from this size on, a block has a mapping of its own, and is of no size class. */
#define MS_MUSL_MAPPED_SIZE_MIN 131052
/* The bytes before each slot, and before a block that starts further in, which describe it. */
#define MS_MUSL_HEADER_SIZE 4

struct ms_musl_group {
    struct ms_range range;
    uint64_t first_slot;
    uint64_t stride;
    unsigned count;
    uint32_t in_use; /* a bit for each slot */
    enum {
        MS_MUSL_MAPPED,
        MS_MUSL_LARGE,   /* mapped for one block of no size class */
        MS_MUSL_NESTED,  /* in a slot of another group */
        MS_MUSL_DONATED, /* in the unused ends of a library's pages of data */
    } place;
};

typedef MS_VEC(struct ms_musl_group) ms_musl_groups;

/* Appends all groups to @ret. Returns false if the process has none of malloc's records. */
bool ms_musl_find_groups(struct ms_reader *reader, const struct ms_maps *maps, ms_musl_groups *ret);
/* Whether @word can be the first of a group, which is the address of its record. */
bool ms_musl_may_be_record(uint64_t word);
/* Returns false unless a group starts at @address. */
bool ms_musl_group_at(struct ms_reader *reader, uint64_t address, struct ms_musl_group *ret);
/* Returns the address of the word in a group's @record that points at it. Its end clears that. */
uint64_t ms_musl_group_link(uint64_t record);

/* Returns where the block in slot @index of @group starts, or 0 if the slot holds a group. */
uint64_t ms_musl_block_in(struct ms_reader *reader, const struct ms_musl_group *group,
                          unsigned index);

struct ms_musl_block {
    struct ms_range slot;    /* with its header; empty if there is no block in use */
    uint64_t size;           /* as it was asked for */
    struct ms_range mapping; /* empty unless it is large */
};

struct ms_musl_block ms_musl_block_at(struct ms_reader *reader, uint64_t address);
/* Returns the mapping of the large block, or of its group, that starts at @address, if one does. */
struct ms_range ms_musl_mapping_of(struct ms_reader *reader, uint64_t address);
/* Whether @header, the word before a block, has the mark that free leaves. */
bool ms_musl_header_is_freed(uint64_t header);
/* Returns the usual size of the slot for a block of @size, which is below the mapped sizes. */
uint64_t ms_musl_slot_size_for(uint64_t size);

/* Counts the slots in use, but for large blocks. Returns false if there are no records. */
bool ms_musl_count(struct ms_reader *reader, const struct ms_maps *maps,
                   struct ms_malloc_usage *ret);
