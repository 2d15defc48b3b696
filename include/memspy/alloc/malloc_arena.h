/*
 * Reads an arena of glibc's malloc, a malloc_state, without symbols or a version number. Its
 * members differ between releases, and distributions backport them, so each is found by its
 * contents. malloc_heap.c calls it.
 */
#pragma once

#include "memspy/target/maps.h"
#include "memspy/target/reader.h"

#define MS_FAST_BIN_COUNT 10

struct ms_malloc_arena {
    uint64_t address;
    uint64_t end;       /* of the malloc_state, or 0 if @size was not found */
    uint64_t fast_bins; /* their address, or 0: glibc 2.43 has none */
    uint64_t top;       /* the free chunk that ends its latest heap */
    uint64_t next;      /* in the ring of all arenas */
    uint64_t next_offset;
    uint64_t size;      /* of all its heaps, in bytes, or 0 if that was not found */
    bool is_contiguous; /* it has only the heap that brk grows */
};

/* Returns false unless an arena starts at @address. */
bool ms_malloc_arena_read(struct ms_reader *reader, uint64_t address, struct ms_malloc_arena *ret);

/* Searches libc's data. Returns false if there is no glibc, or its malloc was never called. */
bool ms_malloc_arena_find_main(struct ms_reader *reader, const struct ms_maps *maps,
                               struct ms_malloc_arena *ret);

/* Returns the bytes in the heaps of @first and of all other arenas in its ring. */
uint64_t ms_malloc_arenas_size(struct ms_reader *reader, struct ms_malloc_arena first);
