/*
 * Finds the C library's allocating functions in a process, and any other malloc that it has loaded,
 * and reads the blocks of whichever C library that is. memory/ calls it.
 */
#pragma once

#include "memspy/alloc/malloc_heap.h"

enum ms_libc_function {
    MS_LIBC_MALLOC,
    MS_LIBC_CALLOC,
    MS_LIBC_REALLOC,
    MS_LIBC_MEMALIGN,
    MS_LIBC_ALIGNED_ALLOC,
    MS_LIBC_POSIX_MEMALIGN,
    MS_LIBC_MREMAP,
    MS_LIBC_MMAP,
    MS_LIBC_ALLOCATOR_COUNT,
    MS_LIBC_FREE = MS_LIBC_ALLOCATOR_COUNT,
    MS_LIBC_MUNMAP,
    MS_LIBC_FUNCTION_COUNT,
};

struct ms_libc {
    struct ms_range image; /* empty unless it is glibc, or musl from 1.2.1 */
    bool is_musl;
    /* A function's range is empty if it is missing, or if its calls all reach another of these. */
    struct ms_range functions[MS_LIBC_FUNCTION_COUNT];
    struct ms_range other_malloc; /* a binary that has a malloc of its own, such as jemalloc */
    char other_malloc_name[64];
};

void ms_libc_find(struct ms_reader *reader, const struct ms_maps *maps, struct ms_libc *ret);

/*
 * Describes the block of libc's malloc at @block. musl's chunk is the block's slot, and one that is
 * mapped may also be given by the start of its mapping.
 */
struct ms_chunk ms_libc_chunk_of(const struct ms_libc *libc, struct ms_reader *reader,
                                 uint64_t block);
/* Whether a block with a chunk of @size is in use at @block. */
bool ms_libc_holds(const struct ms_libc *libc, struct ms_reader *reader, uint64_t block,
                   uint64_t size);
