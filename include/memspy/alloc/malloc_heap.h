/*
 * Reads the heaps of glibc's malloc from the header that each chunk has, with no symbols. memory/
 * uses it on a running process; heap/ and the rest of alloc/ use it for a copy.
 */
#pragma once

#include "memspy/alloc/malloc_arena.h"
#include "memspy/target/image.h"

/* The bytes from the start of a chunk to the block that malloc returns for it. */
#define MS_CHUNK_HEADER_SIZE 16
#define MS_CHUNK_SIZE_MIN 32
/* The low bits of a chunk's size. */
#define MS_CHUNK_PREVIOUS_IN_USE 1
#define MS_CHUNK_IS_MAPPED 2
#define MS_CHUNK_IS_IN_THREAD_HEAP 4
#define MS_CHUNK_FLAGS 7
/*
 * glibc's HEAP_MAX_SIZE. Every heap but the main one starts at a multiple of it, with the address
 * of its arena, and is no larger. In 2.35 to 2.41 the tunable glibc.malloc.hugetlb can change it.
 */
#define MS_THREAD_HEAP_SIZE ((uint64_t)64 << 20)
/* memspy's bins: chunks of up to 32 bytes, up to 64, and so on to 128 KiB, and all larger ones. */
#define MS_CHUNK_BIN_COUNT 14

unsigned ms_chunk_bin(uint64_t chunk_size);
/* Returns the usual size of the chunk for a block of @size. */
uint64_t ms_chunk_size_for(uint64_t size);

/*
 * Returns the address of a block's size. free and realloc read it first, and its owner never does.
 */
static inline uint64_t ms_chunk_size_word(uint64_t block)
{
    return block - sizeof(uint64_t);
}

struct ms_chunk {
    uint64_t size;  /* 0 if it cannot be read; for a mapped chunk, that of its mapping */
    bool is_mapped; /* on its own, outside the heaps */
};

struct ms_chunk ms_chunk_of(struct ms_reader *reader, uint64_t block);
/* Asks the next chunk's header. A free chunk in a tcache or a fast bin still counts as in use. */
bool ms_chunk_is_in_use(struct ms_reader *reader, uint64_t block, uint64_t chunk_size);

/* Given the first two words of a page, returns the size of the chunk's mapping there, or 0. */
uint64_t ms_mapped_chunk_size(const uint64_t header[2]);

bool ms_mapped_chunk_fits(const struct ms_maps *maps, uint64_t page, uint64_t size);

struct ms_malloc_heap {
    struct ms_range range;
    uint64_t first_chunk;
    uint64_t end;       /* of its last chunk */
    uint64_t fast_bins; /* the address of its arena's, in an arena's first heap, or 0 */
    uint64_t arena;     /* its address, or 0 for the main arena */
    bool is_first;      /* the one that brk grows, whose arena is in libc's data */
};

typedef MS_VEC(struct ms_malloc_heap) ms_malloc_heaps;

/*
 * Replaces the contents of @ret. Returns the bytes in further heaps, which cannot be found or whose
 * layout is not confirmed.
 */
uint64_t ms_malloc_find_heaps(struct ms_reader *reader, const struct ms_maps *maps,
                              ms_malloc_heaps *ret);

struct ms_malloc_usage {
    uint64_t in_use[MS_CHUNK_BIN_COUNT];
    uint64_t mapped_bytes; /* of the mappings that are heaps */
};

/* Walks every heap while the process runs. Returns false if one could not be found, or not walked
 * to its end. */
bool ms_malloc_count(struct ms_reader *reader, const struct ms_maps *maps,
                     struct ms_malloc_usage *ret);
