/*
 * Finds the C library's allocating functions in a process, and any other malloc that it has loaded.
 * memory/allocator_stats.c calls it.
 */
#pragma once

#include "memspy/target/image.h"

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
