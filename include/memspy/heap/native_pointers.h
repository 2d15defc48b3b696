/*
 * Reads the pointers in a native block, and judges how likely each is to be a real one. A block has
 * no type, and what it never set is left over from earlier blocks. For native_owners.c.
 */
#pragma once

#include "memspy/heap/native_blocks.h"

enum ms_pointer_kind {
    MS_POINTER_LINK,       /* both blocks are nodes of one list or tree */
    MS_POINTER_INNER_LINK, /* the same, with the nodes inside the blocks, as in a page cache */
    MS_POINTER_TO_NODE,    /* to such a node, from another kind of block */
    MS_POINTER_TO_START,   /* it points at the start of the block */
    MS_POINTER_INSIDE,     /* as to a base class, or into an arena */
    MS_POINTER_STRAY,      /* it is not aligned, or is in a part of its block that seems unset */
};

struct ms_native_pointer {
    uint32_t block;
    uint32_t field; /* stands for its place in all blocks of one layout; 0 in a large block */
    enum ms_pointer_kind kind;
};

struct ms_native_field {
    uint32_t layout; /* the index of an entry before the layout's fields, which counts its blocks */
    uint32_t pointers; /* to a block or an object */
    uint32_t dangling;
    bool has_numbers; /* it has held something that is neither NULL nor an address */
};

/* To initialize it, zero it and set @blocks. */
struct ms_native_pointers {
    const struct ms_native_blocks *blocks;

    /* The contents of the last block that was read. */
    MS_VEC(struct ms_native_pointer) to_blocks;
    MS_VEC(uint32_t) to_objects; /* those that have MS_MARK_IN_BLOCK */
    bool has_dangling;           /* many of its pointers lead nowhere */
    bool is_data;                /* it has text, or is a large block with dangling pointers */

    /*
     * Blocks of one size that are found through one field are taken to have one layout. These count
     * what each of its fields has held.
     */
    struct ms_map layouts;
    MS_VEC(struct ms_native_field) fields;
};

/* Reads an @address that is in an object's @field, or in no field. Fails unless it is in a block.
 */
bool ms_native_field_read(struct ms_native_pointers *pointers, uint32_t field, uint64_t address,
                          struct ms_native_pointer *ret);
/*
 * Counts a struct of @size in the layout of those that are found through @field, which may be any
 * number that stands for them. Returns the number of its first field, or 0 if it is not judged.
 */
uint32_t ms_native_layout_count(struct ms_native_pointers *pointers, uint64_t size, uint32_t field);

static inline uint32_t ms_native_field_at(uint32_t first_field, uint64_t offset)
{
    return first_field ? first_field + (uint32_t)(offset / sizeof(uint64_t)) : 0;
}

/* Reads @block, which was found through @field. */
void ms_native_pointers_read(struct ms_native_pointers *pointers, uint32_t block, uint32_t field);
/* Whether @field, in the blocks read so far, has looked more like unset memory than a pointer. */
bool ms_native_field_is_unusual(const struct ms_native_pointers *pointers, uint32_t field);
void ms_native_pointers_free(struct ms_native_pointers *pointers);

/* Whether @block points at a library's data that points back at it, which no coincidence does. */
bool ms_is_linked_to_static_data(const struct ms_native_blocks *blocks, uint32_t block);
